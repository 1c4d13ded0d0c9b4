package log

import (
	"context"
	"errors"
	"sync"

	"weir/internal/fault"
)

// Submit queues a record, and blocks only for back pressure. Once its effects are durable and readable, or it has
// failed, done is called. Calls come in the order of submission from the goroutine that commits, so done must not
// block, may submit only Essential records, and must not take a lock that is held around a Submit that may block.
//
// After fault.Full, fault.Invalid or fault.TooLarge the record is never applied. After fault.Unavailable it may be:
// the shard then replays its journal and reads wait for that, so the state tells.
// If the replay takes more than a few seconds, they fail with fault.Unavailable too.
func (s *Shard) Submit(r *Record, done func(error)) { s.queue.add(context.Background(), r, done) }

// Commit submits a record and waits for its outcome. Only the wait for back pressure ends with ctx, which refuses
// the record; once it is being written, its outcome is worth more than a prompt return.
func (s *Shard) Commit(ctx context.Context, r *Record) error {
	outcome := make(chan error, 1)
	s.queue.add(ctx, r, func(err error) { outcome <- err })
	return <-outcome
}

// submission is a record on its way. One that is refused goes the same way, to keep its place in the order.
type submission struct {
	record *Record
	done   func(error)
	err    error
	piece
	time                    int64
	firstEffect, lastEffect int // in the committer's list
}

// queue gathers records while the committer writes the ones before.
type queue struct {
	*common
	mu      sync.Mutex
	work    sync.Cond // the committer waits here
	room    sync.Cond // and submitters here
	arena   arena
	pending []submission
	bytes   int
	nudged  bool
	backlog bool  // the active generation is full, and the one before it is not yet sealed
	sealErr error // why the last attempt to seal failed
	refusal error // why no record is taken any more
	closing bool
	closed  bool // the committer has ended
}

func (q *queue) init(c *common) {
	q.common, q.arena.pool, q.work.L, q.room.L = c, c.chunks, &q.mu, &q.mu
}

func (q *queue) add(ctx context.Context, r *Record, done func(error)) {
	size, err := r.size()
	now := q.config.Now().UnixMilli()
	q.mu.Lock()
	if err == nil {
		err = q.admit(ctx, r)
	}
	if q.closed {
		q.mu.Unlock()
		r.chain.fail(err)
		done(err)
		return
	}
	sub := submission{record: r, done: done, err: err}
	if err == nil {
		sub.piece = q.arena.take(size)
		r.encode(sub.bytes(), now)
		q.bytes += size
	}
	q.pending = append(q.pending, sub)
	q.mu.Unlock()
	q.work.Signal()
}

// admit waits for room, or says why the record is refused.
func (q *queue) admit(ctx context.Context, r *Record) error {
	for {
		switch {
		case q.refusal != nil:
			return q.refusal
		case ctx.Err() != nil:
			return ctx.Err()
		case bool(r.essential):
			return nil
		case errors.Is(q.sealErr, fault.Full):
			return q.sealErr
		case q.backlog && q.sealErr != nil:
			return fault.Unavailable.Errorf("writes are paused until earlier ones can be sealed: %w", q.sealErr)
		case !q.backlog && q.bytes < q.config.SealBytes/4:
			return nil
		}
		q.metrics.stalls.Inc()
		stop := context.AfterFunc(ctx, func() { q.change(func() {}) })
		q.room.Wait()
		stop()
	}
}

// change makes a change and has everybody who waits look again.
func (q *queue) change(change func()) {
	q.mu.Lock()
	change()
	q.mu.Unlock()
	q.room.Broadcast()
	q.work.Signal()
}

// nudge wakes the committer, even with nothing to commit.
func (q *queue) nudge()              { q.change(func() { q.nudged = true }) }
func (q *queue) sealEnded(err error) { q.change(func() { q.sealErr, q.nudged = err, true }) }
func (q *queue) refuseAll(err error) { q.change(func() { q.refusal = err }) }
func (q *queue) close()              { q.change(func() { q.refusal, q.closing = errClosed, true }) }

// take waits for work and swaps the pending records for an empty list. It returns false once the queue is closed and empty.
func (q *queue) take(empty []submission, backlog bool) ([]submission, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog = backlog
	q.room.Broadcast()
	for len(q.pending) == 0 && !q.nudged {
		if q.closing {
			q.closed = true
			return nil, false
		}
		q.work.Wait()
	}
	batch := q.pending
	q.pending, q.bytes, q.nudged = empty, 0, false
	q.room.Broadcast()
	return batch, true
}
