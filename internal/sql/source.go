// Package sql owns the query engine: it binds, plans and runs queries over sources, and the SQL steps of pipelines.
package sql

import (
	"context"

	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/vector"
)

// TableName is what a FROM clause names.
type TableName struct {
	Qualifier string // "topic" for topic.NAME, else ""
	Name      string
}

// Catalog finds the sources that queries name.
type Catalog interface {
	// Open pins the present version of a source. If there is none of that name, the error is
	// fault.NotFound and suggests a near one; the engine adds the place in the query.
	Open(ctx context.Context, name TableName) (Source, error)
}

// Source is one pinned version of a table or topic.
type Source interface {
	Columns() spec.Columns
	// Splits divides the rows that a scan may need into parts, in row order.
	Splits(ctx context.Context, scan Scan) ([]Split, error)
	// Close releases the version, once no split is running.
	Close()
}

// Scan says what a query needs of a source.
type Scan struct {
	Columns []int   // ascending; empty if the query only counts rows
	Ranges  []Range // the query keeps only rows that are in all of these
	// Deferred are those of Columns that play no part in choosing rows, ascending.
	// A source may leave them to Batch.Complete.
	Deferred []int
}

// Range is a hint for pruning: the query keeps only rows where the column is not null and lies in Min..Max,
// inclusive. The engine still filters whatever the source yields.
type Range = expr.Range

// Bound is one end of a Range.
type Bound = expr.Bound

// Split is a part of a source. Splits run in parallel.
type Split interface {
	// Scan yields the rows in order, and returns yield's error as soon as there is one.
	// A batch is read-only and valid until yield returns.
	Scan(ctx context.Context, yield func(*vector.Batch) error) error
}

// A SampledSplit knows the extremes of its columns without reading them.
type SampledSplit interface {
	Split
	// Sample appends SampleRows values that the split has in a column, among them the least, the greatest,
	// and a null if it has one. If it cannot, it appends nothing and returns false.
	Sample(dst *vector.Vector, column int) bool
}

// SampleRows is the size of a sample.
const SampleRows = 3

// splitFunc makes a Split of a function.
type splitFunc func(ctx context.Context, yield func(*vector.Batch) error) error

func (f splitFunc) Scan(ctx context.Context, yield func(*vector.Batch) error) error {
	return f(ctx, yield)
}

// batchSplit returns the split that holds one batch.
func batchSplit(b *vector.Batch) Split {
	return splitFunc(func(_ context.Context, yield func(*vector.Batch) error) error { return yield(b) })
}

// oneRow is the source of a query without FROM.
type oneRow struct{}

func (oneRow) Columns() spec.Columns { return nil }
func (oneRow) Close()                {}

func (oneRow) Splits(context.Context, Scan) ([]Split, error) {
	return []Split{batchSplit(&vector.Batch{Len: 1})}, nil
}
