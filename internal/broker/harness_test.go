package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const day = 24 * time.Hour

var (
	ctx     = context.Background()
	flights = spec.DefaultNamespace.Name("flights")
)

// machine is a broker with a disk and a clock of its own.
type machine struct {
	*Broker
	t      logtest.TB
	fs     *storetest.MemFS
	count  int
	clock  atomic.Int64
	stores store.Stores
}

func newMachine(t logtest.TB, seed uint64, shards int) *machine {
	m := &machine{t: t, fs: storetest.NewMemFS(seed), count: shards}
	m.clock.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	m.start()
	t.Cleanup(func() { _ = m.halt() })
	return m
}

func (m *machine) check(err error) {
	if m.t.Helper(); err != nil {
		m.t.Fatalf("%v", err)
	}
}

func (m *machine) fails(err, kind error) {
	if m.t.Helper(); !errors.Is(err, kind) {
		m.t.Fatalf("the error is %v, want %v", err, kind)
	}
}

func (m *machine) start() {
	now := func() time.Time { return time.UnixMilli(m.clock.Load()) }
	var err error
	m.stores, err = local.Open(m.fs, "data", local.SmallOptions())
	m.check(err)
	config := logtest.Config(m.stores, m.count)
	config.Now = now
	shards, err := log.Open(ctx, config)
	m.check(err)
	m.Broker, err = Open(ctx, Config{Shards: shards, Now: now})
	m.check(err)
}

func (m *machine) halt() error { return errors.Join(m.Close(), m.logs.Close(), m.stores.Close()) }

func (m *machine) restart() {
	m.check(m.halt())
	m.start()
}

func (m *machine) cutPower() {
	m.fs = m.fs.PowerCut()
	_ = m.halt()
	m.start()
}

// pass lets time go by and applies retention.
func (m *machine) pass(d time.Duration) {
	m.clock.Add(d.Milliseconds())
	m.check(m.Sweep(ctx))
}

func (m *machine) topic(name spec.Name) *Topic {
	t, err := m.EnsureTopic(ctx, name, TopicOptions{})
	m.check(err)
	return t
}

func entryOf(payloads ...string) []byte {
	batches := message.Batches{Producer: "test", PublishTime: 1}
	for _, payload := range payloads {
		batches.Add(&message.Message{Payload: []byte(payload)})
	}
	return batches.Take()[0]
}

// write stores an entry for each payload.
func (m *machine) write(name spec.Name, payloads ...string) {
	var w Write
	for _, payload := range payloads {
		w.Entries = append(w.Entries, entryOf(payload))
	}
	m.check(m.topic(name).Write(ctx, w))
}

// contents reads all that a topic keeps.
func (m *machine) contents(name spec.Name) (payloads []string) {
	t := m.topic(name)
	bounds, err := t.Bounds(ctx)
	m.check(err)
	reader := t.NewReader(bounds.Start)
	defer reader.Close()
	for reader.Position() < bounds.End {
		messages, err := reader.Read(ctx, 4<<10)
		m.check(err)
		for _, message := range messages {
			payloads = append(payloads, string(message.Payload))
		}
	}
	return payloads
}

func (m *machine) status(name spec.Name) Status {
	status, err := m.topic(name).Status(ctx)
	m.check(err)
	return status
}

// keys lists all of the broker's state.
func (m *machine) keys() (keys []string) {
	for _, shard := range m.logs.All() {
		m.check(shard.Scan(ctx, "b/", func(key string, _ []byte) bool {
			keys = append(keys, key)
			return true
		}))
	}
	return keys
}

type testConsumer struct {
	*Consumer
	m       *machine
	feed    *Feed
	wake    chan struct{}
	evicted atomic.Bool
}

func (m *machine) subscribe(name spec.Name, subscription SubscriptionOptions, shared bool) *testConsumer {
	c := &testConsumer{m: m, wake: make(chan struct{}, 1)}
	c.feed = NewFeed(c.wake)
	var err error
	c.Consumer, err = m.topic(name).Subscribe(ctx, ConsumerOptions{
		Client: Client{Name: "c"}, Subscription: subscription, Shared: shared, Feed: c.feed, Evicted: func() { c.evicted.Store(true) },
	})
	m.check(err)
	return c
}

func durable(name string) SubscriptionOptions { return SubscriptionOptions{Name: name, Durable: true} }

// take grants permits and returns the positions that are delivered without waiting.
func (c *testConsumer) take(permits uint32) (positions []Position) {
	c.Flow(permits)
	for len(c.feed.Ready(nil)) > 0 {
		deliveries, _, err := c.Pull(ctx)
		c.m.check(err)
		for _, delivery := range deliveries {
			positions = append(positions, delivery.Offset)
		}
	}
	return positions
}

func (c *testConsumer) acknowledge(positions ...Position) {
	for _, position := range positions {
		c.m.check(c.Acknowledge([]Ack{{Offset: position}}))
	}
}

func (c *testConsumer) save() error {
	done := make(chan error, 1)
	c.AfterSave(func(err error) { done <- err })
	return <-done
}

func numbers(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func equal[T any](t logtest.TB, got, want T) {
	if t.Helper(); fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
