package log

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/log/state"
	"weir/internal/store"
)

// Get returns the durable value of a key of the state. The caller owns the copy.
func (s *Shard) Get(ctx context.Context, key string) (value []byte, ok bool, err error) {
	if err := s.lock(ctx); err != nil {
		return nil, false, err
	}
	value, known := s.active.memtable.Get(key)
	if !known && s.frozen != nil {
		value, known = s.frozen.memtable.Get(key)
	}
	runs := s.runs.acquire()
	s.mu.Unlock()
	defer runs.release()
	if !known {
		value, err = runs.Get(ctx, key)
	}
	return slices.Clone(value), value != nil, err
}

// Scan yields, in order, the keys that start with prefix, as they were when it began. Yield may use the shard.
// It may keep a value, but must not change it.
func (s *Shard) Scan(ctx context.Context, prefix string, yield func(key string, value []byte) bool) error {
	return s.scan(ctx, prefix, "\x01", yield) // past the shard's own keys
}

func (s *Shard) scan(ctx context.Context, prefix, from string, yield func(key string, value []byte) bool) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	runs := s.runs.acquire()
	stack := state.Stack{Memtables: []*state.Memtable{s.active.memtable.Snapshot()}, Runs: runs.Runs}
	if s.frozen != nil {
		stack.Memtables = append(stack.Memtables, &s.frozen.memtable)
	}
	s.mu.Unlock()
	defer runs.release()
	return stack.Scan(ctx, prefix, from, yield)
}

// runSet is the runs of one checkpoint. It pins their blobs while anybody reads it.
type runSet struct {
	state.Stack
	refs  atomic.Int32
	unpin []func()
}

func (s *Shard) newRunSet(runs []*state.Run) *runSet {
	set := &runSet{Stack: state.Stack{Runs: runs}}
	for _, run := range runs {
		set.unpin = append(set.unpin, s.PinBlob(run.Name))
	}
	return set.acquire()
}

func (r *runSet) acquire() *runSet {
	r.refs.Add(1)
	return r
}

func (r *runSet) release() {
	if r.refs.Add(-1) == 0 {
		for _, unpin := range r.unpin {
			unpin()
		}
	}
}

func (s *Shard) currentRuns() *runSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs.acquire()
}

func (s *Shard) compactLoop(ctx context.Context) {
	for s.compactWork.raise(); s.compactWork.wait(ctx); {
		_ = s.persist(ctx, "compact the state", func() error { return s.compact(ctx) }) // it logs, and the next seal tries again
	}
}

// compact merges the newest runs, if they are due. Meanwhile the sealer may add newer ones.
func (s *Shard) compact(ctx context.Context) error {
	runs := s.currentRuns()
	defer runs.release()
	var small int // so many of the newest may be merged in the room that is held back for a full disk
	for size := int64(0); small < len(runs.Runs); small++ {
		if size += runs.Runs[small].Size; size > int64(s.config.SealBytes) {
			break
		}
	}
	if count := state.PlanCompaction(runs.Runs); count > small {
		if err := s.mergeRuns(ctx, runs.Runs, count, store.Ordinary); !errors.Is(err, fault.Full) {
			return err
		}
	}
	return s.mergeRuns(ctx, runs.Runs, state.PlanCompaction(runs.Runs[:small]), store.Essential)
}

func (s *Shard) mergeRuns(ctx context.Context, runs []*state.Run, count int, need store.Need) error {
	if count == 0 {
		return nil
	}
	inputs, name := runs[:count], s.NewBlobName("run")
	merged, err := s.storage.Write(ctx, name, need, state.Stack{Runs: inputs}, runs[count:])
	if err != nil {
		s.abandon(ctx, name)
		return err
	}
	err = s.persist(ctx, "checkpoint", func() error {
		return s.checkpoint(ctx, nil, func(now []*state.Run) []*state.Run {
			first := slices.Index(now, inputs[0])
			return slices.Replace(now, first, first+count, merged)
		})
	})
	if err != nil {
		return err
	}
	s.metrics.compactedBytes.Add(float64(merged.Size))
	for _, run := range inputs {
		s.storage.Cache.Forget(run)
		s.pins.discard(run.Name)
	}
	s.compactWork.raise()
	return nil
}
