package broker

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"weir/internal/broker/dispatch"
	"weir/internal/fault"
	"weir/internal/log"
)

// maxPullBytes bounds what a consumer reads at once, and so the memory that a connection needs for all of them.
const maxPullBytes = 1 << 20

var errEvicted = fault.Unavailable.Errorf("the consumer was disconnected from its subscription; subscribe again")

type (
	// Ack acknowledges an entry, or some of the messages in it.
	Ack = dispatch.Ack
	// Delivery is an entry on its way to a consumer.
	Delivery = dispatch.Delivery
)

// Feed gathers the consumers that one goroutine serves, which are usually those of one connection.
// That goroutine waits to be woken, asks which are Ready, and calls Pull on each.
type Feed struct {
	wake chan<- struct{}

	mu    sync.Mutex
	ready []*Consumer

	buffer     log.ReadBuffer
	deliveries []Delivery
}

// NewFeed returns a feed that sends on wake, without blocking, when a consumer becomes ready.
func NewFeed(wake chan<- struct{}) *Feed { return &Feed{wake: wake} }

// Ready appends the consumers that have something to pull. Each must then be pulled once.
func (f *Feed) Ready(dst []*Consumer) []*Consumer {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.ready {
		c.ready = false
	}
	dst = append(dst, f.ready...)
	clear(f.ready)
	f.ready = f.ready[:0]
	return dst
}

func (f *Feed) add(c *Consumer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !c.ready {
		c.ready, f.ready = true, append(f.ready, c)
		signal(f.wake)
	}
}

// ConsumerOptions describes a consumer.
type ConsumerOptions struct {
	Client       Client
	Subscription SubscriptionOptions
	// Shared lets other Shared consumers take a part of the messages. Otherwise the consumer must be the only one.
	Shared bool
	// Epoch marks deliveries until a redelivery raises it, so that a client can tell those that it has given up.
	Epoch uint64
	Feed  *Feed
	// Evicted is called if the subscription is moved or removed under the consumer, which then gets nothing more
	// and must still be closed. It must not block or call the broker.
	Evicted func()
	// Tag is the caller's own.
	Tag any
}

// Consumer takes a subscription's messages.
type Consumer struct {
	subscription *subscription
	options      ConsumerOptions
	ready        bool // guarded by the feed's lock
	entrySize    int  // as last seen by Pull

	// Guarded by the subscription's lock.
	member   dispatch.Member
	attached bool
	epoch    uint64
}

// Subscribe adds a consumer to a subscription, which it creates if need be. A busy one is fault.Conflict.
func (t *Topic) Subscribe(ctx context.Context, options ConsumerOptions) (*Consumer, error) {
	if len(options.Client.Name) > maxLabelLength {
		return nil, checkLabel("consumer", options.Client.Name)
	}
	t.admin.Lock()
	defer t.admin.Unlock()
	s, err := t.ensureSubscription(ctx, options.Subscription)
	if err != nil {
		return nil, err
	}
	c := &Consumer{subscription: s, options: options, attached: true, epoch: options.Epoch, entrySize: maxPullBytes}
	c.member.Wake = func() { options.Feed.add(c) }
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dispatcher.Join(&c.member, options.Shared) {
		holder := s.consumers[0].options.Client
		return nil, fault.Conflict.Errorf("the subscription %q is in use as %s by the consumer %q at %s",
			s.name, typeName(s.dispatcher.Shared()), holder.Name, holder.Address)
	}
	s.consumers = append(s.consumers, c)
	if !s.durable {
		s.keepOpenFor(c)
	}
	t.broker.metrics.consumers.Inc()
	return c, nil
}

// Topic is the topic that the consumer reads.
func (c *Consumer) Topic() *Topic { return c.subscription.topic }

// Tag returns what the consumer's options gave.
func (c *Consumer) Tag() any { return c.options.Tag }

// Floor is the first position that the subscription has not acknowledged.
func (c *Consumer) Floor() Position { return c.subscription.floor() }

// change runs an operation on the dispatcher, unless the consumer has been evicted or closed.
func (c *Consumer) change(operation func(*dispatch.Dispatcher)) error {
	s := c.subscription
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.attached {
		return errEvicted
	}
	operation(s.dispatcher)
	s.saveSoon()
	return nil
}

// Flow asks for more messages.
func (c *Consumer) Flow(permits uint32) {
	_ = c.change(func(d *dispatch.Dispatcher) { d.Flow(&c.member, permits) }) // an evicted consumer gets none
}

