package expr

import (
	"math/bits"

	"weir/internal/vector"
)

// mask is a set of rows of a batch. It spans only the words from its first row to its last,
// so that a few rows of a large batch cost little.
type mask struct {
	first int // the index in the batch's bitmaps of words[0]
	words []uint64
}

// reset makes the mask hold the selected rows of a batch of n.
func (m *mask) reset(n int, sel vector.Selection) {
	switch {
	case sel == nil:
		m.first, m.words = 0, vector.Resized(m.words, (n+63)/64)
		for w := range m.words {
			m.words[w] = ^uint64(0)
		}
		if n%64 != 0 {
			m.words[n/64] = 1<<(n%64) - 1
		}
	case len(sel) == 0:
		m.words = m.words[:0]
	default:
		m.first = int(sel[0] >> 6)
		m.words = vector.Resized(m.words, int(sel[len(sel)-1]>>6)+1-m.first)
		clear(m.words)
		for _, row := range sel {
			m.set(row)
		}
	}
}

func (m *mask) set(row int32) { m.words[int(row>>6)-m.first] |= 1 << (row & 63) }

func (m *mask) copyFrom(other *mask) {
	m.first, m.words = other.first, append(m.words[:0], other.words...)
}

// remove takes out the rows of a mask with the same span.
func (m *mask) remove(other *mask) {
	for w, word := range other.words {
		m.words[w] &^= word
	}
}

// removeNulls takes out the rows that are set in a bitmap of the batch.
func (m *mask) removeNulls(nulls vector.Bitmap) {
	for w := range min(len(m.words), len(nulls)-m.first) {
		m.words[w] &^= nulls[m.first+w]
	}
}

func (m *mask) count() (n int) {
	for _, word := range m.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// rows lists the rows in the memory of buffer. The result is not nil.
func (m *mask) rows(buffer vector.Selection) vector.Selection {
	// Rows are written eight at a time, perhaps past the end, since a branch for each would be mispredicted.
	const slack = 8
	out, n := vector.Resized(buffer, m.count()+slack), 0
	for w, word := range m.words {
		base, end := int32(m.first+w)<<6, n+bits.OnesCount64(word)
		if end-n == 64 {
			full := (*[64]int32)(out[n:])
			for i := range full {
				full[i] = base + int32(i)
			}
			n = end
		}
		for ; n < end; n += slack {
			eight := (*[slack]int32)(out[n:])
			eight[0], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[1], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[2], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[3], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[4], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[5], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[6], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
			eight[7], word = base+int32(bits.TrailingZeros64(word)), word&(word-1)
		}
		n = end
	}
	return out[:n]
}

// sparseWord is the number of rows in a word up to which testing just those beats testing all 64.
const sparseWord = 12

// keepInRange keeps the rows whose value is in low..high, or with outside, those whose value is not.
func (m *mask) keepInRange(values []int64, low, high int64, outside bool) {
	span, flip := uint64(high-low), -bit(!outside)
	values = values[m.first<<6:]
	for w, word := range m.words {
		block := values[w<<6:]
		var beyond uint64
		if len(block) < 64 || bits.OnesCount64(word) <= sparseWord {
			for rest := word; rest != 0; rest &= rest - 1 {
				beyond |= rest & -rest & -bit(uint64(block[bits.TrailingZeros64(rest)]-low) > span)
			}
		} else {
			beyond = beyondSpan((*[64]int64)(block), low, span)
		}
		m.words[w] = word & (beyond ^ flip)
	}
}

// beyondSpan returns a bit for each value that is not in low..low+span.
func beyondSpan(values *[64]int64, low int64, span uint64) (word uint64) {
	shiftIn := func(word uint64, x int64) uint64 { // a compare, and an add with carry
		_, borrow := bits.Sub64(span, uint64(x-low), 0)
		word, _ = bits.Add64(word, word, borrow)
		return word
	}
	var high uint64
	for i := 31; i >= 3; i -= 4 {
		word, high = shiftIn(word, values[i]), shiftIn(high, values[i+32])
		word, high = shiftIn(word, values[i-1]), shiftIn(high, values[i+31])
		word, high = shiftIn(word, values[i-2]), shiftIn(high, values[i+30])
		word, high = shiftIn(word, values[i-3]), shiftIn(high, values[i+29])
	}
	return word | high<<32
}

// keepByCode keeps the rows for whose code truth, which holds zeros and ones, equals want.
func (m *mask) keepByCode(codes []uint32, truth []int64, want bool) {
	flip := -bit(!want)
	codes = codes[m.first<<6:]
	for w, word := range m.words {
		block := codes[w<<6:]
		var found uint64
		if len(block) < 64 || bits.OnesCount64(word) <= sparseWord {
			for rest := word; rest != 0; rest &= rest - 1 {
				found |= rest & -rest & uint64(-truth[block[bits.TrailingZeros64(rest)]])
			}
		} else {
			found = truthOfCodes((*[64]uint32)(block), truth)
		}
		m.words[w] = word & (found ^ flip)
	}
}

func truthOfCodes(codes *[64]uint32, truth []int64) uint64 {
	var word int64
	for i := 63; i >= 3; i -= 4 {
		word = word<<4 + (truth[codes[i]]*2+truth[codes[i-1]])*4 + (truth[codes[i-2]]*2 + truth[codes[i-3]])
	}
	return uint64(word)
}
