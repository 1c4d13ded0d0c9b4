package syntax

import (
	"fmt"
	"strings"
	"unicode"
)

func (e *Column) String() string   { return canonical(e) }
func (e *Star) String() string     { return canonical(e) }
func (e *Literal) String() string  { return canonical(e) }
func (e *Interval) String() string { return canonical(e) }
func (e *Unary) String() string    { return canonical(e) }
func (e *Binary) String() string   { return canonical(e) }
func (e *In) String() string       { return canonical(e) }
func (e *Between) String() string  { return canonical(e) }
func (e *Like) String() string     { return canonical(e) }
func (e *Is) String() string       { return canonical(e) }
func (e *Case) String() string     { return canonical(e) }
func (e *Cast) String() string     { return canonical(e) }
func (e *Extract) String() string  { return canonical(e) }
func (e *Call) String() string     { return canonical(e) }

func canonical(e Expr) string {
	var p printer
	e.print(&p)
	return p.String()
}

// QuoteName returns name as a query must spell it: in double quotes unless it is a plain, unreserved word.
func QuoteName(name string) string {
	if name != "" && wordLength(name) == len(name) && !reserved(strings.ToUpper(name)) {
		return name
	}
	return quote(name, `"`)
}

func quote(text, mark string) string { return mark + strings.ReplaceAll(text, mark, mark+mark) + mark }

// wordLength returns the length of the unquoted name or keyword that text begins with.
func wordLength(text string) int {
	for i, r := range text {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r) && !unicode.IsMark(r)) {
			return i
		}
	}
	return len(text)
}

type printer struct{ strings.Builder }

func (p *printer) text(parts ...string) {
	for _, part := range parts {
		p.WriteString(part)
	}
}

func (p *printer) textIf(condition bool, text string) {
	if condition {
		p.text(text)
	}
}

// operand prints e, in parentheses if it binds less tightly than its place needs.
func (p *printer) operand(e Expr, needs precedence) {
	loose := precedenceOf(e) < needs
	p.textIf(loose, "(")
	e.print(p)
	p.textIf(loose, ")")
}

// part prints e between two texts, or nothing if e is nil.
func (p *printer) part(before string, e Expr, after string) {
	if e != nil {
		p.text(before)
		e.print(p)
		p.text(after)
	}
}

func (p *printer) list(list []Expr) {
	for i, e := range list {
		p.textIf(i > 0, ", ")
		e.print(p)
	}
}

func (p *printer) match(operand Expr, not bool, keyword string) {
	p.operand(operand, precMatch+1)
	p.textIf(not, " NOT")
	p.text(" ", keyword, " ")
}

func (e *Column) print(p *printer) {
	p.textIf(e.Table != "", QuoteName(e.Table)+".")
	p.text(QuoteName(e.Name))
}

func (e *Star) print(p *printer) {
	p.textIf(e.Table != "", QuoteName(e.Table)+".")
	p.text("*")
}

func (e *Literal) print(p *printer) {
	switch e.Kind {
	case StringLiteral, TimestampLiteral, DateLiteral:
		p.textIf(e.Kind == TimestampLiteral, "TIMESTAMP ")
		p.textIf(e.Kind == DateLiteral, "DATE ")
		p.text(quote(e.Text, "'"))
	default:
		p.text(e.Text)
	}
}

// print writes the months and the microseconds each in the largest unit that divides them.
func (e *Interval) print(p *printer) {
	var parts []string
	months, micros := e.Months, e.Micros
	for _, unit := range intervalUnits {
		left, size := &micros, unit.micros
		if size == 0 {
			left, size = &months, unit.months
		}
		if n := *left / size; n != 0 && *left%size == 0 && !unit.rare {
			plural := "s"
			if n == 1 || n == -1 {
				plural = ""
			}
			parts, *left = append(parts, fmt.Sprintf("%d %s%s", n, unit.name, plural)), 0
		}
	}
	p.text("INTERVAL '", strings.Join(parts, " "))
	p.textIf(len(parts) == 0, "0 seconds")
	p.text("'")
}

func (e *Unary) print(p *printer) {
	p.text(string(e.Op))
	if e.Op == Not {
		p.text(" ")
		p.operand(e.Operand, precNot)
		return
	}
	// Bare, a number would take the sign as its own, and a second minus would start a comment.
	if literal, ok := e.Operand.(*Literal); ok && (literal.Kind == IntegerLiteral || literal.Kind == DecimalLiteral) {
		p.part("(", literal, ")")
		return
	}
	p.operand(e.Operand, precOperand)
}

func (e *Binary) print(p *printer) {
	prec := e.Op.precedence()
	if prec == precCompare { // comparisons do not chain
		p.operand(e.Left, prec+1)
	} else {
		p.operand(e.Left, prec)
	}
	p.text(" ", string(e.Op), " ")
	p.operand(e.Right, prec+1)
}

func (e *In) print(p *printer) {
	p.match(e.Operand, e.Not, "IN")
	p.text("(")
	p.list(e.List)
	p.text(")")
}

func (e *Between) print(p *printer) {
	p.match(e.Operand, e.Not, "BETWEEN")
	p.operand(e.Low, precMatch+1)
	p.text(" AND ")
	p.operand(e.High, precMatch+1)
}

func (e *Like) print(p *printer) {
	keyword := "LIKE"
	if e.IgnoreCase {
		keyword = "ILIKE"
	}
	p.match(e.Operand, e.Not, keyword)
	p.operand(e.Pattern, precMatch+1)
	if e.Escape != nil {
		p.text(" ESCAPE ")
		p.operand(e.Escape, precMatch+1)
	}
}

func (e *Is) print(p *printer) {
	p.operand(e.Operand, precIs)
	p.text(" IS ")
	p.textIf(e.Not, "NOT ")
	p.text(string(e.Test))
}

func (e *Case) print(p *printer) {
	p.text("CASE")
	p.part(" ", e.Operand, "")
	for _, w := range e.Whens {
		p.part(" WHEN ", w.When, "")
		p.part(" THEN ", w.Then, "")
	}
	p.part(" ELSE ", e.Else, "")
	p.text(" END")
}

func (e *Cast) print(p *printer) {
	p.textIf(e.Try, "TRY_")
	p.part("CAST(", e.Operand, " AS "+e.Type+")")
}

func (e *Extract) print(p *printer) { p.part("EXTRACT("+e.Field+" FROM ", e.Operand, ")") }

func (e *Call) print(p *printer) {
	p.text(e.Name, "(")
	p.textIf(e.Distinct, "DISTINCT ")
	p.textIf(e.Star, "*")
	p.list(e.Args)
	p.text(")")
	p.part(" FILTER (WHERE ", e.Filter, ")")
}
