//go:build interop

package interop

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

var compressions = map[string]pulsar.CompressionType{
	"none": pulsar.NoCompression, "lz4": pulsar.LZ4, "zlib": pulsar.ZLib, "zstd": pulsar.ZSTD, "snappy": pulsar.SNAPPY,
}

// encodedEvents is the number of events in each topic of eachEncoding.
const encodedEvents = 120

// eachEncoding visits every compression, batched and not, with the name of a topic for it.
func eachEncoding(visit func(options pulsar.ProducerOptions)) {
	for name, compression := range compressions {
		visit(pulsar.ProducerOptions{Topic: name + "_batched", CompressionType: compression, BatchingMaxMessages: 50})
		visit(pulsar.ProducerOptions{Topic: name + "_single", CompressionType: compression, DisableBatching: true})
	}
}

func TestGoLooksUpEveryFormOfName(t *testing.T) {
	c := serve(t).connect()
	const full = "persistent://public/default/t"
	for n, name := range []string{"t", "public/default/t", full} {
		c.sendAsync(c.producer(pulsar.ProducerOptions{Topic: name}), n, n+1)()
	}
	c.expectLabelled(c.readAll("t"), 3)
	if partitions, err := c.TopicPartitions("t"); err != nil || !slices.Equal(partitions, []string{full}) {
		t.Errorf("partitions %v, %v", partitions, err)
	}
	c.expectLabelled(c.receive(c.subscribe(pulsar.ConsumerOptions{TopicsPattern: "persistent://public/default/t.*"}), 3), 3)
}

func TestGoEncodings(t *testing.T) {
	c := serve(t).connect()
	eachEncoding(func(options pulsar.ProducerOptions) {
		consumer := c.subscribe(pulsar.ConsumerOptions{Topic: options.Topic})
		ids := c.sendAsync(c.producer(options), 0, encodedEvents)()
		messages := c.receive(consumer, encodedEvents)
		c.expectLabelled(messages, encodedEvents)
		for n, message := range messages {
			if got := message.ID(); got.LedgerID() != ids[n].LedgerID() || got.EntryID() != ids[n].EntryID() {
				t.Fatalf("%s: message %d was sent as %v and came as %v", options.Topic, n, ids[n], got)
			}
		}
		c.expectStored(options.Topic, encodedEvents)
	})
}

func TestGoSendsEmptyAndLargeMessages(t *testing.T) {
	c := serve(t).connect()
	producer, consumer := c.producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true}), c.subscribe(pulsar.ConsumerOptions{Topic: "t"})
	for _, size := range []int{0, 5<<20 - 100, 1} {
		payload := make([]byte, size)
		rand.Read(payload)
		// The client discards an unbatched message that has neither payload nor properties.
		_, err := producer.Send(c.ctx, &pulsar.ProducerMessage{Payload: payload, Properties: map[string]string{"a": "b"}})
		c.must(err)
		if got := c.receive(consumer, 1)[0].Payload(); !bytes.Equal(got, payload) {
			t.Errorf("a message of %d bytes came altered, with %d", size, len(got))
		}
	}
	_, err := producer.Send(c.ctx, &pulsar.ProducerMessage{Payload: make([]byte, 5<<20+1)})
	c.expectError(err, "MaxMessageSize")
}

func TestGoReadsWhatWeirProduced(t *testing.T) {
	c := serve(t).connect()
	c.cli(events(0, 20_000), "produce", "t")
	expectEqual(t, "consumer", payloads(c.receive(c.subscribe(pulsar.ConsumerOptions{Topic: "t"}), 20_000)), events(0, 20_000))
	expectEqual(t, "reader", payloads(c.readAll("t")), events(0, 20_000))
}

func TestGoExclusiveHasOneConsumer(t *testing.T) {
	c := serve(t).connect()
	c.fill("t", 10, 0)
	first := c.subscribe(pulsar.ConsumerOptions{Topic: "t"})
	_, err := c.connect().Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})
	c.expectError(err, "ConsumerBusy")
	c.must(first.AckCumulative(c.receive(first, 10)[3]))
	first.Close()
	second := c.subscribe(pulsar.ConsumerOptions{Topic: "t"})
	expectEqual(t, "second consumer", payloads(c.receive(second, 6)), events(4, 10))
	c.must(second.Unsubscribe())
	c.expectLabelled(c.receive(c.subscribe(pulsar.ConsumerOptions{Topic: "t"}), 10), 10)
}

func TestGoSharedSplitsMessagesAndHandsOnTheUnacknowledged(t *testing.T) {
	c := serve(t).connect()
	options := pulsar.ConsumerOptions{Topic: "t", Type: pulsar.Shared, ReceiverQueueSize: 10}
	leaving, staying := c.connect().subscribe(options), c.subscribe(options)
	c.fill("t", 500, 0)
	done := c.receive(leaving, 100)[:50]
	for _, message := range done {
		c.must(leaving.Ack(message))
	}
	done = append(done, c.receive(staying, 100)...)
	leaving.Close()
	got, want := payloads(append(done, c.receive(staying, 350)...)), events(0, 500)
	slices.Sort(got)
	slices.Sort(want)
	expectEqual(t, "both consumers", got, want)
}

