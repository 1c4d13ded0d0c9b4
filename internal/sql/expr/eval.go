package expr

import (
	"slices"

	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// Evaluator computes one expression. It owns buffers, so each goroutine needs its own.
type Evaluator interface {
	// Eval returns one value for each selected row, and looks at no other row. The result is read-only, and valid
	// until the next call and as long as the batch. A failure of the expression itself is an *Error.
	Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error)
}

// NewEvaluator returns an evaluator that charges its buffers to account.
func NewEvaluator(e *Expr, account *memory.Account) Evaluator {
	column, strict := soleTextColumn(e)
	if column != nil && (strict && e.op == opCall || !strict && e.Type == spec.String && !e.choosesConstant()) {
		return newDictionaryEvaluator(e, column, strict, account)
	}
	return newRowEvaluator(e, func(arg *Expr) Evaluator { return NewEvaluator(arg, account) }, account)
}

// newRowEvaluator evaluates e itself on every row, and its arguments as forArg decides.
func newRowEvaluator(e *Expr, forArg func(*Expr) Evaluator, account *memory.Account) Evaluator {
	switch e.op {
	case opColumn:
		return &columnEvaluator{column: e.column, notNull: e.notNull, meter: account.Meter()}
	case opConstant:
		return &constantEvaluator{value: asTable(e.value), repeated: vector.Vector{Type: e.Type}, meter: account.Meter()}
	case opCase, opCoalesce:
		return newChoiceEvaluator(e, account)
	}
	args := make([]Evaluator, len(e.args))
	for i, arg := range e.args {
		args[i] = forArg(arg)
	}
	switch e.op {
	case opRetype:
		return &retypeEvaluator{arg: args[0], to: e.Type}
	case opAnd, opOr:
		return &logicEvaluator{args: args, decisive: int64(bit(e.op == opOr))}
	default:
		return &callEvaluator{call: e, args: args, values: make([]*vector.Vector, len(args)), meter: account.Meter()}
	}
}

type columnEvaluator struct {
	column       int
	notNull      bool
	in, gathered vector.Vector
	meter        memory.Meter
}

func (c *columnEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	in := b.Columns[c.column]
	if c.notNull && len(in.Nulls) > 0 {
		c.in = *in
		c.in.Nulls, in = nil, &c.in
	}
	if sel == nil {
		return in, nil
	}
	c.gathered.Select(in, sel)
	return &c.gathered, c.meter.Set(c.gathered.Size())
}

// constantEvaluator repeats a value, so that kernels need only one form.
type constantEvaluator struct {
	value, repeated, out vector.Vector
	meter                memory.Meter
}

// asTable returns a few constants, coded or bounded, so that the rows selected from them are too.
func asTable(constants *vector.Vector) vector.Vector {
	table := *constants
	if len(table.Ints) > 0 {
		table.Bounded, table.Min, table.Max = true, slices.Min(table.Ints), slices.Max(table.Ints)
	}
	if table.Type == spec.String {
		table.Dict, table.Text = vector.NewDictionary(constants.Text), vector.Strings{}
		for code := range constants.Len() {
			table.Codes = append(table.Codes, uint32(code))
		}
	}
	return table
}

func (c *constantEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	n := sel.Count(b.Len)
	if have := c.repeated.Len(); n > have {
		c.repeated.Select(&c.value, make(vector.Selection, max(n, min(2*have, vector.BatchSize))))
	}
	c.out.View(&c.repeated, 0, n)
	return &c.out, c.meter.Set(c.repeated.Size())
}

type retypeEvaluator struct {
	arg Evaluator
	to  spec.Type
	out vector.Vector
}

func (r *retypeEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	in, err := r.arg.Eval(b, sel)
	if err != nil {
		return nil, err
	}
	r.out = *in
	r.out.Type = r.to
	return &r.out, nil
}

type callEvaluator struct {
	call   *Expr
	args   []Evaluator
	values []*vector.Vector
	out    vector.Vector
	meter  memory.Meter
}

func (c *callEvaluator) Eval(b *vector.Batch, sel vector.Selection) (_ *vector.Vector, err error) {
	prepare(&c.out, c.call.Type, sel.Count(b.Len))
	for i, arg := range c.args {
		if c.values[i], err = arg.Eval(b, sel); err != nil {
			return nil, err
		}
		if !c.call.lenient {
			c.out.Nulls.Or(c.values[i].Nulls)
		}
	}
	if err := c.call.kernel(&c.out, c.values); err != nil {
		return nil, placed(c.call.At, err)
	}
	return &c.out, c.meter.Set(c.out.Size())
}

// prepare makes out ready for a kernel to write n rows.
func prepare(out *vector.Vector, t spec.Type, n int) {
	out.Reset()
	switch out.Type = t; vector.LayoutOf(t) {
	case vector.IntLayout:
		out.Ints = vector.Resized(out.Ints, n)
		out.Bounded, out.Min, out.Max = t == spec.Boolean, 0, 1
	case vector.FloatLayout:
		out.Floats = vector.Resized(out.Floats, n)
	}
}

// Projection evaluates a list of expressions into a batch.
type Projection struct {
	evaluators []Evaluator
	out        vector.Batch
}

// NewProjection returns a projection for one goroutine.
func NewProjection(exprs []*Expr, account *memory.Account) *Projection {
	p := &Projection{out: vector.Batch{Columns: make([]*vector.Vector, len(exprs))}}
	for _, e := range exprs {
		p.evaluators = append(p.evaluators, NewEvaluator(e, account))
	}
	return p
}

// Eval is Evaluator.Eval for every expression.
func (p *Projection) Eval(b *vector.Batch, sel vector.Selection) (_ *vector.Batch, err error) {
	p.out.Len = sel.Count(b.Len)
	for i, evaluator := range p.evaluators {
		if p.out.Columns[i], err = evaluator.Eval(b, sel); err != nil {
			return nil, err
		}
	}
	return &p.out, nil
}
