package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// Topic is one life of a topic. Once that is deleted its methods fail with fault.NotFound, even if the name is reused.
type Topic struct {
	broker     *Broker
	shard      *shard
	name       spec.Name
	id         log.ID
	prefix     string
	descriptor atomic.Pointer[descriptor]
	deleted    atomic.Bool

	// admin orders trimming and deleting with whatever sets a position that must then exist.
	admin sync.Mutex

	mu            sync.Mutex
	end           atomic.Uint64            // what the subscriptions have been told; written under mu
	subscriptions map[string]*subscription // those that are loaded; changed under admin too
	producers     map[string]*Producer
}

// Name is the topic's full name.
func (t *Topic) Name() spec.Name { return t.name }

// ID tells this topic from any other, of the same name or not. It is the id of its log.
func (t *Topic) ID() log.ID { return t.id }

// Shard is where the topic lives.
func (t *Topic) Shard() *log.Shard { return t.shard.Shard }

// Created is when the topic was created, in Unix milliseconds. It is later for each topic of the same name.
func (t *Topic) Created() int64 { return t.descriptor.Load().Created }

// Columns says how SQL reads the topic's messages. It is empty if nobody has said, and must not be changed.
func (t *Topic) Columns() spec.Columns {
	d := t.descriptor.Load()
	return d.columnsUnder(d.Declared)
}

// columnsUnder is the topic's columns if it has this manifest, which may be nil.
func (d *descriptor) columnsUnder(declared *spec.Topic) spec.Columns {
	if declared != nil && len(declared.Columns) > 0 {
		return declared.Columns
	}
	return d.Defaults.Columns
}

// Bounds returns the positions that the topic has now.
func (t *Topic) Bounds(ctx context.Context) (log.Bounds, error) {
	bounds, err := t.shard.Bounds(ctx, t.id)
	return bounds, t.unlessDeleted(err)
}

// unlessDeleted passes on the outcome of a read, which means nothing if the topic went meanwhile.
func (t *Topic) unlessDeleted(err error) error {
	if t.deleted.Load() {
		return fault.NotFound.Errorf("the topic %q was deleted", t.name.Local)
	}
	return err
}

// commit makes a record durable, unless the topic is deleted.
func (t *Topic) commit(record *log.Record) error {
	done := make(chan error, 1)
	t.shard.gate.RLock()
	if err := t.unlessDeleted(nil); err != nil {
		done <- err
	} else {
		t.shard.Submit(record, func(err error) { done <- err })
	}
	t.shard.gate.RUnlock()
	return <-done
}

// grow tells the subscriptions that the topic has entries up to end.
func (t *Topic) grow(end Position) {
	if end <= t.end.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end.Store(max(end, t.end.Load()))
	for _, s := range t.subscriptions {
		s.grow(end)
	}
}

func (t *Topic) loadedSubscriptions() []*subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.subscriptions))
}
