package segment

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

func seeded(t *rapid.T) *rand.Rand { return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)) }

func TestRowsComeBackAsTheyWentIn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		columns, rows := randomRows(random, pick(random, 0, 1, 63, 64, 65, 700, 700, 2049, 4500))
		cache := NewCache(pick[int64](random, 0, 20_000, 1<<30))
		b := NewBuilder(columns, roomy(pick(random, 64, 100, 2048, 4100)), cache)
		early := map[int]*Reader{}
		for from := 0; from < rows.Len; {
			to := min(rows.Len, from+random.IntN(1+rows.Len))
			b.Append(rows, from, to)
			switch from = to; random.IntN(4) {
			case 0:
				early[to] = b.Reader()
			case 1:
				expectRows(t, stored(t, b, cache), columns, rows, to)
			}
		}
		first := stored(t, b, cache)
		expectRows(t, first, columns, rows, rows.Len)
		for count, r := range early {
			expectRows(t, r, columns, rows, count)
		}

		merged := NewBuilder(columns, roomy(300), cache)
		err := each(t.Context(), first, columns, everyColumn(columns), func(batch *vector.Batch) error {
			merged.Append(batch, 0, batch.Len)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		expectRows(t, stored(t, merged, cache), columns, rows, rows.Len)
		if stats := cache.Stats(); stats.Bytes > cache.capacity {
			t.Fatalf("the cache holds %d bytes of %d", stats.Bytes, cache.capacity)
		}
	})
}

func TestPruningNeverChangesAnAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		columns, rows := randomRows(random, 120)
		cache := NewCache(1 << 30)
		b := NewBuilder(columns, roomy(pick(random, 1, 3, 16)), cache)
		b.Append(rows, 0, rows.Len)
		for _, r := range []*Reader{b.Reader(), stored(t, b, cache)} {
			for i, v := range rows.Columns {
				within := sql.Range{Column: i, Min: randomBound(random, v), Max: randomBound(random, v)}
				pruned, err := collect(t.Context(), r, columns, within)
				if got, want := countWithin(pruned, within), countWithin(rows, within); got != want || err != nil {
					t.Fatalf("%+v keeps %d rows, want %d; error %v", within, got, want, err)
				}
			}
		}
	})
}

func randomBound(random *rand.Rand, v *vector.Vector) sql.Bound {
	bound := sql.Bound{Set: random.IntN(3) > 0}
	switch value := valueAt(v, random.IntN(v.Len())).(type) {
	case int64:
		bound.Int = value + pick[int64](random, 0, 0, 1, -1)
	case uint64:
		bound.Float = math.Float64frombits(value)
	case string:
		bound.String = value[:pick(random, len(value), random.IntN(1+len(value)))] + pick(random, "", "", "5")
	}
	return bound
}

// countWithin counts a NaN as within every range, so that it holds wherever SQL sorts NaN.
func countWithin(batch *vector.Batch, r sql.Range) (n int) {
	for row := range batch.Len {
		below, above := true, true
		switch value := valueAt(batch.Columns[r.Column], row).(type) {
		case nil:
			continue
		case int64:
			below, above = value < r.Min.Int, value > r.Max.Int
		case uint64:
			below, above = math.Float64frombits(value) < r.Min.Float, math.Float64frombits(value) > r.Max.Float
		case string:
			below, above = value < r.Min.String, value > r.Max.String
		}
		if outside := r.Min.Set && below || r.Max.Set && above; !outside {
			n++
		}
	}
	return n
}

// rising returns rows whose LONG, DOUBLE and STRING all count up from 0.
func rising(rows int) ([]Column, *vector.Batch) {
	columns := []Column{{1, spec.Long}, {2, spec.Double}, {3, spec.String}}
	batch := emptyBatch(columns)
	for ; batch.Len < rows; batch.Len++ {
		batch.Columns[0].AppendInt(int64(batch.Len))
		batch.Columns[1].AppendFloat(float64(batch.Len))
		batch.Columns[2].AppendString(fmt.Appendf(nil, "%07d", batch.Len))
	}
	return columns, batch
}

func TestPruningSkipsStripesOutsideTheRange(t *testing.T) {
	columns, rows := rising(1000)
	b := NewBuilder(columns, roomy(100), NewCache(0))
	b.Append(rows, 0, rows.Len)
	r := stored(t, b, NewCache(0))
	for column := range columns {
		within := sql.Range{
			Column: column,
			Min:    sql.Bound{Set: true, Int: 299, Float: 299, String: "0000299"},
			Max:    sql.Bound{Set: true, Int: 400, Float: 400, String: "0000400"},
		}
		if splits := r.Splits(nil, columns, sql.Scan{Ranges: []sql.Range{within}}); len(splits) != 3 {
			t.Errorf("a range on %s leaves %d stripes, want 3", columns[column].Type, len(splits))
		}
	}
}

