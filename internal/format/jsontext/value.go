// Package jsontext checks JSON text and finds the values of an object's members, without decoding them.
//
// All text is padded. A zero byte is valid nowhere in JSON, so the padding ends every scan.
package jsontext

import (
	"fmt"
	"unicode/utf8"

	"weir/internal/format/padded"
)

// MaxDepth is the deepest nesting of objects and arrays, counting the outermost object.
const MaxDepth = 128

// SyntaxError is a fault in the text.
type SyntaxError struct {
	Offset  int // in bytes, from 0
	Problem string
}

func (e *SyntaxError) Error() string { return e.Problem }

// Expected returns the error for finding something other than what at text[i].
func Expected(text []byte, i int, what string) error {
	found := "the end"
	if rest := text[i:padded.Len(text)]; len(rest) > 0 {
		r, _ := utf8.DecodeRune(rest)
		found = fmt.Sprintf("%q", r)
	}
	return &SyntaxError{Offset: i, Problem: "expected " + what + ", found " + found}
}

// SkipSpace returns the offset of the first byte from i on that is not white space.
func SkipSpace(text []byte, i int) int {
	for text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

// IsNull tells whether a scanned value is missing, null or NaN.
func IsNull(value []byte) bool { return len(value) == 0 || value[0]|0x20 == 'n' }

// Each skip function takes the offset of a value's first byte and returns the offset after its last.

func (s *Scanner) skipValue(text []byte, i, depth int) (int, error) {
	switch c := text[i]; {
	case c == '"':
		return skipString(text, i)
	case c == '-' || isDigit(c):
		return skipNumber(text, i)
	case c == '{' || c == '[':
		return s.skipNested(text, i, depth+1)
	case string(text[i:i+4]) == "null" || string(text[i:i+4]) == "true":
		return i + 4, nil
	case string(text[i:i+5]) == "false":
		return i + 5, nil
	case s.AllowNaN && string(text[i:i+3]) == "NaN":
		return i + 3, nil
	default:
		return 0, Expected(text, i, "a value")
	}
}

func (s *Scanner) skipNested(text []byte, i, depth int) (_ int, err error) {
	if depth > MaxDepth {
		return 0, &SyntaxError{Offset: i, Problem: fmt.Sprintf("objects and arrays nest more than %d deep", MaxDepth)}
	}
	closer := text[i] + ('}' - '{') // the same step leads from [ to ]
	if i = SkipSpace(text, i+1); text[i] == closer {
		return i + 1, nil
	}
	for {
		if closer == '}' {
			if _, i, err = skipKey(text, i); err != nil {
				return 0, err
			}
		}
		if i, err = s.skipValue(text, i, depth); err != nil {
			return 0, err
		}
		switch i = SkipSpace(text, i); text[i] {
		case closer:
			return i + 1, nil
		case ',':
			i = SkipSpace(text, i+1)
		default:
			return 0, Expected(text, i, "',' or '"+string(rune(closer))+"'")
		}
	}
}

// skipKey passes a key and its colon. It returns where the key ends and where the value starts.
func skipKey(text []byte, i int) (keyEnd, value int, err error) {
	if text[i] != '"' {
		return 0, 0, Expected(text, i, "a key in double quotes")
	}
	if keyEnd, err = skipString(text, i); err != nil {
		return 0, 0, err
	}
	if i = SkipSpace(text, keyEnd); text[i] != ':' {
		return 0, 0, Expected(text, i, "':'")
	}
	return keyEnd, SkipSpace(text, i+1), nil
}

func skipNumber(text []byte, i int) (_ int, err error) {
	if text[i] == '-' {
		i++
	}
	if text[i] == '0' {
		i++
	} else if i, err = skipDigits(text, i); err != nil {
		return 0, err
	}
	if text[i] == '.' {
		if i, err = skipDigits(text, i+1); err != nil {
			return 0, err
		}
	}
	if text[i]|0x20 != 'e' {
		return i, nil
	}
	if i++; text[i] == '+' || text[i] == '-' {
		i++
	}
	return skipDigits(text, i)
}

func skipDigits(text []byte, i int) (int, error) {
	if !isDigit(text[i]) {
		return 0, Expected(text, i, "a digit")
	}
	for {
		if stops := padded.At(text, i).NonDigits(); stops != 0 {
			return i + stops.First(), nil
		}
		i += 8
	}
}

func isDigit(c byte) bool { return c-'0' <= 9 }
