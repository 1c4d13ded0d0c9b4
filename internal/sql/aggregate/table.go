package aggregate

import (
	"context"
	"math"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// Plan says what to group by and what to compute. An input batch has the keys as its first columns.
// A result batch has the keys, and then a column for each call.
type Plan struct {
	Keys  []spec.Type
	Calls []Call
}

// Call is an aggregate over a column of the input.
type Call struct {
	*Function
	Column int // NoColumn for COUNT(*)
	At     int // where the query's text has it, for errors
}

// NoColumn is the Column of a call that takes no argument.
const NoColumn = -1

// mostGroups leaves room for the slots of a table to be counted in 32 bits.
const mostGroups = math.MaxInt32 / 8

// Table holds the state of a plan's aggregates for each group. Groups are numbered from 1 in order of first sight.
// One goroutine at a time may change it; when none does, many may read it.
type Table struct {
	plan         *Plan
	set          *keySet
	accumulators []accumulator
	account      *memory.Account
	meter        memory.Meter
}

// NewTable returns a table with no groups, which charges its memory to account.
func NewTable(plan *Plan, account *memory.Account) *Table {
	t := &Table{plan: plan, set: newKeySet(plan.Keys), account: account, meter: account.Meter()}
	t.accumulators = make([]accumulator, len(plan.Calls))
	for i, call := range plan.Calls {
		t.accumulators[i] = call.start()
	}
	return t
}

// Groups returns the number of groups.
func (t *Table) Groups() int { return t.set.count }

// Release gives the table's memory back to its account.
func (t *Table) Release() { t.meter.Release() }

// AddEmptyGroup gives a table with no keys its one group, which has a result even over no rows.
func (t *Table) AddEmptyGroup() {
	t.set.count = 1
	t.grow()
}

// Add takes in every row of b. It fails only for lack of memory.
func (t *Table) Add(b *vector.Batch) error {
	if b.Len == 0 {
		return nil
	}
	s := takeScratch()
	defer s.release()
	var groups []uint32
	if len(t.plan.Keys) > 0 {
		groups = t.find(b.Columns, b.Len, s)
	} else {
		t.AddEmptyGroup()
	}
	for i, call := range t.plan.Calls {
		var values *vector.Vector
		var nulls vector.Bitmap
		if call.Column != NoColumn {
			values = b.Columns[call.Column]
			nulls = values.Nulls
		}
		if f, ok := t.accumulators[i].(folder); ok && len(t.plan.Keys) == 0 && len(nulls) == 0 {
			f.fold(1, values, b.Len)
			continue
		}
		if groups == nil {
			groups = t.find(nil, b.Len, s)
		}
		t.accumulators[i].add(s.withoutNulls(groups, nulls), values)
	}
	return t.charge()
}

// find returns the group of each row, and makes room for those that are new.
func (t *Table) find(keys []*vector.Vector, n int, s *scratch) []uint32 {
	if len(t.plan.Keys) == 0 {
		t.AddEmptyGroup()
		s.groups = extended(s.groups[:0], n, 1)
		return s.groups
	}
	groups := t.set.find(keys, n, s)
	t.grow()
	return groups
}

func (t *Table) grow() {
	for _, a := range t.accumulators {
		a.grow(t.set.count)
	}
}

// withoutNulls returns groups with the null rows sent to the discard group.
func (s *scratch) withoutNulls(groups []uint32, nulls vector.Bitmap) []uint32 {
	if len(nulls) == 0 {
		return groups
	}
	s.masked = append(s.masked[:0], groups...)
	for row := range nulls.All() {
		s.masked[row] = discard
	}
	return s.masked
}

func (t *Table) charge() error {
	if t.set.count > mostGroups {
		return fault.TooLarge.Errorf("the query makes more than %d groups; group by fewer values", mostGroups)
	}
	return t.meter.Set(t.Size())
}

// Size returns the bytes that the groups take.
func (t *Table) Size() int {
	size := t.set.size()
	for _, a := range t.accumulators {
		size += a.size()
	}
	return size
}

// Scan yields the keys and results of all the groups.
func (t *Table) Scan(_ context.Context, yield func(*vector.Batch) error) error {
	reader := t.NewReader()
	for groups := range groupRuns(t.Groups()) {
		b, err := reader.Read(groups)
		if err == nil {
			err = yield(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Reader computes the results of a table, which must not change meanwhile.
type Reader struct {
	table   *Table
	results []func(*vector.Vector, int32) error
	out     vector.Batch
}

// NewReader returns a reader for one goroutine.
func (t *Table) NewReader() *Reader {
	r := &Reader{table: t, out: vector.Batch{Columns: newVectors(len(t.plan.Keys) + len(t.plan.Calls))}}
	for i, a := range t.accumulators {
		r.results = append(r.results, a.results())
		r.out.Columns[len(t.plan.Keys)+i].Type = t.plan.Calls[i].Result
	}
	return r
}

// Keys returns the keys of the given groups, valid until the reader's next call.
func (r *Reader) Keys(groups vector.Selection) []*vector.Vector {
	keys := r.out.Columns[:len(r.table.plan.Keys)]
	r.table.readKeys(groups, keys)
	return keys
}

// Read returns the keys and results of the given groups, valid until the reader's next call.
// An error is an *expr.Error.
func (r *Reader) Read(groups vector.Selection) (*vector.Batch, error) {
	r.out.Len = len(groups)
	for i, out := range r.out.Columns[len(r.Keys(groups)):] {
		out.Reset()
		for _, group := range groups {
			if err := r.results[i](out, group); err != nil {
				return nil, &expr.Error{At: r.table.plan.Calls[i].At, Err: err}
			}
		}
	}
	return &r.out, nil
}

func (t *Table) readKeys(groups vector.Selection, keys []*vector.Vector) {
	for i, out := range keys {
		t.set.read(i, groups, out)
	}
}

func newVectors(n int) []*vector.Vector {
	vectors, pointers := make([]vector.Vector, n), make([]*vector.Vector, n)
	for i := range vectors {
		pointers[i] = &vectors[i]
	}
	return pointers
}
