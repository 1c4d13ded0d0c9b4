package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"weir/internal/fault"
	"weir/internal/log"
)

// saveDelay is how long acknowledgements that nobody waits for are gathered into one record.
const saveDelay = 100 * time.Millisecond

// shard is the broker's side of a shard of the log. Its one goroutine stores the cursors that have changed.
type shard struct {
	*log.Shard
	broker *Broker

	// gate is held for reading from finding that a topic or subscription still exists until the record that
	// concerns it is submitted. So no record follows the one that deletes it, to leave data that nothing owns.
	gate sync.RWMutex

	mu       sync.Mutex
	unsaved  []*subscription
	waiters  []func(error)
	doubtful bool // an append may have succeeded without the subscriptions hearing of it
	closed   bool

	work, urgent chan struct{}
}

func newShard(b *Broker, s *log.Shard) *shard {
	return &shard{Shard: s, broker: b, work: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

func (s *shard) exclusively(change func()) {
	s.gate.Lock()
	defer s.gate.Unlock()
	change()
}

// commit waits for a record's outcome, whatever becomes of the request: the caller's locks must outlast it.
func (s *shard) commit(record *log.Record) error { return s.Commit(context.Background(), record) }

func (s *shard) saveSoon(sub *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = append(s.unsaved, sub)
	signal(s.work)
}

// afterSave calls done once every change to a cursor so far is durable, or has failed to be. done must not block.
func (s *shard) afterSave(done func(error)) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.waiters = append(s.waiters, done)
	}
	s.mu.Unlock()
	if closed {
		done(errClosed)
	}
	signal(s.work)
	signal(s.urgent)
}

func (s *shard) saveNow() error {
	done := make(chan error, 1)
	s.afterSave(func(err error) { done <- err })
	return <-done
}

func (s *shard) appendFailed(err error) {
	if !errors.Is(err, fault.Unavailable) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubtful = true
	signal(s.work)
}

func (s *shard) run(ctx context.Context) {
	var backoff fault.Backoff
	for {
		select {
		case <-s.work:
		case <-ctx.Done():
			return
		}
		select {
		case <-s.urgent:
		case <-time.After(saveDelay):
		case <-ctx.Done():
			return
		}
		err := errors.Join(s.save(), s.resolveDoubt(ctx))
		if err == nil {
			backoff = fault.Backoff{}
			continue
		}
		s.broker.logger.Warn("subscriptions are out of step with their shard; trying again", "error", err)
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

func (s *shard) close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.save()
}

// save stores every changed cursor in one record.
func (s *shard) save() error {
	s.mu.Lock()
	unsaved, waiters := s.unsaved, s.waiters
	s.unsaved, s.waiters = nil, nil
	s.mu.Unlock()

	var record log.Record
	record.Essential()
	done, changed := make(chan error, 1), false
	s.gate.RLock()
	for _, sub := range unsaved {
		changed = sub.addChanges(&record) || changed
	}
	if changed {
		s.Submit(&record, func(err error) { done <- err })
	} else {
		done <- nil
	}
	s.gate.RUnlock()

	err := <-done
	if err != nil {
		for _, sub := range unsaved {
			sub.saveFailed()
		}
	}
	for _, waiter := range waiters {
		waiter(err)
	}
	return err
}

// resolveDoubt tells the subscriptions of any entries that the shard found when it replayed its journal.
func (s *shard) resolveDoubt(ctx context.Context) error {
	s.mu.Lock()
	doubtful := s.doubtful
	s.doubtful = false
	s.mu.Unlock()
	if !doubtful {
		return nil
	}
	for _, t := range s.broker.loadedTopics() {
		if t.shard != s {
			continue
		}
		bounds, err := s.Bounds(ctx, t.id)
		if err != nil {
			s.appendFailed(fault.Unavailable)
			return err
		}
		t.grow(bounds.End)
	}
	return nil
}
