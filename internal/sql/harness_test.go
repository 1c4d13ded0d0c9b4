package sql

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A row holds nil, bool, int64, float64 or string. A TIMESTAMP is an int64.
type row = []any

type testTable struct {
	columns spec.Columns
	rows    []row
}

func newEngine(threads int) *engine {
	return &engine{threads: threads, budget: memory.NewBudget(1 << 30), now: func() time.Time {
		return time.Date(2024, 2, 29, 12, 30, 0, 0, time.UTC)
	}}
}

// sources is a Catalog.
type sources map[string]Source

func (s sources) Open(_ context.Context, name TableName) (Source, error) {
	if source, ok := s[name.Name]; ok {
		return source, nil
	}
	return nil, fault.NotFound.Errorf("there is no table %q%s", name.Name, fault.Suggest(name.Name, slices.Collect(maps.Keys(s))))
}

// scrambled serves a table in every way that a source may: any sizes of split and batch, strings flat or coded,
// integers bounded or not, anything in a null's slot, rows outside the scan's ranges dropped or kept,
// columns deferred or not, and samples given or refused.
type scrambled struct {
	*testTable
	seed uint64
}

func (s scrambled) Columns() spec.Columns { return s.columns }
func (s scrambled) Close()                {}

func (s scrambled) Splits(_ context.Context, scan Scan) (splits []Split, _ error) {
	rng := rand.New(rand.NewPCG(s.seed, 1))
	rows := s.rows
	if rng.IntN(2) == 0 {
		rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !inRanges(r, scan.Ranges) })
	}
	mostPerSplit, mostPerBatch := 1+len(rows)>>rng.IntN(4), 1+len(rows)>>rng.IntN(6)
	for len(rows) > 0 {
		n := min(len(rows), rng.IntN(mostPerSplit+1))
		splits, rows = append(splits, scrambledSplit{&testTable{s.columns, rows[:n]}, scan, rng.Uint64(), mostPerBatch}), rows[n:]
	}
	return splits, nil
}

type scrambledSplit struct {
	*testTable
	scan         Scan
	seed         uint64
	mostPerBatch int
}

