package sql

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"weir/internal/sql/aggregate"
	"weir/internal/sql/expr"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// execution is one run of a plan.
type execution struct {
	threads     int
	account     *memory.Account
	rowsScanned atomic.Int64
}

// relation is rows yet to be computed: exprs, over the rows of splits that pass filter.
// Grouping and sorting each consume one and make the splits of the next.
type relation struct {
	splits   []Split
	filter   *expr.Expr
	exprs    []*expr.Expr
	isSource bool
}

func (x *execution) run(ctx context.Context, p *plan, splits []Split, yield func(*vector.Batch) error) (err error) {
	if p.limit == 0 {
		return nil
	}
	rows := relation{splits: splits, filter: p.where, exprs: p.outputs, isSource: true}
	if p.grouping != nil {
		rows.exprs = p.grouping.inputs
		if p.where == nil && p.grouping.needsOnlyExtremes() {
			rows.splits = sampled(splits, rows.exprs)
		}
		if splits, err = x.group(ctx, rows, &p.grouping.Plan, noLimit); err != nil {
			return err
		}
		rows = relation{splits: splits, filter: p.having, exprs: p.outputs}
	}
	return x.finish(ctx, p, rows, yield)
}

// finish applies DISTINCT, ORDER BY, OFFSET and LIMIT to the plan's outputs.
func (x *execution) finish(ctx context.Context, p *plan, rows relation, yield func(*vector.Batch) error) error {
	if p.distinct {
		enough := p.rowsNeeded()
		if p.order != nil {
			enough = noLimit
		}
		splits, err := x.group(ctx, rows, &aggregate.Plan{Keys: typesOf(rows.exprs)}, enough)
		if err != nil {
			return err
		}
		rows = relation{splits: splits, exprs: referencesTo(rows.exprs)}
	}
	if p.order != nil {
		sorted, err := x.sort(ctx, rows, p.order, p.rowsNeeded())
		if err != nil {
			return err
		}
		rows = relation{splits: []Split{sorted}, exprs: referencesTo(rows.exprs[:len(p.columns)])}
	}
	return x.stream(ctx, rows, p.offset, p.rowsNeeded(), yield)
}

// scanner reads the splits of a relation for one goroutine.
type scanner struct {
	filter     *expr.Filter
	projection *expr.Projection
	scanned    *atomic.Int64 // nil unless the splits are the source's
	part       vector.Batch
}

func (x *execution) newScanners(r relation) []*scanner {
	scanners := make([]*scanner, x.workersFor(len(r.splits)))
	for i := range scanners {
		scanners[i] = &scanner{filter: expr.NewFilter(r.filter, x.account), projection: expr.NewProjection(r.exprs, x.account)}
		if r.isSource {
			scanners[i].scanned = &x.rowsScanned
		}
	}
	return scanners
}

// scan calls visit with the rows of each batch that pass the filter, if any do.
func (s *scanner) scan(ctx context.Context, split Split, visit func(*vector.Batch, vector.Selection) error) error {
	var scanned int64
	if s.scanned != nil {
		defer func() { s.scanned.Add(scanned) }()
	}
	filter := func(b *vector.Batch) error {
		if err := ctx.Err(); err != nil || b.Len == 0 {
			return err
		}
		scanned += int64(b.Len)
		sel, err := s.filter.Select(b, nil)
		if err != nil || sel.Count(b.Len) == 0 {
			return err
		}
		return visit(b, sel)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return split.Scan(ctx, func(b *vector.Batch) error {
		if b.Len <= 2*vector.BatchSize {
			return filter(b)
		}
		if err := b.Complete(); err != nil {
			return err
		}
		for from := 0; from < b.Len; from += vector.BatchSize {
			s.part.View(b, from, min(from+vector.BatchSize, b.Len))
			if err := filter(&s.part); err != nil {
				return err
			}
		}
		return nil
	})
}

// evaluate returns the relation's values for some rows of a batch.
func (s *scanner) evaluate(b *vector.Batch, sel vector.Selection) (*vector.Batch, error) {
	if err := b.Complete(); err != nil {
		return nil, err
	}
	return s.projection.Eval(b, sel)
}

// group aggregates a relation into a table for each goroutine, and returns splits that merge and read those.
// It stops reading once a table has enough groups.
func (x *execution) group(ctx context.Context, r relation, p *aggregate.Plan, enough int64) ([]Split, error) {
	scanners := x.newScanners(r)
	tables := make([]*aggregate.Table, len(scanners))
	for i := range tables {
		tables[i] = aggregate.NewTable(p, x.account)
	}
	if len(p.Keys) == 0 {
		tables[0].AddEmptyGroup()
	}
	err := x.parallel(ctx, len(r.splits), func(ctx context.Context, worker, task int) error {
		return scanners[worker].scan(ctx, r.splits[task], func(b *vector.Batch, sel vector.Selection) error {
			inputs, err := scanners[worker].evaluate(b, sel)
			if err == nil {
				err = tables[worker].Add(inputs)
			}
			if err == nil && int64(tables[worker].Groups()) >= enough {
				return errEnough
			}
			return err
		})
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return x.merge(ctx, tables, p)
}

func (x *execution) merge(ctx context.Context, tables []*aggregate.Table, p *aggregate.Plan) ([]Split, error) {
	slices.SortStableFunc(tables, func(a, b *aggregate.Table) int { return b.Groups() - a.Groups() })
	groups := make([]int, len(tables))
	for i, table := range tables {
		groups[i] = table.Groups()
	}
	splits := make([]Split, aggregate.PartsFor(groups))
	if len(splits) == 1 {
		return []Split{tables[0]}, tables[0].Absorb(ctx, tables[1:], func(tasks int, do func(task int) error) error {
			return x.parallel(ctx, tasks, func(_ context.Context, _, task int) error { return do(task) })
		})
	}

	parts := make([][]vector.Selection, len(tables))
	for part := range splits {
		splits[part] = splitFunc(func(ctx context.Context, yield func(*vector.Batch) error) error {
			merged := aggregate.NewTable(p, x.account)
			defer merged.Release()
			for i, table := range tables {
				if err := merged.Merge(ctx, table, parts[i][part]); err != nil {
					return err
				}
			}
			return merged.Scan(ctx, yield)
		})
	}
	return splits, x.parallel(ctx, len(tables), func(_ context.Context, _, table int) error {
		parts[table] = tables[table].Partition(len(splits))
		return nil
	})
}
