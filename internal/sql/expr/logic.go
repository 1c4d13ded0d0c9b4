package expr

import (
	"weir/internal/spec"
	"weir/internal/vector"
)

func logic(o op) binder {
	return func(s site, args []*Expr) (_ *Expr, err error) {
		conditions := make([]*Expr, len(args))
		for i, arg := range args {
			if conditions[i], err = Condition(arg); err != nil {
				return nil, err
			}
		}
		return s.special(spec.Boolean, o, conditions...), nil
	}
}

func bindNot(s site, args []*Expr) (*Expr, error) {
	condition, err := Condition(args[0])
	if err != nil {
		return nil, err
	}
	return s.strict(spec.Boolean, func(out *vector.Vector, args []*vector.Vector) error {
		for i, x := range args[0].Ints {
			out.Ints[i] = x ^ 1
		}
		return nil
	}, condition), nil
}

// logicEvaluator computes AND or OR as a value. An argument sees only the rows that those before it left undecided.
type logicEvaluator struct {
	args     []Evaluator
	decisive int64 // the value that settles a row: 0 for AND, 1 for OR

	out          vector.Vector
	rows, places vector.Selection // the undecided rows, in the batch and in out
}

func (l *logicEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	n := sel.Count(b.Len)
	prepare(&l.out, spec.Boolean, n)
	l.out.Nulls = vector.Resized(l.out.Nulls, (n+63)/64)
	clear(l.out.Nulls)
	l.rows, l.places = vector.Resized(l.rows, n), vector.Resized(l.places, n)
	for i := range l.places {
		l.rows[i], l.places[i], l.out.Ints[i] = int32(i), int32(i), l.decisive^1
	}
	copy(l.rows, sel)
	for _, arg := range l.args {
		if len(l.rows) == 0 {
			break
		}
		values, err := arg.Eval(b, l.rows)
		if err != nil {
			return nil, err
		}
		l.absorb(values)
	}
	l.out.Nulls.Truncate(n)
	return &l.out, nil
}

func (l *logicEvaluator) absorb(values *vector.Vector) {
	undecided := 0
	for i, place := range l.places {
		null := bit(values.IsNull(i))
		decided := bit(values.Ints[i] == l.decisive) &^ null
		l.out.Ints[place] ^= int64(decided)
		word := &l.out.Nulls[place>>6]
		*word = (*word | null<<(place&63)) &^ (decided << (place & 63))
		l.rows[undecided], l.places[undecided] = l.rows[i], place
		undecided += int(decided ^ 1)
	}
	l.rows, l.places = l.rows[:undecided], l.places[:undecided]
}
