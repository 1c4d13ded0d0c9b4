package sql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// counting is a source of the numbers from 0, which counts the batches read.
type counting struct {
	splits, batchesPerSplit int
	before                  func(split int) error // is called before each batch

	batches atomic.Int64
	closed  int
}

func (c *counting) Columns() spec.Columns { return spec.Columns{{Name: "n", Type: spec.Long}} }
func (c *counting) Close()                { c.closed++ }

func (c *counting) Splits(context.Context, Scan) (splits []Split, _ error) {
	for split := range c.splits {
		splits = append(splits, splitFunc(func(_ context.Context, yield func(*vector.Batch) error) error {
			b := vector.NewBatch(c.Columns(), nil)
			b.Len, b.Columns[0].Ints = vector.BatchSize, make([]int64, vector.BatchSize)
			for batch := range c.batchesPerSplit {
				if c.batches.Add(1); c.before != nil {
					if err := c.before(split); err != nil {
						return err
					}
				}
				for i := range b.Columns[0].Ints {
					b.Columns[0].Ints[i] = int64((split*c.batchesPerSplit+batch)*vector.BatchSize + i)
				}
				if err := yield(b); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	return splits, nil
}

// everyOperator has a query that ends in each way of consuming rows.
var everyOperator = []string{
	"SELECT n FROM t WHERE n < 0",
	"SELECT n % 7, COUNT(*) FROM t GROUP BY 1",
	"SELECT DISTINCT n % 7 FROM t",
	"SELECT n FROM t ORDER BY n DESC LIMIT 1",
}

func withThreads(t *testing.T, test func(t *testing.T, e *engine)) {
	for _, threads := range []int{1, 3} {
		t.Run(fmt.Sprint(threads, " threads"), func(t *testing.T) {
			e := newEngine(threads)
			if test(t, e); e.budget.Used() != 0 {
				t.Errorf("%d bytes are still charged", e.budget.Used())
			}
		})
	}
}

func TestLimitStopsTheScan(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		source := &counting{splits: 1000, batchesPerSplit: 1000}
		got, err := runQuery(t.Context(), e, sources{"t": source}, "SELECT n FROM t WHERE n % 2 = 1 LIMIT 2 OFFSET 2000")
		if err != nil || !reflect.DeepEqual(got.rows, []row{{int64(4001)}, {int64(4003)}}) {
			t.Fatal(got, err)
		}
		if source.batches.Load() > 20 || source.closed != 1 {
			t.Errorf("read %d batches, and closed the source %d times", source.batches.Load(), source.closed)
		}
	})
}

func TestLimitStopsDistinct(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		endless := &counting{splits: 4, batchesPerSplit: math.MaxInt32}
		got, err := runQuery(t.Context(), e, sources{"t": endless}, "SELECT DISTINCT n / 1000 % 30 FROM t LIMIT 20 OFFSET 10")
		if err != nil || len(got.rows) != 20 {
			t.Fatal(got, err)
		}
	})
}

func TestAnErrorBeyondTheLimitIsNotSeen(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		got, err := runQuery(t.Context(), e, sources{"t": &counting{splits: 9, batchesPerSplit: 1}}, "SELECT 1 / (n % 2048 - 5) FROM t LIMIT 5")
		if err != nil || len(got.rows) != 5 {
			t.Fatal(got, err)
		}
	})
}

func TestALargeResultStreamsInOrder(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		e.budget = memory.NewBudget(4 << 20)
		source := &counting{splits: 40, batchesPerSplit: 25} // 16 MB
		result, err := e.query(t.Context(), sources{"t": source}, "SELECT n FROM t")
		if err != nil {
			t.Fatal(err)
		}
		var next int64
		err = result.Each(t.Context(), func(b *vector.Batch) error {
			for _, n := range b.Columns[0].Ints {
				if next++; n != next-1 {
					return fmt.Errorf("row %d is %d", next-1, n)
				}
			}
			return nil
		})
		const rows = 1000 * vector.BatchSize
		if want := (Stats{Splits: 40, RowsScanned: rows, Rows: rows}); err != nil || result.Stats != want {
			t.Errorf("got %+v, %v; want %+v", result.Stats, err, want)
		}
	})
}

func TestCancellingStopsEveryOperator(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		for _, query := range everyOperator {
			ctx, cancel := context.WithCancel(t.Context())
			source := &counting{splits: 4, batchesPerSplit: math.MaxInt32}
			source.before = func(int) error {
				if source.batches.Load() > 10 {
					cancel()
				}
				return nil
			}
			if _, err := runQuery(ctx, e, sources{"t": source}, query); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: %v", query, err)
			}
			cancel()
		}
	})
}