// Pull returns the consumer's next entries and their epoch, valid until the next Pull of any consumer of its feed.
// After an error the consumer gets nothing more, and should be closed.
func (c *Consumer) Pull(ctx context.Context) (deliveries []Delivery, epoch uint64, err error) {
	var claim dispatch.Span
	_ = c.change(func(d *dispatch.Dispatcher) { claim = d.Claim(&c.member) }) // an evicted consumer has none
	if claim.Len() == 0 {
		return nil, 0, nil
	}
	t, feed := c.Topic(), c.options.Feed
	entries, err := t.shard.Read(ctx, t.id, claim.From, int(min(claim.Len()*uint64(c.entrySize), maxPullBytes)), &feed.buffer)

	s := c.subscription
	s.mu.Lock()
	if err != nil {
		// If the consumer was evicted meanwhile, it has been told, and its claim may rightly be gone.
		if !s.detach(c) {
			err = nil
		}
		s.mu.Unlock()
		return nil, 0, err
	}
	feed.deliveries, epoch = s.dispatcher.Deliver(feed.deliveries[:0], &c.member, entries), c.epoch
	s.mu.Unlock()

	var messages, size int
	for i := range feed.deliveries {
		messages, size = messages+int(feed.deliveries[i].Count), size+len(feed.deliveries[i].Data)
	}
	if size > 0 {
		const slack = 32
		c.entrySize = size/len(feed.deliveries)*9/8 + slack
	}
	t.broker.metrics.messagesOut.Add(float64(messages))
	t.broker.metrics.bytesOut.Add(float64(size))
	return feed.deliveries, epoch, nil
}

// Acknowledge takes entries one by one. It is stored a moment later; see AfterSave.
func (c *Consumer) Acknowledge(acks []Ack) error {
	return c.change(func(d *dispatch.Dispatcher) {
		for _, ack := range acks {
			d.Acknowledge(&c.member, ack)
		}
	})
}

// AcknowledgeThrough takes an entry and all before it. A Shared subscription ignores it.
func (c *Consumer) AcknowledgeThrough(ack Ack) error {
	return c.change(func(d *dispatch.Dispatcher) { d.AcknowledgeThrough(&c.member, ack) })
}

// AfterSave calls done once the acknowledgements so far are durable, or have failed to be. done must not block.
func (c *Consumer) AfterSave(done func(error)) {
	if !c.subscription.durable {
		done(nil)
		return
	}
	c.Topic().shard.afterSave(done)
}

// Redeliver has those of the entries that the consumer holds sent again, or if positions is nil, all that it holds.
// An exclusive subscription always sends all again. Later deliveries have at least the given epoch.
func (c *Consumer) Redeliver(positions []Position, epoch uint64) {
	_ = c.change(func(d *dispatch.Dispatcher) { // an evicted consumer holds nothing
		if c.epoch = max(c.epoch, epoch); positions == nil {
			d.RedeliverAll(&c.member)
		} else {
			d.Redeliver(&c.member, positions)
		}
	})
}

// Seek evicts every consumer of the subscription, and durably moves it to the nearest position that the topic has.
// If remaining is not empty, only those messages of the entry there are unacknowledged.
func (c *Consumer) Seek(ctx context.Context, to Position, remaining []uint64) error {
	s := c.subscription
	s.topic.admin.Lock()
	defer s.topic.admin.Unlock()
	bounds, err := s.topic.Bounds(ctx)
	if err != nil {
		return err
	}
	err = c.change(func(d *dispatch.Dispatcher) {
		s.evictAll()
		if d.Seek(clamp(to, bounds)); len(remaining) > 0 {
			d.Acknowledge(&c.member, Ack{Offset: to, Remaining: remaining})
		}
	})
	if err != nil {
		return err
	}
	return s.saveNow()
}

// Unsubscribe deletes the subscription. Unless forced, that is fault.Conflict while it has other consumers.
func (c *Consumer) Unsubscribe(force bool) error {
	s := c.subscription
	s.topic.admin.Lock()
	defer s.topic.admin.Unlock()
	var busy error
	err := c.change(func(*dispatch.Dispatcher) {
		if len(s.consumers) > 1 && !force {
			busy = fault.Conflict.Errorf("the subscription %q has other consumers; close them first, or force it", s.name)
			return
		}
		s.detach(c)
	})
	if err := cmp.Or(err, busy); err != nil {
		return err
	}
	if s.discard(); !s.durable {
		return nil
	}
	var record log.Record
	record.Essential()
	record.Delete(s.key())
	record.DeletePrefix(cursorPrefix(s.topic, s.id))
	if err = s.topic.commit(&record); err != nil {
		c.options.Evicted()
	}
	return err
}

// Close gives what the consumer has not acknowledged back to its subscription.
func (c *Consumer) Close() {
	s := c.subscription
	s.mu.Lock()
	s.detach(c)
	s.mu.Unlock()
	if s.durable {
		return
	}
	s.topic.admin.Lock()
	defer s.topic.admin.Unlock()
	if i := slices.Index(s.open, c); i >= 0 {
		if s.open = slices.Delete(s.open, i, i+1); len(s.open) == 0 {
			s.discard()
		}
	}
}
