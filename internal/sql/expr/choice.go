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

// choiceEvaluator computes CASE or COALESCE. A branch sees only the rows that reach it. The branches' results
// are staged end to end, and then gathered into the order of the rows.
type choiceEvaluator struct {
	branches  []branch
	skipNulls bool // a row whose result is null goes on to the next branch

	open, taken mask
	rows, order vector.Selection
	places      vector.Selection // for each row of the batch, where its result is staged
	staged, out vector.Vector
	meter       memory.Meter
}

type branch struct {
	when narrower // nil takes all rows
	then Evaluator
}

func newChoiceEvaluator(e *Expr, account *memory.Account) *choiceEvaluator {
	c := &choiceEvaluator{skipNulls: e.op == opCoalesce, meter: account.Meter()}
	c.staged.Type, c.out.Type = e.Type, e.Type
	for args := e.args; len(args) > 0; args = args[1:] {
		var when narrower
		if e.op == opCase && len(args) > 1 {
			when, args = newNarrower(args[0], true, account), args[1:]
		}
		c.branches = append(c.branches, branch{when, NewEvaluator(args[0], account)})
	}
	return c
}

func (c *choiceEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	c.open.reset(b.Len, sel)
	c.places = vector.Resized(c.places, b.Len)
	c.staged.Reset()
	for _, br := range c.branches {
		if err := c.stage(br, b); err != nil {
			return nil, err
		}
	}
	order := c.places
	if sel != nil {
		c.order = vector.Gather(c.order[:0], c.places, sel)
		order = c.order
	}
	c.out.Reset()
	c.out.AppendFrom(&c.staged, order)
	return &c.out, nil
}

func (c *choiceEvaluator) stage(br branch, b *vector.Batch) error {
	c.taken.copyFrom(&c.open)
	if br.when != nil {
		if err := br.when.narrow(b, &c.taken); err != nil {
			return err
		}
	}
	if c.rows = c.taken.rows(c.rows); len(c.rows) == 0 {
		return nil
	}
	values, err := br.then.Eval(b, c.rows)
	if err != nil {
		return err
	}
	start := int32(c.staged.Len())
	for i, row := range c.rows {
		c.places[row] = start + int32(i)
	}
	c.staged.AppendFrom(values, nil)
	c.open.remove(&c.taken)
	if c.skipNulls {
		for i := range values.Nulls.All() {
			c.open.set(c.rows[i])
		}
	}
	return c.meter.Set(2 * c.staged.Size())
}
