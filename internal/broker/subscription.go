package broker

import (
	"context"
	"math"
	"slices"
	"sync"

	"weir/internal/broker/dispatch"
	"weir/internal/fault"
	"weir/internal/log"
)

// The ends of a topic, whatever positions it has.
const (
	Earliest Position = 0
	Latest   Position = math.MaxUint64
)

// SubscriptionOptions says which subscription is wanted, and how to create it if it is missing.
type SubscriptionOptions struct {
	Name string
	// Durable subscriptions are stored. Another lasts only until its last consumer is closed.
	Durable bool
	// Start is where a new subscription begins, or the nearest position that the topic has.
	Start Position
}

// subscription joins a dispatcher to a topic, its consumers and its stored cursor.
type subscription struct {
	topic   *Topic
	name    string
	id      uint64
	durable bool
	// open is the consumers that keep a non-durable subscription alive. An evicted one stays until it is closed or
	// comes back, so that a reader's cursor outlasts its seek. It is guarded by the topic's admin lock.
	open []*Consumer

	mu         sync.Mutex
	dispatcher *dispatch.Dispatcher
	consumers  []*Consumer
	queued     bool // it is on the shard's list to save
	discarded  bool
}

func (s *subscription) key() string { return s.topic.prefix + subscriptionKeys + s.name }

// EnsureSubscription creates a durable subscription that starts at the earliest message, unless it exists.
func (t *Topic) EnsureSubscription(ctx context.Context, name string) error {
	t.admin.Lock()
	defer t.admin.Unlock()
	_, err := t.ensureSubscription(ctx, SubscriptionOptions{Name: name, Durable: true, Start: Earliest})
	return err
}

// ensureSubscription needs admin.
func (t *Topic) ensureSubscription(ctx context.Context, options SubscriptionOptions) (*subscription, error) {
	if err := checkLabel("subscription", options.Name); err != nil {
		return nil, err
	}
	bounds, err := t.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	t.grow(bounds.End)
	s, err := t.findSubscription(ctx, options.Name)
	switch {
	case err != nil:
		return nil, err
	case s != nil && s.durable != options.Durable:
		return nil, fault.Invalid.Errorf("a durable and a non-durable subscription cannot both be named %q", options.Name)
	case s != nil:
		return s, nil
	}
	s = t.addSubscription(options.Name, uint64(t.shard.NewID()), options.Durable, dispatch.NewCursor(clamp(options.Start, bounds)))
	if err := s.saveNow(); err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// findSubscription returns nil if there is none. It needs admin.
func (t *Topic) findSubscription(ctx context.Context, name string) (*subscription, error) {
	if s := t.subscriptions[name]; s != nil {
		return s, nil
	}
	words, err := t.shard.getWords(ctx, t.prefix+subscriptionKeys+name, 2)
	if err != nil || words == nil {
		return nil, err
	}
	floor, id := words[0], words[1]
	cursor, err := loadCursor(ctx, t, id, floor)
	if err != nil {
		return nil, err
	}
	return t.addSubscription(name, id, true, cursor), nil
}

func (t *Topic) addSubscription(name string, id uint64, durable bool, cursor *dispatch.Cursor) *subscription {
	s := &subscription{topic: t, name: name, id: id, durable: durable, dispatcher: dispatch.New(cursor)}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.dispatcher.Grow(t.end.Load())
	if t.subscriptions == nil {
		t.subscriptions = map[string]*subscription{}
	}
	t.subscriptions[name] = s
	return s
}

// discard evicts the consumers and drops the subscription from memory, never to be saved again. It needs admin.
func (s *subscription) discard() {
	t := s.topic
	end := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.subscriptions[s.name] == s {
			delete(t.subscriptions, s.name)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.discarded = true
		s.evictAll()
	}
	if s.durable {
		t.shard.exclusively(end)
	} else {
		end()
	}
}

// detach takes a consumer out of the subscription and reports whether it was in. It needs mu.
func (s *subscription) detach(c *Consumer) bool {
	if !c.attached {
		return false
	}
	c.attached = false
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	s.dispatcher.Leave(&c.member)
	s.topic.broker.metrics.consumers.Dec()
	return true
}

// keepOpenFor gives a consumer the place of an evicted one of its name, whose connection may not be the same and may
// never close it. It needs admin and mu.
func (s *subscription) keepOpenFor(c *Consumer) {
	earlier := slices.IndexFunc(s.open, func(other *Consumer) bool {
		return !other.attached && other.options.Client.Name == c.options.Client.Name
	})
	if earlier >= 0 {
		s.open[earlier] = c
	} else {
		s.open = append(s.open, c)
	}
}

// evictAll needs mu.
func (s *subscription) evictAll() {
	for _, c := range slices.Clone(s.consumers) {
		s.detach(c)
		c.options.Evicted()
	}
}

func (s *subscription) grow(end Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatcher.Grow(end)
}

func (s *subscription) floor() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dispatcher.Cursor().Floor()
}

// saveSoon needs mu.
func (s *subscription) saveSoon() {
	if s.durable && !s.queued && s.dispatcher.Cursor().Changed() {
		s.queued = true
		s.topic.shard.saveSoon(s)
	}
}

func (s *subscription) saveNow() error {
	if !s.durable {
		return nil
	}
	s.mu.Lock()
	s.saveSoon()
	s.mu.Unlock()
	return s.topic.shard.saveNow()
}

// addChanges reports whether it added anything to the record. It needs the shard's gate.
func (s *subscription) addChanges(record *log.Record) bool {
	s.mu.Lock()
	s.queued = false
	if s.discarded {
		s.mu.Unlock()
		return false
	}
	changes := s.dispatcher.Cursor().TakeChanges()
	s.mu.Unlock()
	putCursor(record, s, changes)
	return true
}

func (s *subscription) saveFailed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatcher.Cursor().Unstored()
	s.saveSoon()
}
