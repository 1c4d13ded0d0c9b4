package aggregate

import (
	"math/bits"
	"math/rand/v2"

	"weir/internal/vector"
)

// mostDirectBits keeps a direct table, most of which may never be used, to 8 MiB.
const mostDirectBits = 21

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

// hashSeed is random so that no input can be built to collide.
var hashSeed = rand.Uint64()

func mix(hash, word uint64) uint64 {
	high, low := bits.Mul64(hash^word, 0x9e3779b97f4a7c15)
	return (high ^ low) * 0xd6e8feb86659fd93
}

// hashRows returns the hashes of n tuples, from the given one on, in the memory of buffer.
func hashRows(buffer []uint64, words [][]uint64, from, n int) []uint64 {
	hashes, seed := vector.Resized(buffer, n), hashSeed
	for i, word := range words[0][from:][:len(hashes)] {
		hashes[i] = mix(seed, word)
	}
	for _, more := range words[1:] {
		for i, word := range more[from:][:len(hashes)] {
			hashes[i] = mix(hashes[i], word)
		}
	}
	return hashes
}

// slotOf maps a hash onto n slots.
func slotOf(hash uint64, n int) uint64 { return hash >> 32 * uint64(n) >> 32 }

// findHashed first tries every tuple's own slot, in loops with no branches, whose cache misses overlap.
// It then probes for the rest one by one. It returns buffer, perhaps grown.
func (set *keySet) findHashed(words [][]uint64, groups []uint32, buffer []uint64) []uint64 {
	hashes := hashRows(buffer, words, 0, len(groups))
	readOwnSlots(groups, hashes, set.slots)
	for w, word := range words {
		clearUnequal(groups, word, set.words[w])
	}
	for row, group := range groups {
		if group == 0 {
			groups[row] = set.probe(words, row, hashes[row])
		}
	}
	return hashes
}

// readOwnSlots gives 0 for a slot whose share of the hash differs.
func readOwnSlots(groups []uint32, hashes []uint64, slots []uint32) {
	last := uint32(len(slots) - 1)
	for i, hash := range hashes[:len(groups)] {
		group := slots[slotOf(hash, len(slots))] ^ uint32(hash)&^last
		groups[i] = group & uint32((int64(group)-int64(last))>>63)
	}
}

func clearUnequal(groups []uint32, words, stored []uint64) {
	for i, word := range words[:len(groups)] {
		differs := stored[groups[i]] ^ word
		groups[i] &^= uint32(int64(differs|-differs) >> 63)
	}
}

func (set *keySet) probe(words [][]uint64, row int, hash uint64) uint32 {
	last := uint32(len(set.slots) - 1)
	tag := uint32(hash) &^ last
	for at := uint32(slotOf(hash, len(set.slots))); ; at = (at + 1) & last {
		slot := set.slots[at]
		if slot == 0 {
			group := set.insert(words, row)
			if set.slots[at] = tag | group; isCrowded(set.count, len(set.slots)) {
				set.reindex()
			}
			return group
		}
		if group := slot ^ tag; group < last && set.holds(group, words, row) {
			return group
		}
	}
}

func (set *keySet) holds(group uint32, words [][]uint64, row int) bool {
	for w, word := range words {
		if word[row] != set.words[w][group] {
			return false
		}
	}
	return true
}

// isCrowded keeps a small table nearly free of collisions, and lets a large one fill to half.
func isCrowded(tuples, slots int) bool {
	const mostSparseSlots = 1 << 18
	return 2*tuples > slots || 8*tuples > slots && slots < mostSparseSlots
}

func (set *keySet) insert(words [][]uint64, row int) uint32 {
	set.count++
	for w, word := range words {
		if set.count == cap(set.words[w]) {
			set.words[w] = doubled(set.words[w], 0)
		}
		set.words[w] = append(set.words[w], word[row])
	}
	return uint32(set.count)
}

// zeros writes what it allocates. A fresh page that is first read and then written is faulted in twice.
func zeros[T uint32 | uint64](n int) []T {
	s := make([]T, n)
	clear(s)
	return s
}

// reindex builds the slots anew.
func (set *keySet) reindex() {
	if set.direct = set.suitsDirect(); set.direct {
		set.slots = zeros[uint32](1 << set.bits)
		for group := 1; group <= set.count; group++ {
			set.slots[set.words[0][group]] = uint32(group)
		}
		return
	}
	n := 64
	for isCrowded(set.count+set.count/2, n) {
		n *= 2
	}
	slots, last := zeros[uint32](n), uint32(n-1)
	var warmed [256]uint32
	var buffer [len(warmed)]uint64
	for first := 1; first <= set.count; first += len(warmed) {
		hashes := hashRows(buffer[:], set.words, first, min(len(warmed), set.count+1-first))
		readOwnSlots(warmed[:len(hashes)], hashes, slots) // only to have them all fetched at once
		for i, hash := range hashes {
			at := uint32(slotOf(hash, n))
			for slots[at] != 0 {
				at = (at + 1) & last
			}
			slots[at] = uint32(hash)&^last | uint32(first+i)
		}
	}
	set.slots = slots
}
