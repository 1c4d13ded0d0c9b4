// Package order owns ORDER BY: a full sort, and a top-N that holds little more than N rows.
package order

import (
	"context"
	"math"
	"slices"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// Key is one column to sort by.
type Key struct {
	Column                 int
	Descending, NullsFirst bool
}

// Rank orders rows roughly, by their first key: a row comes before all those of a greater rank.
type Rank uint64

// LastRank is the greatest rank.
const LastRank Rank = math.MaxUint64

// Best returns the least rank among some values of the key, of which there is at least one.
func (k Key) Best(values *vector.Vector) Rank { return Rank(slices.Min(k.prefixes(nil, values, nil))) }

// Sorter collects rows and gives back the first so many in order. Rows that tie keep the order in which they came.
type Sorter struct {
	keys []Key
	keep int64

	rows, spare *vector.Batch
	full        bool   // the first keep rows are sorted, so the last of them is the one to beat
	cutoff      uint64 // a row whose first key has a greater prefix is not among the first keep

	prefixes       []uint64
	entries, other []entry
	picked         vector.Selection
	meter          memory.Meter
}

// NewSorter returns a sorter of rows of the given columns that keeps the first keep, which is at least 1.
func NewSorter(columns spec.Columns, keys []Key, keep int64, account *memory.Account) *Sorter {
	return &Sorter{
		keys: keys, keep: keep, cutoff: math.MaxUint64, meter: account.Meter(),
		rows: vector.NewBatch(columns, nil), spare: vector.NewBatch(columns, nil),
	}
}

// Candidates tells from the first key alone which rows can be among those kept, so that the caller need compute
// no more of the others. It returns nil for all. The caller must then Add the candidates.
func (s *Sorter) Candidates(first *vector.Vector) vector.Selection {
	n := first.Len()
	if s.cutoff == math.MaxUint64 && int64(n/2) <= s.keep {
		return nil
	}
	s.prefixes = s.keys[0].prefixes(s.prefixes, first, nil)
	if s.pick(s.worstWanted()); int64(len(s.picked)/2) > s.keep {
		// The batch holds enough good rows to rule out its others. Input in the reverse order needs this.
		s.entries, s.other = vector.Resized(s.entries, len(s.picked)), vector.Resized(s.other, len(s.picked))
		for i, row := range s.picked {
			s.entries[i] = entry{s.prefixes[row], row}
		}
		sortEntries(s.entries, s.other)
		s.cutoff = s.entries[s.keep-1].prefix
		s.pick(s.cutoff)
	}
	return s.picked
}

// WorstWanted returns the greatest rank with which a row still to come can be among those kept.
func (s *Sorter) WorstWanted(ctx context.Context) (_ Rank, err error) {
	// Adding sorts only now and then. Sorting a few rows sooner costs less than reading a split in vain.
	if held := int64(s.rows.Len); held == s.keep && !s.full || held > s.keep && (!s.full || s.keep <= vector.BatchSize) {
		err = s.dropSurplus(ctx)
	}
	return Rank(s.worstWanted()), err
}

func (s *Sorter) worstWanted() uint64 {
	if first := s.keys[0]; len(s.keys) == 1 && first.settles(s.rows.Columns[first.Column].Type, s.cutoff) {
		return s.cutoff - 1 // a row that ties came too late
	}
	return s.cutoff
}

func (s *Sorter) pick(cutoff uint64) {
	picked := vector.Resized(s.picked, len(s.prefixes))[:0]
	for row, prefix := range s.prefixes {
		if prefix <= cutoff {
			picked = append(picked, int32(row))
		}
	}
	s.picked = picked
}

// Add takes in the rows of b.
func (s *Sorter) Add(ctx context.Context, b *vector.Batch) error {
	const leastSurplus = 256 // below this, sorting costs more than holding
	if b.Len > math.MaxInt32-s.rows.Len {
		return fault.TooLarge.Errorf("the query sorts more than %d rows; narrow it with WHERE or LIMIT", math.MaxInt32)
	}
	var better vector.Selection
	if s.full {
		better = vector.Resized(s.picked, b.Len+1)[:0]
		for row := range b.Len {
			if compareRows(s.keys, b, row, s.rows, int(s.keep-1)) < 0 {
				better = append(better, int32(row))
			}
		}
		s.picked = better
	}
	if err := s.charge(b.FlatSize(better)); err != nil {
		return err
	}
	s.rows.AppendFrom(b, better)
	if int64(s.rows.Len)-s.keep >= max(s.keep, leastSurplus) {
		return s.dropSurplus(ctx)
	}
	return nil
}

func (s *Sorter) dropSurplus(ctx context.Context) error {
	order, err := s.sort(ctx)
	if err != nil {
		return err
	}
	s.spare.Reset()
	s.spare.AppendFrom(s.rows, order)
	s.rows, s.spare, s.full = s.spare, s.rows, true
	first := s.keys[0]
	s.prefixes = first.prefixes(s.prefixes, s.rows.Columns[first.Column], vector.Selection{int32(s.keep - 1)})
	s.cutoff = min(s.cutoff, s.prefixes[0])
	return s.charge(0)
}

// Merge takes in the rows of another sorter, which must not be used again.
func (s *Sorter) Merge(ctx context.Context, other *Sorter) error {
	rows := other.rows
	other.meter.Release()
	*other = Sorter{}
	return s.Add(ctx, rows)
}

// Scan yields the rows that are kept, in order.
func (s *Sorter) Scan(ctx context.Context, yield func(*vector.Batch) error) error {
	order, err := s.sort(ctx)
	if err != nil {
		return err
	}
	for rows := range slices.Chunk(order, vector.BatchSize) {
		s.spare.Reset()
		s.spare.AppendFrom(s.rows, rows)
		if err := yield(s.spare); err != nil {
			return err
		}
	}
	return nil
}

// sort returns which rows are kept, in order.
func (s *Sorter) sort(ctx context.Context) (vector.Selection, error) {
	if err := s.charge(0); err != nil {
		return nil, err
	}
	n := s.rows.Len
	s.entries, s.other = vector.Resized(s.entries, n), vector.Resized(s.other, n)
	for i := range s.entries {
		s.entries[i].row = int32(i)
	}
	if err := s.sortBy(ctx, s.keys, s.entries); err != nil {
		return nil, err
	}
	s.picked = vector.Resized(s.picked, int(min(int64(n), s.keep)))
	for i := range s.picked {
		s.picked[i] = s.entries[i].row
	}
	return s.picked, nil
}

// charge counts the bytes about to come and what sorting will need, so that a sort too large fails before it takes them.
func (s *Sorter) charge(coming int) error {
	const sortBytesPerRow = 16 + 16 + 8 + 4
	return s.meter.Set(coming + sortBytesPerRow*s.rows.Len + s.rows.Size() + s.spare.Size())
}