func (s scrambledSplit) Scan(_ context.Context, yield func(*vector.Batch) error) error {
	w := newScrambler(s.columns, s.seed)
	for rows := s.rows; len(rows) > 0; {
		n := min(len(rows), w.rng.IntN(s.mostPerBatch+1))
		b := w.batch(rows[:n], s.scan.Columns)
		if all := slices.Clone(b.Columns); w.rng.IntN(3) > 0 {
			for _, column := range s.scan.Deferred {
				b.Columns[column] = nil
			}
			b.Deferred = func() error { b.Columns = all; return nil }
		}
		if err := yield(b); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func (s scrambledSplit) Sample(dst *vector.Vector, column int) bool {
	if len(s.rows) == 0 || (s.seed+uint64(column))%5 == 0 {
		return false
	}
	values := make([]any, len(s.rows))
	for i, r := range s.rows {
		values[i] = r[column]
	}
	values = withoutNulls(values)
	sample := [SampleRows]any{best(values, slices.MinFunc), best(values, slices.MaxFunc)}
	if len(values) == len(s.rows) {
		sample[2] = values[0]
	}
	for _, x := range sample {
		if x == nil {
			dst.AppendNull()
		} else {
			appendValue(dst, x)
		}
	}
	return true
}

func inRanges(r row, ranges []Range) bool {
	return !slices.ContainsFunc(ranges, func(in Range) bool {
		x := r[in.Column]
		compare := func(b Bound) int {
			switch x := x.(type) {
			case bool:
				return compareValues(x, b.Int != 0)
			case int64:
				return compareValues(x, b.Int)
			case float64:
				return compareValues(x, b.Float)
			default:
				return compareValues(x, b.String)
			}
		}
		return x == nil || in.Min.Set && compare(in.Min) < 0 || in.Max.Set && compare(in.Max) > 0
	})
}

// scrambler makes batches whose dictionaries grow from one to the next.
type scrambler struct {
	columns spec.Columns
	rng     *rand.Rand
	strings []vector.Interner
	dicts   []*vector.Dictionary
}

func newScrambler(columns spec.Columns, seed uint64) *scrambler {
	w := &scrambler{columns: columns, rng: rand.New(rand.NewPCG(seed, 2)), strings: make([]vector.Interner, len(columns))}
	for range columns {
		w.dicts = append(w.dicts, vector.NewDictionary(vector.Strings{}))
	}
	return w
}

func (w *scrambler) batch(rows []row, used []int) *vector.Batch {
	b := vector.NewBatch(w.columns, append([]int{}, used...))
	b.Len = len(rows)
	for _, column := range used {
		v := b.Columns[column]
		for i, r := range rows {
			x := r[column]
			if x == nil {
				v.Nulls.Set(i)
				x = rows[w.rng.IntN(len(rows))][column]
			}
			appendValue(v, x)
		}
		switch {
		case w.rng.IntN(3) == 0:
		case len(v.Ints) > 0:
			v.Bounded, v.Min, v.Max = true, slices.Min(v.Ints), slices.Max(v.Ints)
		case v.Type == spec.String:
			for i := range rows {
				v.Codes = append(v.Codes, w.strings[column].Intern(v.Text.At(i)))
			}
			w.dicts[column].Grow(w.strings[column].Values)
			v.Dict, v.Text = w.dicts[column], vector.Strings{}
		}
	}
	return b
}

// appendValue appends the type's zero for nil.
func appendValue(v *vector.Vector, x any) {
	switch vector.LayoutOf(v.Type) {
	case vector.IntLayout:
		n, _ := x.(int64)
		if x == true {
			n = 1
		}
		v.AppendInt(n)
	case vector.FloatLayout:
		f, _ := x.(float64)
		v.AppendFloat(f)
	default:
		s, _ := x.(string)
		v.AppendString([]byte(s))
	}
}

func valueAt(v *vector.Vector, i int) any {
	switch {
	case v.IsNull(i):
		return nil
	case v.Type == spec.Boolean:
		return v.Ints[i] != 0
	case v.Type == spec.String:
		return string(v.StringAt(i))
	case vector.LayoutOf(v.Type) == vector.FloatLayout:
		return v.Floats[i]
	default:
		return v.Ints[i]
	}
}

func rowsOf(b *vector.Batch) (rows []row) {
	for i := range b.Len {
		r := make(row, len(b.Columns))
		for column, v := range b.Columns {
			r[column] = valueAt(v, i)
		}
		rows = append(rows, r)
	}
	return rows
}

// checkShape fails if a batch breaks a promise of package vector or differs from its columns.
func checkShape(b *vector.Batch, columns spec.Columns) error {
	if len(b.Columns) != len(columns) {
		return fmt.Errorf("a batch has %d columns for %d", len(b.Columns), len(columns))
	}
	for i, v := range b.Columns {
		outside := v.Bounded && slices.ContainsFunc(v.Ints, func(x int64) bool { return x < v.Min || x > v.Max })
		strayNull := slices.ContainsFunc(slices.Collect(v.Nulls.All()), func(row int) bool { return row >= b.Len })
		if v.Type != columns[i].Type || v.Len() != b.Len || outside || strayNull {
			return fmt.Errorf("column %v of a batch of %d is malformed: %+v", columns[i], b.Len, v)
		}
	}
	return nil
}

func runQuery(ctx context.Context, e *engine, catalog Catalog, text string) (*testTable, error) {
	result, err := e.query(ctx, catalog, text)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	out := &testTable{columns: result.Columns}
	return out, result.Each(ctx, func(b *vector.Batch) error {
		if err := checkShape(b, result.Columns); err != nil {
			return err
		}
		out.rows = append(out.rows, rowsOf(b)...)
		return nil
	})
}

// String has a line of names and types, and a line for each row. Floats have 12 digits.
func (t *testTable) String() string {
	cells := make([]string, len(t.columns))
	for i, column := range t.columns {
		cells[i] = fmt.Sprintf("%s:%s", column.Name, column.Type)
	}
	lines := []string{strings.Join(cells, " | ")}
	for _, r := range t.rows {
		for i, x := range r {
			switch x := x.(type) {
			case nil:
				cells[i] = "NULL"
			case string:
				cells[i] = "'" + x + "'"
			case float64:
				cells[i] = fmt.Sprintf("%.12g", x)
			default:
				if cells[i] = fmt.Sprint(x); t.columns[i].Type == spec.Timestamp {
					cells[i] = string(vector.AppendTimestamp(nil, x.(int64)))
				}
			}
		}
		lines = append(lines, strings.Join(cells, " | "))
	}
	return strings.Join(lines, "\n")
}
