package syntax

// operand reads a literal, a name, a call, a CASE or an expression in parentheses.
func (p *parser) operand() Expr {
	switch t := p.tok; {
	case t.isNumber():
		return p.number()
	case t.kind == stringToken:
		return p.quotedLiteral(t.at(), StringLiteral)
	case t.isName():
		return p.named()
	case p.accept("("):
		e := p.expr()
		if p.tok.key == "," {
			p.refuse("row values are")
		}
		p.expect(")")
		return e
	}
	return p.keywordOperand()
}

func (p *parser) keywordOperand() Expr {
	switch t := p.tok; t.key {
	case "NULL":
		return &Literal{At: p.advance().at(), Kind: NullLiteral, Text: t.key}
	case "TRUE", "FALSE":
		return &Literal{At: p.advance().at(), Kind: BooleanLiteral, Text: t.key}
	case "CASE":
		return p.caseExpr()
	case "CURRENT_DATE", "CURRENT_TIMESTAMP":
		if p.advance(); p.tok.key == "(" {
			return p.call(t)
		}
		return &Call{At: t.at(), Name: t.key}
	case "SELECT":
		p.refuse("subqueries are")
	}
	p.expectedName("an expression")
	return &Literal{At: p.tok.at()}
}

func (p *parser) number() *Literal {
	t := p.advance()
	if t.kind == decimalToken {
		return &Literal{At: t.at(), Kind: DecimalLiteral, Text: t.text}
	}
	return &Literal{At: t.at(), Kind: IntegerLiteral, Text: t.text}
}

func (p *parser) quotedLiteral(at At, kind LiteralKind) Expr {
	return &Literal{At: at, Kind: kind, Text: p.advance().text}
}

// named reads what starts with an unreserved word or a quoted name. The next token tells a keyword from a column.
func (p *parser) named() Expr {
	t := p.advance()
	call, quoted := t.kind == wordToken && p.tok.key == "(", p.tok.kind == stringToken
	switch {
	case call && (t.key == "CAST" || t.key == "TRY_CAST"):
		return p.cast(t)
	case call && t.key == "EXTRACT":
		return p.extract(t)
	case call:
		return p.call(t)
	case quoted && (t.key == "TIMESTAMP" || t.key == "TIMESTAMPTZ"):
		return p.quotedLiteral(t.at(), TimestampLiteral)
	case quoted && t.key == "DATE":
		return p.quotedLiteral(t.at(), DateLiteral)
	case t.key == "INTERVAL" && (quoted || p.tok.isNumber()):
		return p.interval(t.at())
	case t.key == "WITH" && p.tok.isName() && p.peek().key == "AS":
		p.fail(t.at(), "subqueries are not supported")
	}
	column := &Column{At: t.at(), Name: t.text, Quoted: t.kind == quotedNameToken}
	if p.accept(".") {
		column.Quoted = p.tok.kind == quotedNameToken
		column.Table, column.Name = t.text, p.name("a column")
	}
	if p.tok.key == "." {
		p.refuse("names with more than two parts are")
	}
	return column
}

func (p *parser) call(name token) Expr {
	e := &Call{At: name.at(), Name: name.key}
	p.expect("(")
	if e.Star = p.accept("*"); !e.Star && p.tok.key != ")" {
		e.Distinct = p.quantifier()
		e.Args = commaList(p, p.expr)
	}
	if p.tok.key == "ORDER" {
		p.refuse("ORDER BY inside a call is")
	}
	p.expect(")")
	if p.tok.key == "FILTER" && p.peek().key == "(" {
		p.expect("FILTER", "(", "WHERE")
		e.Filter = p.expr()
		p.expect(")")
	}
	return e
}

func (p *parser) caseExpr() Expr {
	e := &Case{At: p.advance().at()}
	if p.tok.key != "WHEN" {
		e.Operand = p.expr()
	}
	p.expect("WHEN")
	for more := true; more; more = p.accept("WHEN") {
		when := p.expr()
		p.expect("THEN")
		e.Whens = append(e.Whens, When{When: when, Then: p.expr()})
	}
	if p.accept("ELSE") {
		e.Else = p.expr()
	}
	p.expect("END")
	return e
}

func (p *parser) cast(keyword token) Expr {
	p.expect("(")
	e := &Cast{At: keyword.at(), Try: keyword.key == "TRY_CAST", Operand: p.expr()}
	p.expect("AS")
	e.TypeAt, e.Type = p.typeName()
	p.expect(")")
	return e
}

func (p *parser) typeName() (At, string) {
	t := p.word("a type")
	name := t.key
	switch {
	case name == "DOUBLE" && p.accept("PRECISION"):
		name = "DOUBLE PRECISION"
	case name == "CHARACTER" && p.accept("VARYING"):
		name = "VARCHAR"
	case name == "TIMESTAMP" && (p.accept("WITH") || p.accept("WITHOUT")): // every time is in UTC
		p.expect("TIME", "ZONE")
	}
	if p.tok.key == "(" {
		p.refuse("a length or precision on a type is")
	}
	return t.at(), name
}

func (p *parser) extract(keyword token) Expr {
	p.expect("(")
	field := p.word("a part of a time, such as HOUR")
	p.expect("FROM")
	e := &Extract{At: keyword.at(), Field: field.key, FieldAt: field.at(), Operand: p.expr()}
	p.expect(")")
	return e
}

// word reads an unquoted, unreserved word.
func (p *parser) word(what string) token {
	if p.tok.kind != wordToken || reserved(p.tok.key) {
		p.expected(what)
	}
	return p.advance()
}
