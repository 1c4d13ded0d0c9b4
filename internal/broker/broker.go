// Package broker owns topics: which exist, writing and reading them, their subscriptions, and how long their
// messages are kept. All of that lives in the state of the topic's shard (docs/formats/broker-state.md).
// A topic is in memory only while something refers to it, and has no goroutine or file of its own.
//
// Locks are taken in this order: a key of Broker.busy, Topic.admin, shard.gate, Topic.mu, subscription.mu,
// then Feed.mu or shard.mu. Only the first three are ever held while waiting for the log.
package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// Position is the offset of an entry in its topic.
type Position = uint64

var errClosed = fault.Unavailable.Errorf("the server is stopping")

// Config is what a Broker needs. Only Shards is required.
type Config struct {
	Shards  *log.Shards
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Now     func() time.Time
}

// Broker serves the topics of a set of shards. It is the catalog's controller for topics.
type Broker struct {
	logs    *log.Shards
	shards  map[*log.Shard]*shard
	logger  *slog.Logger
	now     func() time.Time
	metrics metrics

	busy keyedLock // by state key, around reading a key and then writing it

	mu          sync.Mutex
	loaded      map[spec.Name]weak.Pointer[Topic]
	lastCreated int64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open starts a broker. It reads nothing until a topic is used.
func Open(ctx context.Context, config Config) (*Broker, error) {
	b := &Broker{
		logs: config.Shards, logger: config.Logger, now: config.Now, metrics: newMetrics(config.Metrics),
		shards: map[*log.Shard]*shard{}, loaded: map[spec.Name]weak.Pointer[Topic]{},
	}
	if b.logger == nil {
		b.logger = slog.New(slog.DiscardHandler)
	}
	if b.now == nil {
		b.now = time.Now
	}
	for _, s := range b.logs.All() {
		b.shards[s] = newShard(b, s)
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, s := range b.shards {
		b.workers.Go(func() { s.run(ctx) })
	}
	b.workers.Go(func() { b.sweepRegularly(ctx) })
	return b, nil
}

// Close stores every acknowledgement taken so far. Call it after the gateways stop and before the shards do.
func (b *Broker) Close() error {
	b.stop()
	b.workers.Wait()
	var errs []error
	for _, s := range b.shards {
		errs = append(errs, s.close())
	}
	return errors.Join(errs...)
}

func (b *Broker) shardOf(name spec.Name) *shard { return b.shards[b.logs.For(name)] }

type metrics struct {
	messagesIn, bytesIn, messagesOut, bytesOut prometheus.Counter
	producers, consumers                       prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registerer).NewCounter(prometheus.CounterOpts{Name: "weir_broker_" + name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registerer).NewGauge(prometheus.GaugeOpts{Name: "weir_broker_" + name, Help: help})
	}
	return metrics{
		messagesIn:  counter("stored_messages_total", "Messages made durable in topics."),
		bytesIn:     counter("stored_bytes_total", "Bytes of entries made durable in topics."),
		messagesOut: counter("delivered_messages_total", "Messages sent to subscriptions' consumers."),
		bytesOut:    counter("delivered_bytes_total", "Bytes of entries sent to subscriptions' consumers."),
		producers:   gauge("producers", "Connected producers."),
		consumers:   gauge("consumers", "Connected consumers."),
	}
}

// keyedLock is a mutex for each string. The zero value is ready.
type keyedLock struct{ held sync.Map }

func (k *keyedLock) lock(ctx context.Context, key string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		other, taken := k.held.LoadOrStore(key, released)
		if !taken {
			return func() { k.held.Delete(key); close(released) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// signal wakes whoever waits on a channel with room for one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
