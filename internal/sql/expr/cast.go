package expr

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"weir/internal/spec"
	"weir/internal/vector"
)

// Cast converts e to a type. With try, a value that does not convert becomes null instead of an error.
func Cast(at int, e *Expr, to spec.Type, try bool) (*Expr, error) {
	switch {
	case e.Type == to:
		return e, nil
	case e.Type == spec.Null, e.isNull():
		return Null(to), nil
	case e.Type == spec.Int && to == spec.Long, e.Type == spec.Float && to == spec.Double,
		e.Type == spec.Boolean && isInteger(to):
		return site{at: at}.special(to, opRetype, e), nil
	case isInteger(e.Type) && to == spec.Double:
		return site{at, "CAST"}.strict(to, intsToFloats, e), nil
	case to == spec.String:
		return site{at, "CAST"}.strict(to, eachText(toText), e), nil
	}
	convert := converterFor(e.Type, to)
	switch {
	case convert == nil:
		return nil, placed(at, fmt.Errorf("cannot cast %s to %s", e.Type, to))
	case try:
		return site{at, "TRY_CAST"}.lenient(to, convert.orNull, e), nil
	default:
		return site{at, "CAST"}.strict(to, convert.orFail, e), nil
	}
}

func intsToFloats(out *vector.Vector, args []*vector.Vector) error {
	ints := args[0].Ints[:len(out.Floats)]
	for i := range out.Floats {
		out.Floats[i] = float64(ints[i])
	}
	return nil
}

func toText(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
	return vector.AppendText(dst, args[0], row), nil
}

// A converter writes one row of out, and reports whether the value has a counterpart in out's type.
type converter func(out, in *vector.Vector, row int) bool

func converterFor(from, to spec.Type) converter {
	switch {
	case from == spec.String:
		return parseValue
	case from == spec.Timestamp && to == spec.Long:
		return func(out, in *vector.Vector, row int) bool { return storeInt(out, row, floorDivide(in.Ints[row], 1000)) }
	case isInteger(from) && to == spec.Timestamp:
		return func(out, in *vector.Vector, row int) bool {
			micros, err := multiplyInt(in.Ints[row], 1000)
			return err == nil && storeInt(out, row, micros)
		}
	case from == spec.Timestamp, to == spec.Timestamp:
		return nil
	case vector.LayoutOf(from) == vector.IntLayout:
		return func(out, in *vector.Vector, row int) bool { return storeInt(out, row, in.Ints[row]) }
	default:
		return func(out, in *vector.Vector, row int) bool { return storeFloat(out, row, in.Floats[row]) }
	}
}

func (convert converter) orFail(out *vector.Vector, args []*vector.Vector) error {
	for row := range out.Len() {
		if out.IsNull(row) {
			storeInt(out, row, 0)
		} else if !convert(out, args[0], row) {
			return castError(args[0], row, out.Type)
		}
	}
	return nil
}

func (convert converter) orNull(out *vector.Vector, args []*vector.Vector) error {
	for row := range out.Len() {
		if args[0].IsNull(row) || !convert(out, args[0], row) {
			storeInt(out, row, 0)
			out.Nulls.Set(row)
		}
	}
	return nil
}

func castError(in *vector.Vector, row int, to spec.Type) error {
	const longestShown = 64
	value := fmt.Sprintf("%.*s", longestShown, vector.AppendText(nil, in, row))
	if in.Type == spec.String {
		value = strconv.Quote(value)
	}
	return fmt.Errorf("cannot cast %s to %s; TRY_CAST gives NULL instead", value, to)
}

func storeInt(out *vector.Vector, row int, x int64) bool {
	switch out.Type {
	case spec.Float, spec.Double:
		return storeFloat(out, row, float64(x))
	case spec.Boolean:
		x = int64(bit(x != 0))
	case spec.Int:
		if x != int64(int32(x)) {
			return false
		}
	case spec.Timestamp:
		if !isTimestamp(x) {
			return false
		}
	}
	out.Ints[row] = x
	return true
}

func storeFloat(out *vector.Vector, row int, x float64) bool {
	switch out.Type {
	case spec.Boolean:
		return storeInt(out, row, int64(bit(x != 0)))
	case spec.Int, spec.Long:
		x = math.Round(x)
		return x >= -(1<<63) && x < 1<<63 && storeInt(out, row, int64(x))
	case spec.Float:
		x = float64(float32(x))
	}
	out.Floats[row] = x
	return IsFinite(x)
}

func parseValue(out, in *vector.Vector, row int) bool {
	text := bytes.TrimSpace(in.StringAt(row))
	switch out.Type {
	case spec.Timestamp:
		micros, ok := vector.TryTimestamp(text)
		return ok && storeInt(out, row, micros)
	case spec.Boolean:
		x, err := strconv.ParseBool(strings.ToLower(string(text)))
		return err == nil && storeInt(out, row, int64(bit(x)))
	case spec.Int, spec.Long:
		x, err := strconv.ParseInt(string(text), 10, 64)
		return err == nil && storeInt(out, row, x)
	default:
		x, err := strconv.ParseFloat(string(text), 64)
		return err == nil && !bytes.ContainsAny(text, "xX_") && storeFloat(out, row, x) // hexadecimal is Go's, not SQL's
	}
}
