package sql

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/aggregate"
	"weir/internal/sql/expr"
	"weir/internal/sql/syntax"
)

// binder resolves the names and types of one query.
//
// Expressions are first bound over the input's columns, followed by the two of a window and then one for each
// aggregate. In a query that groups, they are then moved onto the columns of the groups.
type binder struct {
	from       *syntax.Table
	input      spec.Columns
	inputNames []string
	now        time.Time

	step, windowed bool

	clause     clause
	nodes      int // in the expressions bound so far
	items      []item
	keys       []*expr.Expr
	aggregates []boundAggregate
}

// clause is the part of the query being bound, as errors name it.
type clause string

const (
	inSelect    clause = "SELECT"
	inWhere     clause = "WHERE"
	inGroupBy   clause = "GROUP BY"
	inHaving    clause = "HAVING"
	inOrderBy   clause = "ORDER BY"
	inAggregate clause = "another aggregate"
)

// mostNodes bounds a query once aliases, BETWEEN and the like have repeated its parts.
const mostNodes = 50_000

func (b *binder) bind(node syntax.Expr) (*expr.Expr, error) {
	e, err := b.bindNode(node)
	if err != nil {
		return nil, err
	}
	if b.nodes+e.Size() > mostNodes {
		return nil, errorAt(node.Pos(), "%w", fault.TooLarge.Errorf("the query has more than %d parts; simplify it", mostNodes))
	}
	if e.Size() > 1 {
		return e, nil
	}
	leaf := *e // a constant has no place yet, and an alias has another
	leaf.At = node.Pos()
	return &leaf, nil
}

