package sql

import (
	"math"
	"slices"
	"strconv"

	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/sql/order"
	"weir/internal/sql/syntax"
	"weir/internal/vector"
)

// plan is a bound query. Its parts apply in the order of the fields. It does not change, so goroutines share it.
type plan struct {
	columns spec.Columns // of the result

	scan     Scan
	where    *expr.Expr // or nil
	grouping *grouping  // or nil; the rest is then over its results
	having   *expr.Expr // or nil
	outputs  []*expr.Expr
	distinct bool
	order    []order.Key // of outputs, which go on past the result's columns if ORDER BY needs more

	offset, limit int64
}

const noLimit = math.MaxInt64

// mostColumns bounds each list in a query: the select list, GROUP BY, ORDER BY and the aggregates.
const mostColumns = 4096

// rowsNeeded is the number of rows up to the last that LIMIT lets through.
func (p *plan) rowsNeeded() int64 { return p.offset + min(p.limit, noLimit-p.offset) }

func (b *binder) plan(query *syntax.Select) (_ *plan, err error) {
	if max(len(query.GroupBy), len(query.OrderBy)) > mostColumns {
		return nil, errorAt(query.Pos(), "GROUP BY and ORDER BY take at most %d keys", mostColumns)
	}
	b.inputNames = b.input.Names()
	p := &plan{distinct: query.Distinct, limit: noLimit}
	if query.Limit != nil {
		p.limit = query.Limit.Rows
	}
	if query.Offset != nil {
		p.offset = query.Offset.Rows
	}
	if err := b.bindItems(p, query.Items); err != nil {
		return nil, err
	}
	if p.where, err = b.bindCondition(inWhere, query.Where); err != nil {
		return nil, err
	}
	if p.where != nil && p.where.Equal(expr.Bool(true)) {
		p.where = nil // as in the WHERE 1 = 1 that tools write
	}
	if err := b.bindKeys(query.GroupBy); err != nil {
		return nil, err
	}
	if p.having, err = b.bindCondition(inHaving, query.Having); err != nil {
		return nil, err
	}
	if err := b.bindOrder(p, query.OrderBy); err != nil {
		return nil, err
	}

	perRow := p.outputs
	if b.windowed || query.GroupBy != nil || query.Having != nil || b.aggregates != nil {
		if err := b.group(p); err != nil {
			return nil, err
		}
		perRow = p.grouping.inputs
	}
	p.planScan(perRow)
	return p, nil
}

// planScan asks the source for what WHERE and the expressions evaluated after it need, and tells those what WHERE ensures.
func (p *plan) planScan(perRow []*expr.Expr) {
	var choosing, later, notNull vector.Bitmap
	if p.scan.Ranges = expr.Ranges(p.where); p.where != nil {
		p.where.EachColumn(choosing.Set)
	}
	if p.order != nil && p.limit != noLimit && p.grouping == nil && !p.distinct {
		perRow[p.order[0].Column].EachColumn(choosing.Set)
	}
	for _, r := range p.scan.Ranges {
		notNull.Set(r.Column)
	}
	for i, e := range perRow {
		e.EachColumn(later.Set)
		perRow[i] = e.Assuming(notNull)
	}
	for column := range later.All() {
		if len(choosing) > 0 && !choosing.Get(column) {
			p.scan.Deferred = append(p.scan.Deferred, column)
		}
	}
	later.Or(choosing)
	p.scan.Columns = slices.Collect(later.All())
}

func (b *binder) bindItems(p *plan, items []syntax.Item) error {
	for _, it := range items {
		if err := b.bindItem(it); err != nil {
			return err
		}
		if len(b.items) > mostColumns {
			return errorAt(it.Expr.Pos(), "a result has at most %d columns", mostColumns)
		}
	}
	for _, it := range b.items {
		p.columns = append(p.columns, spec.Column{Name: it.name, Type: it.value.Type})
		p.outputs = append(p.outputs, it.value)
	}
	return nil
}

func (b *binder) bindItem(it syntax.Item) error {
	if star, ok := it.Expr.(*syntax.Star); ok {
		if b.from == nil {
			return errorAt(star.Pos(), "* needs a FROM")
		}
		for i, column := range b.input {
			b.items = append(b.items, item{column.Name, expr.Column(star.Pos(), i, column.Type)})
		}
		return b.checkQualifier(star.Pos(), star.Table)
	}
	value, err := b.bindIn(inSelect, it.Expr)
	if err != nil {
		return err
	}
	name := it.Alias
	if _, isColumn := it.Expr.(*syntax.Column); name == "" && isColumn {
		name = b.columnName(value)
	} else if name == "" {
		name = it.Expr.String()
	}
	b.items = append(b.items, item{name, value})
	return nil
}

// columnName returns the declared name of a column of the input or the window.
func (b *binder) columnName(column *expr.Expr) string {
	index, _ := column.ColumnIndex()
	if index >= len(b.input) {
		return windowColumns[index-len(b.input)]
	}
	return b.inputNames[index]
}

// bindKey binds an entry of GROUP BY or ORDER BY, where a bare integer counts into the select list.
func (b *binder) bindKey(c clause, node syntax.Expr) (*expr.Expr, error) {
	switch n := node.(type) {
	case *syntax.Literal:
		if n.Kind == syntax.StringLiteral {
			return nil, errorAt(n.Pos(), "%s a constant does nothing; a name goes in double quotes or none", c)
		}
		if n.Kind == syntax.IntegerLiteral {
			ordinal, err := strconv.Atoi(n.Text)
			if err != nil || ordinal < 1 || ordinal > len(b.items) {
				return nil, errorAt(n.Pos(), "%s counts the select list from 1 to %d", c, len(b.items))
			}
			return b.items[ordinal-1].value, nil
		}
	case *syntax.Column:
		if c == inOrderBy {
			if value, err := b.findItem(n); value != nil || err != nil {
				return value, err
			}
		}
	}
	return b.bindIn(c, node)
}

func (b *binder) bindOrder(p *plan, keys []syntax.Order) error {
	for _, key := range keys {
		value, err := b.bindKey(inOrderBy, key.Expr)
		if err != nil {
			return err
		}
		column := placeIn(&p.outputs, value)
		if p.distinct && column >= len(p.columns) {
			return errorAt(key.Expr.Pos(), "with DISTINCT, ORDER BY can use only what is selected")
		}
		p.order = append(p.order, order.Key{Column: column, Descending: key.Descending, NullsFirst: key.Nulls == syntax.NullsFirst})
	}
	return nil
}

// placeIn returns where e is in a list, and adds it if it is not there.
func placeIn(list *[]*expr.Expr, e *expr.Expr) int {
	if at := slices.IndexFunc(*list, e.Equal); at >= 0 {
		return at
	}
	*list = append(*list, e)
	return len(*list) - 1
}

func typesOf(exprs []*expr.Expr) []spec.Type {
	types := make([]spec.Type, len(exprs))
	for i, e := range exprs {
		types[i] = e.Type
	}
	return types
}

// columnsOf returns the unnamed columns that exprs make.
func columnsOf(exprs []*expr.Expr) spec.Columns {
	columns := make(spec.Columns, len(exprs))
	for i, e := range exprs {
		columns[i].Type = e.Type
	}
	return columns
}

// referencesTo returns expressions that read, from a batch of the values of exprs, each of them.
func referencesTo(exprs []*expr.Expr) []*expr.Expr {
	references := make([]*expr.Expr, len(exprs))
	for i, e := range exprs {
		references[i] = expr.Column(e.At, i, e.Type)
	}
	return references
}
