package segment

import (
	"context"
	"math"
	"sync"

	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// nullDictionary gives the slots of an all-null STRING block a valid code.
var nullDictionary = vector.NewDictionary(vector.Strings{Offsets: []uint32{0, 0}})

// A projection is what the splits of one scan of one reader share.
type projection struct {
	reader          *Reader
	columns         []Column
	eager, deferred []int
	places          []int    // of each column in the reader's stripes
	bounds          []bounds // of each column that is read: the same in every stripe, so that operators keep one layout
}

// A split scans one stripe.
type split struct {
	*projection
	rows     int
	stripe   int
	unpacked *vector.Batch // the rows, if the stripe is not packed yet
}

// A scanner is the memory that a split's batches are built in.
type scanner struct {
	batch   vector.Batch
	cursors []cursor // by column
}

// A cursor shows one batch of a block after another.
type cursor struct {
	block      *block // nil until the first batch that is shown
	shown      int    // the most rows of it in one batch so far
	dictionary *vector.Dictionary
	bounds     bounds
	out        vector.Vector
	ints       []int64
	floats     []float64 // only ever zeros
	codes      []uint32
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// Scan implements sql.Split.
func (s *split) Scan(ctx context.Context, yield func(*vector.Batch) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	sc := scanners.Get().(*scanner)
	defer sc.release()
	sc.batch.Columns = vector.Resized(sc.batch.Columns, len(s.columns))
	sc.cursors = vector.Resized(sc.cursors, len(s.columns))
	var from int
	readDeferred := func() error { return s.show(ctx, sc, s.deferred, from) }
	for ; from < s.rows; from += vector.BatchSize {
		clear(sc.batch.Columns)
		sc.batch.Len, sc.batch.Deferred = min(vector.BatchSize, s.rows-from), readDeferred
		if err := s.show(ctx, sc, s.eager, from); err != nil {
			return err
		}
		if err := yield(&sc.batch); err != nil {
			return err
		}
	}
	return nil
}

// show puts some columns into the batch that starts at a row. It reads a block only when it first needs it.
func (s *split) show(ctx context.Context, sc *scanner, columns []int, from int) error {
	for _, column := range columns {
		c := &sc.cursors[column]
		if c.block == nil {
			if err := s.open(ctx, c, column); err != nil {
				return err
			}
		}
		c.show(from, from+sc.batch.Len)
		sc.batch.Columns[column] = &c.out
	}
	return nil
}

// Sample implements sql.SampledSplit.
func (s *split) Sample(dst *vector.Vector, column int) bool {
	info := &blockInfo{nulls: s.rows}
	if place := s.places[column]; place != absent {
		if s.unpacked != nil {
			return false
		}
		info = &s.reader.index.stripes[s.stripe].blocks[place]
	}
	if len(info.low) == boundBytes || len(info.high) == boundBytes {
		return false // they may have been cut
	}
	for i := range sql.SampleRows {
		number, text := info.min, info.low
		if i == 1 {
			number, text = info.max, info.high
		}
		switch layout := vector.LayoutOf(dst.Type); {
		case info.nulls == s.rows, i == 2 && info.nulls > 0:
			dst.AppendNull()
		case layout == vector.IntLayout:
			dst.AppendInt(number)
		case layout == vector.FloatLayout:
			dst.AppendFloat(math.Float64frombits(uint64(number)))
		default:
			dst.AppendString([]byte(text))
		}
	}
	return true
}

func (s *split) open(ctx context.Context, c *cursor, column int) (err error) {
	place, t := s.places[column], s.columns[column].Type
	c.bounds, c.shown = s.bounds[column], 0
	switch {
	case place == absent:
		c.block, c.dictionary = nullBlock(t, s.rows), nullDictionary
	case s.unpacked != nil:
		v := s.unpacked.Columns[place]
		c.block, c.dictionary = &block{wide: *v}, v.Dict
	default:
		if c.block, err = s.reader.block(ctx, s.stripe, place); err != nil || t != spec.String || !c.block.narrow {
			return err
		}
		if s.reader.index.stripes[s.stripe].blocks[place].nulls == s.rows {
			c.dictionary = nullDictionary
		} else {
			c.dictionary, err = s.reader.dictionary(ctx, place)
		}
	}
	return err
}

// show points c.out at rows from..to. From is a multiple of the batch size.
func (c *cursor) show(from, to int) {
	b, out, n := c.block, &c.out, to-from
	wide := &b.wide
	*out = vector.Vector{Type: wide.Type, Nulls: nullsWithin(wide.Nulls, from, to)}
	if wide.Bounded {
		out.Bounded, out.Min, out.Max = true, min(wide.Min, c.bounds.least), max(wide.Max, c.bounds.greatest)
	}
	switch layout := vector.LayoutOf(wide.Type); {
	case layout == vector.IntLayout && b.narrow:
		out.Ints = batchOf(&c.ints, n)
		expand(out.Ints, b, from, c.shown)
	case layout == vector.IntLayout:
		out.Ints = wide.Ints[from:to:to]
	case layout == vector.FloatLayout && b.narrow:
		out.Floats = batchOf(&c.floats, n)
	case layout == vector.FloatLayout:
		out.Floats = wide.Floats[from:to:to]
	case b.narrow:
		out.Dict, out.Codes = c.dictionary, batchOf(&c.codes, n)
		expand(out.Codes, b, from, c.shown)
	case c.dictionary != nil:
		out.Dict, out.Codes = c.dictionary, wide.Codes[from:to:to]
	default:
		out.Text = vector.Strings{Offsets: wide.Text.Offsets[from : to+1 : to+1], Data: wide.Text.Data}
	}
	c.shown = max(c.shown, n)
}

func batchOf[T any](buffer *[]T, n int) []T {
	if *buffer == nil {
		*buffer = make([]T, vector.BatchSize)
	}
	return (*buffer)[:n:n]
}

// nullsWithin shares the bitmap's words: a batch starts on a word, and ends on one or where the block does.
func nullsWithin(nulls vector.Bitmap, from, to int) vector.Bitmap {
	first, end := from/64, min((to+63)/64, len(nulls))
	for end > first && nulls[end-1] == 0 {
		end--
	}
	if end <= first {
		return nil
	}
	return nulls[first:end:end]
}

// release lets go of the blocks, so that the pool does not keep what the cache has evicted.
func (sc *scanner) release() {
	for i := range sc.cursors {
		c := &sc.cursors[i]
		c.block, c.dictionary, c.out = nil, nil, vector.Vector{}
	}
	sc.batch.Deferred = nil
	scanners.Put(sc)
}
