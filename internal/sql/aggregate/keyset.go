package aggregate

import (
	"iter"
	"slices"
	"sync"

	"weir/internal/spec"
	"weir/internal/vector"
)

// keySet numbers distinct tuples of values from 1, in order of first sight.
//
// A tuple is packed into as few 64-bit words as the ranges of its values allow, and all tuples are packed
// again when a range outgrows its bits. A tuple of few bits indexes the slots directly; any other is hashed.
type keySet struct {
	keys   []key
	bits   int        // in all the words
	words  [][]uint64 // words[w][number]; number 0 is unused
	count  int
	slots  []uint32 // a tuple's number, or 0; if hashed, the bits that no number needs hold some of the hash
	direct bool
	rows   int // looked up so far
}

func newKeySet(types []spec.Type) *keySet {
	set := &keySet{keys: make([]key, len(types)), words: [][]uint64{{0}}}
	for i, t := range types {
		set.keys[i].typ = t
	}
	return set
}

// scratch holds what one call needs for a batch. It is pooled, since thousands of windows may be open at once.
type scratch struct {
	buffers, ints  [][]int64
	words          [][]uint64
	groups, masked []uint32
	hashes         []uint64
	owners         vector.Vector
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func takeScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	clear(s.ints) // they may be a caller's
	scratches.Put(s)
}

// find returns the number of each of n tuples, n > 0, and adds those that are new. The result lives in s.
func (set *keySet) find(columns []*vector.Vector, n int, s *scratch) []uint32 {
	s.buffers, s.ints = vector.Resized(s.buffers, len(set.keys)), vector.Resized(s.ints, len(set.keys))
	var before []layout
	for i := range set.keys {
		k := &set.keys[i]
		ints, low, high := k.integers(columns[i], n, &s.buffers[i])
		s.ints[i] = ints
		wider := k.layout
		if wider.widen(low, high, len(columns[i].Nulls) > 0) && before == nil {
			before = set.layouts()
		}
		k.layout = wider
		k.publish()
	}
	if set.rows += n; before != nil {
		set.repack(before)
	}
	if set.slots == nil || !set.direct && set.suitsDirect() {
		set.reindex()
	}

	s.words = vector.Resized(s.words, len(set.words))
	for w := range s.words {
		s.words[w] = vector.Resized(s.words[w], n)
		clear(s.words[w])
	}
	for i := range set.keys {
		set.keys[i].pack(s.words, s.ints[i], columns[i].Nulls)
	}
	s.groups = vector.Resized(s.groups, n)
	if set.direct {
		set.findDirect(s.words, s.groups)
	} else {
		s.hashes = set.findHashed(s.words, s.groups, s.hashes)
	}
	return s.groups
}

func (set *keySet) layouts() []layout {
	layouts := make([]layout, len(set.keys))
	for i := range set.keys {
		layouts[i] = set.keys[i].layout
	}
	return layouts
}

// placeFields gives each field a place, and returns the number of words.
func (set *keySet) placeFields() int {
	word, used := 0, uint8(0)
	set.bits = 0
	for i := range set.keys {
		for _, f := range []*field{&set.keys[i].value, &set.keys[i].null} {
			if used+f.bits > 64 {
				word, used = word+1, 0
			}
			f.word, f.shift = word, used
			used += f.bits
			set.bits += int(f.bits)
		}
	}
	return word + 1
}

// repack moves the tuples from the layouts before to the keys' wider ones.
func (set *keySet) repack(before []layout) {
	old := set.words
	set.words, set.slots = make([][]uint64, set.placeFields()), nil
	for w := range set.words {
		set.words[w] = zeros[uint64](cap(old[0]))[:set.count+1]
	}
	var ints []int64
	var nulls vector.Bitmap
	run := slices.Clone(set.words)
	for groups := range groupRuns(set.count) {
		for w := range run {
			run[w] = set.words[w][groups[0]:]
		}
		for i := range set.keys {
			ints, nulls = vector.Resized(ints, len(groups)), nulls[:0]
			before[i].unpack(old, groups, ints, &nulls)
			set.keys[i].pack(run, ints, nulls)
		}
	}
}

// read makes out the values of one key for the given tuples. Any number of goroutines may read at once.
func (set *keySet) read(index int, groups vector.Selection, out *vector.Vector) {
	k := &set.keys[index]
	out.Reset()
	out.Type, out.Ints = k.typ, vector.Resized(out.Ints, len(groups))
	k.unpack(set.words, groups, out.Ints, &out.Nulls)
	k.fromIntegers(out)
}

func (set *keySet) size() int {
	size := 4*len(set.slots) + 8*len(set.words)*cap(set.words[0])
	for i := range set.keys {
		size += set.keys[i].strings.Size() + 4*cap(set.keys[i].numbers)
	}
	return size
}

// groupRuns yields the numbers from 1 to last, a batch at a time, in one buffer.
func groupRuns(last int) iter.Seq[vector.Selection] {
	return func(yield func(vector.Selection) bool) {
		run := make(vector.Selection, min(last, vector.BatchSize))
		for first := 1; first <= last; first += len(run) {
			run = run[:min(len(run), last+1-first)]
			for i := range run {
				run[i] = int32(first + i)
			}
			if !yield(run) {
				return
			}
		}
	}
}
