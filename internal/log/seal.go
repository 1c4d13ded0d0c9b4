package log

import (
	"context"
	"errors"
	"maps"
	"slices"

	"weir/internal/fault"
	"weir/internal/log/segment"
	"weir/internal/log/state"
	"weir/internal/store"
)

func (s *Shard) sealLoop(ctx context.Context) {
	for s.sealWork.wait(ctx) {
		err := s.persist(ctx, "seal", func() error {
			err := s.seal(context.WithoutCancel(ctx))
			if errors.Is(err, fault.Full) {
				s.noteFull()
			}
			s.queue.sealEnded(err)
			return err
		})
		if errors.Is(err, fault.Damaged) { // the stores return something other than was just written
			s.stop(err)
		}
	}
}

// sealAll checkpoints everything, once the shard's goroutines have ended.
// With no room for that it leaves it, since the journal has it all.
func (s *Shard) sealAll(ctx context.Context) error {
	if s.ready() != nil {
		return nil //nolint:nilerr // a stopped shard has said why, and must not write
	}
	err := insist(ctx, func() error { return s.seal(ctx) })
	if err == nil && s.committer.position != s.owner.root.position {
		s.committer.freeze()
		err = insist(ctx, func() error { return s.seal(ctx) })
	}
	if errors.Is(err, fault.Full) {
		return nil
	}
	return err
}

// seal writes out the frozen generation, if there is one, and checkpoints after it.
// It all counts as essential, because the journal can be trimmed only afterwards.
func (s *Shard) seal(ctx context.Context) (err error) {
	s.mu.Lock()
	g := s.frozen
	s.mu.Unlock()
	if g == nil {
		return nil
	}
	if s.unpublished == nil { // a checkpoint that failed may yet name its files, so they are neither deleted nor made anew
		if s.unpublished, err = s.writeGeneration(ctx, g); err != nil {
			return err
		}
	}
	if err := s.checkpoint(ctx, g, func(runs []*state.Run) []*state.Run { return slices.Insert(runs, 0, s.unpublished) }); err != nil {
		return err
	}
	s.unpublished = nil
	g.release()
	s.metrics.seals.Inc()
	s.trimJournal(ctx, g.end)
	s.segmentsChanged.Store(true)
	s.compactWork.raise()
	s.tidyWork.raise()
	return nil
}

func (s *Shard) trimJournal(ctx context.Context, upTo position) {
	s.journalMu.Lock()
	defer s.journalMu.Unlock()
	if err := s.journal.Trim(ctx, upTo.sequence+1); err != nil {
		s.logger.Warn("cannot trim the journal; the next checkpoint tries again", "error", err)
	}
}

// writeGeneration writes a segment of the entries, and a run of the state changes, the heads and that segment's extents.
func (s *Shard) writeGeneration(ctx context.Context, g *generation) (*state.Run, error) {
	var derived state.Memtable
	logs := slices.Sorted(maps.Keys(g.tails))
	for _, log := range logs {
		if t := g.tails[log]; t.changed {
			derived.Put(logKey(headPrefix, log), t.head.encode())
		}
	}
	segmentName, runName := s.NewBlobName("segment"), s.NewBlobName("run")
	if kept := s.keptEntries(g, logs); len(kept) > 0 {
		written, err := s.writeSegment(ctx, segmentName, kept)
		if err != nil {
			s.abandon(ctx, segmentName)
			return nil, err
		}
		enterSegment(derived.Put, written, 0)
	}
	below := s.currentRuns()
	defer below.release()
	run, err := s.storage.Write(ctx, runName, store.Essential, state.Stack{Memtables: []*state.Memtable{&derived, &g.memtable}}, below.Runs)
	if err != nil {
		s.abandon(ctx, segmentName, runName)
	}
	return run, err
}

// keptTail is the entries of a log that are to be sealed.
type keptTail struct {
	tailView
	log  ID
	from uint64
}

// keptEntries leaves out what has been trimmed, even by later records: those are durable, and replay before any read.
func (s *Shard) keptEntries(g *generation, logs []ID) (kept []keptTail) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, log := range logs {
		t := g.tails[log]
		from := max(t.first(), t.head.Start)
		if later := s.active.tails[log]; later != nil {
			from = max(from, later.head.Start)
		}
		if from < t.head.End {
			kept = append(kept, keptTail{g.view(t), log, from})
		}
	}
	return kept
}

func (s *Shard) writeSegment(ctx context.Context, name string, kept []keptTail) (segment.Written, error) {
	written, err := segment.Write(ctx, s.blobs, name, store.Essential, s.config.BlockBytes, func(w *segment.Writer) error {
		for _, t := range kept {
			w.Begin(uint64(t.log), t.totalsAt(t.from))
			for offset := t.from; t.holds(offset); offset++ {
				if err := w.Add(t.entry(offset)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	s.metrics.sealedBytes.Add(float64(written.Size))
	return written, err
}

// checkpoint stores a new list of runs and then reads from it. If they take in a generation, that is let go in the same step.
func (s *Shard) checkpoint(ctx context.Context, sealed *generation, change func([]*state.Run) []*state.Run) error {
	s.ownerMu.Lock()
	defer s.ownerMu.Unlock()
	old := s.runs
	runs := change(slices.Clone(old.Runs))
	err := s.owner.update(ctx, func(r *root) {
		r.runs = nil
		for _, run := range runs {
			r.runs = append(r.runs, runRef{run.Name, run.Size})
		}
		if sealed != nil {
			r.position = sealed.end
		}
	})
	if err != nil {
		return err
	}
	next := s.newRunSet(runs)
	s.mu.Lock()
	if s.runs = next; sealed != nil {
		s.frozen = nil
	}
	s.mu.Unlock()
	old.release()
	return nil
}
