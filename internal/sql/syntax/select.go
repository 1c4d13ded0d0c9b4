package syntax

import "strconv"

func (p *parser) statement() *Select {
	if startsOtherStatement(p.tok.key) {
		p.fail(p.tok.at(), "%s is not supported; a query is one SELECT", p.tok.key)
	}
	s := p.selectClauses()
	if p.accept(";") && p.tok.kind != endToken {
		p.fail(p.tok.at(), "several statements are not supported; send one query at a time")
	}
	switch p.tok.key {
	case "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET":
		if p.bareAlias.key == "" {
			p.fail(p.tok.at(), "%s is out of place; the order is SELECT, FROM, WHERE, GROUP BY, HAVING, ORDER BY, LIMIT, OFFSET, each at most once", p.tok.key)
		}
	}
	if p.tok.kind != endToken {
		p.expected("the next clause or the end of the query")
	}
	return s
}

func (p *parser) selectClauses() *Select {
	s := &Select{At: p.tok.at()}
	p.expect("SELECT")
	s.Distinct = p.quantifier()
	switch next := p.peek(); {
	case s.Distinct && p.tok.key == "ON" && next.key == "(":
		p.refuse("DISTINCT ON is")
	case p.tok.key == "TOP" && next.isNumber():
		p.fail(p.tok.at(), "TOP is not supported; end the query with LIMIT %s", shorten(next.text))
	}
	s.Items = commaList(p, p.item)
	if p.accept("FROM") {
		s.From = p.table()
	}
	if p.accept("WHERE") {
		s.Where = p.topExpr()
	}
	if p.accept("GROUP") {
		p.expect("BY")
		s.GroupBy = commaList(p, p.groupKey)
	}
	if p.accept("HAVING") {
		s.Having = p.topExpr()
	}
	if p.accept("ORDER") {
		p.expect("BY")
		s.OrderBy = commaList(p, p.order)
	}
	p.limits(s)
	return s
}

// quantifier reads an optional DISTINCT or ALL, and tells whether it was DISTINCT.
func (p *parser) quantifier() bool { return !p.accept("ALL") && p.accept("DISTINCT") }

func (p *parser) item() Item {
	at := p.tok.at()
	if p.accept("*") {
		return Item{Expr: &Star{At: at}}
	}
	if dot := p.peek(); p.tok.isName() && dot.key == "." {
		if star, _ := scan(p.query, dot.end); star.key == "*" {
			table := p.advance().text
			p.expect(".", "*")
			return Item{Expr: &Star{At: at, Table: table}}
		}
	}
	return Item{Expr: p.topExpr(), Alias: p.alias()}
}

func (p *parser) alias() string {
	if p.accept("AS") {
		if p.tok.kind == stringToken {
			p.fail(p.tok.at(), `an alias goes in "double quotes"; single quotes make a string`)
		}
		return p.name("an alias")
	}
	if !p.tok.isName() || p.tok.key == "OFFSET" || unsupported(p.tok.key) != "" {
		return ""
	}
	alias := p.advance()
	p.bareAlias = alias
	return alias.text
}

func (p *parser) table() *Table {
	t := &Table{At: p.tok.at()}
	switch {
	case p.tok.key == "(":
		p.refuse("subqueries are")
	case p.tok.kind == stringToken:
		p.fail(t.At, `reading a file in FROM is not supported; load it with weir load, or put a table's name in "double quotes"`)
	}
	t.Name = p.name("a table")
	if p.accept(".") {
		t.Qualifier, t.Name = t.Name, p.name("a name")
	}
	switch p.tok.key {
	case "-", "/", ".":
		p.fail(t.At, `a name with %s in it goes in "double quotes"`, p.tok.key)
	case "(":
		p.fail(t.At, "table functions are not supported")
	}
	t.Alias = p.alias()
	if p.tok.key == "," {
		p.refuse("joins are")
	}
	return t
}

func (p *parser) groupKey() Expr {
	switch key, next := p.tok.key, p.peek().key; {
	case key == "ALL", (key == "ROLLUP" || key == "CUBE") && next == "(":
		p.refuse("GROUP BY " + key + " is")
	case key == "GROUPING" && next == "SETS":
		p.refuse("GROUPING SETS is")
	}
	return p.topExpr()
}

func (p *parser) order() Order {
	o := Order{Expr: p.topExpr()}
	o.Descending = !p.accept("ASC") && p.accept("DESC")
	if p.accept("NULLS") {
		switch {
		case p.accept("FIRST"):
			o.Nulls = NullsFirst
		case p.accept("LAST"):
			o.Nulls = NullsLast
		default:
			p.expected("FIRST or LAST")
		}
	}
	return o
}

// limits reads LIMIT and OFFSET in either order, or LIMIT offset, count.
func (p *parser) limits(s *Select) {
	p.offset(s)
	if p.accept("LIMIT") && !p.accept("ALL") {
		s.Limit = p.count()
		if s.Offset == nil && p.accept(",") {
			s.Offset, s.Limit = s.Limit, p.count()
		}
	}
	p.offset(s)
}

func (p *parser) offset(s *Select) {
	if s.Offset == nil && p.accept("OFFSET") {
		s.Offset = p.count()
	}
}

func (p *parser) count() *Count {
	if p.tok.kind != integerToken {
		p.expected("a whole number of rows")
	}
	t := p.advance()
	rows, err := strconv.ParseInt(t.text, 10, 64)
	if err != nil {
		p.fail(t.at(), "%s is too many rows", shorten(t.text))
	}
	return &Count{At: t.at(), Rows: rows}
}
