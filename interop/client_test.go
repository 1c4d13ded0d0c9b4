//go:build interop

package interop

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
)

// client is pulsar-client-go, connected to a test's server. Its methods fail the test on any error.
type client struct {
	pulsar.Client
	*server
}

func (s *server) connect() client { return s.connectWith(pulsar.ClientOptions{}) }

func (s *server) connectWith(options pulsar.ClientOptions) client {
	s.t.Helper()
	options.URL, options.Logger = "pulsar://"+s.PulsarAddress, log.DefaultNopLogger()
	c, err := pulsar.NewClient(options)
	s.must(err)
	s.t.Cleanup(c.Close)
	return client{c, s}
}

func (c client) producer(options pulsar.ProducerOptions) pulsar.Producer {
	c.t.Helper()
	producer, err := c.CreateProducer(options)
	c.must(err)
	return producer
}

// subscribe takes the subscription "s", which starts at the earliest message.
func (c client) subscribe(options pulsar.ConsumerOptions) pulsar.Consumer {
	c.t.Helper()
	options.SubscriptionName, options.SubscriptionInitialPosition = "s", pulsar.SubscriptionPositionEarliest
	consumer, err := c.Subscribe(options)
	c.must(err)
	return consumer
}

func (c client) reader(options pulsar.ReaderOptions) pulsar.Reader {
	c.t.Helper()
	reader, err := c.CreateReader(options)
	c.must(err)
	c.t.Cleanup(reader.Close)
	return reader
}

// labelled is event n with the key, properties and event time that both clients give it.
func labelled(n int) *pulsar.ProducerMessage {
	return &pulsar.ProducerMessage{
		Payload: []byte(event(n)), Key: fmt.Sprint("key-", n), EventTime: time.UnixMilli(int64(1000 + n)),
		Properties: map[string]string{"n": strconv.Itoa(n), "place": "Zürich"},
	}
}

// sendAsync sends events from to to-1, and returns a function that waits for their ids.
func (c client) sendAsync(producer pulsar.Producer, from, to int) (wait func() []pulsar.MessageID) {
	ids, outcomes := make([]pulsar.MessageID, to-from), make(chan error, to-from)
	for i := range ids {
		producer.SendAsync(c.ctx, labelled(from+i), func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			ids[i] = id
			outcomes <- err
		})
	}
	return func() []pulsar.MessageID {
		c.t.Helper()
		for range ids {
			c.must(<-outcomes)
		}
		return ids
	}
}

// fill sends events 0 to count-1, in batches of the given size or, if that is 0, unbatched.
func (c client) fill(topic string, count int, batch uint) []pulsar.MessageID {
	c.t.Helper()
	producer := c.producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: batch == 0, BatchingMaxMessages: batch})
	defer producer.Close()
	return c.sendAsync(producer, 0, count)()
}

func (c client) receive(consumer pulsar.Consumer, count int) []pulsar.Message {
	c.t.Helper()
	messages := make([]pulsar.Message, count)
	for i := range messages {
		var err error
		if messages[i], err = consumer.Receive(c.ctx); err != nil {
			c.t.Fatalf("after %d messages of %d: %v", i, count, err)
		}
	}
	return messages
}

// drain reads for as long as the reader says that there is more.
func (c client) drain(reader pulsar.Reader) (messages []pulsar.Message) {
	c.t.Helper()
	for reader.HasNext() {
		message, err := reader.Next(c.ctx)
		c.must(err)
		messages = append(messages, message)
	}
	return messages
}

func (c client) readAll(topic string) []pulsar.Message {
	c.t.Helper()
	return c.drain(c.reader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID()}))
}

// expectLabelled checks that the messages are events 0 to count-1, with all that their producer set.
func (c client) expectLabelled(messages []pulsar.Message, count int) {
	c.t.Helper()
	expectEqual(c.t, "received", payloads(messages), events(0, count))
	for n, got := range messages {
		want := labelled(n)
		if got.Key() != want.Key || !maps.Equal(got.Properties(), want.Properties) || !got.EventTime().Equal(want.EventTime) {
			c.t.Fatalf("message %d has key %q, properties %v and event time %v", n, got.Key(), got.Properties(), got.EventTime())
		}
	}
}

func (c client) expectError(err error, text string) {
	c.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		c.t.Errorf("got %v, want an error that says %q", err, text)
	}
}

func payloads(messages []pulsar.Message) (texts []string) {
	for _, message := range messages {
		texts = append(texts, string(message.Payload()))
	}
	return texts
}