func TestColumnsAreFoundByIDAndAMissingOneIsNull(t *testing.T) {
	columns, rows := rising(3000)
	b := NewBuilder(columns, roomy(2500), NewCache(0))
	b.Append(rows, 0, rows.Len)
	asked := []Column{{7, spec.String}, {8, spec.Int}, {9, spec.Float}, columns[2], columns[0]}
	want := emptyBatch(asked)
	for _, v := range want.Columns[:3] {
		for range rows.Len {
			v.AppendNull()
		}
	}
	want.Columns[3], want.Columns[4] = rows.Columns[2], rows.Columns[0]
	for _, r := range []*Reader{b.Reader(), stored(t, b, NewCache(0))} {
		expectRows(t, r, asked, want, rows.Len)
		if least, greatest := r.Bounds(columns[0]); least != 0 || greatest != 2999 {
			t.Errorf("bounds are %d..%d, want 0..2999", least, greatest)
		}
		if least, greatest := r.Bounds(asked[1]); least <= greatest {
			t.Errorf("a missing column has bounds %d..%d", least, greatest)
		}
	}
}

func TestManyDistinctStringsOutgrowTheDictionary(t *testing.T) {
	columns, rows := rising(dictionaryCodes + 40_000)
	cache := NewCache(1 << 30)
	b := NewBuilder(columns, roomy(1<<15), cache)
	b.Append(rows, 0, rows.Len)
	expectRows(t, b.Reader(), columns, rows, rows.Len)
	r := stored(t, b, cache)
	expectRows(t, r, columns, rows, rows.Len)
	var dictionaries []*vector.Dictionary
	err := each(t.Context(), r, columns, everyColumn(columns), func(batch *vector.Batch) error {
		dictionaries = append(dictionaries, batch.Columns[2].Dict)
		return nil
	})
	if dictionaries = slices.Compact(dictionaries); err != nil || len(dictionaries) != 2 || dictionaries[1] != nil {
		t.Fatalf("dictionaries are %v, want one and then none; error %v", dictionaries, err)
	}
}

func TestLongValuesEndAStripeEarly(t *testing.T) {
	columns := []Column{{1, spec.String}}
	rows := emptyBatch(columns)
	for ; rows.Len < 5; rows.Len++ {
		rows.Columns[0].AppendString(bytes.Repeat([]byte{byte(rows.Len)}, stripeWeight/2))
	}
	b := NewBuilder(columns, roomy(1000), NewCache(0))
	b.Append(rows, 0, rows.Len)
	r := stored(t, b, NewCache(0))
	expectRows(t, r, columns, rows, rows.Len)
	if len(r.index.stripes) != 3 {
		t.Errorf("there are %d stripes, want 3", len(r.index.stripes))
	}
}

func TestABuilderFillsAtTheSameRowHoweverRowsArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		columns, rows := randomRows(random, 400)
		limits := Limits{Rows: 1 + random.IntN(400), Weight: 1 + random.Int64N(20_000), StripeRows: 128}
		fill := func(most int) int {
			b := NewBuilder(columns, limits, NewCache(0))
			for from := 0; !b.Full(); from = b.Rows() {
				var part vector.Batch
				part.View(rows, 0, min(rows.Len, from+1+random.IntN(most)))
				end, fills := b.Room(&part, from)
				if b.Append(&part, from, end); fills != b.Full() {
					t.Fatalf("Room says fills = %v, and Full does not agree", fills)
				}
			}
			return b.Rows()
		}
		if singly, inBatches := fill(1), fill(200); singly != inBatches {
			t.Fatalf("full after %d rows added singly, but after %d added in batches", singly, inBatches)
		}
	})
}

func TestReadersSeeAPrefixWhileRowsAreAdded(t *testing.T) {
	columns, rows := randomRows(rand.New(rand.NewPCG(3, 0)), 2000)
	b := NewBuilder(columns, roomy(150), NewCache(50_000))
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for from := 0; from < rows.Len; from += 10 {
			b.Append(rows, from, from+10)
		}
	})
	for seen := 0; seen < rows.Len; {
		r := b.Reader()
		got, err := collect(t.Context(), r, columns)
		if err != nil || got.Len < seen || got.Len%10 != 0 {
			t.Fatalf("saw %d rows after %d; error %v", got.Len, seen, err)
		}
		seen = got.Len
		expectRows(t, r, columns, rows, seen)
	}
}

func TestAWarmScanAllocatesNothingPerBatch(t *testing.T) {
	columns, rows := rising(maxStripeRows)
	cache := NewCache(1 << 30)
	b := NewBuilder(columns, roomy(maxStripeRows), cache)
	b.Append(rows, 0, rows.Len)
	segment := openBytes(encoded(t, b), cache)
	r, err := segment.Reader(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	split := r.Splits(nil, columns, everyColumn(columns))[0]
	allocations := testing.AllocsPerRun(20, func() { err = split.Scan(t.Context(), func(*vector.Batch) error { return nil }) })
	if batches := float64(rows.Len / vector.BatchSize); err != nil || allocations > batches/4 {
		t.Errorf("%v allocations for %v batches; error %v", allocations, batches, err)
	}
	segment.Close()
	if left := cache.Stats().Bytes; left != 0 {
		t.Errorf("a closed segment leaves %d bytes in the cache", left)
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	columns, _ := rising(0)
	data := encoded(t, NewBuilder(columns, roomy(1), NewCache(0)))
	newer := fileFormat
	newer.Version++
	copy(data, newer.AppendHeader(nil))
	if _, err := openBytes(data, NewCache(0)).Reader(t.Context()); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("error is %v, want one about a newer version", err)
	}
}
