package vector

import (
	"math"
	"strconv"

	"weir/internal/spec"
)

// AppendText appends a row's value as text, without quotes. A null appends nothing.
func AppendText(dst []byte, v *Vector, row int) []byte {
	if v.IsNull(row) {
		return dst
	}
	switch v.Type {
	case spec.Boolean:
		return strconv.AppendBool(dst, v.Ints[row] != 0)
	case spec.Float:
		return appendFloat(dst, v.Floats[row], 32)
	case spec.Double:
		return appendFloat(dst, v.Floats[row], 64)
	case spec.Timestamp:
		return AppendTimestamp(dst, v.Ints[row])
	case spec.String:
		return append(dst, v.StringAt(row)...)
	default:
		return strconv.AppendInt(dst, v.Ints[row], 10)
	}
}

// appendFloat appends the shortest text that reads back as x, with an exponent only where JSON writers use one.
func appendFloat(dst []byte, x float64, bits int) []byte {
	format := byte('f')
	if size := math.Abs(x); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(dst, x, format, -1, bits)
}
