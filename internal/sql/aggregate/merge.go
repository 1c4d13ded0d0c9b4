package aggregate

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"

	"weir/internal/vector"
)

// Merge takes in the given groups of other, a table of the same plan.
func (t *Table) Merge(ctx context.Context, other *Table, groups vector.Selection) error {
	ours, err := t.findGroupsOf(ctx, other, groups)
	if err != nil || len(ours) == 0 {
		return err
	}
	for i, a := range t.accumulators {
		a.merge(ours, other.accumulators[i], groups)
	}
	return t.charge()
}

// Parallel runs some tasks, perhaps at once, until one fails.
type Parallel func(tasks int, do func(task int) error) error

// Absorb takes in the whole of other tables of the same plan. Many DISTINCT values are divided among parallel tasks
// and leave only their result, so nothing can be added to the table afterwards.
func (t *Table) Absorb(ctx context.Context, others []*Table, parallel Parallel) (err error) {
	theirs, ours := make([]vector.Selection, len(others)), make([][]uint32, len(others))
	for i, other := range others {
		theirs[i] = other.Partition(1)[0]
		if ours[i], err = t.findGroupsOf(ctx, other, theirs[i]); err != nil {
			return err
		}
	}
	for call, a := range t.accumulators {
		union := newDistinctUnion(a)
		for i, other := range others {
			if union == nil {
				a.merge(ours[i], other.accumulators[call], theirs[i])
			} else {
				union.include(ours[i], other.accumulators[call], theirs[i])
			}
		}
		if union != nil {
			t.accumulators[call], err = union.finish(ctx, t.account, parallel)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return t.charge()
}

// findGroupsOf returns the table's numbers for some groups of other, adding those that are new.
func (t *Table) findGroupsOf(ctx context.Context, other *Table, groups vector.Selection) ([]uint32, error) {
	s := takeScratch()
	defer s.release()
	keys, ours := newVectors(len(t.plan.Keys)), make([]uint32, 0, len(groups))
	for run := range slices.Chunk(groups, vector.BatchSize) {
		other.readKeys(run, keys)
		ours = append(ours, t.find(keys, len(run), s)...)
		if err := cmp.Or(ctx.Err(), t.charge()); err != nil {
			return nil, err
		}
	}
	return ours, nil
}

// PartsFor returns into how many parts to divide the entries of some tables, so that each thread has its share
// and a part fits the processor's cache. It is 1 if the largest can take in the rest more quickly.
func PartsFor(entries []int) int {
	const (
		leastWorthSharing = 4 * vector.BatchSize
		entriesInCache    = 1 << 16
		mostPartsPerTable = 16
	)
	all := 0
	for _, n := range entries {
		all += n
	}
	if all-slices.Max(entries) < leastWorthSharing {
		return 1
	}
	return len(entries) * min(1+all/entriesInCache/len(entries), mostPartsPerTable)
}

// Partition divides the groups into n lists. Equal keys go to the same list in every table,
// so the lists can be merged in parallel.
func (t *Table) Partition(n int) []vector.Selection { return t.set.partition(0, n) }

// partition divides the tuples into n lists, none of them nil, by the values of the keys from firstKey on.
func (set *keySet) partition(firstKey, n int) []vector.Selection {
	parts := make([]vector.Selection, n)
	for i := range parts {
		parts[i] = make(vector.Selection, 0, set.count/n+set.count/(16*n))
	}
	hashers := make([]keyHasher, len(set.keys)-firstKey)
	var hashes []uint64
	for run := range groupRuns(set.count) {
		if n == 1 {
			parts[0] = append(parts[0], run...)
			continue
		}
		hashes = extended(hashes[:0], len(run), ^hashSeed)
		for i := range hashers {
			set.read(firstKey+i, run, &hashers[i].values)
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
