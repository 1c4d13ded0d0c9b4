package sql

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"weir/internal/spec"
	"weir/internal/vector"
)

var rounds = flag.Int("rounds", 1, "multiplies the number of random queries")

// modelQuery is a random query, and how to answer it a row at a time.
type modelQuery struct {
	where     term
	items     []term // or keys, if it groups
	groups    bool
	summaries []summary
	leastRows int // HAVING COUNT(*) >= leastRows
	distinct  bool
	order     []modelKey // all the columns or none, so that the answer is unique
	offset    int
	limit     int // -1 for none
}

type modelKey struct {
	column                 int
	descending, nullsFirst bool
}

func (g generator) query(groups bool) *modelQuery {
	q := &modelQuery{where: g.term(spec.Boolean, 3), groups: groups, limit: -1}
	if g.IntN(3) == 0 {
		q.where = literal(spec.Boolean, true)
	}
	items := 1 + g.IntN(3)
	if groups {
		items, q.leastRows = g.IntN(5), oneOf(g, 0, 0, 2)
		for range 1 + g.IntN(3) {
			q.summaries = append(q.summaries, g.summary())
		}
	}
	for range items {
		q.items = append(q.items, g.term(oneOf(g, modelTypes...), g.IntN(4)))
	}
	return q
}

func (g generator) addTail(q *modelQuery) {
	q.distinct = g.IntN(5) == 0
	if g.IntN(2) == 0 {
		for _, column := range g.Perm(len(q.items) + len(q.summaries)) {
			q.order = append(q.order, modelKey{column, g.IntN(2) == 0, g.IntN(2) == 0})
		}
	}
	if g.IntN(2) == 0 && q.isOrdered() {
		q.offset, q.limit = oneOf(g, 0, 0, 1, 70), oneOf(g, 0, 1, 3, 20, 500)
	}
}

func (q *modelQuery) isOrdered() bool { return q.order != nil || !q.groups && !q.distinct }

func (q *modelQuery) String() string {
	var items, ordinals, order []string
	for i, item := range q.items {
		items, ordinals = append(items, fmt.Sprintf("%s AS k%d", item.sql, i)), append(ordinals, fmt.Sprint(i+1))
	}
	for i, s := range q.summaries {
		items = append(items, fmt.Sprintf("%s AS a%d", s.sql, i))
	}
	for _, key := range q.order {
		order = append(order, fmt.Sprint(key.column+1, when(key.descending, " DESC"), when(key.nullsFirst, " NULLS FIRST")))
	}
	return "SELECT " + when(q.distinct, "DISTINCT ") + strings.Join(items, ", ") + " FROM input WHERE " + q.where.sql +
		when(q.groups && q.items != nil, " GROUP BY "+strings.Join(ordinals, ", ")) +
		when(q.leastRows > 0, fmt.Sprint(" HAVING COUNT(*) >= ", q.leastRows)) +
		when(order != nil, " ORDER BY "+strings.Join(order, ", ")) +
		when(q.limit >= 0, fmt.Sprintf(" LIMIT %d OFFSET %d", q.limit, q.offset))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// identity is equal for rows that SQL does not tell apart.
func identity(r row) string {
	r = slices.Clone(r)
	for i, x := range r {
		if x == 0.0 {
			r[i] = 0.0
		}
	}
	return fmt.Sprintf("%#v", r)
}

// answer reports false if any row or group fails. The engine may then fail too, or may not have needed it.
func (q *modelQuery) answer(input []row, windowed bool) (out []row, ok bool) {
	defer func() {
		if cause := recover(); cause != nil {
			_ = cause.(failure)
		}
	}()
	members := map[string][]row{}
	if q.groups && q.items == nil && !windowed {
		out, members[identity(row{})] = []row{{}}, []row{}
	}
	for _, r := range input {
		if q.where.eval(r) != true {
			continue
		}
		values := evalAll(q.items, r)
		id := identity(values)
		if !q.groups || members[id] == nil {
			out = append(out, values)
		}
		members[id] = append(members[id], r)
	}
	if q.groups {
		groups := out
		out = nil
		for _, values := range groups {
			rows := members[identity(values)]
			for _, s := range q.summaries {
				values = append(values, s.eval(rows))
			}
			if len(rows) >= q.leastRows {
				out = append(out, values)
			}
		}
	}
	return q.finish(out), true
}

func (q *modelQuery) finish(out []row) []row {
	if seen := map[string]bool{}; q.distinct {
		out = slices.DeleteFunc(out, func(r row) bool {
			id := identity(r)
			defer func() { seen[id] = true }()
			return seen[id]
		})
	}
	slices.SortStableFunc(out, q.compare)
	if q.limit >= 0 {
		out = out[min(q.offset, len(out)):min(q.offset+q.limit, len(out))]
	}
	return out
}

func (q *modelQuery) compare(a, b row) int {
	for _, key := range q.order {
		switch x, y := a[key.column], b[key.column]; {
		case x == y:
		case x == nil || y == nil:
			if (x == nil) == key.nullsFirst {
				return -1
			}
			return 1
		case key.descending:
			return compareValues(y, x)
		default:
			return compareValues(x, y)
		}
	}
	return 0
}

func sameRows(got, want []row, ordered bool) error {
	lines := func(rows []row) []string {
		texts := make([]string, len(rows))
		for i, r := range rows {
			texts[i] = identity(r)
		}
		if !ordered {
			slices.Sort(texts)
		}
		return texts
	}
	a, b := lines(got), lines(want)
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return fmt.Errorf("row %d is %s, want %s", i, a[i], b[i])
		}
	}
	if len(a) != len(b) {
		return fmt.Errorf("got %d rows, want %d", len(a), len(b))
	}
	return nil
}

