// Package vector owns typed columns of values in memory, and the conversion of single values to and from text.
package vector

import (
	"bytes"
	"cmp"
	"math"

	"weir/internal/spec"
)

// BatchSize is the number of rows that the engine works on at once: a few columns of it fit the nearest caches.
const BatchSize = 2048

// Vector is a run of values of one type. The type says which field holds them.
type Vector struct {
	Type spec.Type
	// Nulls has a bit set for each null. It is empty when there are none, and may end after the last.
	// A null's slot holds a harmless value: inside Min..Max if Bounded, and a valid code.
	Nulls Bitmap

	Ints   []int64   // BOOLEAN (0, 1), INT, LONG, TIMESTAMP (microseconds) and NULL
	Floats []float64 // FLOAT, DOUBLE
	Text   Strings   // STRING, when Dict is nil

	Dict  *Dictionary // STRING, coded
	Codes []uint32

	// Bounded promises that all Ints lie in Min..Max. The bounds need not be tight. Appending clears it.
	Bounded  bool
	Min, Max int64
}

// Layout is how a type's values are held.
type Layout uint8

// The layouts.
const (
	IntLayout Layout = iota
	FloatLayout
	StringLayout
)

// LayoutOf returns the layout of a type.
func LayoutOf(t spec.Type) Layout {
	switch t {
	case spec.Float, spec.Double:
		return FloatLayout
	case spec.String:
		return StringLayout
	default:
		return IntLayout
	}
}

// Len returns the number of rows.
func (v *Vector) Len() int {
	switch LayoutOf(v.Type) {
	case IntLayout:
		return len(v.Ints)
	case FloatLayout:
		return len(v.Floats)
	default:
		if v.Dict != nil {
			return len(v.Codes)
		}
		return v.Text.Len()
	}
}

// IsNull reports whether row i is null.
func (v *Vector) IsNull(i int) bool { return v.Nulls.Get(i) }

// StringAt returns row i of a STRING vector, flat or coded. The caller must not change it.
func (v *Vector) StringAt(i int) []byte {
	if v.Dict != nil {
		return v.Dict.At(int(v.Codes[i]))
	}
	return v.Text.At(i)
}

// AppendInt adds a BOOLEAN, INT, LONG or TIMESTAMP.
func (v *Vector) AppendInt(x int64) {
	v.Ints = append(v.Ints, x)
	v.Bounded = false
}

// AppendFloat adds a FLOAT or DOUBLE.
func (v *Vector) AppendFloat(x float64) { v.Floats = append(v.Floats, x) }

// AppendString adds a copy of s to a flat STRING vector.
func (v *Vector) AppendString(s []byte) { v.Text.Append(s) }

// AppendNull adds a null. A STRING vector must be flat.
func (v *Vector) AppendNull() {
	v.Nulls.Set(v.Len())
	switch LayoutOf(v.Type) {
	case IntLayout:
		v.AppendInt(0)
	case FloatLayout:
		v.AppendFloat(0)
	default:
		v.AppendString(nil)
	}
}

// AppendFrom adds copies of the given rows of src, in any order, or of all its rows if rows is nil.
// The two have the same layout. A STRING vector must be flat, but src may be coded.
func (v *Vector) AppendFrom(src *Vector, rows Selection) {
	v.Nulls.appendFrom(v.Len(), src.Nulls, src.Len(), rows)
	v.Bounded = false
	switch LayoutOf(v.Type) {
	case IntLayout:
		v.Ints = Gather(v.Ints, src.Ints, rows)
	case FloatLayout:
		v.Floats = Gather(v.Floats, src.Floats, rows)
	default:
		if rows == nil {
			for i := range src.Len() {
				v.Text.Append(src.textToCopy(i))
			}
		}
		for _, row := range rows {
			v.Text.Append(src.textToCopy(int(row)))
		}
	}
}

// textToCopy is StringAt, but empty for a null, whose code may be that of a long value.
func (v *Vector) textToCopy(i int) []byte {
	if v.IsNull(i) {
		return nil
	}
	return v.StringAt(i)
}

// Select makes v a copy of the given rows of src, in any order. Unlike AppendFrom, it keeps the coding and the bounds.
func (v *Vector) Select(src *Vector, rows Selection) {
	v.Reset()
	if v.Type = src.Type; src.Dict == nil {
		v.AppendFrom(src, rows)
		v.Bounded, v.Min, v.Max = src.Bounded, src.Min, src.Max
		return
	}
	v.Nulls.appendFrom(0, src.Nulls, len(src.Codes), rows)
	v.Dict, v.Codes = src.Dict, Gather(v.Codes, src.Codes, rows)
}

// Compare orders row i of a and row j of b, which have one layout and are not null. Strings compare by bytes.
func Compare(a *Vector, i int, b *Vector, j int) int {
	switch LayoutOf(a.Type) {
	case IntLayout:
		return cmp.Compare(a.Ints[i], b.Ints[j])
	case FloatLayout:
		return cmp.Compare(a.Floats[i], b.Floats[j])
	default:
		return bytes.Compare(a.StringAt(i), b.StringAt(j))
	}
}

// Truncate keeps the first n rows.
func (v *Vector) Truncate(n int) {
	v.Nulls.Truncate(n)
	v.Ints = v.Ints[:min(n, len(v.Ints))]
	v.Floats = v.Floats[:min(n, len(v.Floats))]
	v.Codes = v.Codes[:min(n, len(v.Codes))]
	v.Text.Truncate(n)
}

// Reset makes the vector empty and flat. It keeps its type and its memory.
func (v *Vector) Reset() {
	v.Truncate(0)
	v.Dict, v.Bounded = nil, false
}

// View makes v a read-only view of rows from..to of src. It shares everything with src but the null bits,
// which it copies into v's own memory.
func (v *Vector) View(src *Vector, from, to int) {
	nulls := v.Nulls.slice(src.Nulls, from, to)
	*v = Vector{Type: src.Type, Nulls: nulls, Dict: src.Dict, Bounded: src.Bounded, Min: src.Min, Max: src.Max}
	switch layout := LayoutOf(src.Type); {
	case layout == IntLayout:
		v.Ints = src.Ints[from:to:to]
	case layout == FloatLayout:
		v.Floats = src.Floats[from:to:to]
	case src.Dict != nil:
		v.Codes = src.Codes[from:to:to]
	case from < to:
		v.Text = Strings{Offsets: src.Text.Offsets[from : to+1 : to+1], Data: src.Text.Data}
	}
}

// FlatSize returns about how many bytes AppendFrom copies for the given rows. For a coded vector, or a row that is
// repeated, that can be far more than Size.
func (v *Vector) FlatSize(rows Selection) int {
	n := rows.Count(v.Len())
	if v.Type != spec.String {
		return 8 * n
	}
	const notWorthCounting = 1 << 20
	values := &v.Text
	if v.Dict != nil {
		values = v.Dict.Values()
	}
	size := int64(n) * int64(len(values.Data))
	if size > notWorthCounting {
		size = 0
		for i := range n {
			if rows != nil {
				i = int(rows[i])
			}
			size += int64(len(v.textToCopy(i)))
		}
	}
	return int(min(size+4*int64(n), math.MaxInt/2))
}

// Size returns the bytes of memory that the vector holds, apart from its dictionary.
func (v *Vector) Size() int {
	return 8*(cap(v.Nulls)+cap(v.Ints)+cap(v.Floats)) + 4*cap(v.Codes) + v.Text.Size()
}
