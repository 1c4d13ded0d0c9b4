package vector

import (
	"slices"

	"weir/internal/spec"
)

// Batch is a run of rows, held by column. Any length works; about BatchSize is best.
type Batch struct {
	Len     int
	Columns []*Vector // parallel to the source's columns; nil where not asked for

	// Deferred, if set, reads the columns that a source has left out in case no row is wanted.
	Deferred func() error
}

// Complete reads the deferred columns, if there are any.
func (b *Batch) Complete() error {
	read := b.Deferred
	if read == nil {
		return nil
	}
	b.Deferred = nil
	return read()
}

// NewBatch returns an empty batch with a vector for each of the used columns, or for all if used is nil.
func NewBatch(columns spec.Columns, used []int) *Batch {
	b := &Batch{Columns: make([]*Vector, len(columns))}
	for i, column := range columns {
		if used == nil || slices.Contains(used, i) {
			b.Columns[i] = &Vector{Type: column.Type}
		}
	}
	return b
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.Len = 0
	for _, v := range b.Columns {
		if v != nil {
			v.Reset()
		}
	}
}

// AppendFrom adds copies of the given rows of src, which has at least the columns that b has.
func (b *Batch) AppendFrom(src *Batch, rows Selection) {
	b.Len += rows.Count(src.Len)
	for i, v := range b.Columns {
		if v != nil {
			v.AppendFrom(src.Columns[i], rows)
		}
	}
}

// View makes b a read-only view of rows from..to of src. Use b for nothing but views.
func (b *Batch) View(src *Batch, from, to int) {
	b.Len = to - from
	if len(b.Columns) != len(src.Columns) {
		b.Columns = make([]*Vector, len(src.Columns))
	}
	for i, v := range src.Columns {
		if v == nil {
			b.Columns[i] = nil
			continue
		}
		if b.Columns[i] == nil {
			b.Columns[i] = new(Vector)
		}
		b.Columns[i].View(v, from, to)
	}
}

// Size returns the bytes of memory that the batch holds, apart from dictionaries.
func (b *Batch) Size() (size int) {
	for _, v := range b.Columns {
		if v != nil {
			size += v.Size()
		}
	}
	return size
}

// FlatSize returns about how many bytes AppendFrom copies for the given rows.
func (b *Batch) FlatSize(rows Selection) (size int) {
	for _, v := range b.Columns {
		if v != nil {
			size += v.FlatSize(rows)
		}
	}
	return size
}

// Selection lists rows of a batch in ascending order. Nil means all rows; empty but not nil means none.
type Selection []int32

// Count returns how many of n rows are selected.
func (s Selection) Count(n int) int {
	if s == nil {
		return n
	}
	return len(s)
}

// Gather appends the given rows of src to dst, or all of src if rows is nil.
func Gather[T any](dst, src []T, rows Selection) []T {
	if rows == nil {
		return append(dst, src...)
	}
	dst = slices.Grow(dst, len(rows))
	out := dst[len(dst):][:len(rows)]
	for i, row := range rows {
		out[i] = src[row]
	}
	return dst[:len(dst)+len(rows)]
}

// Resized returns a slice of n elements with any contents, in the memory of s if that is large enough.
func Resized[S ~[]T, T any](s S, n int) S { return slices.Grow(s[:0], n)[:n] }
