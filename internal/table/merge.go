package table

import (
	"context"
	"errors"
	"slices"

	"weir/internal/fault"
	"weir/internal/sql"
	"weir/internal/table/segment"
	"weir/internal/vector"
)

const (
	// mergeGrowth is how many times larger a merged segment must be than the largest that goes into it,
	// so that a row is rewritten at most log₃(rows in a full segment) times on the way up.
	mergeGrowth = 3
	// lastMergeParts is how many segments make it worth merging a run that has no room left to grow.
	lastMergeParts = 4
)

// planMerge returns the first run of neighbours that is worth rewriting as one segment, if there is one.
func planMerge(parts []*part, limits segment.Limits, drops uint32) []*part {
	for start, first := range parts {
		count := worthMerging(parts[start:], limits)
		if count == 0 && first.Drops < drops && first.damage == nil {
			count = 1 // to give back the room of a dropped column
		}
		if count > 0 {
			return parts[start : start+count]
		}
	}
	return nil
}

// worthMerging returns how many of the first parts to merge, or 0.
func worthMerging(parts []*part, limits segment.Limits) (count int) {
	var rows, weight, largest int64
	for i, p := range parts {
		rows, weight, largest = rows+p.Rows, weight+p.Weight, max(largest, p.Rows)
		if p.damage != nil || rows > int64(limits.Rows) || weight > limits.Weight {
			if i >= lastMergeParts {
				return i
			}
			break
		}
		if rows >= mergeGrowth*largest {
			count = i + 1
		}
	}
	return count
}

// mergeSoon starts merging in the background, unless that is under way or there is nothing to merge.
func (t *table) mergeSoon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.merging && t.feed != nil && t.nextMerge() != nil {
		t.merging = t.spawn(t.mergeAll)
	}
}

// nextMerge needs t.mu.
func (t *table) nextMerge() []*part {
	return planMerge(t.parts, t.service.config.Segments, t.head.Drops)
}

func (t *table) mergeAll() {
	var backoff fault.Backoff
	for t.service.merging.enter(t.ctx) == nil {
		run, layout := t.claimMerge()
		var err error
		if run != nil {
			err = t.merge(t.ctx, run, layout)
			releaseAll(run)
		}
		t.service.merging.leave()
		if run == nil || t.ctx.Err() != nil {
			return
		}
		if err != nil {
			t.report(merging, err)
			_ = backoff.Wait(t.ctx) // the loop's condition sees the context end
		}
	}
}

// claimMerge pins the next run to merge. If there is none, the caller must stop.
func (t *table) claimMerge() (run []*part, layout schema) {
	t.update(func() {
		run, layout = t.nextMerge(), t.head.schema
		retainAll(run)
		t.merging = run != nil
	})
	return run, layout
}

var errMergedAlready = errors.New("an earlier commit in doubt has merged the segments")

// merge rewrites a run as one segment. It holds on to the new rows until they can be stored.
func (t *table) merge(ctx context.Context, run []*part, layout schema) error {
	merged := t.service.newBuilder(layout)
	defer merged.Close()
	for _, p := range run {
		if err := copyRows(ctx, merged, p, layout); errors.Is(err, fault.Damaged) {
			t.update(func() { p.damage = err })
			t.service.config.Logger.Error("a table segment cannot be merged", "table", t.name.String(), "error", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	for backoff := (fault.Backoff{}); ; {
		err := t.replace(ctx, run, merged, layout)
		if err == nil || errors.Is(err, errMergedAlready) {
			t.service.metrics.rowsMerged.Add(float64(merged.Rows()))
			t.report(merging, nil)
			return nil
		}
		if ctx.Err() != nil {
			return err
		}
		t.report(merging, err)
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (t *table) replace(ctx context.Context, run []*part, merged *segment.Builder, layout schema) error {
	added, err := t.writePart(ctx, merged, layout)
	if err != nil {
		return err
	}
	return t.commit(ctx, added, func(c *change) error {
		if !slices.Contains(t.current().parts, run[0]) {
			return errMergedAlready
		}
		c.replaced = run
		return nil
	})
}

func copyRows(ctx context.Context, dst *segment.Builder, src *part, layout schema) error {
	r, err := src.segment.Reader(ctx)
	if err != nil {
		return err
	}
	var scan sql.Scan
	for i := range layout.Columns {
		scan.Columns = append(scan.Columns, i)
	}
	for _, split := range r.Splits(nil, layout.stored(), scan) {
		if err := split.Scan(ctx, func(batch *vector.Batch) error {
			dst.Append(batch, 0, batch.Len)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
