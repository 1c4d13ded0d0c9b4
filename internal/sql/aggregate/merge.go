package aggregate

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"

	"weir/internal/vector"
)

// Merge takes in the given groups of other, a table of the same plan, or all its groups if groups is nil.
func (t *Table) Merge(ctx context.Context, other *Table, groups vector.Selection) error {
	if groups == nil {
		groups = other.Partition(1)[0]
	}
	if len(groups) == 0 {
		return nil
	}
	s := takeScratch()
	defer s.release()
	keys, ours := newVectors(len(t.plan.Keys)), make([]uint32, 0, len(groups))
	for run := range slices.Chunk(groups, vector.BatchSize) {
		other.readKeys(run, keys)
		ours = append(ours, t.find(keys, len(run), s)...)
		if err := cmp.Or(ctx.Err(), t.charge()); err != nil {
			return err
		}
	}
	for i, a := range t.accumulators {
		a.merge(ours, other.accumulators[i], groups)
	}
	return t.charge()
}

// Partition divides the groups into n lists, none of them nil. Equal keys go to the same list in every table,
// so the lists can be merged in parallel.
func (t *Table) Partition(n int) []vector.Selection {
	parts := make([]vector.Selection, n)
	for i := range parts {
		parts[i] = make(vector.Selection, 0, t.Groups()/n+t.Groups()/(16*n))
	}
	hashers := make([]keyHasher, len(t.plan.Keys))
	var hashes []uint64
	for run := range groupRuns(t.Groups()) {
		if n == 1 {
			parts[0] = append(parts[0], run...)
			continue
		}
		hashes = extended(hashes[:0], len(run), ^hashSeed)
		for i := range hashers {
			t.set.read(i, run, &hashers[i].values)
			hashers[i].mixInto(hashes)
		}
		for i, hash := range hashes {
			part := &parts[slotOf(hash, n)]
			*part = append(*part, run[i])
		}
	}
	return parts
}

var textSeed = maphash.MakeSeed()

// keyHasher hashes one key by value, since two tables pack the same value in different ways.
type keyHasher struct {
	values vector.Vector
	byCode []uint64
	words  []uint64
}

func (h *keyHasher) mixInto(hashes []uint64) {
	v := &h.values
	for code := len(h.byCode); v.Dict != nil && code < v.Dict.Len(); code++ {
		h.byCode = append(h.byCode, maphash.Bytes(textSeed, v.Dict.At(code)))
	}
	h.words = vector.Resized(h.words, len(hashes))
	for i, x := range v.Ints {
		h.words[i] = uint64(x)
	}
	for i, x := range v.Floats {
		h.words[i] = math.Float64bits(x)
	}
	for i, code := range v.Codes {
		h.words[i] = h.byCode[code]
	}
	for i := range v.Nulls.All() {
		h.words[i] = 0
	}
	for i, word := range h.words {
		hashes[i] = mix(hashes[i], word)
	}
}
