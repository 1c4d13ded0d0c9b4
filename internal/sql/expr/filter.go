package expr

import (
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// Filter finds the rows for which a condition is true. Each goroutine needs its own.
type Filter struct {
	root narrower
	mask mask
	rows vector.Selection
}

// NewFilter returns the filter of a BOOLEAN expression. A nil condition keeps every row.
func NewFilter(condition *Expr, account *memory.Account) *Filter {
	if condition == nil {
		return &Filter{}
	}
	return &Filter{root: newNarrower(condition, true, account)}
}

// Select returns those of the selected rows that pass; sel itself if all do. It is valid until the next call.
func (f *Filter) Select(b *vector.Batch, sel vector.Selection) (vector.Selection, error) {
	if f.root == nil {
		return sel, nil
	}
	f.mask.reset(b.Len, sel)
	if err := f.root.narrow(b, &f.mask); err != nil {
		return nil, err
	}
	if f.mask.count() == sel.Count(b.Len) {
		return sel, nil
	}
	f.rows = f.mask.rows(f.rows)
	return f.rows, nil
}

// A narrower keeps the rows of a mask for which a condition has one truth value. It drops those where it is null.
type narrower interface {
	narrow(b *vector.Batch, m *mask) error
}

// newNarrower pushes NOT down by De Morgan's laws, which hold in three-valued logic too.
func newNarrower(e *Expr, want bool, account *memory.Account) narrower {
	switch {
	case e.op == opAnd || e.op == opOr:
		parts := make([]narrower, len(e.args))
		for i, arg := range e.args {
			parts[i] = newNarrower(arg, want, account)
		}
		if (e.op == opAnd) == want {
			return allOf(parts)
		}
		return &anyOf{parts: parts}
	case e.name == nameNot:
		return newNarrower(e.args[0], !want, account)
	case e.name == nameIsNull && e.args[0].op == opColumn:
		return nullNarrower{e.args[0].column, want}
	}
	if test, ok := constantTestOf(e); ok && test.operand.op == opColumn && vector.LayoutOf(test.value.Type) == vector.IntLayout {
		return newRangeNarrower(test, want)
	}
	byValue := &valueNarrower{condition: NewEvaluator(e, account), want: int64(bit(want))}
	if dictionary, ok := byValue.condition.(*dictionaryEvaluator); ok {
		return codeNarrower{dictionary, byValue}
	}
	return byValue
}

type allOf []narrower

func (parts allOf) narrow(b *vector.Batch, m *mask) error {
	for _, part := range parts {
		if err := part.narrow(b, m); err != nil {
			return err
		}
	}
	return nil
}

// anyOf gives each part only the rows that those before it did not keep.
type anyOf struct {
	parts      []narrower
	open, kept mask
}

func (a *anyOf) narrow(b *vector.Batch, m *mask) error {
	a.open.copyFrom(m)
	for _, part := range a.parts {
		a.kept.copyFrom(&a.open)
		if err := part.narrow(b, &a.kept); err != nil {
			return err
		}
		a.open.remove(&a.kept)
	}
	m.remove(&a.open)
	return nil
}

type nullNarrower struct {
	column   int
	wantNull bool
}

func (n nullNarrower) narrow(b *vector.Batch, m *mask) error {
	nulls, flip := b.Columns[n.column].Nulls, -bit(!n.wantNull)
	for w := range m.words {
		m.words[w] &= nulls.Word(m.first+w) ^ flip
	}
	return nil
}

// rangeNarrower compares an integer column with a constant.
type rangeNarrower struct {
	column    int
	low, high int64
	outside   bool
}

func newRangeNarrower(test constantTest, want bool) rangeNarrower {
	if !want {
		test.accepted = test.accepted.negated()
	}
	// A range that holds the constant is never empty; the other tests are the outsides of such ranges.
	r := rangeNarrower{column: test.operand.column, outside: test.accepted&equal == 0}
	if r.outside {
		test.accepted = test.accepted.negated()
	}
	r.low, r.high = test.value.Ints[0], test.value.Ints[0]
	if test.accepted&less != 0 {
		r.low = -1 << 63
	}
	if test.accepted&greater != 0 {
		r.high = 1<<63 - 1
	}
	return r
}

func (r rangeNarrower) narrow(b *vector.Batch, m *mask) error {
	v := b.Columns[r.column]
	m.removeNulls(v.Nulls)
	allIn, noneIn := v.Min >= r.low && v.Max <= r.high, v.Max < r.low || v.Min > r.high
	switch {
	case len(m.words) == 0:
	case !v.Bounded || !allIn && !noneIn:
		m.keepInRange(v.Ints, r.low, r.high, r.outside)
	case allIn == r.outside:
		clear(m.words)
	}
	return nil
}

// codeNarrower tests a coded column against the condition's results for its dictionary.
type codeNarrower struct {
	dictionary *dictionaryEvaluator
	otherwise  *valueNarrower
}

func (c codeNarrower) narrow(b *vector.Batch, m *mask) error {
	v := b.Columns[c.dictionary.column.column]
	m.removeNulls(v.Nulls)
	rows := m.count()
	if rows == 0 {
		return nil
	}
	if !c.dictionary.ready(v.Dict, rows) {
		return c.otherwise.narrow(b, m)
	}
	m.keepByCode(v.Codes, c.dictionary.results.Ints, c.otherwise.want == 1)
	return nil
}

// valueNarrower evaluates any condition.
type valueNarrower struct {
	condition Evaluator
	want      int64
	rows      vector.Selection
}

func (n *valueNarrower) narrow(b *vector.Batch, m *mask) error {
	var sel vector.Selection
	switch m.count() {
	case 0:
		return nil
	case b.Len:
	default:
		n.rows = m.rows(n.rows)
		sel = n.rows
	}
	values, err := n.condition.Eval(b, sel)
	if err != nil {
		return err
	}
	if sel == nil {
		m.removeNulls(values.Nulls)
		m.keepInRange(values.Ints, n.want, n.want, false)
		return nil
	}
	for i, row := range sel {
		m.words[int(row>>6)-m.first] &^= (uint64(values.Ints[i]^n.want) | bit(values.IsNull(i))) << (row & 63)
	}
	return nil
}
