package segment

import (
	"io"
	"slices"
	"sort"
	"sync"

	"weir/internal/spec"
	"weir/internal/vector"
)

const (
	// valueWeight is what a value weighs, apart from its text.
	valueWeight = 4
	// stripeWeight ends a stripe of wide rows early.
	stripeWeight = 8 << 20
	// Past either size a dictionary costs more to read than its codes save, so later stripes hold plain text.
	dictionaryCodes = 1 << 17
	dictionaryBytes = 4 << 20
)

// Limits say when a segment is full. A row's weight is four bytes a column plus its text. Unlike its size
// in memory or on disk, that depends on the row alone, so the same rows always fill a segment at the same place.
type Limits struct {
	Rows       int
	Weight     int64
	StripeRows int // at most 65,536
}

// Builder collects the rows of a segment, and compresses each stripe in the background once it is complete.
// One goroutine adds rows and writes them out; any may call Rows and Reader.
type Builder struct {
	limits Limits
	shelf  *shelf
	weight int64

	mu      sync.Mutex
	index   index
	coders  []coder // by column
	rows    int
	open    *draft
	packing *draft // the stripe before open, until its blocks are in the index
}

// A draft is a stripe that is not packed yet.
type draft struct {
	rows   vector.Batch
	weight int64
	shared bool // a reader has seen its memory, which therefore cannot be reused
	packed chan stripe
}

// NewBuilder returns an empty builder.
func NewBuilder(columns []Column, limits Limits, cache *Cache) *Builder {
	b := &Builder{limits: limits, shelf: cache.newShelf(), coders: make([]coder, len(columns))}
	for i, column := range columns {
		b.index.columns = append(b.index.columns, columnInfo{Column: column})
		b.coders[i].coding = column.Type == spec.String
	}
	b.open = b.newDraft()
	return b
}

func (b *Builder) newDraft() *draft {
	d := &draft{packed: make(chan stripe, 1)}
	for _, column := range b.index.columns {
		d.rows.Columns = append(d.rows.Columns, &vector.Vector{Type: column.Type})
	}
	return d
}

// Close gives the builder's share of the cache back. Its readers stay usable.
func (b *Builder) Close() { b.shelf.close() }

// Rows returns the number of rows added.
func (b *Builder) Rows() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rows
}

// Weight returns the weight of the rows added.
func (b *Builder) Weight() int64 { return b.weight }

// Full reports whether the rows have reached a limit. A full builder still accepts rows.
func (b *Builder) Full() bool { return b.rows >= b.limits.Rows || b.weight >= b.limits.Weight }

// Room returns the end of the run of a batch's rows, starting at from, that fills the builder or else ends the batch.
// The builder must not be full.
func (b *Builder) Room(batch *vector.Batch, from int) (end int, fills bool) {
	rows, weight := b.limits.Rows-b.rows, b.limits.Weight-b.weight
	end = reach(batch, from, min(batch.Len, from+rows), weight)
	return end, end-from == rows || weigh(batch, from, end) >= weight
}

// reach returns the end of the shortest run of rows within from..to that weighs at least budget, or else to.
func reach(batch *vector.Batch, from, to int, budget int64) int {
	if weigh(batch, from, to) < budget {
		return to
	}
	return from + sort.Search(to-from, func(n int) bool { return weigh(batch, from, from+n) >= budget })
}

func weigh(batch *vector.Batch, from, to int) int64 {
	weight := valueWeight * int64(len(batch.Columns)) * int64(to-from)
	for _, v := range batch.Columns {
		switch {
		case v.Type != spec.String || from == to:
		case v.Dict == nil:
			weight += int64(v.Text.Offsets[to] - v.Text.Offsets[from])
		default:
			offsets := v.Dict.Values().Offsets
			for i, code := range v.Codes[from:to] {
				if !v.IsNull(from + i) {
					weight += int64(offsets[code+1] - offsets[code])
				}
			}
		}
	}
	return weight
}

