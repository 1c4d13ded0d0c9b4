package sql

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

func (x *execution) workersFor(tasks int) int { return max(1, min(x.threads, tasks)) }

// parallel runs tasks on workersFor(tasks) goroutines, until one fails.
func (x *execution) parallel(ctx context.Context, tasks int, do func(ctx context.Context, worker, task int) error) error {
	workers := x.workersFor(tasks)
	shares := newShares(tasks, workers)
	work := func(ctx context.Context, worker int) error {
		for task, ok := shares.next(worker); ok; task, ok = shares.next(worker) {
			if err := do(ctx, worker, task); err != nil {
				return err
			}
		}
		return nil
	}
	if workers == 1 {
		return work(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		group.Go(func() error { return guarded(func() error { return work(ctx, worker) }) })
	}
	return group.Wait()
}

// shares gives each worker a run of neighbouring tasks, since neighbouring splits have dictionaries and groups
// in common. A worker that has finished takes the later half of the longest run left.
type shares struct {
	mu   sync.Mutex
	runs []taskRun
}

type taskRun struct{ from, to int }

func newShares(tasks, workers int) *shares {
	s := &shares{runs: make([]taskRun, workers)}
	for i := range s.runs {
		s.runs[i] = taskRun{i * tasks / workers, (i + 1) * tasks / workers}
	}
	return s
}

func (s *shares) next(worker int) (task int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := &s.runs[worker]
	if own.from == own.to {
		longest := own
		for i, run := range s.runs {
			if run.to-run.from > longest.to-longest.from {
				longest = &s.runs[i]
			}
		}
		if longest == own {
			return 0, false
		}
		middle := (longest.from + longest.to) / 2
		*own, longest.to = taskRun{middle, longest.to}, middle
	}
	own.from++
	return own.from - 1, true
}
