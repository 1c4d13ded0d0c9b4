package segment

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// queried is a catalog of one segment, whose columns are c0, c1 and so on.
type queried struct {
	reader  *Reader
	columns []Column
}

func (q queried) Open(context.Context, sql.TableName) (sql.Source, error) { return q, nil }
func (q queried) Close()                                                  {}

func (q queried) Columns() (columns spec.Columns) {
	for i, column := range q.columns {
		columns = append(columns, spec.Column{Name: fmt.Sprint("c", i), Type: column.Type})
	}
	return columns
}

func (q queried) Splits(_ context.Context, scan sql.Scan) ([]sql.Split, error) {
	return q.reader.Splits(nil, q.columns, scan), nil
}

func (q queried) run(t *testing.T, query string) *vector.Batch {
	t.Helper()
	result, err := sql.Query(t.Context(), q, query)
	if err != nil {
		t.Fatal(err)
	}
	defer result.Close()
	all := vector.NewBatch(result.Columns, nil)
	if err := result.Each(t.Context(), func(b *vector.Batch) error { all.AppendFrom(b, nil); return nil }); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return all
}

func TestAQueryReadsOnlyTheBlocksThatCanMatter(t *testing.T) {
	const stripes = 500
	columns, rows := rising(10 * stripes)
	b := NewBuilder(columns, roomy(10), NewCache(0))
	b.Append(rows, 0, rows.Len)
	for _, c := range []struct {
		query      string
		first      int64
		mostBlocks int64 // each thread may begin a stripe before the first has an answer
	}{
		{"SELECT * FROM t ORDER BY c0 DESC LIMIT 3", 4999, stripes},
		{"SELECT * FROM t WHERE c0 % 2 = 1 ORDER BY c2 LIMIT 3 OFFSET 10", 21, stripes},
		{"SELECT MAX(c0), MIN(c1), MAX(c2) FROM t", 4999, 0},
		{"SELECT * FROM t WHERE c0 * 2 = 14", 7, stripes + 3},
	} {
		cache := NewCache(1 << 30)
		table := queried{stored(t, b, cache), columns}
		before := cache.Stats().Misses
		got := table.run(t, c.query)
		if blocks := cache.Stats().Misses - before; got.Columns[0].Ints[0] != c.first || blocks > c.mostBlocks {
			t.Errorf("%s gives %v from %d blocks", c.query, got.Columns[0].Ints, blocks)
		}
	}
}

func TestDeferredColumnsCanBeReadForAnyBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := seeded(t)
		columns, rows := randomRows(random, 2*vector.BatchSize+5)
		b := NewBuilder(columns, roomy(1<<15), NewCache(0))
		b.Append(rows, 0, rows.Len)
		scan, from := everyColumn(columns), 0
		scan.Deferred = scan.Columns[1:]
		err := each(t.Context(), stored(t, b, NewCache(0)), columns, scan, func(batch *vector.Batch) error {
			defer func() { from += batch.Len }()
			if random.IntN(2) == 0 {
				return nil
			}
			err := batch.Complete()
			for i, v := range batch.Columns {
				if row := random.IntN(batch.Len); valueAt(v, row) != valueAt(rows.Columns[i], from+row) {
					t.Fatalf("column %d differs in row %d", i, from+row)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestASampleHasTheFirstRowOfEveryOrder(t *testing.T) {
	for seed := range uint64(30) {
		columns, rows := randomRows(rand.New(rand.NewPCG(seed, 0)), 40)
		b := NewBuilder(columns, roomy(7), NewCache(0))
		b.Append(rows, 0, rows.Len)
		table := queried{stored(t, b, NewCache(0)), slices.Concat(columns, []Column{{99, spec.String}})}
		for i, column := range table.columns {
			if column.Type == spec.Double {
				continue // these have NaNs, which no table does
			}
			for _, order := range []string{"ASC", "DESC", "DESC NULLS FIRST"} {
				query := fmt.Sprintf("SELECT c%d FROM t ORDER BY 1 %s", i, order)
				all := table.run(t, query)
				if first := table.run(t, query+" LIMIT 1"); valueAt(first.Columns[0], 0) != valueAt(all.Columns[0], 0) {
					t.Fatalf("seed %d: %s begins with %v, or with LIMIT %v", seed, query, valueAt(all.Columns[0], 0), valueAt(first.Columns[0], 0))
				}
			}
		}
	}
}

// A null's slot holds the code of the value before it, which must not be copied or counted for each.
func TestNullsAfterALongValueCostNothing(t *testing.T) {
	columns := []Column{{1, spec.String}}
	rows := emptyBatch(columns)
	rows.Columns[0].AppendString(bytes.Repeat([]byte("x"), 4<<20))
	for rows.Len = 1; rows.Len < vector.BatchSize; rows.Len++ {
		rows.Columns[0].AppendNull()
	}
	b, merged := NewBuilder(columns, roomy(1<<15), NewCache(0)), NewBuilder(columns, roomy(1<<15), NewCache(0))
	b.Append(rows, 0, rows.Len)
	table := queried{stored(t, b, NewCache(0)), columns}
	for _, query := range []string{"SELECT * FROM t ORDER BY 1", "SELECT COALESCE(c0, '') FROM t", "SELECT MAX(c0), COUNT(*) FROM t"} {
		if got := table.run(t, query); len(got.Columns[0].Text.Data) != 4<<20 {
			t.Errorf("%s gives %d bytes", query, len(got.Columns[0].Text.Data))
		}
	}
	err := each(t.Context(), table.reader, columns, everyColumn(columns), func(batch *vector.Batch) error {
		merged.Append(batch, 0, batch.Len)
		return nil
	})
	if err != nil || merged.Weight() != b.Weight() {
		t.Errorf("rows that weigh %d weigh %d once merged; error %v", b.Weight(), merged.Weight(), err)
	}
}
