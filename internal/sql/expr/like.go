package expr

import (
	"bytes"
	"errors"
	"unicode"
	"unicode/utf8"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/vector"
)

// longestPattern bounds the memory of a pattern, and the time to compile one for every row.
const longestPattern = 4096

var (
	errLongPattern  = fault.TooLarge.Errorf("a pattern has at most %d bytes", longestPattern)
	errEscapeLength = errors.New("ESCAPE takes one character")
	errEscapeAtEnd  = errors.New("the pattern ends with its escape character")
)

// like binds text LIKE pattern [ESCAPE character].
func like(ignoreCase bool) binder {
	match := func(out *vector.Vector, args []*vector.Vector) error {
		var p pattern
		var lowered []byte
		for row := range out.Ints {
			out.Ints[row] = 0
			if out.IsNull(row) {
				continue
			}
			text, escape := args[0].StringAt(row), []byte(nil)
			if len(args) > 2 {
				escape = args[2].StringAt(row)
			}
			if err := p.compile(args[1].StringAt(row), escape, ignoreCase); err != nil {
				return err
			}
			if ignoreCase {
				lowered = appendCased(lowered[:0], text, unicode.LowerCase)
				text = lowered
			}
			out.Ints[row] = int64(bit(p.matches(text)))
		}
		return nil
	}
	return overloads(sig(spec.Boolean, match, tText, tText), sig(spec.Boolean, match, tText, tText, tText))
}

// pattern is a LIKE pattern, cut at each %.
type pattern struct {
	source, escape []byte
	pieces         []piece
	searches       []search // for the pieces between the first and the last
}

// search cuts text after the earliest match of a piece.
type search interface {
	cutFirst(text []byte) (rest []byte, ok bool)
}

// piece is a part of a pattern without a %: the literals that its underscores separate.
type piece [][]byte

// compile does nothing if the pattern is the same as the last.
func (p *pattern) compile(source, escape []byte, ignoreCase bool) error {
	if p.pieces != nil && bytes.Equal(source, p.source) && bytes.Equal(escape, p.escape) {
		return nil
	}
	if len(source) > longestPattern {
		return errLongPattern
	}
	if utf8.RuneCount(escape) > 1 {
		return errEscapeLength
	}
	*p = pattern{source: source, escape: escape, pieces: []piece{{nil}}}
	for len(source) > 0 {
		escaped := len(escape) > 0 && bytes.HasPrefix(source, escape)
		if escaped {
			if source = source[len(escape):]; len(source) == 0 {
				return errEscapeAtEnd
			}
		}
		_, size := utf8.DecodeRune(source)
		last := &p.pieces[len(p.pieces)-1]
		switch literal := &(*last)[len(*last)-1]; {
		case source[0] == '%' && !escaped:
			p.pieces = append(p.pieces, piece{nil})
		case source[0] == '_' && !escaped:
			*last = append(*last, nil)
		case ignoreCase:
			*literal = appendCased(*literal, source[:size], unicode.LowerCase)
		default:
			*literal = append(*literal, source[:size]...)
		}
		source = source[size:]
	}
	return p.planSearches()
}

// planSearches tries a piece at every place where its first literal is, unless its underscores make a try costly.
func (p *pattern) planSearches() error {
	const fewUnderscores = 3
	for i := 1; i < len(p.pieces)-1; i++ {
		switch middle := &p.pieces[i]; {
		case len(*middle) > 1 && middle.length() > longestSearch:
			return errLongSearch
		case len(*middle)-1 > fewUnderscores:
			p.searches = append(p.searches, newFinder(*middle))
		default:
			p.searches = append(p.searches, middle)
		}
	}
	return nil
}

// matches anchors the first and last pieces, and takes the earliest match of each one between, so it never backtracks.
func (p *pattern) matches(text []byte) bool {
	text, ok := p.pieces[0].cutPrefix(text)
	if !ok || len(p.pieces) == 1 {
		return ok && len(text) == 0
	}
	for _, middle := range p.searches {
		if text, ok = middle.cutFirst(text); !ok {
			return false
		}
	}
	return p.pieces[len(p.pieces)-1].isSuffix(text)
}

func (p piece) cutPrefix(text []byte) (rest []byte, ok bool) {
	for i, literal := range p {
		if i > 0 {
			_, size := utf8.DecodeRune(text)
			if text = text[size:]; size == 0 {
				return nil, false
			}
		}
		if text, ok = bytes.CutPrefix(text, literal); !ok {
			return nil, false
		}
	}
	return text, true
}

func (p piece) cutFirst(text []byte) (rest []byte, ok bool) {
	for {
		at := bytes.Index(text, p[0])
		if at < 0 {
			return nil, false
		}
		if rest, ok = p.cutPrefix(text[at:]); ok || at == len(text) {
			return rest, ok
		}
		_, size := utf8.DecodeRune(text[at:])
		text = text[at+size:]
	}
}

func (p piece) isSuffix(text []byte) (ok bool) {
	for i := len(p) - 1; ; i-- {
		if text, ok = bytes.CutSuffix(text, p[i]); !ok || i == 0 {
			return ok
		}
		_, size := utf8.DecodeLastRune(text)
		if text = text[:len(text)-size]; size == 0 {
			return false
		}
	}
}
