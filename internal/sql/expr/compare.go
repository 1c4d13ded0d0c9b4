package expr

import (
	"bytes"
	"slices"

	"weir/internal/spec"
	"weir/internal/vector"
)

// outcome is a set of the ways in which two values can compare.
type outcome uint8

const (
	less outcome = 1 << iota
	equal
	greater
)

// comparisons is the inverse of the registry's entries, for filters.
var comparisons = map[string]outcome{
	"=": equal, "<>": less | greater, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// mirrored returns the outcomes with the operands swapped.
func (o outcome) mirrored() outcome { return o&equal | o&less<<2 | o&greater>>2 }

func (o outcome) negated() outcome { return o ^ (less | equal | greater) }

// has tests for the result of a Compare function.
func (o outcome) has(order int) bool { return o>>(order+1)&1 != 0 }

func comparison(accepted outcome) binder {
	return func(s site, args []*Expr) (*Expr, error) {
		args, err := unifyCompared(args)
		if err != nil {
			return nil, err
		}
		return s.strict(spec.Boolean, accepted.compare, args...), nil
	}
}

func (o outcome) compare(out *vector.Vector, args []*vector.Vector) error {
	a, b := args[0], args[1]
	switch vector.LayoutOf(a.Type) {
	case vector.IntLayout:
		compareNumbers(out.Ints, a.Ints, b.Ints, o)
	case vector.FloatLayout:
		compareNumbers(out.Ints, a.Floats, b.Floats, o)
	default:
		for i := range out.Ints {
			out.Ints[i] = int64(bit(o.has(bytes.Compare(a.StringAt(i), b.StringAt(i)))))
		}
	}
	return nil
}

func compareNumbers[T number](out []int64, a, b []T, accepted outcome) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = int64(accepted) >> ((bit(a[i] >= b[i]) + bit(a[i] > b[i])) & 3) & 1
	}
}

// bindIn looks the operand up in a set of the list's constants, and compares it with the rest one by one.
func bindIn(s site, args []*Expr) (*Expr, error) {
	args, err := unifyCompared(args)
	if err != nil {
		return nil, err
	}
	operand, list := args[0], &vector.Vector{Type: args[0].Type}
	var tests []*Expr
	for _, item := range args[1:] {
		if item.isValue() {
			list.AppendFrom(item.value, nil)
		} else {
			tests = append(tests, site{s.at, "="}.strict(spec.Boolean, equal.compare, operand, item))
		}
	}
	if list.Len() > 0 {
		lookup := &Expr{op: opCall, At: s.at, name: s.name, Type: spec.Boolean, kernel: memberOf(list), args: args[:1], value: list}
		tests = slices.Insert(tests, 0, lookup.folded())
	}
	if len(tests) == 1 {
		return tests[0], nil
	}
	return s.special(spec.Boolean, opOr, tests...), nil
}

// memberOf returns the kernel that searches list, and sorts the list if it holds numbers.
func memberOf(list *vector.Vector) kernel {
	switch vector.LayoutOf(list.Type) {
	case vector.IntLayout:
		return memberOfNumbers(list.Ints)
	case vector.FloatLayout:
		return memberOfNumbers(list.Floats)
	}
	var set vector.Interner
	for i := range list.Len() {
		set.Intern(list.StringAt(i))
	}
	return func(out *vector.Vector, args []*vector.Vector) error {
		for i := range out.Ints {
			_, found := set.Find(args[0].StringAt(i))
			out.Ints[i] = int64(bit(found))
		}
		return nil
	}
}

func memberOfNumbers[T number](list []T) kernel {
	slices.Sort(list)
	return func(out *vector.Vector, args []*vector.Vector) error {
		for i, x := range numbers[T](args[0]) {
			at := 0 // a binary search with no branch to mispredict
			for n := len(list); n > 1; n -= n / 2 {
				at += n / 2 & -int(bit(list[at+n/2] <= x))
			}
			out.Ints[i] = int64(bit(list[at] == x))
		}
		return nil
	}
}

func bindIsNull(s site, args []*Expr) (*Expr, error) {
	return s.lenient(spec.Boolean, func(out *vector.Vector, args []*vector.Vector) error {
		for i := range out.Ints {
			out.Ints[i] = int64(bit(args[0].IsNull(i)))
		}
		return nil
	}, args...), nil
}

func bindDistinct(s site, args []*Expr) (*Expr, error) {
	args, err := unifyCompared(args)
	if err != nil {
		return nil, err
	}
	return s.lenient(spec.Boolean, func(out *vector.Vector, args []*vector.Vector) error {
		for i := range out.Ints {
			aNull, bNull := args[0].IsNull(i), args[1].IsNull(i)
			out.Ints[i] = int64(bit(aNull != bNull || !aNull && vector.Compare(args[0], i, args[1], i) != 0))
		}
		return nil
	}, args...), nil
}

// bindNullIf gives the first argument its own type, whatever the two are compared as.
func bindNullIf(s site, args []*Expr) (*Expr, error) {
	compared, err := unifyCompared(args)
	if err != nil {
		return nil, err
	}
	result := 0
	if args[0].Type != compared[0].Type {
		compared, result = append(compared, args[0]), len(compared)
	}
	return s.lenient(args[0].Type, func(out *vector.Vector, args []*vector.Vector) error {
		out.Select(args[result], nil)
		for i := range out.Len() {
			if !args[1].IsNull(i) && vector.Compare(args[0], i, args[1], i) == 0 {
				out.Nulls.Set(i)
			}
		}
		return nil
	}, compared...), nil
}

// extreme binds LEAST or GREATEST, which pass over nulls.
func extreme(better outcome) binder {
	return func(s site, args []*Expr) (*Expr, error) {
		args, err := unify(args)
		if err != nil {
			return nil, err
		}
		best := better.bestText
		switch vector.LayoutOf(args[0].Type) {
		case vector.IntLayout:
			best = bestNumber[int64](better)
		case vector.FloatLayout:
			best = bestNumber[float64](better)
		}
		return s.lenient(args[0].Type, best, args...), nil
	}
}

func bestNumber[T number](better outcome) kernel {
	return func(out *vector.Vector, args []*vector.Vector) error {
		best := numbers[T](out)
		copy(best, numbers[T](args[0]))
		out.Nulls.Or(args[0].Nulls)
		for _, arg := range args[1:] {
			values := numbers[T](arg)[:len(best)]
			for i := range out.Nulls.All() {
				best[i] = values[i]
			}
			for w := range out.Nulls {
				out.Nulls[w] &= arg.Nulls.Word(w)
			}
			for i, x := range values {
				switch {
				case arg.IsNull(i):
				case better == greater:
					best[i] = max(best[i], x)
				default:
					best[i] = min(best[i], x)
				}
			}
		}
		out.Nulls.Truncate(len(best))
		return nil
	}
}

func (o outcome) bestText(out *vector.Vector, args []*vector.Vector) error {
	for i := range args[0].Len() {
		best := args[0]
		for _, arg := range args[1:] {
			if best.IsNull(i) || !arg.IsNull(i) && o.has(vector.Compare(arg, i, best, i)) {
				best = arg
			}
		}
		if out.AppendFrom(best, vector.Selection{int32(i)}); len(out.Text.Data) > mostText {
			return errTooMuchText
		}
	}
	return nil
}
