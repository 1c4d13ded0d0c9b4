package syntax

// topExpr reads an expression that is inside no other. A chain of operators grows a tree without recursion
// in the parser, so the height is checked here, once the tree is whole.
func (p *parser) topExpr() Expr {
	e := p.expr()
	if deep := below(e, MaxDepth); deep != nil {
		p.tooDeep(At(deep.Pos()))
	}
	return e
}

// below returns a node that lies under the given number of levels of e, or nil.
func below(e Expr, levels int) Expr {
	if e == nil || levels == 0 {
		return e
	}
	for _, child := range children(e) {
		if deep := below(child, levels-1); deep != nil {
			return deep
		}
	}
	return nil
}

func (p *parser) tooDeep(at At) {
	p.fail(at, "the expression nests more than %d levels deep, counting each operator of a chain; IN (...) can replace a long chain of OR", MaxDepth)
}

func (p *parser) expr() Expr { return p.exprAbove(precLowest) }

// exprAbove reads an expression whose operators bind more tightly than floor.
func (p *parser) exprAbove(floor precedence) Expr {
	if p.depth++; p.depth > MaxDepth {
		p.tooDeep(p.tok.at())
	}
	defer func() { p.depth-- }()

	left := p.prefixed()
	for {
		switch prec := p.infixPrecedence(); {
		case prec <= floor:
			p.tried = append(p.tried, "AND", "BETWEEN", "LIKE")
			return left
		case prec == precIs:
			left = p.is(left)
		case prec == precMatch:
			left = p.match(left)
		default:
			left = p.binary(left, prec)
		}
	}
}

func binaryOp(key string) Op {
	switch key {
	case "!=":
		return NotEqual
	case "==":
		return Equal
	default:
		return Op(key)
	}
}

func (p *parser) infixPrecedence() precedence {
	switch p.tok.key {
	case "IS":
		return precIs
	case "NOT", "IN", "BETWEEN", "LIKE", "ILIKE":
		return precMatch
	default:
		return binaryOp(p.tok.key).precedence()
	}
}

func (p *parser) binary(left Expr, prec precedence) Expr {
	op := p.advance()
	e := &Binary{At: op.at(), Op: binaryOp(op.key), Left: left, Right: p.exprAbove(prec)}
	if prec == precCompare && p.infixPrecedence() == precCompare {
		p.fail(p.tok.at(), "comparisons do not chain; join them with AND, or use BETWEEN")
	}
	return e
}

func (p *parser) is(operand Expr) Expr {
	at := p.advance().at()
	not := p.accept("NOT")
	for _, test := range [...]Test{IsNull, IsTrue, IsFalse} {
		if p.accept(string(test)) {
			return &Is{At: at, Operand: operand, Not: not, Test: test}
		}
	}
	if !p.accept("DISTINCT") {
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	p.expect("FROM")
	e := &Binary{At: at, Op: Distinct, Left: operand, Right: p.exprAbove(precIs)}
	if not {
		e.Op = NotDistinct
	}
	return e
}

func (p *parser) match(operand Expr) Expr {
	at := p.tok.at()
	not := p.accept("NOT")
	switch key := p.tok.key; {
	case p.accept("IN"):
		p.expect("(")
		defer p.expect(")")
		return &In{At: at, Operand: operand, Not: not, List: commaList(p, p.expr)}
	case p.accept("BETWEEN"):
		low := p.exprAbove(precMatch)
		p.expect("AND")
		return &Between{At: at, Operand: operand, Not: not, Low: low, High: p.exprAbove(precMatch)}
	case p.accept("LIKE"), p.accept("ILIKE"):
		e := &Like{At: at, Operand: operand, Not: not, IgnoreCase: key == "ILIKE", Pattern: p.exprAbove(precMatch)}
		if p.accept("ESCAPE") {
			e.Escape = p.exprAbove(precMatch)
		}
		return e
	case key == "NULL":
		p.fail(at, "write IS NOT NULL")
	default:
		p.expected("IN, BETWEEN or LIKE")
	}
	return operand
}

// prefixed reads an operand with the operators before it and the casts after it.
func (p *parser) prefixed() Expr {
	switch t := p.tok; t.key {
	case "NOT":
		p.advance()
		return &Unary{At: t.at(), Op: Not, Operand: p.exprAbove(precNot)}
	case "-", "+":
		p.advance()
		// The least LONG can be written only if its sign belongs to the literal.
		if t.key == "-" && p.tok.isNumber() && p.peek().key != "::" {
			number := p.number()
			number.At, number.Text = t.at(), "-"+number.Text
			return number
		}
		return &Unary{At: t.at(), Op: Op(t.key), Operand: p.exprAbove(precSign)}
	}
	e := p.operand()
	for p.tok.key == "::" {
		cast := &Cast{At: p.advance().at(), Operand: e}
		cast.TypeAt, cast.Type = p.typeName()
		e = cast
	}
	if p.tok.key == "AT" && p.peek().key == "TIME" {
		p.refuse("AT TIME ZONE is")
	}
	return e
}
