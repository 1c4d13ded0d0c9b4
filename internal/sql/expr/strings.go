package expr

import (
	"bytes"
	"errors"
	"math"
	"unicode"
	"unicode/utf8"

	"weir/internal/spec"
	"weir/internal/vector"
)

func length(out *vector.Vector, args []*vector.Vector) error {
	for i := range out.Ints {
		out.Ints[i] = int64(utf8.RuneCount(args[0].StringAt(i)))
	}
	return nil
}

func lower(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
	return appendCased(dst, args[0].StringAt(row), unicode.LowerCase), nil
}

func upper(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
	return appendCased(dst, args[0].StringAt(row), unicode.UpperCase), nil
}

// appendCased appends text in unicode.LowerCase or unicode.UpperCase.
func appendCased(dst, text []byte, wanted int) []byte {
	other := byte('a')
	if wanted == unicode.LowerCase {
		other = 'A'
	}
	for len(text) > 0 {
		if c := text[0]; c < utf8.RuneSelf {
			dst, text = append(dst, c^byte(bit(c-other < 26))<<5), text[1:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, unicode.To(wanted, r)), text[size:]
	}
	return dst
}

func trimming(left, right bool) binder {
	trim := eachText(func(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
		text, unwanted := args[0].StringAt(row), " "
		if len(args) > 1 {
			unwanted = string(args[1].StringAt(row))
		}
		if left {
			text = bytes.TrimLeft(text, unwanted)
		}
		if right {
			text = bytes.TrimRight(text, unwanted)
		}
		return append(dst, text...), nil
	})
	return overloads(sig(tText, trim, tText), sig(tText, trim, tText, tText))
}

var errNegativeLength = errors.New("a substring cannot have a negative length")

// substring counts characters from 1. Positions before the first count towards the length, as the standard says.
func substring(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
	start, end := args[1].Ints[row], int64(math.MaxInt64)
	if len(args) > 2 {
		count := args[2].Ints[row]
		if count < 0 {
			return nil, errNegativeLength
		}
		if sum, err := addInt(start, count); err == nil {
			end = sum
		}
	}
	start, end = max(start, 1), max(end, 1)
	text := args[0].StringAt(row)
	text = text[bytesOfCharacters(text, start-1):]
	return append(dst, text[:bytesOfCharacters(text, end-start)]...), nil
}

// bytesOfCharacters returns the size of the first n characters of text.
func bytesOfCharacters(text []byte, n int64) (size int) {
	if n >= int64(len(text)) {
		return len(text)
	}
	for ; n > 0 && size < len(text); n-- {
		_, width := utf8.DecodeRune(text[size:])
		size += width
	}
	return size
}

func replace(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
	text, from, to := args[0].StringAt(row), args[1].StringAt(row), args[2].StringAt(row)
	for len(from) > 0 && len(dst) <= mostText {
		before, after, found := bytes.Cut(text, from)
		if !found {
			break
		}
		dst, text = append(append(dst, before...), to...), after
	}
	return append(dst, text...), nil
}

// bindConcat joins values of any types as text. CONCAT passes over nulls, and || is null if either side is.
func bindConcat(skipNulls bool) binder {
	join := eachText(func(dst []byte, args []*vector.Vector, row int) ([]byte, error) {
		for _, arg := range args {
			if dst = vector.AppendText(dst, arg, row); len(dst) > mostText {
				break
			}
		}
		return dst, nil
	})
	return func(s site, args []*Expr) (*Expr, error) {
		if skipNulls {
			return s.lenient(spec.String, join, args...), nil
		}
		return s.strict(spec.String, join, args...), nil
	}
}