func isArithmeticError(err error) bool {
	return strings.Contains(err.Error(), "division by zero") || strings.Contains(err.Error(), "integer overflow")
}

// eachSeed fails if few of the cases could be checked.
func eachSeed(t *testing.T, n int, check func(g generator) (checked bool, err error)) {
	checked := 0
	for seed := range uint64(n * *rounds) {
		ok, err := check(generator{rand.New(rand.NewPCG(seed, 0))})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if ok {
			checked++
		}
	}
	if checked < n**rounds/2 {
		t.Fatalf("only %d cases had an answer", checked)
	}
}

func checkQuery(t *testing.T, g generator, q *modelQuery, table *testTable) (bool, error) {
	want, ok := q.answer(table.rows, false)
	got, err := runQuery(t.Context(), newEngine(1+g.IntN(4)), sources{"input": scrambled{table, g.Uint64()}}, q.String())
	switch {
	case !ok && (err == nil || isArithmeticError(err)):
		return false, nil
	case err == nil:
		err = sameRows(got.rows, want, q.isOrdered())
	}
	if err != nil {
		return false, fmt.Errorf("%s\n%w", q, err)
	}
	return true, nil
}

func TestRandomQueriesAgreeWithTheModel(t *testing.T) {
	eachSeed(t, 2500, func(g generator) (bool, error) {
		q := g.query(g.IntN(2) == 0)
		g.addTail(q)
		return checkQuery(t, g, q, g.table(oneOf(g, 0, 1, 7, 70, 70, 200, 700)))
	})
}

// Enough groups for tables to be repacked and merged in parallel, and enough rows for batches to be cut up.
func TestLargeRandomQueriesAgreeWithTheModel(t *testing.T) {
	table := generator{rand.New(rand.NewPCG(5, 0))}.table(30_000)
	eachSeed(t, 10, func(g generator) (bool, error) {
		q := g.query(g.IntN(4) > 0)
		q.where = literal(spec.Boolean, true)
		q.items = append(q.items, g.column(spec.Long), term{"word", spec.String, func(r row) any { return r[5] }})
		g.addTail(q)
		return checkQuery(t, g, q, table)
	})
}

// Few groups, with enough distinct values for those to be merged in parallel.
func TestLargeDistinctAggregatesAgreeWithTheModel(t *testing.T) {
	table := generator{rand.New(rand.NewPCG(5, 0))}.table(60_000)
	eachSeed(t, 4, func(g generator) (bool, error) {
		all := literal(spec.Boolean, true)
		word, rising := term{"word", spec.String, func(r row) any { return r[5] }}, term{modelColumns[1].Name, spec.Long, func(r row) any { return r[1] }}
		q := &modelQuery{where: all, groups: true, limit: -1, summaries: []summary{
			summarised("COUNT", "DISTINCT ", word, all), summarised("SUM", "DISTINCT ", rising, all), summarised("COUNT", "", word, all),
		}}
		if g.IntN(3) > 0 {
			q.items = []term{{modelColumns[4].Name, spec.String, func(r row) any { return r[4] }}}
		}
		return checkQuery(t, g, q, table)
	})
}