// Append adds rows from..to of a batch that has the builder's columns. A reader sees all of them or none.
func (b *Builder) Append(batch *vector.Batch, from, to int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var view vector.Vector
	for from < to {
		d := b.open
		end := reach(batch, from, min(to, from+b.limits.StripeRows-d.rows.Len), stripeWeight-d.weight)
		for i, v := range d.rows.Columns {
			view.View(batch.Columns[i], from, end)
			if b.coders[i].coding {
				b.coders[i].append(v, &view)
			} else {
				v.AppendFrom(&view, nil)
			}
		}
		weight := weigh(batch, from, end)
		d.rows.Len, d.weight = d.rows.Len+end-from, d.weight+weight
		b.rows, b.weight = b.rows+end-from, b.weight+weight
		if d.rows.Len == b.limits.StripeRows || d.weight >= stripeWeight {
			b.endStripe()
		}
		from = end
	}
}

// endStripe starts packing the open stripe, and opens the next.
func (b *Builder) endStripe() {
	ended, next := b.open, b.collect()
	for i, v := range ended.rows.Columns {
		if c := &b.coders[i]; c.coding {
			v.Dict = c.dictionary()
			c.coding = c.Values.Len() < dictionaryCodes && len(c.Values.Data) < dictionaryBytes
		}
	}
	go func() { ended.packed <- packStripe(&ended.rows) }()
	if next == nil || next.shared {
		next = b.newDraft()
	}
	next.rows.Reset()
	next.weight = 0
	b.packing, b.open = ended, next
}

// collect waits for the stripe that is being packed, if any, adds it to the index and returns its draft.
func (b *Builder) collect() *draft {
	d := b.packing
	if d != nil {
		b.index.stripes = append(b.index.stripes, <-d.packed)
		b.packing = nil
	}
	return d
}

// Reader returns a reader of the rows added so far.
func (b *Builder) Reader() *Reader {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.packing != nil && len(b.packing.packed) > 0 {
		b.collect()
	}
	index := b.index
	r := &Reader{index: &index, shelf: b.shelf, dictionaries: make([]*vector.Dictionary, len(b.coders))}
	for i := range b.coders {
		r.dictionaries[i] = b.coders[i].dictionary()
	}
	for _, d := range []*draft{b.packing, b.open} {
		if d != nil && d.rows.Len > 0 {
			r.unpacked = append(r.unpacked, d.snapshot(r.dictionaries))
		}
	}
	return r
}

// snapshot shares the draft's values, which only grow, and copies its null bits, whose last word still changes.
func (d *draft) snapshot(dictionaries []*vector.Dictionary) *vector.Batch {
	d.shared = true
	batch := &vector.Batch{Len: d.rows.Len, Columns: make([]*vector.Vector, len(d.rows.Columns))}
	vectors := make([]vector.Vector, len(d.rows.Columns))
	for i, v := range d.rows.Columns {
		vectors[i] = *v
		vectors[i].Nulls = slices.Clone(v.Nulls)
		if len(v.Codes) > 0 {
			vectors[i].Dict = dictionaries[i]
		}
		batch.Columns[i] = &vectors[i]
	}
	return batch
}

// WriteTo writes the rows added so far as a segment. More can be added afterwards.
func (b *Builder) WriteTo(w io.Writer) (int64, error) {
	index := b.flush()
	var size int64
	write := func(data []byte) error {
		n, err := w.Write(data)
		size += int64(n)
		return err
	}
	if err := write(index.encode()); err != nil {
		return size, err
	}
	for where := range index.extents {
		if err := write(where.held); err != nil {
			return size, err
		}
	}
	return size, nil
}

// flush packs every row and dictionary.
func (b *Builder) flush() *index {
	b.mu.Lock()
	if b.open.rows.Len > 0 {
		b.endStripe()
	}
	b.collect()
	flushed := &index{columns: slices.Clone(b.index.columns), stripes: b.index.stripes}
	b.mu.Unlock()
	for i := range flushed.columns {
		if values := &b.coders[i].Values; values.Len() > 0 {
			flushed.columns[i].codes, flushed.columns[i].dictionary = values.Len(), packDictionary(values)
		}
	}
	return flushed
}
