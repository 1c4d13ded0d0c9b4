package traffic

import (
	"context"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
)

// GoClient is the [Driver] that uses pulsar-client-go, with one client for producers and one for consumers.
// A shape with a Rate must have one topic.
type GoClient struct {
	progress
	shape     Shape
	out, in   pulsar.Client
	producers []pulsar.Producer
	entries   uint64 // sent so far
	stop      context.CancelFunc
	receivers sync.WaitGroup
}

// Connect returns a silent pulsar-client-go client of host:port.
func Connect(address string) (pulsar.Client, error) {
	return pulsar.NewClient(pulsar.ClientOptions{
		URL: "pulsar://" + address, Logger: log.DefaultNopLogger(), OperationTimeout: patience,
	})
}

// NewGoClient connects to host:port and opens new topics whose names start with prefix.
func NewGoClient(ctx context.Context, address, prefix string, shape Shape) (Driver, error) {
	in, err := Connect(address)
	if err != nil {
		return nil, err
	}
	out, err := Connect(address)
	if err != nil {
		in.Close()
		return nil, err
	}
	g := &GoClient{progress: newProgress(), shape: shape, in: in, out: out}
	ctx, g.stop = context.WithCancel(ctx)
	for topic := range shape.Topics {
		if err := g.open(ctx, topic, topicName(prefix, topic)); err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

func (g *GoClient) open(ctx context.Context, topic int, name string) error {
	options := pulsar.ConsumerOptions{Topic: name, SubscriptionName: subscription, ReceiverQueueSize: receiverQueue}
	if g.shape.Shared {
		options.Type = pulsar.Shared
	}
	consumer, err := g.in.Subscribe(options)
	if err != nil {
		return err
	}
	g.receivers.Go(func() { g.fail(g.receive(ctx, topic, consumer)) })
	producer, err := g.out.CreateProducer(pulsar.ProducerOptions{
		Topic:               name,
		DisableBatching:     g.shape.Batch == 0,
		BatchingMaxMessages: uint(g.shape.Batch),
		BatchingMaxSize:     1 << 20,
		// The client closes a full batch only when the next message comes or this timer fires.
		BatchingMaxPublishDelay: time.Millisecond,
		MaxPendingMessages:      g.shape.InFlight * g.shape.entryMessages(),
	})
	g.producers = append(g.producers, producer)
	return err
}

func (g *GoClient) receive(ctx context.Context, topic int, consumer pulsar.Consumer) error {
	for number := uint64(0); ; number++ {
		received, err := consumer.Receive(ctx)
		if err != nil {
			return err
		}
		sent, err := checkPayload(received.Payload(), topic, number, g.shape.Size)
		if err != nil {
			return err
		}
		if g.shape.Rate > 0 {
			g.latencies = append(g.latencies, time.Since(epoch)-sent)
		}
		if err := consumer.Ack(received); err != nil {
			return err
		}
		g.deliveries.add(1)
	}
}

// Round sends until the limit, and returns once everything has arrived.
func (g *GoClient) Round(ctx context.Context, limit Limit) (Result, error) {
	receipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil {
			g.fail(err)
			return
		}
		g.receipts.add(1)
	}
	return g.round(ctx, g.shape, limit, func(int) (int, error) {
		topics, count, now := uint64(g.shape.Topics), uint64(g.shape.entryMessages()), time.Since(epoch)
		topic, first := int(g.entries%topics), g.entries/topics*count
		for i := range count {
			payload := appendPayload(make([]byte, 0, g.shape.Size), topic, first+i, g.shape.Size, now)
			g.producers[topic].SendAsync(ctx, &pulsar.ProducerMessage{Payload: payload}, receipt)
		}
		g.entries++
		return 1, nil
	})
}

// Close disconnects.
func (g *GoClient) Close() {
	g.stop()
	g.receivers.Wait()
	g.out.Close()
	g.in.Close()
}
