package syntax

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	quotedNameToken
	stringToken
	integerToken
	decimalToken
	symbolToken
)

type token struct {
	kind       tokenKind
	key        string // a word in upper case, or a symbol; "" for the rest, so that no quoted text passes for a keyword
	text       string // as written, less its quotes
	start, end int
}

func (t token) at() At { return At(t.start) }

func (t token) isNumber() bool { return t.kind == integerToken || t.kind == decimalToken }

func (t token) isName() bool {
	return t.kind == quotedNameToken || t.kind == wordToken && !reserved(t.key)
}

// scan returns the first token at or after pos. With an error, only the token's start has meaning.
func scan(query string, pos int) (token, error) {
	start, err := skipBlanks(query, pos)
	if err != nil || start == len(query) {
		// The end is placed just after the last token, where a caret shows what is missing.
		if err == nil {
			start = pos
		}
		return token{start: start, end: len(query)}, err
	}
	t, length, err := scanToken(query[start:])
	t.start, t.end = start, start+length
	return t, err
}

func skipBlanks(query string, pos int) (int, error) {
	for {
		rest := strings.TrimLeftFunc(query[pos:], func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
		pos = len(query) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			n := strings.IndexAny(rest, "\r\n")
			if n < 0 {
				return len(query), nil
			}
			pos += n
		case strings.HasPrefix(rest, "/*"):
			n := strings.Index(rest[2:], "*/")
			if n < 0 {
				return pos, errors.New("this comment has no closing */")
			}
			pos += n + len("/**/")
		default:
			return pos, nil
		}
	}
}

func scanToken(text string) (t token, length int, err error) {
	if n := wordLength(text); n > 0 {
		return token{kind: wordToken, key: strings.ToUpper(text[:n]), text: text[:n]}, n, nil
	}
	switch {
	case text[0] == '\'':
		return scanQuoted(text, stringToken, "string")
	case text[0] == '"':
		return scanQuoted(text, quotedNameToken, "name")
	case digits(strings.TrimPrefix(text, ".")) > 0:
		return scanNumber(text)
	}
	for _, symbol := range [...]string{"<=", ">=", "<>", "!=", "==", "||", "::", "(", ")", ",", ".", ";", "*", "/", "%", "+", "-", "=", "<", ">"} {
		if strings.HasPrefix(text, symbol) {
			return token{kind: symbolToken, key: symbol, text: symbol}, len(symbol), nil
		}
	}
	r, _ := utf8.DecodeRuneInString(text)
	return token{}, 0, fmt.Errorf("unexpected character %q%s", r, characterHint(r))
}

func characterHint(r rune) string {
	switch r {
	case '`':
		return `; put a name in "double quotes"`
	case '[':
		return `; arrays are not supported, and a name goes in "double quotes"`
	case '‘', '’', '“', '”':
		return `; use straight quotes: 'text' or "name"`
	case '&':
		return "; write AND"
	case '!':
		return "; write NOT"
	case '?', '$':
		return "; parameters are not supported"
	default:
		return ""
	}
}

// scanQuoted reads up to the quote that closes text[0]. A doubled quote stands for one.
func scanQuoted(text string, kind tokenKind, what string) (token, int, error) {
	mark, end := text[:1], 0
	for strings.HasPrefix(text[end:], mark) {
		n := strings.Index(text[end+1:], mark)
		if n < 0 {
			return token{}, 0, fmt.Errorf("this %s has no closing %s", what, mark)
		}
		end += n + 2
	}
	if end == 2 && kind == quotedNameToken {
		return token{}, 0, errors.New("a name cannot be empty; the empty string is ''")
	}
	return token{kind: kind, text: strings.ReplaceAll(text[1:end-1], mark+mark, mark)}, end, nil
}

func scanNumber(text string) (token, int, error) {
	kind, n := integerToken, digits(text)
	if strings.HasPrefix(text[n:], ".") {
		kind, n = decimalToken, n+1+digits(text[n+1:])
	}
	if n+1 < len(text) && text[n]|0x20 == 'e' {
		exponent := n + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if length := digits(text[exponent:]); length > 0 {
			kind, n = decimalToken, exponent+length
		}
	}
	// Otherwise 0x1F, 1_000 and 2nd would each read as a number with an alias.
	if length := wordLength(text[n:]); length > 0 {
		return token{}, 0, fmt.Errorf(`%s is not a number; a name that starts with a digit goes in "double quotes"`, shorten(text[:n+length]))
	}
	return token{kind: kind, text: text[:n]}, n, nil
}

func digits(text string) int {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}

// shorten cuts text to a length that suits a message.
func shorten(text string) string {
	if short := fmt.Sprintf("%.40s", text); len(short) < len(text) {
		return short + "..."
	}
	return text
}
