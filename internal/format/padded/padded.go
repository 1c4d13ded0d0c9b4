// Package padded owns text that is followed by zero bytes, so that a scan can test eight bytes at a time
// without watching for the end.
package padded

import (
	"encoding/binary"
	"math/bits"
)

// Size is how many zero bytes follow the text.
const Size = 32

// Pad appends the zero bytes to text.
func Pad(text []byte) []byte {
	var zeros [Size]byte
	return append(text, zeros[:]...)
}

// Len returns the length of padded text without its zero bytes.
func Len(text []byte) int { return len(text) - Size }

// Span is where a value lies in a text shorter than 4 GiB.
type Span struct{ Start, End uint32 }

// Between returns the span from start up to end.
func Between(start, end int) Span { return Span{uint32(start), uint32(end)} }

// In returns the value's text.
func (s Span) In(text []byte) []byte { return text[s.Start:s.End] }

// Word is eight bytes of text, the first in the lowest bits.
type Word uint64

// Marks has the top bit set in the first byte of a Word that passes a test, and in no byte before it.
// Marks combine with |.
type Marks uint64

const (
	ones = 0x0101010101010101
	tops = 0x8080808080808080
)

// At returns the word at text[i].
func At(text []byte, i int) Word { return Word(binary.LittleEndian.Uint64(text[i : i+8 : i+8])) }

// Repeat returns the word of eight times c.
func Repeat(c byte) Word { return Word(c) * ones }

// Below marks the bytes less than c, which is in ASCII.
func (w Word) Below(c byte) Marks { return Marks((w - Repeat(c)) &^ w & tops) }

// Equal marks the bytes that are c.
func (w Word) Equal(c byte) Marks { return (w ^ Repeat(c)).Below(1) }

// NonASCII marks the bytes outside ASCII.
func (w Word) NonASCII() Marks { return Marks(w & tops) }

// NonDigits marks the bytes other than 0 to 9.
func (w Word) NonDigits() Marks {
	w ^= '0' * ones
	return Marks(((w + (0x80-10)*ones) | w) & tops)
}

// First returns the index of the first marked byte, or 8.
func (m Marks) First() int { return bits.TrailingZeros64(uint64(m)) >> 3 }
