package sql

import (
	"cmp"
	"slices"
	"strings"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/sql/syntax"
)

// windowColumns are the bounds of the window that a windowed step is reporting.
var windowColumns = []string{"window_start", "window_end"}

// item is a column of the result.
type item struct {
	name  string
	value *expr.Expr
}

func sameName(a, b string) bool { return strings.EqualFold(a, b) }

// matches returns the places of the names that equal name, or if there are none, that do so ignoring case.
func matches(names []string, name string) []int {
	var exact, near []int
	for i, candidate := range names {
		if candidate == name {
			exact = append(exact, i)
		} else if sameName(candidate, name) {
			near = append(near, i)
		}
	}
	if exact != nil {
		return exact
	}
	return near
}

func (b *binder) firstAggregate() int { return len(b.input) + len(windowColumns) }

// uses reports whether e refers to a column in from..to, with the end left out.
func uses(e *expr.Expr, from, to int) (found bool) {
	e.EachColumn(func(index int) { found = found || index >= from && index < to })
	return found
}

func (b *binder) hasAggregate(e *expr.Expr) bool {
	return uses(e, b.firstAggregate(), b.firstAggregate()+len(b.aggregates))
}

// seesRows reports whether the clause is evaluated for each row of the input, where there are no aliases or windows.
func (c clause) seesRows() bool { return c == inWhere || c == inAggregate }

func (b *binder) bindColumn(n *syntax.Column) (*expr.Expr, error) {
	if err := b.checkQualifier(n.Pos(), n.Table); err != nil {
		return nil, err
	}
	if bound := matches(windowColumns, n.Name); b.windowed && n.Table == "" && !b.clause.seesRows() && bound != nil {
		return expr.Column(n.Pos(), len(b.input)+bound[0], spec.Timestamp), nil
	}
	found := matches(b.inputNames, n.Name)
	if len(found) > 1 {
		return nil, errorAt(n.Pos(), "%q could be %q or %q; write it in the case of one",
			n.Name, b.inputNames[found[0]], b.inputNames[found[1]])
	}
	if b.clause != inSelect && !b.clause.seesRows() {
		// A column comes before an alias, unless it is an aggregate's alias and the column could not stand here.
		aliased, err := b.findItem(n)
		if found == nil && (aliased != nil || err != nil) {
			return aliased, err
		}
		if aliased != nil && b.clause != inGroupBy && b.hasAggregate(aliased) && !b.isInKeys(found[0]) {
			return aliased, nil
		}
	}
	if found == nil {
		return nil, b.unknownColumn(n)
	}
	return expr.Column(n.Pos(), found[0], b.input[found[0]].Type), nil
}

func (b *binder) isInKeys(column int) bool {
	return slices.ContainsFunc(b.keys, func(key *expr.Expr) bool { return uses(key, column, column+1) })
}

func (b *binder) itemNames() []string {
	names := make([]string, len(b.items))
	for i, it := range b.items {
		names[i] = it.name
	}
	return names
}

// findItem returns the value of the result's column that n names, or nil.
func (b *binder) findItem(n *syntax.Column) (*expr.Expr, error) {
	found := matches(b.itemNames(), n.Name)
	if n.Table != "" || found == nil {
		return nil, nil
	}
	value := b.items[found[0]].value
	if slices.ContainsFunc(found[1:], func(i int) bool { return !b.items[i].value.Equal(value) }) {
		return nil, errorAt(n.Pos(), "the result has several columns named %q; give them different aliases", n.Name)
	}
	return value, nil
}

func (b *binder) unknownColumn(n *syntax.Column) error {
	known := b.inputNames
	if b.clause != inSelect && !b.clause.seesRows() {
		known = slices.Concat(known, b.itemNames())
	}
	if b.windowed && !b.clause.seesRows() {
		known = slices.Concat(known, windowColumns)
	}
	hint := fault.Suggest(n.Name, known)
	switch isBound := matches(windowColumns, n.Name) != nil; {
	case isBound && b.windowed:
		hint = "; a window's bounds cannot be used in WHERE or inside an aggregate"
	case isBound && b.step:
		hint = "; only a step with groupBy has a window"
	case n.Table == "" && matches(b.itemNames(), n.Name) != nil:
		hint = "; an alias can be used only in GROUP BY, HAVING and ORDER BY, and not inside an aggregate"
	case hint != "":
	case n.Quoted:
		hint = "; text goes in single quotes"
	case b.from == nil:
		hint = "; the query has no FROM"
	default:
		const mostListed = 30
		hint = "; the columns are " + strings.Join(b.inputNames[:min(len(b.input), mostListed)], ", ")
		if len(b.input) > mostListed {
			hint += ", ..."
		}
	}
	return errorAt(n.Pos(), "unknown column %.64q%s", n.Name, hint)
}

func (b *binder) checkQualifier(at int, table string) error {
	switch {
	case table == "":
		return nil
	case b.from == nil:
		return errorAt(at, "unknown table %.64q; the query has no FROM", table)
	}
	if name := cmp.Or(b.from.Alias, b.from.Name); !sameName(table, name) {
		return errorAt(at, "unknown table %.64q; this query reads %q", table, name)
	}
	return nil
}
