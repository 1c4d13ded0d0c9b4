package sql

import (
	"slices"

	"weir/internal/spec"
	"weir/internal/sql/aggregate"
	"weir/internal/sql/expr"
	"weir/internal/sql/syntax"
	"weir/internal/vector"
)

// grouping is the GROUP BY and the aggregates of a query.
type grouping struct {
	aggregate.Plan
	inputs []*expr.Expr // the keys, and then the aggregates' arguments
}

// needsOnlyExtremes reports whether there is one group, and nothing is asked of it but the MIN and MAX of columns.
func (g *grouping) needsOnlyExtremes() bool {
	return len(g.Keys) == 0 && !slices.ContainsFunc(g.Calls, func(call aggregate.Call) bool {
		if !call.IsExtreme {
			return true
		}
		_, isColumn := g.inputs[call.Column].ColumnIndex()
		return !isColumn
	})
}

// sampled replaces the splits that can give a sample of some columns with one that holds those samples.
func sampled(splits []Split, columns []*expr.Expr) []Split {
	samples := new(vector.Batch)
	for _, column := range columns {
		index, _ := column.ColumnIndex()
		samples.Columns = append(samples.Columns, make([]*vector.Vector, max(0, index+1-len(samples.Columns)))...)
		samples.Columns[index] = &vector.Vector{Type: column.Type}
	}
	rest := slices.DeleteFunc(splits, func(split Split) bool {
		source, ok := split.(SampledSplit)
		for index, v := range samples.Columns {
			if ok && v != nil {
				v.Truncate(samples.Len) // an earlier split may have given only some of the columns
				ok = source.Sample(v, index)
			}
		}
		if ok {
			samples.Len += SampleRows
		}
		return ok
	})
	exact := new(vector.Batch)
	exact.View(samples, 0, samples.Len)
	return append(rest, batchSplit(exact))
}

type boundAggregate struct {
	function *aggregate.Function
	arg      *expr.Expr // nil for COUNT(*)
	at       int
}

func (a boundAggregate) equal(other boundAggregate) bool {
	return a.function.Name == other.function.Name &&
		(a.arg == other.arg || a.arg != nil && other.arg != nil && a.arg.Equal(other.arg))
}

func (b *binder) bindAggregate(n *syntax.Call) (*expr.Expr, error) {
	switch {
	case b.clause == inWhere:
		return nil, errorAt(n.Pos(), "an aggregate cannot be used in WHERE; filter groups with HAVING")
	case b.clause == inAggregate || b.clause == inGroupBy:
		return nil, errorAt(n.Pos(), "an aggregate cannot be used in %s", b.clause)
	case b.step && !b.windowed:
		return nil, needsWindow(n.Pos(), n.Name)
	case n.Name == "COUNT" && !n.Star && len(n.Args) == 0:
		return nil, errorAt(n.Pos(), "COUNT needs an argument; COUNT(*) counts rows")
	case n.Star && (n.Name != "COUNT" || n.Distinct), !n.Star && len(n.Args) != 1:
		return nil, errorAt(n.Pos(), "%s takes one argument, and only COUNT takes *", n.Name)
	case len(b.aggregates) == mostColumns:
		return nil, errorAt(n.Pos(), "a query has at most %d aggregates", mostColumns)
	}
	arg, err := b.bindAggregated(n)
	if err != nil {
		return nil, err
	}
	bound := boundAggregate{at: n.Pos()}
	if bound.function, err = aggregate.Bind(n.Name, arg.Type, n.Distinct); err != nil {
		return nil, errorAt(n.Pos(), "%w", err)
	}
	if !n.Star || n.Filter != nil {
		if bound.arg, err = expr.Coerce(arg, bound.function.Arg); err != nil {
			return nil, err
		}
	}
	index := slices.IndexFunc(b.aggregates, bound.equal)
	if index < 0 {
		index, b.aggregates = len(b.aggregates), append(b.aggregates, bound)
	}
	return expr.Column(n.Pos(), b.firstAggregate()+index, bound.function.Result), nil
}

// bindAggregated binds an aggregate's argument. FILTER makes it null in the other rows, which aggregates pass over.
func (b *binder) bindAggregated(n *syntax.Call) (arg *expr.Expr, err error) {
	if n.Star {
		arg = expr.Bool(true)
	} else if arg, err = b.bindIn(inAggregate, n.Args[0]); err != nil {
		return nil, err
	}
	filter, err := b.bindCondition(inAggregate, n.Filter)
	if err != nil || filter == nil {
		return arg, err
	}
	return expr.Call(n.Pos(), "CASE", filter, arg, expr.Null(arg.Type))
}

func (b *binder) bindKeys(nodes []syntax.Expr) error {
	for _, node := range nodes {
		key, err := b.bindKey(inGroupBy, node)
		switch {
		case err != nil:
			return err
		case b.hasAggregate(key):
			return errorAt(node.Pos(), "an aggregate cannot be used in %s", inGroupBy)
		case !uses(key, len(b.input), b.firstAggregate()):
			placeIn(&b.keys, key)
		case uses(key, 0, len(b.input)):
			return errorAt(node.Pos(), "one key cannot mix a window's bounds with columns; group by them apart")
		}
		// A key made of the window's bounds alone is the same for all its rows.
	}
	return nil
}

// group plans the grouping, and moves HAVING and the outputs onto its results:
// the keys, then the aggregates, then the window's bounds.
func (b *binder) group(p *plan) (err error) {
	g := &grouping{Plan: aggregate.Plan{Keys: typesOf(b.keys)}, inputs: slices.Clone(b.keys)}
	for _, a := range b.aggregates {
		call := aggregate.Call{Function: a.function, Column: aggregate.NoColumn, At: a.at}
		if a.arg != nil {
			call.Column = placeIn(&g.inputs, a.arg)
		}
		g.Calls = append(g.Calls, call)
	}
	p.grouping = g
	for i, output := range p.outputs {
		if p.outputs[i], err = b.overGroups(output); err != nil {
			return err
		}
	}
	if p.having != nil {
		p.having, err = b.overGroups(p.having)
	}
	return err
}

func (b *binder) overGroups(e *expr.Expr) (_ *expr.Expr, err error) {
	moved := e.Rewrite(func(part *expr.Expr) *expr.Expr {
		if key := slices.IndexFunc(b.keys, part.Equal); key >= 0 {
			return expr.Column(part.At, key, part.Type)
		}
		switch index, isColumn := part.ColumnIndex(); {
		case !isColumn:
		case index >= b.firstAggregate():
			return expr.Column(part.At, len(b.keys)+index-b.firstAggregate(), part.Type)
		case index >= len(b.input):
			return expr.Column(part.At, len(b.keys)+len(b.aggregates)+index-len(b.input), spec.Timestamp)
		case err == nil:
			err = errorAt(part.At, "%q has many values in a group; add it to GROUP BY, or put it inside an aggregate", b.columnName(part))
		}
		return nil
	})
	return moved, err
}
