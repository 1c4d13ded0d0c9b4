// Package jsontext checks JSON text and finds the values of an object's members, without decoding them.
//
// It reads text that is followed by Padding zero bytes. A zero byte is valid nowhere in JSON, so it ends every
// scan, and the scans load whole words without watching for the end.
package jsontext

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

const (
	// Padding is how many zero bytes must follow the text.
	Padding = 48
	// MaxDepth is the deepest nesting of objects and arrays, counting the outermost object.
	MaxDepth = 128
)

// Pad appends the padding to text.
func Pad(text []byte) []byte {
	var zeros [Padding]byte
	return append(text, zeros[:]...)
}

// SyntaxError is a fault in the text.
type SyntaxError struct {
	Offset  int // in bytes, from 0
	Problem string
}

func (e *SyntaxError) Error() string { return e.Problem }

// Expected returns the error for finding something other than what at text[i].
func Expected(text []byte, i int, what string) error {
	found := "the end"
	if rest := text[i : len(text)-Padding]; len(rest) > 0 {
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

// Each skip function takes the offset of a value's first byte and returns the offset after its last.

func skipValue(text []byte, i, depth int) (int, error) {
	switch c := text[i]; {
	case c == '"':
		return skipString(text, i)
	case c == '-' || isDigit(c):
		return skipNumber(text, i)
	case c == '{' || c == '[':
		return skipNested(text, i, depth+1)
	case string(text[i:i+4]) == "null" || string(text[i:i+4]) == "true":
		return i + 4, nil
	case string(text[i:i+5]) == "false":
		return i + 5, nil
	default:
		return 0, Expected(text, i, "a value")
	}
}

func skipNested(text []byte, i, depth int) (_ int, err error) {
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
		if i, err = skipValue(text, i, depth); err != nil {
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
		if stops := nonDigits(word(text, i)); stops != 0 {
			return i + first(stops), nil
		}
		i += 8
	}
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// The functions below test eight bytes at once. Their results have the top bit set in the first byte that
// passes the test, and in none before it.
const (
	ones = 0x0101010101010101
	tops = 0x8080808080808080
)

func word(text []byte, i int) uint64 { return binary.LittleEndian.Uint64(text[i : i+8 : i+8]) }

// first returns the index of the first marked byte, or 8.
func first(marks uint64) int { return bits.TrailingZeros64(marks) >> 3 }

func nonDigits(w uint64) uint64 {
	w ^= '0' * ones
	return ((w + (0x80-10)*ones) | w) & tops
}

// nonPlain marks quotes, backslashes, control characters and bytes outside ASCII.
func nonPlain(w uint64) uint64 {
	// Flipping one bit moves the quote to just above the control characters, so one subtraction finds both.
	return (((w ^ 2*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones) | w) & tops
}