func TestAFailureInTheSourceFailsTheQuery(t *testing.T) {
	damaged := fault.Damaged.Errorf("a segment is damaged")
	withThreads(t, func(t *testing.T, e *engine) {
		for _, query := range everyOperator {
			source := &counting{splits: 8, batchesPerSplit: 2, before: func(split int) error { return []error{5: damaged, 7: nil}[split] }}
			if _, err := runQuery(t.Context(), e, sources{"t": source}, query); !errors.Is(err, damaged) {
				t.Errorf("%s: %v", query, err)
			}
			source.before = func(split int) error { return make([]error, 5)[split] }
			_, err := runQuery(t.Context(), e, sources{"t": source}, query)
			if err == nil || !strings.Contains(err.Error(), "internal error in weir/internal/sql.TestAFailure") || fault.KindOf(err) != "" {
				t.Errorf("%s, with a panic: %v", query, err)
			}
		}
	})
}

func TestAReaderThatFailsStopsTheQuery(t *testing.T) {
	withThreads(t, func(t *testing.T, e *engine) {
		result, err := e.query(t.Context(), sources{"t": &counting{splits: 100, batchesPerSplit: math.MaxInt32}}, "SELECT n FROM t")
		if err != nil {
			t.Fatal(err)
		}
		gone := errors.New("the client has gone")
		if err := result.Each(t.Context(), func(*vector.Batch) error { return gone }); !errors.Is(err, gone) {
			t.Error(err)
		}
	})
}

func TestAQueryThatNeedsTooMuchMemoryFails(t *testing.T) {
	long := "'" + strings.Repeat("x", 400_000) + "'"
	withThreads(t, func(t *testing.T, e *engine) {
		e.budget = memory.NewBudget(4 << 20)
		for _, query := range []string{
			"SELECT n, COUNT(*) FROM t GROUP BY n",
			"SELECT DISTINCT 'n' || n FROM t",
			"SELECT COUNT(DISTINCT n) FROM t",
			"SELECT n FROM t ORDER BY n",
			"SELECT " + long + " FROM t ORDER BY n",
			"SELECT COUNT(CASE WHEN n > 0 THEN " + long + " ELSE 'n' || n END) FROM t",
		} {
			_, err := runQuery(t.Context(), e, sources{"t": &counting{splits: 4, batchesPerSplit: math.MaxInt32}}, query)
			if fault.KindOf(err) != fault.TooLarge || !strings.Contains(err.Error(), "too much memory") {
				t.Errorf("%.60s: %v", query, err)
			}
		}
		got, err := runQuery(t.Context(), e, sources{"t": &counting{splits: 4, batchesPerSplit: 100}}, "SELECT n FROM t ORDER BY n DESC LIMIT 1")
		if err != nil || got.rows[0][0] != int64(400*vector.BatchSize-1) {
			t.Errorf("a top-N must hold few rows: %v, %v", got, err)
		}
	})
}

