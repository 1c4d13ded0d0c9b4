// Package syntax turns the text of a query into a tree. It knows the grammar and nothing of tables, types or functions.
package syntax

import "slices"

// At is a node's place in the query, as a byte offset: its operator if it has one, else its first token.
type At int

// Pos returns the offset.
func (a At) Pos() int { return int(a) }

// Select is a query.
type Select struct {
	At
	Distinct bool
	Items    []Item
	From     *Table // nil without FROM
	Where    Expr   // nil without WHERE
	GroupBy  []Expr
	Having   Expr // nil without HAVING
	OrderBy  []Order
	Limit    *Count // nil without LIMIT
	Offset   *Count // nil without OFFSET
}

// Item is one entry of the select list. Its Expr may be a *Star.
type Item struct {
	Expr  Expr
	Alias string // "" if it has none
}

// Table is the FROM clause: [Qualifier.]Name [[AS] Alias].
type Table struct {
	At
	Qualifier, Name, Alias string
}

// Order is one key of ORDER BY.
type Order struct {
	Expr       Expr
	Descending bool
	Nulls      Nulls
}

// Nulls is where ORDER BY was told to put nulls.
type Nulls uint8

// The places for nulls.
const (
	NullsDefault Nulls = iota
	NullsFirst
	NullsLast
)

// Count is the number of rows in LIMIT or OFFSET. It is never negative.
type Count struct {
	At
	Rows int64
}

// Expr is an expression: a pointer to one of the types below. Parentheses leave no node.
type Expr interface {
	Pos() int
	// String returns the canonical text, which parses to the same tree: keywords and functions in upper case,
	// single spaces, and only the parentheses and quotes that are needed.
	String() string
	print(p *printer)
}

// Column is a reference to a column. Names keep their case and lose their quotes.
type Column struct {
	At
	Table  string // "" if unqualified
	Name   string
	Quoted bool // Name was in double quotes, so the writer may have meant a string
}

// Star is * or Table.*. It appears only as the whole of an Item.
type Star struct {
	At
	Table string
}

// Literal is a constant. A minus sign before a number is part of it.
type Literal struct {
	At
	Kind LiteralKind
	Text string // a number as written, "TRUE", "FALSE", "NULL", or what stood between the quotes
}

// LiteralKind tells how to read a Literal's text.
type LiteralKind uint8

// The kinds of literal. The parser checks neither the range of a number nor the text of a time.
const (
	NullLiteral      LiteralKind = iota
	BooleanLiteral               // TRUE or FALSE
	IntegerLiteral               // digits only
	DecimalLiteral               // with a point or an exponent
	StringLiteral                // 'text'
	TimestampLiteral             // TIMESTAMP 'text'
	DateLiteral                  // DATE 'text'
)

// Interval is INTERVAL '90' DAY or INTERVAL '1 hour 30 minutes'. Years and quarters count as months; days and
// weeks, which have one length in UTC, as microseconds.
type Interval struct {
	At
	Months, Micros int64
}

// Op is an operator, in its canonical spelling.
type Op string

// The operators.
const (
	Or             Op = "OR"
	And            Op = "AND"
	Not            Op = "NOT"
	Distinct       Op = "IS DISTINCT FROM"
	NotDistinct    Op = "IS NOT DISTINCT FROM"
	Equal          Op = "="
	NotEqual       Op = "<>"
	Less           Op = "<"
	LessOrEqual    Op = "<="
	Greater        Op = ">"
	GreaterOrEqual Op = ">="
	Concat         Op = "||"
	Plus           Op = "+"
	Minus          Op = "-"
	Times          Op = "*"
	Divide         Op = "/"
	Modulo         Op = "%"
)

// Unary is Not, Minus or Plus before an operand.
type Unary struct {
	At
	Op      Op
	Operand Expr
}

// Binary is an operator between two operands.
type Binary struct {
	At
	Op          Op
	Left, Right Expr
}

// In is Operand [NOT] IN (List). The list is never empty.
type In struct {
	At
	Operand Expr
	Not     bool
	List    []Expr
}

// Between is Operand [NOT] BETWEEN Low AND High.
type Between struct {
	At
	Operand   Expr
	Not       bool
	Low, High Expr
}

// Like is Operand [NOT] LIKE Pattern [ESCAPE Escape], or ILIKE.
type Like struct {
	At
	Operand    Expr
	Not        bool
	IgnoreCase bool
	Pattern    Expr
	Escape     Expr // nil without ESCAPE
}

// Is is Operand IS [NOT] NULL, TRUE or FALSE.
type Is struct {
	At
	Operand Expr
	Not     bool
	Test    Test
}

// Test is what IS tests for.
type Test string

// The tests.
const (
	IsNull  Test = "NULL"
	IsTrue  Test = "TRUE"
	IsFalse Test = "FALSE"
)

// Case is CASE [Operand] WHEN .. THEN .. [ELSE Else] END.
type Case struct {
	At
	Operand Expr // nil if each When holds a condition
	Whens   []When
	Else    Expr // nil without ELSE
}

// When is one branch of a Case.
type When struct {
	When, Then Expr
}

// Cast is CAST(Operand AS Type), TRY_CAST(Operand AS Type) or Operand::Type.
type Cast struct {
	At
	Operand Expr
	Try     bool
	Type    string // in upper case, such as "BIGINT" or "DOUBLE PRECISION"
	TypeAt  At
}

// Extract is EXTRACT(Field FROM Operand).
type Extract struct {
	At
	Field   string // in upper case
	FieldAt At
	Operand Expr
}

// Call is Name([DISTINCT] Args) or Name(*), and then perhaps FILTER (WHERE Filter).
// CURRENT_TIMESTAMP and CURRENT_DATE are calls too, with or without parentheses.
type Call struct {
	At
	Name     string // in upper case
	Distinct bool
	Star     bool
	Args     []Expr
	Filter   Expr // nil without FILTER
}

// Walk calls visit for e and, wherever visit returns true, for the expressions inside, in the order of the text.
// A nil e is not visited.
func Walk(e Expr, visit func(Expr) bool) {
	if e == nil || !visit(e) {
		return
	}
	for _, child := range children(e) {
		Walk(child, visit)
	}
}

// children lists the expressions directly inside e, with nil for a part left out.
func children(e Expr) []Expr {
	switch e := e.(type) {
	case *Unary:
		return []Expr{e.Operand}
	case *Binary:
		return []Expr{e.Left, e.Right}
	case *In:
		return append([]Expr{e.Operand}, e.List...)
	case *Between:
		return []Expr{e.Operand, e.Low, e.High}
	case *Like:
		return []Expr{e.Operand, e.Pattern, e.Escape}
	case *Is:
		return []Expr{e.Operand}
	case *Case:
		parts := []Expr{e.Operand}
		for _, w := range e.Whens {
			parts = append(parts, w.When, w.Then)
		}
		return append(parts, e.Else)
	case *Cast:
		return []Expr{e.Operand}
	case *Extract:
		return []Expr{e.Operand}
	case *Call:
		return append(slices.Clip(e.Args), e.Filter)
	default:
		return nil
	}
}
