package aggregate

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// distinctUnion merges several sets of DISTINCT values. It divides them by hash, so that no value is in two parts
// and the aggregate's states for the parts can be merged.
type distinctUnion struct {
	sets []*distinctValues
	to   []translation // of each set's groups to those of the first
}

// newDistinctUnion returns nil for an accumulator of any other kind.
func newDistinctUnion(first accumulator) *distinctUnion {
	if set, ok := first.(*distinctValues); ok {
		return &distinctUnion{sets: []*distinctValues{set}, to: []translation{nil}}
	}
	return nil
}

// include takes the arguments of accumulator.merge.
func (u *distinctUnion) include(groups []uint32, other accumulator, from vector.Selection) {
	set := other.(*distinctValues)
	u.sets, u.to = append(u.sets, set), append(u.to, set.translation(groups, from))
}

// finish returns an accumulator that has the results.
func (u *distinctUnion) finish(ctx context.Context, account *memory.Account, parallel Parallel) (accumulator, error) {
	first, sizes := u.sets[0], make([]int, len(u.sets))
	for i, set := range u.sets {
		sizes[i] = set.pairs.count
	}
	n := PartsFor(sizes)
	if n == 1 {
		for i, set := range u.sets[1:] {
			set.eachPair(set.allPairs(), u.to[i+1], first.add)
		}
		return first, nil
	}
	const valueKey = 1
	parts := make([][]vector.Selection, len(u.sets))
	if err := parallel(len(u.sets), func(i int) error {
		parts[i] = u.sets[i].pairs.partition(valueKey, n)
		return nil
	}); err != nil {
		return first, err
	}

	var mu sync.Mutex
	total, from, groups := first.start(), make(vector.Selection, first.last), make([]uint32, first.last)
	total.grow(first.last)
	for i := range groups {
		from[i], groups[i] = int32(i+1), uint32(i+1)
	}
	return total, parallel(n, func(part int) error {
		merged, meter := newDistinctValues(first.pairs.keys[valueKey].typ, first.start), account.Meter()
		defer meter.Release()
		merged.grow(first.last)
		for i, set := range u.sets {
			set.eachPair(slices.Chunk(parts[i][part], vector.BatchSize), u.to[i], merged.add)
			if err := cmp.Or(ctx.Err(), meter.Set(merged.size())); err != nil {
				return err
			}
		}
		state := merged.aggregated()
		mu.Lock()
		defer mu.Unlock()
		total.merge(groups, state, from)
		return nil
	})
}