func TestGoReaders(t *testing.T) {
	c := serve(t).connect()
	for _, batch := range []uint{0, 10} {
		topic := fmt.Sprint("t", batch)
		expectEqual(t, "empty topic", payloads(c.readAll(topic)), nil)
		ids := c.fill(topic, 50, batch)
		from := func(id pulsar.MessageID, inclusive bool) pulsar.Reader {
			return c.reader(pulsar.ReaderOptions{Topic: topic, StartMessageID: id, StartMessageIDInclusive: inclusive})
		}
		expectEqual(t, "from the earliest", payloads(c.readAll(topic)), events(0, 50))
		expectEqual(t, "after an id", payloads(c.drain(from(ids[23], false))), events(24, 50))
		expectEqual(t, "from an id", payloads(c.drain(from(ids[23], true))), events(23, 50))
		expectEqual(t, "after the last id", payloads(c.drain(from(ids[49], false))), nil)
		expectEqual(t, "from the latest", payloads(c.drain(from(pulsar.LatestMessageID(), true))), events(49, 50))

		latest := from(pulsar.LatestMessageID(), false)
		expectEqual(t, "after the latest", payloads(c.drain(latest)), nil)
		c.sendAsync(c.producer(pulsar.ProducerOptions{Topic: topic}), 50, 51)()
		message, err := latest.Next(c.ctx)
		c.must(err)
		expectEqual(t, "a later message", payloads([]pulsar.Message{message}), events(50, 51))
	}
}

func TestGoReceiverQueuesSmallerThanABatch(t *testing.T) {
	c := serve(t).connect()
	for _, kind := range []pulsar.SubscriptionType{pulsar.Exclusive, pulsar.Shared} {
		topic := fmt.Sprint("t", kind)
		c.fill(topic, 300, 40)
		c.expectLabelled(c.receive(c.subscribe(pulsar.ConsumerOptions{Topic: topic, Type: kind, ReceiverQueueSize: 1}), 300), 300)
	}
	c.fill("single", 20, 0)
	c.expectLabelled(c.receive(c.subscribe(pulsar.ConsumerOptions{Topic: "single", EnableZeroQueueConsumer: true}), 20), 20)
}

func TestGoAcknowledgementsSurvive(t *testing.T) {
	for name, test := range map[string]struct {
		batch   uint
		options pulsar.ConsumerOptions
		end     func(*server)
	}{
		"a restart":                 {0, pulsar.ConsumerOptions{}, (*server).restart},
		"a restart, when shared":    {0, pulsar.ConsumerOptions{Type: pulsar.Shared}, (*server).restart},
		"a restart, within a batch": {10, pulsar.ConsumerOptions{EnableBatchIndexAcknowledgment: true}, (*server).restart},
		"a kill, once answered":     {0, pulsar.ConsumerOptions{AckWithResponse: true}, (*server).crash},
	} {
		t.Run(name, func(t *testing.T) {
			c := serve(t).connect()
			c.fill("t", 60, test.batch)
			test.options.Topic = "t"
			consumer := c.subscribe(test.options)
			var left []string
			for n, message := range c.receive(consumer, 60) {
				if n%3 == 2 {
					left = append(left, event(n))
				} else {
					c.must(consumer.Ack(message))
				}
			}
			c.Close()
			test.end(c.server)
			c = c.connect()
			expectEqual(t, "afterwards", payloads(c.receive(c.subscribe(test.options), len(left))), left)
		})
	}
}

func TestGoNegativeAcknowledgementsLeadToTheDeadLetterTopic(t *testing.T) {
	c := serve(t).connect()
	c.fill("t", 3, 0)
	consumer := c.subscribe(pulsar.ConsumerOptions{
		Topic: "t", Type: pulsar.Shared, NackRedeliveryDelay: 10 * time.Millisecond,
		DLQ: &pulsar.DLQPolicy{MaxDeliveries: 3, DeadLetterTopic: "dead"},
	})
	failing := c.receive(consumer, 3)[1]
	for count := uint32(1); count < 3; count++ {
		consumer.Nack(failing)
		if failing = c.receive(consumer, 1)[0]; string(failing.Payload()) != event(1) || failing.RedeliveryCount() != count {
			t.Fatalf("redelivery %d is %s, counted as %d", count, failing.Payload(), failing.RedeliveryCount())
		}
	}
	consumer.Nack(failing)
	expectEqual(t, "dead letters", payloads(c.receive(c.subscribe(pulsar.ConsumerOptions{Topic: "dead"}), 1)), events(1, 2))
}

