package aggregate

import (
	"bytes"
	"math"

	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/vector"
)

// extreme defines MIN or, with greatest, MAX.
func extreme(arg spec.Type, greatest bool) (f *Function) {
	switch vector.LayoutOf(arg) {
	case vector.IntLayout:
		f = intExtremeRules(greatest).function(arg)
	case vector.FloatLayout:
		f = floatExtremeRules(greatest).function(arg)
	default:
		f = &Function{Result: arg, start: func() accumulator { return &textExtreme{greatest: greatest} }}
	}
	f.IsExtreme = true
	return f
}

func ofBooleans(arg spec.Type, greatest bool) *Function {
	if arg != spec.Boolean && arg != spec.Null {
		return nil
	}
	f := extreme(spec.Boolean, greatest)
	f.Arg = spec.Boolean
	return f
}

// best is the greatest value seen. MIN holds the greatest of the values mirrored, so that one loop serves both.
type best[T int64 | float64] struct {
	Value T
	Seen  bool
}

func (b *best[T]) merge(other best[T]) { *b = best[T]{max(b.Value, other.Value), b.Seen || other.Seen} }

func intExtremeRules(greatest bool) rules[best[int64]] {
	mirror := int64(-1)
	if greatest {
		mirror = 0
	}
	return rules[best[int64]]{
		initial: best[int64]{Value: math.MinInt64},
		add: func(states []best[int64], groups []uint32, values *vector.Vector) {
			for i, x := range values.Ints[:len(groups)] {
				b := &states[groups[i]]
				b.Value, b.Seen = max(b.Value, x^mirror), true
			}
		},
		fold: func(b best[int64], values *vector.Vector, _ int) best[int64] {
			value := b.Value
			for _, x := range values.Ints {
				value = max(value, x^mirror)
			}
			return best[int64]{value, true}
		},
		merge: (*best[int64]).merge,
		result: func(out *vector.Vector, b best[int64]) error {
			if b.Seen {
				out.AppendInt(b.Value ^ mirror)
			} else {
				out.AppendNull()
			}
			return nil
		},
	}
}

func floatExtremeRules(greatest bool) rules[best[float64]] {
	mirror := -1.0
	if greatest {
		mirror = 1
	}
	take := func(b *best[float64], x float64) {
		if x *= mirror; x > b.Value {
			*b = best[float64]{x, true}
		}
	}
	return rules[best[float64]]{
		initial: best[float64]{Value: math.Inf(-1)},
		add: func(states []best[float64], groups []uint32, values *vector.Vector) {
			for i, x := range values.Floats[:len(groups)] {
				take(&states[groups[i]], x)
			}
		},
		fold: func(b best[float64], values *vector.Vector, _ int) best[float64] {
			for _, x := range values.Floats {
				take(&b, x)
			}
			return b
		},
		merge:  (*best[float64]).merge,
		result: func(out *vector.Vector, b best[float64]) error { return appendFloat(out, b.Value*mirror, b.Seen) },
	}
}

// textExtreme is MIN or MAX of strings.
type textExtreme struct {
	greatest bool
	values   [][]byte // nil until a group has one
	bytes    int
}

func (t *textExtreme) grow(last int) { t.values = extended(t.values, last+1, nil) }

func (t *textExtreme) take(group uint32, text []byte) {
	held := t.values[group]
	if held == nil {
		held = []byte{}
	} else if order := bytes.Compare(text, held); order == 0 || order > 0 != t.greatest {
		return
	}
	t.values[group] = append(held[:0], text...)
	t.bytes += cap(t.values[group]) - cap(held)
}

func (t *textExtreme) add(groups []uint32, values *vector.Vector) {
	for i, group := range groups {
		if group != discard {
			t.take(group, values.StringAt(i))
		}
	}
}

func (t *textExtreme) merge(groups []uint32, other accumulator, from vector.Selection) {
	theirs := other.(*textExtreme).values
	for i, group := range groups {
		if text := theirs[from[i]]; text != nil {
			t.take(group, text)
		}
	}
}

func (t *textExtreme) results() func(*vector.Vector, int32) error { return t.appendResult }

func (t *textExtreme) appendResult(out *vector.Vector, group int32) error {
	if t.values[group] == nil {
		out.AppendNull()
	} else {
		out.AppendString(t.values[group])
	}
	return nil
}

func (t *textExtreme) appendState(dst []byte) []byte {
	column := &vector.Vector{Type: spec.String}
	for group := 1; group < len(t.values); group++ {
		_ = t.appendResult(column, int32(group)) // it cannot fail
	}
	return appendColumn(dst, column)
}

func (t *textExtreme) readState(d *store.Decoder) {
	column := readColumn(d, spec.String, len(t.values)-1)
	for i := range column.Len() {
		if !column.IsNull(i) {
			t.take(uint32(i+1), column.StringAt(i))
		}
	}
}

func (t *textExtreme) size() int { return 24*cap(t.values) + t.bytes }
