// Package cell owns the spellings of single values: how text in a file reads as a number, a time, a boolean or
// null, and what a whole column of such text says about its type.
package cell

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"weir/internal/format/padded"
	"weir/internal/spec"
	"weir/internal/vector"
)

// Why a value does not fit its column. Each completes a sentence that begins with the value.
var (
	ErrNotNumber  = errors.New("is not a number")
	ErrNotBoolean = errors.New("is not true or false")
	ErrNotTime    = errors.New("is not a time such as 2013-01-31T05:00:00Z")
	errFraction   = errors.New("is not a whole number")
	errRange      = errors.New("is out of range")
)

// AppendNumber adds a number in plain spelling, such as -12, 0.5 or 1e3, to a numeric vector.
// An integer type takes only what it holds exactly.
func AppendNumber(v *vector.Vector, text []byte) error {
	if v.Type == spec.Float || v.Type == spec.Double {
		x, err := parseFloat(text, v.Type)
		if err == nil {
			v.AppendFloat(x)
		}
		return err
	}
	n, ok := shortInteger(text)
	if !ok {
		var err error
		if n, err = scaledInteger(text, 0); err != nil {
			return err
		}
	}
	if v.Type == spec.Int && n != int64(int32(n)) {
		return errRange
	}
	v.AppendInt(n)
	return nil
}

// AppendEpochMillis adds a number of milliseconds since 1970, in plain spelling, to a TIMESTAMP vector.
// Digits finer than a microsecond are dropped.
func AppendEpochMillis(v *vector.Vector, text []byte) error {
	micros, err := scaledInteger(text, 3)
	if errors.Is(err, errRange) || micros < vector.MinTimestamp || micros > vector.MaxTimestamp {
		return errors.New("is out of range as milliseconds since 1970")
	}
	if errors.Is(err, ErrNotNumber) {
		return ErrNotTime
	}
	v.AppendInt(micros)
	return nil
}

// safeDigits is how many digits always fit an int64.
const safeDigits = 18

// shortInteger reads an optional minus and up to safeDigits digits.
func shortInteger(text []byte) (n int64, ok bool) {
	sign := int64(1)
	if len(text) > 1 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if uint(len(text)-1) < 8 && cap(text) >= 8 {
		// No branch on the length: the digits move to the end of a word, and neighbours merge in three steps.
		w := padded.At(text[:8], 0)
		ok = w.NonDigits().First() >= len(text)
		w <<= uint(64-8*len(text)) & 63
		w = (w & 0x0F0F0F0F0F0F0F0F) * (10<<8 + 1) >> 8
		w = (w & 0x00FF00FF00FF00FF) * (100<<16 + 1) >> 16
		w = (w & 0x0000FFFF0000FFFF) * (10000<<32 + 1) >> 32
		return sign * int64(w), ok
	}
	for _, c := range text {
		if !isDigit(c) {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return sign * n, uint(len(text)-1) < safeDigits
}

// decimal is a number in plain spelling, taken apart.
type decimal struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

func (d *decimal) parse(text []byte) bool {
	if d.negative = len(text) > 0 && text[0] == '-'; d.negative {
		text = text[1:]
	}
	if d.whole, text = cutDigits(text); len(text) > 0 && text[0] == '.' {
		d.fraction, text = cutDigits(text[1:])
	}
	if len(text) > 0 {
		if text[0]|0x20 != 'e' {
			return false
		}
		// An exponent out of range is as good as the nearest in range, which ParseInt then returns.
		exponent, err := strconv.ParseInt(string(text[1:]), 10, 30)
		if _, rest := cutDigits(text[min(2, len(text)):]); errors.Is(err, strconv.ErrSyntax) || len(rest) > 0 {
			return false
		}
		d.exponent = int(exponent)
	}
	return len(d.whole)+len(d.fraction) > 0
}

// scaledInteger returns text × 10^scale exactly. With errFraction it still returns the whole part.
func scaledInteger(text []byte, scale int) (int64, error) {
	var d decimal
	if !d.parse(text) {
		return 0, ErrNotNumber
	}
	const limit = 1 << 63
	var n uint64
	var err error
	wholeDigits := len(d.whole) + d.exponent + scale
	for _, digits := range [...][]byte{d.whole, d.fraction} {
		for _, c := range digits {
			switch wholeDigits--; {
			case wholeDigits >= 0 && n > limit/10:
				return 0, errRange
			case wholeDigits >= 0:
				n = n*10 + uint64(c-'0')
			case c != '0':
				err = errFraction
			}
		}
	}
	for ; wholeDigits > 0 && n != 0; wholeDigits-- {
		if n > limit/10 {
			return 0, errRange
		}
		n *= 10
	}
	switch {
	case n > limit || n == limit && !d.negative:
		return 0, errRange
	case d.negative:
		return -int64(n), err
	default:
		return int64(n), err
	}
}

// exactDigits is how many digits a float64 always holds exactly.
const exactDigits = 15

func parseFloat(text []byte, t spec.Type) (float64, error) {
	var d decimal
	if !d.parse(text) {
		return 0, ErrNotNumber
	}
	if t == spec.Double && d.exponent == 0 && len(d.whole)+len(d.fraction) <= exactDigits {
		// Both sides of the division are exact, so its one rounding is the right one.
		x := float64(withDigits(withDigits(0, d.whole), d.fraction)) / math.Pow10(len(d.fraction))
		if d.negative {
			x = -x
		}
		return x, nil
	}
	bits := 64
	if t == spec.Float {
		bits = 32
	}
	x, err := strconv.ParseFloat(string(text), bits)
	if err != nil {
		return 0, errRange
	}
	return x, nil
}

// withDigits returns n with more digits written after it.
func withDigits(n int64, digits []byte) int64 {
	for _, c := range digits {
		n = n*10 + int64(c-'0')
	}
	return n
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// Show returns text in quotes for a message, cut short if it is long.
func Show(text []byte) string {
	const longest = 60
	if len(text) > longest {
		return strconv.Quote(string(bytes.ToValidUTF8(text[:longest], nil)) + "...")
	}
	return strconv.Quote(string(text))
}