// These are the queries that samples can answer or shorten.
func TestExtremesAgreeWithTheModel(t *testing.T) {
	eachSeed(t, 600, func(g generator) (bool, error) {
		q := &modelQuery{where: literal(spec.Boolean, true), groups: g.IntN(2) == 0, limit: oneOf(g, 1, 2, 5, 60), offset: g.IntN(2)}
		for i := range 1 + g.IntN(2) {
			column := g.column(oneOf(g, modelTypes...))
			if q.groups {
				name := oneOf(g, "MIN", "MAX")
				q.summaries, q.offset = append(q.summaries, summarised(name, "", column, literal(spec.Boolean, true))), 0
			} else {
				q.items, q.order = append(q.items, column), append(q.order, modelKey{i, g.IntN(2) == 0, g.IntN(2) == 0})
			}
		}
		if g.IntN(4) == 0 {
			q.where = g.term(spec.Boolean, 1)
		}
		return checkQuery(t, g, q, g.table(oneOf(g, 1, 30, 200)))
	})
}

// With no filter to hide it, a row that fails in the model fails the query.
func TestErrorsAreNeverSwallowed(t *testing.T) {
	eachSeed(t, 500, func(g generator) (bool, error) {
		item := g.integer(func(t spec.Type) term { return g.term(t, 0) })
		q, table := &modelQuery{where: literal(spec.Boolean, true), items: []term{item}, limit: -1}, g.table(5)
		_, ok := q.answer(table.rows, false)
		if _, err := runQuery(t.Context(), newEngine(2), sources{"input": scrambled{table, g.Uint64()}}, q.String()); (err == nil) != ok {
			return false, fmt.Errorf("%s: the model succeeds: %v; the engine: %w", q, ok, err)
		}
		return true, nil
	})
}

// eachPart feeds rows to a step in batches of random sizes, with other rows among them that are not selected.
func eachPart(g generator, step *Step, rows []row, feed func(*vector.Batch, vector.Selection) error) error {
	w, decoys := newScrambler(modelColumns, g.Uint64()), g.table(150).rows
	for part := range slices.Chunk(rows, 1+g.IntN(100)) {
		var sel vector.Selection
		if g.IntN(2) == 0 {
			wanted := part
			part = slices.Clone(decoys[:g.IntN(len(decoys))])
			for _, r := range wanted {
				sel, part = append(sel, int32(len(part))), append(append(part, r), decoys[:g.IntN(3)]...)
			}
		}
		if err := feed(w.batch(part, step.Reads()), sel); err != nil {
			return err
		}
	}
	return nil
}

func TestMapAgreesWithTheModel(t *testing.T) {
	eachSeed(t, 400, func(g generator) (bool, error) {
		q, input := g.query(false), g.table(150).rows
		q.items = append(q.items, term{"word", spec.String, func(r row) any { return r[5] }})
		want, ok := q.answer(input, false)
		step, err := CompileStep(q.String(), modelColumns, false)
		if err != nil || !ok {
			return false, err
		}
		var got []row
		err = eachPart(g, step, input, func(in *vector.Batch, sel vector.Selection) error {
			out, origins, err := step.Map(in, sel)
			if err != nil {
				return err
			}
			for i, r := range rowsOf(out) {
				if got = append(got, r); r[len(r)-1] != valueAt(in.Columns[5], int(origins[i])) {
					return fmt.Errorf("row %d does not come from row %d", i, origins[i])
				}
			}
			return checkShape(out, step.Output())
		})
		if err = cmp.Or(err, sameRows(got, want, true)); err != nil {
			return false, fmt.Errorf("%s\n%w", q, err)
		}
		return true, nil
	})
}

// A window that is stored and restored at any moment gives the model's rows, in the order of their first events.
func TestWindowsAgreeWithTheModel(t *testing.T) {
	eachSeed(t, 600, func(g generator) (bool, error) {
		q, input := g.query(true), g.table(oneOf(g, 0, 5, 200)).rows
		g.addTail(q)
		want, ok := q.answer(input, true)
		step, err := CompileStep(q.String(), modelColumns, true)
		if err != nil || !ok {
			return false, err
		}
		w := step.NewWindow()
		err = eachPart(g, step, input, func(in *vector.Batch, sel vector.Selection) (err error) {
			if w.Result(0, 1); g.IntN(2) == 0 {
				if w, err = step.RestoreWindow(w.AppendState(nil)); err != nil {
					return err
				}
			}
			return w.Add(in, sel)
		})
		if err == nil {
			out, failed := w.Result(0, 1)
			err = cmp.Or(errors.Join(failed...), checkShape(out, step.Output()), sameRows(rowsOf(out), want, true))
		}
		if err != nil {
			return false, fmt.Errorf("%s\n%w", q, err)
		}
		return true, nil
	})
}
