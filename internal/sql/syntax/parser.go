package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	"weir/internal/fault"
)

const (
	// MaxLength is the most bytes in a query.
	MaxLength = 1 << 20
	// MaxDepth is the greatest height of an expression, in which each operator of a chain is one level.
	// Code that recurses over a tree needs no limit of its own.
	MaxDepth = 1000
)

// Parse parses one SELECT. Any error is an *Error, except fault.TooLarge for a query past MaxLength.
func Parse(query string) (*Select, error) {
	if len(query) > MaxLength {
		return nil, fault.TooLarge.Errorf("the query has %d bytes, and the limit is %d", len(query), MaxLength)
	}
	for i, r := range query {
		if r == utf8.RuneError && !strings.HasPrefix(query[i:], string(utf8.RuneError)) {
			return nil, Errorf(query, i, "the query is not valid UTF-8")
		}
	}
	p := parser{query: query}
	p.advance()
	statement := p.statement()
	if p.err != nil {
		return nil, p.err
	}
	return statement, nil
}

// parser keeps its first error and from then on sees only the end of the query, so its methods need not check.
type parser struct {
	query string
	tok   token
	err   error
	depth int

	tried     []string // the keywords that tok was tested for
	bareAlias token    // the token before tok, if it was taken for an alias without AS
}

// advance moves on and returns the token that it leaves.
func (p *parser) advance() token {
	left := p.tok
	if p.err == nil {
		var err error
		if p.tok, err = scan(p.query, left.end); err != nil {
			p.fail(p.tok.at(), "%w", err)
		}
		p.tried, p.bareAlias = p.tried[:0], token{}
	}
	return left
}

// peek returns the token after the current one. A bad one is reported when advance reaches it.
func (p *parser) peek() token {
	next, _ := scan(p.query, p.tok.end)
	return next
}

// accept moves past the current token if it is the given keyword or symbol.
func (p *parser) accept(key string) bool {
	if p.tok.key != key {
		p.tried = append(p.tried, key)
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(keys ...string) {
	for _, key := range keys {
		if !p.accept(key) {
			p.expected(key)
		}
	}
}

// name reads a name. What says which, for the error.
func (p *parser) name(what string) string {
	if !p.tok.isName() {
		p.expectedName(what)
	}
	return p.advance().text
}

func (p *parser) fail(at At, format string, args ...any) {
	if p.err == nil {
		p.err = Errorf(p.query, at.Pos(), format, args...)
	}
	p.tok = token{start: len(p.query), end: len(p.query)}
}

// refuse reports that the current token begins something that is not built. Subject ends in "is" or "are".
func (p *parser) refuse(subject string) { p.fail(p.tok.at(), "%s not supported", subject) }

// expected reports the current token, as whatever most likely went wrong there.
func (p *parser) expected(what string) {
	if subject := unsupported(p.tok.key); subject != "" {
		p.refuse(subject)
		return
	}
	// In "SELECT a FORM t" the fault is FORM, which passed for an alias.
	clauses := []string{"FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "BETWEEN", "LIKE"}
	if hint := fault.Suggest(p.bareAlias.key, clauses); hint != "" {
		p.fail(p.bareAlias.at(), "unexpected %s%s", p.bareAlias.text, hint)
		return
	}
	hint := ""
	if p.tok.kind == wordToken && !reserved(p.tok.key) {
		keywords := slices.DeleteFunc(slices.Clone(p.tried), func(key string) bool { return len(key) < len("AND") })
		slices.Reverse(keywords) // on a tie, the clause tried last beats an operator
		hint = fault.Suggest(p.tok.key, keywords)
	}
	p.fail(p.tok.at(), "expected %s, found %s%s", what, p.found(), hint)
}

// expectedName is expected for a place where a name would do.
func (p *parser) expectedName(what string) {
	if p.tok.kind == wordToken {
		p.fail(p.tok.at(), "expected %s, found the keyword %s; as a name it is written %s", what, p.tok.key, QuoteName(p.tok.text))
	}
	p.expected(what)
}

func (p *parser) found() string {
	if p.tok.kind == endToken {
		return "the end of the query"
	}
	return shorten(p.query[p.tok.start:p.tok.end])
}

// commaList reads one or more items with commas between them.
func commaList[T any](p *parser, item func() T) []T {
	list := []T{item()}
	for p.accept(",") {
		list = append(list, item())
	}
	return list
}
