package expr

import (
	"math"

	"weir/internal/vector"
)

// constantTest is a comparison with a constant that is not null, with the constant on the right.
type constantTest struct {
	operand  *Expr
	accepted outcome
	value    *vector.Vector
}

func constantTestOf(e *Expr) (constantTest, bool) {
	accepted, ok := comparisons[e.name]
	if !ok {
		return constantTest{}, false
	}
	left, right := e.args[0], e.args[1]
	if left.isValue() {
		left, right, accepted = right, left, accepted.mirrored()
	}
	return constantTest{left.untyped(), accepted, right.value}, right.isValue()
}

// untyped returns the expression whose values e has unchanged.
func (e *Expr) untyped() *Expr {
	for e.op == opRetype {
		e = e.args[0]
	}
	return e
}

// Range says that a column is not null and lies in Min..Max, inclusive.
type Range struct {
	Column   int
	Min, Max Bound
}

// Bound is one end of a Range. The column's vector.Layout says which field holds it. Strings compare by bytes.
type Bound struct {
	Set    bool // false for an open end
	Int    int64
	Float  float64
	String string
}

func boundAt(v *vector.Vector, row int) Bound {
	switch vector.LayoutOf(v.Type) {
	case vector.IntLayout:
		return Bound{Set: true, Int: v.Ints[row]}
	case vector.FloatLayout:
		return Bound{Set: true, Float: v.Floats[row]}
	default:
		return Bound{Set: true, String: string(v.StringAt(row))}
	}
}

// Ranges returns what must hold of a row for a condition to be true. A nil condition implies nothing.
func Ranges(condition *Expr) (ranges []Range) {
	if condition == nil {
		return nil
	}
	if condition.op == opAnd {
		for _, arg := range condition.args {
			ranges = append(ranges, Ranges(arg)...)
		}
		return ranges
	}
	if test, ok := constantTestOf(condition); ok {
		return test.implied().of(test.operand)
	}
	switch condition.name {
	case nameIn:
		return rangeOfList(condition.value).of(condition.args[0].untyped())
	case nameNot:
		if inner := condition.args[0]; inner.name == nameIsNull {
			return notNullIn(inner.args[0])
		}
	}
	return notNullIn(condition)
}

// of returns what follows for columns if e lies between the bounds of r.
func (r Range) of(e *Expr) []Range {
	for ; e.rising != nil; e = e.args[0] {
		if r.Min.Set {
			r.Min.Int = firstTime(func(t int64) bool { return e.rising(t) >= r.Min.Int })
		}
		if r.Max.Set {
			r.Max.Int = firstTime(func(t int64) bool { return e.rising(t) > r.Max.Int }) - 1
		}
	}
	if e.op != opColumn {
		return notNullIn(e)
	}
	r.Column = e.column
	return []Range{r}
}

// firstTime returns the timestamp from which on reached holds, or the one past the last.
func firstTime(reached func(micros int64) bool) int64 {
	low, high := vector.MinTimestamp, vector.MaxTimestamp+1
	for low < high {
		if middle := low + (high-low)/2; reached(middle) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func (t constantTest) implied() (r Range) {
	var step int64 // a strict bound on integers is an inclusive one on the next
	if vector.LayoutOf(t.value.Type) == vector.IntLayout && t.accepted&equal == 0 {
		if x := t.value.Ints[0]; x > math.MinInt64 && x < math.MaxInt64 {
			step = 1
		}
	}
	if t.accepted&less == 0 {
		r.Min = boundAt(t.value, 0)
		r.Min.Int += step
	}
	if t.accepted&greater == 0 {
		r.Max = boundAt(t.value, 0)
		r.Max.Int -= step
	}
	return r
}

func rangeOfList(list *vector.Vector) Range {
	least, greatest := 0, 0
	for i := range list.Len() {
		if vector.Compare(list, i, list, least) < 0 {
			least = i
		}
		if vector.Compare(list, i, list, greatest) > 0 {
			greatest = i
		}
	}
	return Range{Min: boundAt(list, least), Max: boundAt(list, greatest)}
}

// notNullIn returns an open range for each column whose null would make e null.
func notNullIn(e *Expr) (ranges []Range) {
	switch {
	case e.op == opColumn:
		return []Range{{Column: e.column}}
	case e.op == opRetype, e.op == opCall && !e.lenient:
		for _, arg := range e.args {
			ranges = append(ranges, notNullIn(arg)...)
		}
	}
	return ranges
}

// Assuming returns e for rows in which the given columns are not null, which spares it their null checks.
func (e *Expr) Assuming(notNull vector.Bitmap) *Expr {
	return e.Rewrite(func(part *Expr) *Expr {
		if part.op != opColumn || !notNull.Get(part.column) {
			return nil
		}
		column := *part
		column.notNull = true
		return &column
	})
}
