package table

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"weir/internal/broker"
	"weir/internal/spec"
	"weir/internal/table/segment"
)

// A table is one open manifest, and the rows that it has read but not sealed.
type table struct {
	manifest
	service *Service
	feed    *feed
	adopted string // the mark of the staged manifest that it began as, if any

	// ctx ends, with the reason as its cause, when the table closes.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	committing gate
	doubt      atomic.Pointer[change] // a commit whose outcome is not known yet

	mu sync.Mutex
	version
	position  broker.Position // that the tail reaches
	recovered bool            // the tail has every row that a query can have seen before the restart
	merging   bool
	problems  [activities]error
	progress  chan struct{} // closed when position, recovered or problems change; nil if nobody waits
}

// A version is what a query sees.
type version struct {
	head  head
	parts []*part          // in row order; never changed in place
	tail  *segment.Builder // the unsealed rows, which follow the parts
}

// An activity is background work whose last failure shows in the status.
type activity int

const (
	reading activity = iota
	sealing
	holding
	merging
	activities
)

var activityNames = [activities]string{"reading the topic", "sealing rows", "moving the topic's hold", "merging segments"}

func (s *Service) manifest(name spec.Name) manifest {
	return manifest{name: name, shard: s.config.Shards.For(name)}
}

func (s *Service) newTable(name spec.Name, h head) *table {
	t := &table{manifest: s.manifest(name), service: s, committing: newGate()}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	t.head, t.position, t.recovered = h, h.Input.Position, h.Input.Topic == ""
	t.tail = s.newBuilder(h.schema)
	return t
}

func (s *Service) newBuilder(layout schema) *segment.Builder {
	return segment.NewBuilder(layout.stored(), s.config.Segments, s.cache)
}

// readTable returns a table as it is stored, with no work started.
func (s *Service) readTable(ctx context.Context, name spec.Name) (*table, error) {
	h, err := s.manifest(name).readHead(ctx)
	if err != nil {
		return nil, err
	}
	t := s.newTable(name, h)
	var stored []*part
	if err := t.eachSegment(ctx, func(order uint64, info segmentInfo) {
		stored = append(stored, &part{segmentInfo: info, order: order})
	}); err != nil {
		return nil, err
	}
	for _, p := range stored {
		t.openPart(p, t.shard.PinBlob(p.Blob))
	}
	t.parts = stored
	return t, nil
}

// close stops the table's work, and lets go of its segments. Queries that have pinned them go on.
func (t *table) close(reason error) {
	t.mu.Lock()
	t.cancel(reason)
	t.mu.Unlock()
	t.workers.Wait()

	_ = t.committing.enter(context.Background()) // it fails only if its context ends
	defer t.committing.leave()
	if c := t.doubt.Swap(nil); c != nil {
		releaseAll(c.added)
	}
	t.mu.Lock()
	parts := t.parts
	t.parts = nil
	t.mu.Unlock()
	releaseAll(parts)
	t.tail.Close()
}

// spawn runs background work that close waits for, unless the table is closed. The caller holds t.mu.
func (t *table) spawn(work func()) bool {
	if t.ctx.Err() != nil {
		return false
	}
	t.workers.Go(work)
	return true
}

// bind returns a context that also ends when the table closes.
func (t *table) bind(ctx context.Context) (bound context.Context, release func()) {
	bound, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.ctx, func() { cancel(context.Cause(t.ctx)) })
	return bound, func() {
		stop()
		cancel(nil)
	}
}

// current returns the present version. Its parts are not pinned.
func (t *table) current() version {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.version
}

// update changes the table's progress and wakes those who wait for it.
func (t *table) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if t.progress != nil {
		close(t.progress)
		t.progress = nil
	}
}

// await waits until reached, which runs under t.mu, says so or fails.
func (t *table) await(ctx context.Context, reached func() (bool, error)) error {
	for {
		t.mu.Lock()
		if done, err := reached(); done || err != nil {
			t.mu.Unlock()
			return err
		}
		if t.progress == nil {
			t.progress = make(chan struct{})
		}
		progress := t.progress
		t.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		}
	}
}

// report records how an attempt at an activity ended, and logs the first of a run of failures.
func (t *table) report(what activity, err error) {
	if err != nil {
		t.service.metrics.failures.Inc()
		err = fmt.Errorf("%s: %w", activityNames[what], err)
	}
	t.mu.Lock()
	wasFailing := t.problems[what] != nil
	t.mu.Unlock()
	if err == nil && !wasFailing {
		return
	}
	t.update(func() { t.problems[what] = err })
	if !wasFailing {
		t.service.config.Logger.Warn("a table has met an error", "table", t.name.String(), "error", err)
	}
}
