package expr

import (
	"slices"

	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// bindCase takes condition, result, ..., else.
func bindCase(s site, args []*Expr) (_ *Expr, err error) {
	args = slices.Clone(args)
	last := len(args) - 1
	var results []*Expr
	for i := 0; i < last; i += 2 {
		if args[i], err = Condition(args[i]); err != nil {
			return nil, err
		}
		results = append(results, args[i+1])
	}
	if results, err = unify(append(results, args[last])); err != nil {
		return nil, err
	}
	for i, result := range results {
		args[min(2*i+1, last)] = result
	}
	return s.special(results[0].Type, opCase, args...), nil
}

func bindCoalesce(s site, args []*Expr) (*Expr, error) {
	args, err := unify(args)
	if err != nil {
		return nil, err
	}
	return s.special(args[0].Type, opCoalesce, args...), nil
}

// choosesConstant reports whether e is a CASE whose results are all constants, and so come coded.
func (e *Expr) choosesConstant() bool {
	for i := 0; i < len(e.args) && e.op == opCase; i += 2 {
		if e.args[min(i+1, len(e.args)-1)].op != opConstant {
			return false
		}
	}
	return e.op == opCase
}

// choiceEvaluator computes CASE or COALESCE. A branch sees only the rows that reach it. The branches' results
// are staged end to end, after those that are constants, and then gathered into the order of the rows.
type choiceEvaluator struct {
	branches  []branch
	constants int
	skipNulls bool // a row whose result is null goes on to the next branch

	open, taken mask
	rows, order vector.Selection
	places      vector.Selection // for each row of the batch, where its result is staged
	staged, out vector.Vector
	meter       memory.Meter
}

type branch struct {
	when     narrower  // nil takes all rows
	then     Evaluator // nil for a constant
	constant int32     // where that is staged
}

func newChoiceEvaluator(e *Expr, account *memory.Account) *choiceEvaluator {
	c := &choiceEvaluator{skipNulls: e.op == opCoalesce, staged: vector.Vector{Type: e.Type}, meter: account.Meter()}
	for args := e.args; len(args) > 0; args = args[1:] {
		br := branch{constant: int32(c.constants)}
		if e.op == opCase && len(args) > 1 {
			br.when, args = newNarrower(args[0], true, account), args[1:]
		}
		if result := args[0]; result.isValue() || result.isNull() && !c.skipNulls {
			c.staged.AppendFrom(result.value, nil)
			c.constants++
		} else {
			br.then = NewEvaluator(result, account)
		}
		c.branches = append(c.branches, br)
	}
	if c.constants == len(c.branches) {
		c.staged = asTable(&c.staged)
	}
	return c
}

func (c *choiceEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	c.open.reset(b.Len, sel)
	c.places = vector.Resized(c.places, b.Len+1)[:b.Len] // never nil, which would select all
	c.staged.Truncate(c.constants)
	for _, br := range c.branches {
		if err := c.stage(br, b); err != nil {
			return nil, err
		}
	}
	order := c.places
	if sel != nil {
		c.order = vector.Gather(vector.Resized(c.order, 1)[:0], c.places, sel)
		order = c.order
	}
	if c.staged.Dict == nil {
		if err := c.meter.Set(c.staged.Size() + max(c.out.Size(), c.staged.FlatSize(order))); err != nil {
			return nil, err
		}
	}
	c.out.Select(&c.staged, order)
	return &c.out, nil
}

func (c *choiceEvaluator) stage(br branch, b *vector.Batch) error {
	c.taken.copyFrom(&c.open)
	if br.when != nil {
		if err := br.when.narrow(b, &c.taken); err != nil {
			return err
		}
	}
	c.open.remove(&c.taken)
	c.rows = c.taken.rows(c.rows)
	if places := c.places; br.then == nil || len(c.rows) == 0 {
		for _, row := range c.rows {
			places[row] = br.constant
		}
		return nil
	}
	values, err := br.then.Eval(b, c.rows)
	if err != nil {
		return err
	}
	if err := c.meter.Set(c.staged.Size() + values.FlatSize(nil) + c.out.Size()); err != nil {
		return err
	}
	places, start := c.places, int32(c.staged.Len())
	for i, row := range c.rows {
		places[row] = start + int32(i)
	}
	c.staged.AppendFrom(values, nil)
	if c.skipNulls {
		for i := range values.Nulls.All() {
			c.open.set(c.rows[i])
		}
	}
	return nil
}
