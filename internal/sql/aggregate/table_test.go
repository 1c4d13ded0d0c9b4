package aggregate

import (
	"maps"
	"math/rand/v2"
	"testing"

	"weir/internal/spec"
	"weir/internal/vector"
)

var pairColumns = spec.Columns{{Type: spec.Long}, {Type: spec.Long}}

// pair is a key of two words. A second half of 0 stands for null.
type pair [2]int64

func countingPlan(t *testing.T) *Plan {
	count, err := Bind("COUNT", spec.Boolean, false)
	if err != nil {
		t.Fatal(err)
	}
	return &Plan{Keys: []spec.Type{spec.Long, spec.Long}, Calls: []Call{{Function: count, Column: NoColumn}}}
}

func addPairs(t *testing.T, table *Table, batches int, next func() pair) {
	b := vector.NewBatch(pairColumns, nil)
	for range batches {
		for b.Reset(); b.Len < vector.BatchSize; b.Len++ {
			key := next()
			b.Columns[0].AppendInt(key[0])
			if b.Columns[1].AppendInt(key[1]); key[1] == 0 {
				b.Columns[1].Nulls.Set(b.Len)
			}
		}
		if err := table.Add(b); err != nil {
			t.Fatal(err)
		}
	}
}

// The tables are large enough for hashes to collide, and each packs its keys, nulls included, in its own way.
func TestLargeTablesMergeInParts(t *testing.T) {
	plan, rng, want := countingPlan(t), rand.New(rand.NewPCG(1, 2)), map[pair]int64{}
	tables := []*Table{NewTable(plan, nil), NewTable(plan, nil), NewTable(plan, nil)}
	for i, table := range tables {
		addPairs(t, table, 70, func() pair {
			key := pair{rng.Int64N(500) << 50, (rng.Int64N(500) - int64(100*i)) << 40}
			want[key]++
			return key
		})
	}

	const parts = 5
	got := map[pair]int64{}
	for part := range parts {
		merged := NewTable(plan, nil)
		for _, table := range tables {
			if err := merged.Merge(t.Context(), table, table.Partition(parts)[part]); err != nil {
				t.Fatal(err)
			}
		}
		if share := merged.Groups() * parts * 100 / len(want); share < 90 || share > 110 {
			t.Errorf("part %d has %d%% of a fair share", part, share)
		}
		err := merged.Scan(t.Context(), func(b *vector.Batch) error {
			for row, count := range b.Columns[2].Ints {
				key := pair{b.Columns[0].Ints[row], b.Columns[1].Ints[row]}
				if b.Columns[1].IsNull(row) {
					key[1] = 0
				}
				got[key] = count
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the %d groups differ from the %d wanted", len(got), len(want))
	}
}

// However keys arrive, a table is rebuilt only when it has grown by a factor.
func TestGrowthIsAmortised(t *testing.T) {
	plan := countingPlan(t)
	for name, key := range map[string]func(n int64) pair{
		"dense":          func(n int64) pair { return pair{n, 1} },
		"falling":        func(n int64) pair { return pair{-n << 20, 1} },
		"both ways":      func(n int64) pair { return pair{n * (n%2*2 - 1), n} },
		"of many widths": func(n int64) pair { return pair{n << (n >> 12), n << 40} },
	} {
		const batches, mostAllocations = 40, 1000
		allocations := testing.AllocsPerRun(1, func() {
			var n int64
			addPairs(t, NewTable(plan, nil), batches, func() pair { n++; return key(n) })
		})
		if allocations > mostAllocations {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}