func TestQueriesPastALimitAreRefused(t *testing.T) {
	doubling := func(n int) string {
		return strings.Repeat("(", n) + "late" + strings.Repeat(" BETWEEN late AND late)", n)
	}
	for _, c := range [][2]string{
		{"SELECT " + doubling(100) + " FROM trips", "more than 50000 parts"},
		{"SELECT " + doubling(11) + " AS a FROM trips ORDER BY a" + strings.Repeat(", NOT a", 100), "more than 50000 parts"},
		{"SELECT *" + strings.Repeat(", *", 500) + " FROM trips", "at most 4096 columns"},
		{"SELECT id FROM trips GROUP BY id" + strings.Repeat(", id", 5000), "at most 4096 keys"},
		{"SELECT note LIKE '" + strings.Repeat("_", 5000) + "' FROM trips", "at most 4096 bytes"},
		{fmt.Sprintf("SELECT REPLACE('%[1]s', 'x', '%[1]s')", strings.Repeat("x", 100_000)), "more than 256 MiB of text"},
	} {
		if _, err := runQuery(t.Context(), newEngine(1), sources{"trips": scrambled{trips, 0}}, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestAnOverflowOfARunningTotalIsNotBlamedOnTheResult(t *testing.T) {
	for _, function := range []string{"SUM", "AVG", "STDDEV"} {
		query := "SELECT " + function + "(CASE WHEN id < 3 THEN 1e308 ELSE 1e307 END) FROM trips"
		_, err := runQuery(t.Context(), newEngine(1), sources{"trips": scrambled{trips, 0}}, query)
		if err == nil || !strings.Contains(err.Error(), "a running total does not fit") {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

// recording notes the scan that a query asks for.
type recording struct {
	scrambled
	scan Scan
}

func (r *recording) Splits(ctx context.Context, scan Scan) ([]Split, error) {
	r.scan = scan
	return r.scrambled.Splits(ctx, scan)
}

func TestTheSourceIsToldWhatIsNeeded(t *testing.T) {
	at := func(x int64) Bound { return Bound{Set: true, Int: x} }
	for query, want := range map[string]Scan{
		"SELECT COUNT(*) FROM trips":                                 {},
		"SELECT fare FROM trips WHERE id > 2 OR late ORDER BY delay": {Columns: []int{0, 2, 4, 6}, Deferred: []int{2, 4}},
		"SELECT fare FROM trips ORDER BY delay, id LIMIT 1":          {Columns: []int{0, 2, 4}, Deferred: []int{0, 4}},
		"SELECT 1 FROM trips WHERE id > 2 AND 9 >= miles AND delay IN (7, -1, 3)": {
			Columns: []int{0, 2, 3}, Ranges: []Range{{Column: 0, Min: at(3)}, {Column: 3, Max: at(9)}, {Column: 2, Min: at(-1), Max: at(7)}},
		},
		"SELECT 1 FROM trips WHERE departed::DATE = '1970-01-02' AND YEAR(DATE_TRUNC('week', departed)) > 1969 AND MONTH(departed) = 1": {
			Columns: []int{7}, Ranges: []Range{{Column: 7, Min: at(86400e6), Max: at(2*86400e6 - 1)}, {Column: 7, Min: at(4 * 86400e6)}, {Column: 7}},
		},
		"SELECT 1 FROM trips WHERE origin = 'JFK' AND fare < 2 AND departed >= '1970-01-01T00:00:01Z' AND note IS NOT NULL": {
			Columns: []int{1, 4, 7, 8}, Ranges: []Range{
				{Column: 1, Min: Bound{Set: true, String: "JFK"}, Max: Bound{Set: true, String: "JFK"}},
				{Column: 4, Max: Bound{Set: true, Float: 2}}, {Column: 7, Min: at(1e6)}, {Column: 8},
			},
		},
	} {
		source := &recording{scrambled: scrambled{trips, 0}}
		if _, err := runQuery(t.Context(), newEngine(1), sources{"trips": source}, query); err != nil || !reflect.DeepEqual(source.scan, want) {
			t.Errorf("%s: got %+v, %v; want %+v", query, source.scan, err, want)
		}
	}
}

func TestARefusedQueryKeepsItsKindAndClosesItsSource(t *testing.T) {
	source := &counting{}
	if _, err := Query(t.Context(), sources{"t": source}, "SELECT m FROM topic.t"); fault.KindOf(err) != fault.Invalid || source.closed != 1 {
		t.Errorf("got %v, and the source was closed %d times", err, source.closed)
	}
	if _, err := Query(t.Context(), sources{}, "SELECT 1 FROM t"); fault.KindOf(err) != fault.NotFound {
		t.Error(err)
	}
}

func TestNamesThatDifferInCase(t *testing.T) {
	table := scrambled{&testTable{spec.Columns{{Name: "id", Type: spec.Long}, {Name: "ID", Type: spec.Long}}, []row{{int64(1), int64(2)}}}, 0}
	got, err := runQuery(t.Context(), newEngine(1), sources{"t": table}, "SELECT ID, id FROM t")
	if err != nil || !slices.Equal(got.rows[0], row{int64(2), int64(1)}) {
		t.Error(got, err)
	}
	if _, err := runQuery(t.Context(), newEngine(1), sources{"t": table}, "SELECT Id FROM t"); err == nil || !strings.Contains(err.Error(), `could be "id" or "ID"`) {
		t.Error(err)
	}
}

func TestSharesHandOutEachTaskOnce(t *testing.T) {
	eachSeed(t, 200, func(g generator) (bool, error) {
		tasks, workers := g.IntN(40), 1+g.IntN(5)
		s, seen := newShares(tasks, workers), map[int]bool{}
		for range tasks {
			task, ok := s.next(min(g.IntN(workers), g.IntN(workers)))
			if !ok || seen[task] || task < 0 || task >= tasks {
				return false, fmt.Errorf("got task %d, %v after %v", task, ok, seen)
			}
			seen[task] = true
		}
		if task, ok := s.next(0); ok {
			return false, fmt.Errorf("task %d is one too many", task)
		}
		return true, nil
	})
}

func FuzzQuery(f *testing.F) {
	for _, s := range readScripts(f) {
		for _, c := range s.cases {
			f.Add(c.query, uint64(len(c.query)))
		}
	}
	f.Fuzz(func(t *testing.T, query string, seed uint64) {
		_, err := runQuery(t.Context(), newEngine(1+int(seed%2)), sources{"trips": scrambled{trips, seed}}, query)
		if err != nil && fault.KindOf(err) == "" {
			t.Fatal(err)
		}
	})
}
