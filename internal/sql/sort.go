package sql

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"weir/internal/sql/expr"
	"weir/internal/sql/order"
	"weir/internal/vector"
)

// sort returns the split that yields the first keep rows of a relation in order.
func (x *execution) sort(ctx context.Context, r relation, keys []order.Key, keep int64) (Split, error) {
	scanners, columns, first := x.newScanners(r), columnsOf(r.exprs), r.exprs[keys[0].Column]
	workers := make([]sortWorker, len(scanners))
	for i, s := range scanners {
		workers[i] = sortWorker{scanner: s, sorter: order.NewSorter(columns, keys, keep, x.account)}
		if keep != noLimit {
			workers[i].first = expr.NewEvaluator(first, x.account)
		}
	}
	queue := newSplitQueue(r.splits, first, keys[0])
	err := x.parallel(ctx, len(workers), func(ctx context.Context, _, worker int) error { return workers[worker].drain(ctx, queue) })
	if err != nil {
		return nil, err
	}
	for _, other := range workers[1:] {
		if err := workers[0].sorter.Merge(ctx, other.sorter); err != nil {
			return nil, err
		}
	}
	return workers[0].sorter, nil
}

// splitQueue hands out the most promising splits first, and none that cannot hold a row of the result.
type splitQueue struct {
	mu     sync.Mutex
	splits []rankedSplit
	worst  order.Rank // that any worker still wants
}

type rankedSplit struct {
	Split
	best order.Rank // of its rows, or better
}

func newSplitQueue(splits []Split, first *expr.Expr, key order.Key) *splitQueue {
	q := &splitQueue{splits: make([]rankedSplit, len(splits)), worst: order.LastRank}
	column, isColumn := first.ColumnIndex()
	sample := &vector.Vector{Type: first.Type}
	for i, split := range splits {
		q.splits[i].Split = split
		if source, ok := split.(SampledSplit); ok && isColumn && source.Sample(sample, column) {
			q.splits[i].best = key.Best(sample)
			sample.Reset()
		}
	}
	slices.SortStableFunc(q.splits, func(a, b rankedSplit) int { return cmp.Compare(a.best, b.best) })
	return q
}

// next takes the worst rank that the caller still wants. It returns nil when no split is worth reading.
func (q *splitQueue) next(worst order.Rank) Split {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.worst = min(q.worst, worst); len(q.splits) == 0 || q.splits[0].best > q.worst {
		return nil
	}
	split := q.splits[0].Split
	q.splits = q.splits[1:]
	return split
}

// sortWorker sorts the rows that one goroutine reads.
type sortWorker struct {
	*scanner
	sorter *order.Sorter
	first  expr.Evaluator // of the first key; nil if all rows are kept
	rows   vector.Selection
}

func (w *sortWorker) drain(ctx context.Context, queue *splitQueue) error {
	for {
		worst, err := w.sorter.WorstWanted(ctx)
		if err != nil {
			return err
		}
		split := queue.next(worst)
		if split == nil {
			return nil
		}
		if err := w.scan(ctx, split, func(b *vector.Batch, sel vector.Selection) error { return w.add(ctx, b, sel) }); err != nil {
			return err
		}
	}
}

func (w *sortWorker) add(ctx context.Context, b *vector.Batch, sel vector.Selection) error {
	if w.first != nil {
		first, err := w.first.Eval(b, sel)
		if err != nil {
			return err
		}
		switch candidates := w.sorter.Candidates(first); {
		case candidates == nil:
		case len(candidates) == 0:
			return nil
		case sel == nil:
			sel = candidates
		default:
			w.rows = vector.Gather(w.rows[:0], sel, candidates)
			sel = w.rows
		}
	}
	outputs, err := w.evaluate(b, sel)
	if err != nil {
		return err
	}
	return w.sorter.Add(ctx, outputs)
}
