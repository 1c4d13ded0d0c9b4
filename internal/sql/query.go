package sql

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/sql/syntax"
	"weir/internal/vector"
)

// engine holds what the queries of a process share.
type engine struct {
	threads int
	budget  *memory.Budget
	now     func() time.Time
}

var processEngine = sync.OnceValue(func() *engine {
	return &engine{threads: runtime.GOMAXPROCS(0), budget: memory.NewBudget(memory.ForQueries()), now: time.Now}
})

// Result is a query that is ready to run. It pins its source until Close.
type Result struct {
	Columns spec.Columns // names may repeat
	Stats   Stats        // set by Each

	engine *engine
	text   string
	source Source
	plan   *plan
}

// Stats says how much work a query was.
type Stats struct {
	Splits      int   // of the source, after pruning
	RowsScanned int64 // that the source yielded
	Rows        int64 // in the result
}

// Query checks a query and opens its source. It reads no rows.
func Query(ctx context.Context, catalog Catalog, text string) (*Result, error) {
	return processEngine().query(ctx, catalog, text)
}

func (e *engine) query(ctx context.Context, catalog Catalog, text string) (*Result, error) {
	r := &Result{engine: e, text: text}
	if err := guarded(func() error { return r.prepare(ctx, catalog) }); err != nil {
		r.Close()
		return nil, locate(text, err)
	}
	return r, nil
}

func (r *Result) prepare(ctx context.Context, catalog Catalog) error {
	query, err := syntax.Parse(r.text)
	if err != nil {
		return err
	}
	source, err := openSource(ctx, catalog, query.From)
	if err != nil {
		return err
	}
	r.source = source
	b := &binder{from: query.From, input: source.Columns(), now: r.engine.now()}
	if r.plan, err = b.plan(query); err != nil {
		return err
	}
	r.Columns = r.plan.columns
	return nil
}

func openSource(ctx context.Context, catalog Catalog, from *syntax.Table) (Source, error) {
	if from == nil {
		return oneRow{}, nil
	}
	name := TableName{Name: from.Name}
	if sameName(from.Qualifier, "topic") {
		name.Qualifier = "topic"
	} else if from.Qualifier != "" {
		return nil, errorAt(from.Pos(), "unknown qualifier %q; write NAME for a table, or topic.NAME for a topic", from.Qualifier)
	}
	source, err := catalog.Open(ctx, name)
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Invalid) {
		return nil, errorAt(from.Pos(), "%w", err)
	}
	return source, err
}

// Each runs the query and hands its rows to yield, from the caller's goroutine. A batch is read-only, not empty,
// and valid until yield returns. A query can fail after it has yielded rows; they are then not the whole answer.
func (r *Result) Each(ctx context.Context, yield func(*vector.Batch) error) error {
	account := r.engine.budget.Open()
	defer account.Close()
	x := &execution{threads: r.engine.threads, account: account}
	r.Stats = Stats{}
	err := guarded(func() error {
		splits, err := r.source.Splits(ctx, r.plan.scan)
		if err != nil {
			return err
		}
		r.Stats.Splits = len(splits)
		return x.run(ctx, r.plan, splits, func(b *vector.Batch) error {
			r.Stats.Rows += int64(b.Len)
			return yield(b)
		})
	})
	r.Stats.RowsScanned = x.rowsScanned.Load()
	return locate(r.text, err)
}

// Close releases the source.
func (r *Result) Close() {
	if r.source != nil {
		r.source.Close()
		r.source = nil
	}
}
