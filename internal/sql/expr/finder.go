package expr

import (
	"unicode/utf8"

	"weir/internal/fault"
)

// longestSearch is the most characters in a piece that has underscores and may match anywhere.
const longestSearch = 512

var errLongSearch = fault.TooLarge.Errorf("a part of a pattern that has _ and lies between two %% has at most %d characters", longestSearch)

// places has a bit for each character of a piece.
type places [longestSearch / 64]uint64

func (p *places) set(i int) { p[i/64] |= 1 << (i % 64) }

// finder finds a piece in one pass over the text, by the shift-and method: it follows every partial match at once.
type finder struct {
	length      int
	underscores places
	literals    []places // where each character stands; the first is for those that the piece lacks
	ascii       [utf8.RuneSelf]uint16
	others      map[rune]uint16 // like ascii, indexes of literals
}

func (p piece) length() int {
	n := len(p) - 1
	for _, literal := range p {
		n += utf8.RuneCount(literal)
	}
	return n
}

func newFinder(p piece) *finder {
	f := &finder{literals: make([]places, 1), others: map[rune]uint16{}}
	for i, literal := range p {
		if i > 0 {
			f.underscores.set(f.length)
			f.length++
		}
		for _, r := range string(literal) {
			if f.others[r] == 0 {
				f.others[r] = uint16(len(f.literals))
				f.literals = append(f.literals, places{})
			}
			if r < utf8.RuneSelf {
				f.ascii[r] = f.others[r]
			}
			f.literals[f.others[r]].set(f.length)
			f.length++
		}
	}
	return f
}

func (f *finder) cutFirst(text []byte) (rest []byte, ok bool) {
	var all places // bit i: the last i+1 characters match the start of the piece
	matched, whole := all[:(f.length+63)/64], uint64(1)<<((f.length-1)%64)
	for len(text) > 0 {
		var literal *places
		if text[0] < utf8.RuneSelf {
			literal, text = &f.literals[f.ascii[text[0]]], text[1:]
		} else {
			r, size := utf8.DecodeRune(text)
			literal, text = &f.literals[f.others[r]], text[size:]
		}
		carry := uint64(1)
		for i, word := range matched {
			matched[i], carry = (word<<1|carry)&(literal[i]|f.underscores[i]), word>>63
		}
		if matched[len(matched)-1]&whole != 0 {
			return text, true
		}
	}
	return nil, false
}
