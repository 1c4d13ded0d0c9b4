package vector

import (
	"iter"
	"math/bits"
)

// Bitmap is a set of rows: row i is bit i%64 of word i/64. Bits past its end are clear.
type Bitmap []uint64

// Get reports whether bit i is set.
func (b Bitmap) Get(i int) bool { return b.Word(i>>6)>>(i&63)&1 != 0 }

// Word returns the bits of rows 64*w to 64*w+63.
func (b Bitmap) Word(w int) uint64 {
	if uint(w) < uint(len(b)) {
		return b[w]
	}
	return 0
}

// Set sets bit i, growing the bitmap if needed.
func (b *Bitmap) Set(i int) {
	for i>>6 >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[i>>6] |= 1 << (i & 63)
}

// All yields the set bits in ascending order.
func (b Bitmap) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(w<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Or sets every bit that is set in other.
func (b *Bitmap) Or(other Bitmap) {
	common := min(len(*b), len(other))
	for w, word := range other[:common] {
		(*b)[w] |= word
	}
	*b = append(*b, other[common:]...)
}

// Truncate clears bit n and all after it. The bitmap is empty afterwards if no bit is set.
func (b *Bitmap) Truncate(n int) {
	words := (*b)[:min(len(*b), (n+63)>>6)]
	if n>>6 < len(words) {
		words[n>>6] &= 1<<(n&63) - 1
	}
	for len(words) > 0 && words[len(words)-1] == 0 {
		words = words[:len(words)-1]
	}
	*b = words
}

// slice returns bits from..to of src, in b's memory.
func (b Bitmap) slice(src Bitmap, from, to int) Bitmap {
	b = b[:0]
	shift := from & 63
	for w := from >> 6; w < len(src) && w<<6 < to; w++ {
		b = append(b, src[w]>>shift|src.Word(w+1)<<(64-shift))
	}
	b.Truncate(to - from)
	return b
}

// appendFrom sets the bits from at onwards as the given rows of src are set, or its first n if rows is nil.
func (b *Bitmap) appendFrom(at int, src Bitmap, n int, rows Selection) {
	if len(src) == 0 {
		return
	}
	if rows == nil {
		for w := 0; w < len(src) && w<<6 < n; w++ {
			b.orWord(at+w<<6, src[w]&(1<<min(n-w<<6, 64)-1))
		}
	}
	for ; len(rows) > 0; at += 64 {
		var word uint64
		part := rows[:min(len(rows), 64)]
		for i, row := range part {
			word |= src.Word(int(row>>6)) >> (row & 63) & 1 << (i & 63)
		}
		b.orWord(at, word)
		rows = rows[len(part):]
	}
}

// orWord sets bit at+i for each bit i of word.
func (b *Bitmap) orWord(at int, word uint64) {
	if word == 0 {
		return
	}
	last := at + bits.Len64(word) - 1
	b.Set(last)
	(*b)[at>>6] |= word << (at & 63)
	if last>>6 > at>>6 {
		(*b)[last>>6] |= word >> (64 - at&63)
	}
}
