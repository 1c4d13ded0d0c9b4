package log

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"weir/internal/fault"
	"weir/internal/log/segment"
)

// tidyLoop is the merge's goroutine, and the only one that removes extents, segments and blobs. It forgets trimmed
// data promptly, since that costs little. Rewriting waits, since data that has just begun to expire often goes whole.
func (s *Shard) tidyLoop(ctx context.Context) {
	_ = s.persist(ctx, "look for orphaned blobs", func() error { return s.doomOrphans(ctx) }) // it logs
	merger := merger{Shard: s, damaged: map[string]bool{}}
	var mergeAt time.Time // zero while no segment has changed
	alarm := time.AfterFunc(s.config.MergeDelay, s.tidyWork.raise)
	defer alarm.Stop()
	s.segmentsChanged.Store(true)
	for s.tidyWork.raise(); s.tidyWork.wait(ctx); {
		began := time.Now()
		_ = s.persist(ctx, "free trimmed data", func() error { // it logs, and the next change tries again
			return errors.Join(s.deleteDiscarded(ctx), s.sweep(ctx), s.deleteDoomed(ctx))
		})
		pause := max(s.config.MergeDelay/200, time.Since(began)) // so that a stream of trims shares sweeps
		if s.segmentsChanged.Swap(false) && mergeAt.IsZero() {
			mergeAt = began.Add(s.config.MergeDelay)
		}
		if !mergeAt.IsZero() && (s.diskFull.Load() || !began.Before(mergeAt)) {
			mergeAt = merger.step(ctx)
		}
		if !mergeAt.IsZero() {
			alarm.Reset(time.Until(mergeAt))
		}
		select {
		case <-time.After(min(pause, s.config.MergeDelay)):
		case <-ctx.Done():
		}
	}
}

// sweep removes the extents that lie before the start of their logs, and dooms the segments that this empties.
func (s *Shard) sweep(ctx context.Context) error {
	w := sweeper{Shard: s, freed: map[string]int64{}}
	var failure error
	err := s.scan(ctx, trimmedPrefix, "", func(key string, _ []byte) bool {
		failure = w.sweepLog(ctx, ID(lastNumber(key)))
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	return w.flush(ctx)
}

// sweeper gathers the changes of a sweep into records of bounded size.
type sweeper struct {
	*Shard
	record  Record
	effects int
	freed   map[string]int64 // bytes, by segment
}

func (w *sweeper) sweepLog(ctx context.Context, log ID) error {
	v, err := w.view(ctx, log)
	if v.release(); err != nil {
		return err
	}
	var failure error
	err = w.extents(ctx, log, v.head.swept, func(extent segment.Extent) bool {
		if extent.End > v.head.Start {
			return false
		}
		w.record.onKey(effectDelete, extentKey(extent.Key))
		w.freed[extent.Segment] += extent.Size()
		failure = w.added(ctx)
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	if frozen := v.tails[1]; len(frozen.entries) > 0 && frozen.first < v.head.Start {
		return nil // the sealer may be writing trimmed entries; its checkpoint starts another sweep
	}
	w.record.onLog(effectSwept, log, v.head.Start)
	return w.added(ctx)
}

func (w *sweeper) added(ctx context.Context) error {
	if w.effects++; w.effects < maxTidyEffects {
		return nil
	}
	return w.flush(ctx)
}

func (w *sweeper) flush(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(w.freed)) {
		value, _, err := w.Get(ctx, segmentPrefix+name)
		if err != nil {
			return err
		}
		info, err := decodeSegmentInfo(name, value)
		if err != nil {
			return err
		}
		switch info.live -= w.freed[name]; {
		case info.live < 0:
			return w.miscounted(name)
		case info.live == 0:
			w.record.doomSegment(name)
		default:
			w.record.put(segmentPrefix+name, info.encode())
			w.segmentsChanged.Store(true)
		}
	}
	err := w.commitOwn(ctx, &w.record)
	w.record.Reset()
	w.effects = 0
	clear(w.freed)
	return err
}

func (r *Record) doomSegment(name string) {
	r.onKey(effectDelete, segmentPrefix+name)
	r.put(doomedPrefix+name, nil)
}

func (s *Shard) miscounted(name string) error {
	return fault.Damaged.Errorf("the state's extents in segment %s do not add up to its account of them, so the segment is left alone",
		s.blobs.Locate(name))
}