func TestGoExclusiveRedeliversANegativeAcknowledgement(t *testing.T) {
	c := serve(t).connect()
	c.fill("t", 3, 0)
	consumer := c.subscribe(pulsar.ConsumerOptions{Topic: "t", NackRedeliveryDelay: 10 * time.Millisecond, AckWithResponse: true})
	messages := c.receive(consumer, 3)
	c.must(consumer.Ack(messages[0]))
	c.must(consumer.Ack(messages[2]))
	consumer.Nack(messages[1])
	expectEqual(t, "redelivered", payloads(c.receive(consumer, 1)), events(1, 2))
}

// A send whose receipt was lost is repeated by the client, so a message may be stored twice, but never lost.
func TestGoSendsAcrossKills(t *testing.T) {
	const kills, burst = 3, 5000
	c := serve(t).connect()
	producer := c.producer(pulsar.ProducerOptions{Topic: "t", BatchingMaxMessages: 20})
	var ids []pulsar.MessageID
	for kill := range kills {
		wait := c.sendAsync(producer, kill*burst, (kill+1)*burst)
		c.crash()
		ids = append(ids, wait()...)
	}
	place := func(id pulsar.MessageID) [3]int64 { return [3]int64{id.LedgerID(), id.EntryID(), int64(id.BatchIdx())} }
	stored, seen := map[[3]int64]string{}, map[string]bool{}
	var firsts []string
	for _, message := range c.readAll("t") {
		payload := string(message.Payload())
		if stored[place(message.ID())] = payload; !seen[payload] {
			seen[payload], firsts = true, append(firsts, payload)
		}
	}
	expectEqual(t, "without repeats", firsts, events(0, kills*burst))
	for n, id := range ids {
		if stored[place(id)] != event(n) {
			t.Fatalf("message %d was given the id %v, which holds %q", n, id, stored[place(id)])
		}
	}
}

func TestGoTokens(t *testing.T) {
	const private = "persistent://acme/shop/t"
	c := serve(t).connect()
	admin := c.connectWith(pulsar.ClientOptions{Authentication: pulsar.NewAuthenticationToken(c.Token)})
	admin.fill(private, 3, 0)
	admin.expectLabelled(admin.readAll(private), 3)

	_, err := c.CreateProducer(pulsar.ProducerOptions{Topic: private})
	c.expectError(err, "AuthorizationError")
	_, err = c.Subscribe(pulsar.ConsumerOptions{Topic: private, SubscriptionName: "s"})
	c.expectError(err, "AuthorizationError")
	// The client retries a refused connection until its operation times out.
	wrong := c.connectWith(pulsar.ClientOptions{Authentication: pulsar.NewAuthenticationToken("wrong"), OperationTimeout: time.Second})
	if _, err := wrong.CreateProducer(pulsar.ProducerOptions{Topic: "t"}); err == nil {
		t.Error("a wrong token was accepted")
	}
}

// An answer that the client took for a passing fault would show here as a time-out in place of the text.
func TestGoIsToldWhatIsNotSupported(t *testing.T) {
	c := serve(t).connect()
	subscribing := func(options pulsar.ConsumerOptions) error {
		options.Topic, options.SubscriptionName = "t", "s"
		_, err := c.Subscribe(options)
		return err
	}
	producing := func(options pulsar.ProducerOptions) error {
		_, err := c.CreateProducer(options)
		return err
	}
	sending := func(options pulsar.ProducerOptions, message pulsar.ProducerMessage) error {
		_, err := c.producer(options).Send(c.ctx, &message)
		return err
	}
	c.expectError(subscribing(pulsar.ConsumerOptions{Type: pulsar.Failover}), "Failover")
	c.expectError(subscribing(pulsar.ConsumerOptions{Type: pulsar.KeyShared}), "Key_Shared")
	c.expectError(subscribing(pulsar.ConsumerOptions{Schema: pulsar.NewStringSchema(nil)}), "schemas")
	c.expectError(producing(pulsar.ProducerOptions{Topic: "t", Schema: pulsar.NewStringSchema(nil)}), "schemas")
	c.expectError(producing(pulsar.ProducerOptions{Topic: "t", ProducerAccessMode: pulsar.ProducerAccessModeExclusive}), "access modes")
	c.expectError(producing(pulsar.ProducerOptions{Topic: "non-persistent://public/default/t"}), "non-persistent")
	c.expectError(sending(pulsar.ProducerOptions{Topic: "t"}, pulsar.ProducerMessage{Payload: []byte("later"), DeliverAfter: time.Hour}), "delayed")
	chunking := pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100}
	c.expectError(sending(chunking, pulsar.ProducerMessage{Payload: make([]byte, 1000)}), "chunked")

	c.fill("t", 3, 0)
	c.expectLabelled(c.readAll("t"), 3)
}
