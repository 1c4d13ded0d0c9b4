package dispatch

import (
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// PageSize is the number of offsets that a Page covers.
const PageSize = 1024

// Page is a bitmap of the offsets from Base, which is a multiple of PageSize.
type Page struct {
	Base  uint64
	Words [PageSize / 64]uint64
}

// Empty reports whether no bit is set.
func (p *Page) Empty() bool { return p.Words == [len(p.Words)]uint64{} }

func (p *Page) bit(offset uint64) (word *uint64, mask uint64) {
	return &p.Words[offset%PageSize/64], 1 << (offset % 64)
}

func pageBase(offset uint64) uint64 { return offset - offset%PageSize }

func countBits(words []uint64) (count int) {
	for _, word := range words {
		count += bits.OnesCount64(word)
	}
	return count
}

// set holds offsets at about a bit each, however they are scattered. The zero value is empty.
type set struct {
	pages []Page // in order; none is empty
	size  int
}

// find returns the index of the page that covers offset, or else of the next one.
func (s *set) find(offset uint64) (index int, found bool) {
	base := pageBase(offset)
	index = sort.Search(len(s.pages), func(i int) bool { return s.pages[i].Base >= base })
	return index, index < len(s.pages) && s.pages[index].Base == base
}

func (s *set) has(offset uint64) bool {
	i, found := s.find(offset)
	if !found {
		return false
	}
	word, mask := s.pages[i].bit(offset)
	return *word&mask != 0
}

func (s *set) add(offset uint64) {
	i, found := s.find(offset)
	if !found {
		s.pages = slices.Insert(s.pages, i, Page{Base: pageBase(offset)})
	}
	if word, mask := s.pages[i].bit(offset); *word&mask == 0 {
		*word |= mask
		s.size++
	}
}

// remove reports whether offset was there.
func (s *set) remove(offset uint64) bool {
	i, found := s.find(offset)
	if !found {
		return false
	}
	word, mask := s.pages[i].bit(offset)
	if *word&mask == 0 {
		return false
	}
	*word &^= mask
	s.size--
	if *word == 0 && s.pages[i].Empty() {
		s.dropPage(i)
	}
	return true
}

func (s *set) dropPage(i int) {
	if i == 0 && len(s.pages) > 1 {
		s.pages = s.pages[1:] // the usual case, which must not move the rest
		return
	}
	s.pages = slices.Delete(s.pages, i, i+1)
}

func (s *set) removeBelow(limit uint64) {
	for len(s.pages) > 0 && s.pages[0].Base < limit {
		page := &s.pages[0]
		below := min(limit-page.Base, PageSize)
		s.size -= countBits(page.Words[:])
		clear(page.Words[:below/64])
		if below < PageSize {
			page.Words[below/64] &^= 1<<(below%64) - 1
		}
		s.size += countBits(page.Words[:])
		if !page.Empty() {
			return
		}
		s.dropPage(0)
	}
}

// nextAbsent returns the first offset, from `from` on, that is not in the set.
func (s *set) nextAbsent(from uint64) uint64 {
	for i, _ := s.find(from); i < len(s.pages) && s.pages[i].Base == pageBase(from); i++ {
		for end := s.pages[i].Base + PageSize; from < end; from += 64 - from%64 {
			word, _ := s.pages[i].bit(from)
			if absent := ^*word >> (from % 64); absent != 0 {
				return from + uint64(bits.TrailingZeros64(absent))
			}
		}
	}
	return from
}

// nextPresent returns the first offset, from `from` on, that is in the set.
func (s *set) nextPresent(from uint64) (offset uint64, ok bool) {
	for i, _ := s.find(from); i < len(s.pages); i++ {
		from = max(from, s.pages[i].Base)
		for end := s.pages[i].Base + PageSize; from < end; from += 64 - from%64 {
			word, _ := s.pages[i].bit(from)
			if present := *word >> (from % 64); present != 0 {
				return from + uint64(bits.TrailingZeros64(present)), true
			}
		}
	}
	return 0, false
}

// all yields the offsets in order. The set may change meanwhile.
func (s *set) all() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		offset, ok := s.nextPresent(0)
		for ok && yield(offset) {
			offset, ok = s.nextPresent(offset + 1)
		}
	}
}
