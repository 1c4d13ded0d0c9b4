package aggregate

import (
	"iter"
	"math/bits"
	"math/rand/v2"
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
	slots  []uint32 // a tuple's number, or 0
	direct bool
	rows   int // looked up so far
}

// mostDirectBits keeps a direct table, most of which may never be used, to 8 MiB.
const mostDirectBits = 21

// hashSeed is random so that no input can be built to collide.
var hashSeed = rand.Uint64()

func mix(hash, word uint64) uint64 {
	high, low := bits.Mul64(hash^word, 0x9e3779b97f4a7c15)
	return (high ^ low) * 0xd6e8feb86659fd93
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
	missed         vector.Selection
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
		set.findHashed(s)
	}
	return s.groups
}

// suitsDirect holds once the rows seen have paid for clearing a slot for every possible tuple.
func (set *keySet) suitsDirect() bool {
	return len(set.words) == 1 && set.bits <= mostDirectBits && 1<<set.bits <= 64+2*set.rows
}

func (set *keySet) findDirect(words [][]uint64, groups []uint32) {
	for done := 0; ; {
		if done += lookUpDirect(groups[done:], words[0][done:], set.slots); done == len(groups) {
			return
		}
		set.slots[words[0][done]] = set.insert(words, done)
	}
}

// lookUpDirect stops at the first tuple that has no number, and returns how many it has done.
func lookUpDirect(groups []uint32, tuples []uint64, slots []uint32) int {
	for i, tuple := range tuples[:len(groups)] {
		group := slots[tuple]
		if group == 0 {
			return i
		}
		groups[i] = group
	}
	return len(groups)
}

// findHashed first tries every tuple's own slot, in loops with no branches, whose cache misses overlap.
// It then probes for the rest one by one.
func (set *keySet) findHashed(s *scratch) {
	s.missed = vector.Resized(s.missed, len(s.groups))
	missed := s.missed
	if len(s.words) == 1 {
		missed = missed[:tryOwnSlots(s.groups, missed, s.words[0], set.slots, set.words[0])]
	} else {
		for i := range missed {
			missed[i] = int32(i)
		}
	}
	for _, row := range missed {
		s.groups[row] = set.probe(s.words, int(row))
	}
}

// slotOf maps a hash onto n slots.
func slotOf(hash uint64, n int) uint64 { return hash >> 32 * uint64(n) >> 32 }

func tryOwnSlots(groups []uint32, missed vector.Selection, tuples []uint64, slots []uint32, stored []uint64) (misses int) {
	seed := hashSeed
	groups = groups[:len(tuples)]
	for i, tuple := range tuples {
		groups[i] = slots[slotOf(mix(seed, tuple), len(slots))]
	}
	for i, group := range groups {
		missed[misses] = int32(i)
		differs := stored[group] ^ tuples[i] | (uint64(group)-1)>>63
		misses += int((differs | -differs) >> 63)
	}
	return misses
}

func hashOf(words [][]uint64, row int) uint64 {
	hash := hashSeed
	for _, word := range words {
		hash = mix(hash, word[row])
	}
	return hash
}

func (set *keySet) probe(words [][]uint64, row int) uint32 {
	last := uint64(len(set.slots) - 1)
slots:
	for at := slotOf(hashOf(words, row), len(set.slots)); ; at = (at + 1) & last {
		group := set.slots[at]
		if group == 0 {
			group = set.insert(words, row)
			if set.slots[at] = group; isCrowded(set.count, len(set.slots)) {
				set.reindex()
			}
			return group
		}
		for w, word := range words {
			if word[row] != set.words[w][group] {
				continue slots
			}
		}
		return group
	}
}

// isCrowded keeps a small table nearly free of collisions, and lets a large one fill to half.
func isCrowded(tuples, slots int) bool {
	const mostSparseSlots = 1 << 18
	return 2*tuples > slots || 8*tuples > slots && slots < mostSparseSlots
}

func (set *keySet) insert(words [][]uint64, row int) uint32 {
	set.count++
	for w, word := range words {
		set.words[w] = extended(set.words[w], set.count+1, word[row])
	}
	return uint32(set.count)
}

// reindex builds the slots anew.
func (set *keySet) reindex() {
	if set.direct = set.suitsDirect(); set.direct {
		set.slots = make([]uint32, 1<<set.bits)
		for group := 1; group <= set.count; group++ {
			set.slots[set.words[0][group]] = uint32(group)
		}
		return
	}
	n := 64
	for isCrowded(set.count+set.count/2, n) {
 n *= 2
}
	slots := make([]uint32, n)
	for group := 1; group <= set.count; group++ {
		at := slotOf(hashOf(set.words, group), n)
		for slots[at] != 0 {
			at = (at + 1) & uint64(n-1)
		}
		slots[at] = uint32(group)
	}
	set.slots = slots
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
		set.words[w] = make([]uint64, set.count+1, cap(old[0]))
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