func (b *binder) bindAll(nodes ...syntax.Expr) (bound []*expr.Expr, err error) {
	bound = make([]*expr.Expr, len(nodes))
	for i, node := range nodes {
		if bound[i], err = b.bind(node); err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// bindIn binds a node as part of a clause.
func (b *binder) bindIn(c clause, node syntax.Expr) (*expr.Expr, error) {
	defer func(outer clause) { b.clause = outer }(b.clause)
	b.clause = c
	e, err := b.bind(node)
	if err == nil {
		b.nodes += e.Size()
	}
	return e, err
}

// bindCondition returns nil for a clause that is left out.
func (b *binder) bindCondition(c clause, node syntax.Expr) (*expr.Expr, error) {
	if node == nil {
		return nil, nil
	}
	e, err := b.bindIn(c, node)
	if err != nil {
		return nil, err
	}
	return expr.Condition(e)
}

func (b *binder) bindNode(node syntax.Expr) (*expr.Expr, error) {
	switch n := node.(type) {
	case *syntax.Column:
		return b.bindColumn(n)
	case *syntax.Literal:
		return bindLiteral(n)
	case *syntax.Unary:
		return b.apply(n, string(n.Op), n.Operand)
	case *syntax.Binary:
		return b.bindBinary(n)
	case *syntax.In:
		return negatedIf(n.Not)(b.apply(n, "IN", append([]syntax.Expr{n.Operand}, n.List...)...))
	case *syntax.Between:
		return negatedIf(n.Not)(b.bindBetween(n))
	case *syntax.Like:
		return negatedIf(n.Not)(b.bindLike(n))
	case *syntax.Is:
		return negatedIf(n.Not)(b.bindIs(n))
	case *syntax.Case:
		return b.bindCase(n)
	case *syntax.Cast:
		return b.bindCast(n)
	case *syntax.Extract:
		return b.apply(n, "DATE_PART", &syntax.Literal{At: n.FieldAt, Kind: syntax.StringLiteral, Text: n.Field}, n.Operand)
	case *syntax.Call:
		return b.bindCall(n)
	default:
		return nil, errorAt(node.Pos(), "an INTERVAL can only be added to a TIMESTAMP or subtracted from one")
	}
}

// apply binds an operator or function and its arguments.
func (b *binder) apply(at syntax.Expr, name string, nodes ...syntax.Expr) (*expr.Expr, error) {
	args, err := b.bindAll(nodes...)
	if err != nil {
		return nil, err
	}
	return expr.Call(at.Pos(), name, args...)
}

func negatedIf(not bool) func(*expr.Expr, error) (*expr.Expr, error) {
	return func(e *expr.Expr, err error) (*expr.Expr, error) {
		if err != nil || !not {
			return e, err
		}
		return expr.Call(e.At, string(syntax.Not), e)
	}
}

func bindLiteral(n *syntax.Literal) (*expr.Expr, error) {
	switch n.Kind {
	case syntax.NullLiteral:
		return expr.Null(spec.Null), nil
	case syntax.BooleanLiteral:
		return expr.Bool(n.Text == "TRUE"), nil
	case syntax.StringLiteral:
		return expr.String(n.Text), nil
	case syntax.IntegerLiteral:
		x, err := strconv.ParseInt(n.Text, 10, 64)
		switch {
		case err != nil:
			return nil, errorAt(n.Pos(), "this number does not fit a LONG; add .0 for an approximate DOUBLE")
		case x == int64(int32(x)):
			return expr.Int(spec.Int, x), nil
		default:
			return expr.Int(spec.Long, x), nil
		}
	case syntax.DecimalLiteral:
		x, err := strconv.ParseFloat(n.Text, 64)
		if err != nil {
			return nil, errorAt(n.Pos(), "this number does not fit a DOUBLE")
		}
		return expr.Float(x), nil
	}
	text := expr.String(n.Text)
	text.At = n.Pos()
	moment, err := expr.Coerce(text, spec.Timestamp)
	if err != nil || n.Kind == syntax.TimestampLiteral {
		return moment, err
	}
	return startOfDay(n.Pos(), moment)
}

// startOfDay stands in for a DATE.
func startOfDay(at int, moment *expr.Expr) (*expr.Expr, error) {
	return expr.Call(at, "DATE_TRUNC", expr.String("day"), moment)
}

func (b *binder) bindBinary(n *syntax.Binary) (*expr.Expr, error) {
	if interval, ok := n.Right.(*syntax.Interval); ok && (n.Op == syntax.Plus || n.Op == syntax.Minus) {
		return b.bindShift(n, n.Left, interval)
	}
	if interval, ok := n.Left.(*syntax.Interval); ok && n.Op == syntax.Plus {
		return b.bindShift(n, n.Right, interval)
	}
	if n.Op == syntax.NotDistinct {
		return negatedIf(true)(b.apply(n, string(syntax.Distinct), n.Left, n.Right))
	}
	return b.apply(n, string(n.Op), n.Left, n.Right)
}

func (b *binder) bindShift(n *syntax.Binary, operand syntax.Expr, by *syntax.Interval) (*expr.Expr, error) {
	moment, err := b.bind(operand)
	if err != nil {
		return nil, err
	}
	if !expr.Coerces(moment, spec.Timestamp) {
		return nil, errorAt(n.Pos(), "an INTERVAL moves a TIMESTAMP, and this is %s; convert it with CAST", moment.Type)
	}
	months, micros := by.Months, by.Micros
	if n.Op == syntax.Minus {
		months, micros = -months, -micros
	}
	return expr.Call(n.Pos(), "+ INTERVAL", moment, expr.Int(spec.Long, months), expr.Int(spec.Long, micros))
}

func (b *binder) bindBetween(n *syntax.Between) (*expr.Expr, error) {
	args, err := b.bindAll(n.Operand, n.Low, n.High)
	if err != nil {
		return nil, err
	}
	above, err := expr.Call(n.Pos(), string(syntax.GreaterOrEqual), args[0], args[1])
	if err != nil {
		return nil, err
	}
	below, err := expr.Call(n.Pos(), string(syntax.LessOrEqual), args[0], args[2])
	if err != nil {
		return nil, err
	}
	return expr.Call(n.Pos(), string(syntax.And), above, below)
}

func (b *binder) bindLike(n *syntax.Like) (*expr.Expr, error) {
	name := "LIKE"
	if n.IgnoreCase {
		name = "ILIKE"
	}
	if n.Escape != nil {
		return b.apply(n, name, n.Operand, n.Pattern, n.Escape)
	}
	return b.apply(n, name, n.Operand, n.Pattern)
}

func (b *binder) bindIs(n *syntax.Is) (*expr.Expr, error) {
	if n.Test == syntax.IsNull {
		return b.apply(n, "IS NULL", n.Operand)
	}
	condition, err := b.bind(n.Operand)
	if err == nil {
		condition, err = expr.Condition(condition)
	}
	if err != nil {
		return nil, err
	}
	return negatedIf(true)(expr.Call(n.Pos(), string(syntax.Distinct), condition, expr.Bool(n.Test == syntax.IsTrue)))
}

func (b *binder) bindCase(n *syntax.Case) (_ *expr.Expr, err error) {
	operand, otherwise := (*expr.Expr)(nil), expr.Null(spec.Null)
	if n.Operand != nil {
		if operand, err = b.bind(n.Operand); err != nil {
			return nil, err
		}
	}
	var args []*expr.Expr
	for _, branch := range n.Whens {
		pair, err := b.bindAll(branch.When, branch.Then)
		if err == nil && operand != nil {
			pair[0], err = expr.Call(branch.When.Pos(), string(syntax.Equal), operand, pair[0])
		}
		if err != nil {
			return nil, err
		}
		args = append(args, pair...)
	}
	if n.Else != nil {
		if otherwise, err = b.bind(n.Else); err != nil {
			return nil, err
		}
	}
	return expr.Call(n.Pos(), "CASE", append(args, otherwise)...)
}

func (b *binder) bindCast(n *syntax.Cast) (*expr.Expr, error) {
	operand, err := b.bind(n.Operand)
	if err != nil {
		return nil, err
	}
	if n.Type == "DATE" {
		moment, err := expr.Cast(n.Pos(), operand, spec.Timestamp, n.Try)
		if err != nil {
			return nil, err
		}
		return startOfDay(n.Pos(), moment)
	}
	var to spec.Type
	if err := to.UnmarshalText([]byte(n.Type)); err != nil {
		return nil, errorAt(n.TypeAt.Pos(), "%w", err)
	}
	return expr.Cast(n.Pos(), operand, to, n.Try)
}

// clockFunctions read the time at which the query began.
var clockFunctions = []string{"NOW", "CURRENT_TIMESTAMP", "CURRENT_DATE"}

// otherSpellings has the remedy for functions of other dialects, whose nearest name would mislead.
var otherSpellings = map[string]string{
	"DATE":     "; write CAST(x AS DATE)",
	"DATEADD":  "; write t + INTERVAL '1' DAY",
	"DATEDIFF": "; subtract one EXTRACT(EPOCH FROM t) from another for the seconds between",
	"IF":       "; write CASE WHEN condition THEN x ELSE y END",
	"IFNULL":   "; write COALESCE",
	"ISNULL":   "; write x IS NULL, or COALESCE",
	"LEFT":     "; write SUBSTRING(s, 1, length)",
	"LEN":      "; write LENGTH",
	"NVL":      "; write COALESCE",
}

func (b *binder) bindCall(n *syntax.Call) (*expr.Expr, error) {
	switch {
	case aggregate.IsFunction(n.Name):
		return b.bindAggregate(n)
	case !expr.IsFunction(n.Name) && !slices.Contains(clockFunctions, n.Name):
		known := slices.Concat(expr.Functions(), aggregate.Functions(), clockFunctions)
		return nil, errorAt(n.Pos(), "unknown function %.64q%s", n.Name, cmp.Or(otherSpellings[n.Name], fault.Suggest(n.Name, known)))
	case n.Star || n.Distinct || n.Filter != nil:
		return nil, errorAt(n.Pos(), "%s is not an aggregate, so it takes no *, DISTINCT or FILTER", n.Name)
	case expr.IsFunction(n.Name):
		return b.apply(n, n.Name, n.Args...)
	case b.step:
		return nil, errorAt(n.Pos(), "a pipeline step cannot use %s, which would differ when events are replayed; use a time in the event", n.Name)
	case len(n.Args) > 0:
		return nil, errorAt(n.Pos(), "%s takes no arguments", n.Name)
	}
	now := expr.Int(spec.Timestamp, b.now.UnixMicro())
	if n.Name == "CURRENT_DATE" {
		return startOfDay(n.Pos(), now)
	}
	return now, nil
}
