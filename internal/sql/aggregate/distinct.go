package aggregate

import (
	"encoding/binary"
	"iter"
	"slices"

	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/vector"
)

// distinctValues is the state of any aggregate's DISTINCT form: the set of (group, value) pairs.
// The aggregate itself runs over that set when results are asked for.
type distinctValues struct {
	pairs *keySet
	start func() accumulator
	last  int
}

func newDistinctValues(arg spec.Type, start func() accumulator) *distinctValues {
	return &distinctValues{pairs: newKeySet([]spec.Type{spec.Long, arg}), start: start}
}

func (d *distinctValues) grow(last int) { d.last = last }

func (d *distinctValues) add(groups []uint32, values *vector.Vector) {
	s := takeScratch()
	defer s.release()
	s.owners = vector.Vector{Type: spec.Long, Ints: vector.Resized(s.owners.Ints, len(groups)), Bounded: true, Max: int64(d.last)}
	owners := s.owners.Ints[:len(groups)]
	for i, group := range groups {
		owners[i] = int64(group)
	}
	plain := *values
	plain.Nulls = nil // those rows belong to the discard group
	d.pairs.find([]*vector.Vector{&s.owners, &plain}, len(groups), s)
}

func (d *distinctValues) allPairs() iter.Seq[vector.Selection] { return groupRuns(d.pairs.count) }

// A translation gives for each group of one accumulator its number in another, or discard. Nil changes nothing.
type translation []uint32

func (d *distinctValues) translation(groups []uint32, from vector.Selection) translation {
	to := make(translation, d.last+1)
	for i, group := range groups {
		to[from[i]] = group
	}
	return to
}

// eachPair calls visit with those of some pairs whose group is not discarded, a batch at a time.
func (d *distinctValues) eachPair(runs iter.Seq[vector.Selection], to translation, visit func(groups []uint32, values *vector.Vector)) {
	var owners, values vector.Vector
	var groups []uint32
	var kept vector.Selection
	for pairs := range runs {
		d.pairs.read(0, pairs, &owners)
		groups, kept = groups[:0], kept[:0]
		for i, owner := range owners.Ints {
			group := uint32(owner)
			if to != nil {
				group = to[owner]
			}
			if group != discard {
				groups, kept = append(groups, group), append(kept, pairs[i])
			}
		}
		if len(kept) > 0 {
			d.pairs.read(1, kept, &values)
			visit(groups, &values)
		}
	}
}

func (d *distinctValues) merge(groups []uint32, other accumulator, from vector.Selection) {
	theirs := other.(*distinctValues)
	theirs.eachPair(theirs.allPairs(), theirs.translation(groups, from), d.add)
}

// aggregated returns the state of the aggregate itself.
func (d *distinctValues) aggregated() accumulator {
	inner := d.start()
	inner.grow(d.last)
	d.eachPair(d.allPairs(), nil, inner.add)
	return inner
}

func (d *distinctValues) results() func(*vector.Vector, int32) error { return d.aggregated().results() }

func (d *distinctValues) appendState(dst []byte) []byte {
	owners, all := &vector.Vector{Type: spec.Long}, &vector.Vector{Type: d.pairs.keys[1].typ}
	d.eachPair(d.allPairs(), nil, func(groups []uint32, values *vector.Vector) {
		for _, group := range groups {
			owners.AppendInt(int64(group))
		}
		all.AppendFrom(values, nil)
	})
	return appendColumn(appendColumn(binary.AppendUvarint(dst, uint64(all.Len())), owners), all)
}

func (d *distinctValues) readState(in *store.Decoder) {
	n := in.Count(2)
	owners, values := readColumn(in, spec.Long, n), readColumn(in, d.pairs.keys[1].typ, n)
	if slices.ContainsFunc(owners.Ints, func(group int64) bool { return group < 1 || group > int64(d.last) }) || len(values.Nulls) > 0 {
		in.Fail()
	}
	if in.Err() != nil || n == 0 {
		return
	}
	groups := make([]uint32, n)
	for i, owner := range owners.Ints {
		groups[i] = uint32(owner)
	}
	d.add(groups, values)
}

func (d *distinctValues) size() int { return d.pairs.size() }
