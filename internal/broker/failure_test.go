package broker

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

func (m *machine) producer(publisher *Publisher, name spec.Name) *Producer {
	producer, err := publisher.NewProducer(m.topic(name), Client{})
	m.check(err)
	return producer
}

func receiptsOf(publisher *Publisher) (receipts []Receipt) {
	publisher.Drain()
	publisher.Receipts(func(receipt *Receipt) { receipts = append(receipts, *receipt) })
	return receipts
}

// failNextAppend makes the journal's next sync fail or, for an odd seed, the write before it.
func (m *machine) failNextAppend(seed uint64) {
	failing := []storetest.Op{storetest.OpSync, storetest.OpWrite}[seed%2]
	var failed atomic.Bool
	m.fs.Inject(func(op storetest.Op, path string) error {
		if op == failing && strings.Contains(path, "journal") && !failed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
}

func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	for seed := range uint64(8) {
		m := newMachine(t, seed, 1)
		consumer := m.subscribe(flights, durable("s"), false)
		publisher := NewPublisher(nil)
		unlucky, bystander := m.producer(publisher, flights), m.producer(publisher, spec.DefaultNamespace.Name("other"))
		m.failNextAppend(seed)
		unlucky.Publish(entryOf("first"), 1, Sequence{})
		m.fails(receiptsOf(publisher)[0].Err, fault.Unavailable)

		kept := m.contents(flights)
		unlucky.Publish(entryOf("after the gap"), 1, Sequence{})
		bystander.Publish(entryOf("unrelated"), 1, Sequence{})
		if receipts := receiptsOf(publisher); len(receipts) != 1 || receipts[0].Producer != bystander || receipts[0].Err != nil {
			t.Fatalf("the receipts are %+v, want only the bystander's", receipts)
		}
		equal(t, m.contents(flights), kept)
		// If the replay found the entry, the subscription must hear of it with no further write.
		for len(kept) > 0 && len(consumer.take(1)) == 0 {
			<-consumer.wake
		}
	}
}

func TestAcknowledgementsAreSavedAgainAfterAFailedSync(t *testing.T) {
	for seed := range uint64(8) {
		m := newMachine(t, seed, 1)
		m.write(flights, numbers(0, 300)...)
		consumer := m.subscribe(flights, durable("s"), true)
		all := consumer.take(300)
		m.failNextAppend(seed)
		consumer.Redeliver(nil, 0) // its counts make the record long enough to be torn
		consumer.acknowledge(0, 2)
		if consumer.save() != nil {
			_, err := m.topic(flights).Bounds(ctx) // waits for the replay
			m.check(errors.Join(err, consumer.save()))
		}
		m.cutPower()
		equal(t, m.subscribe(flights, durable("s"), true).take(300), append([]Position{1}, all[3:]...))
	}
}

func TestFullDiskRefusesOnlyWrites(t *testing.T) {
	m := newMachine(t, 1, 1)
	doomed := spec.DefaultNamespace.Name("doomed")
	m.write(doomed, "a")
	consumer := m.subscribe(flights, durable("s"), true)
	publisher := NewPublisher(nil)
	producer := m.producer(publisher, flights)
	m.fs.SetCapacity(m.fs.Used() + 200<<10)

	var accepted []string
	var refusal error
	for next := uint64(0); refusal == nil; {
		payloads := map[uint64]string{}
		for range 8 { // in flight together, and of sizes such that a later one might fit where an earlier did not
			payloads[next] = strconv.FormatUint(next, 10) + strings.Repeat(".", int(next%3)*2000)
			producer.Publish(entryOf(payloads[next]), 1, Sequence{First: next})
			publisher.Flush()
			next++
		}
		for _, receipt := range receiptsOf(publisher) {
			if refusal = receipt.Err; refusal == nil {
				accepted = append(accepted, payloads[receipt.Sequence.First])
			}
		}
	}
	m.fails(refusal, fault.Full)
	if !slices.Equal(m.contents(flights), accepted) {
		t.Fatal("the topic is not exactly what had receipts")
	}
	consumer.acknowledge(consumer.take(1 << 20)...)
	m.check(consumer.save())
	m.check(m.DeleteTopic(ctx, doomed))
	equal(t, len(m.subscribe(flights, durable("new"), true).take(1<<20)), len(accepted))

	m.fs.SetCapacity(0)
	for backoff := new(fault.Backoff); errors.Is(refusal, fault.Full); m.check(backoff.Wait(ctx)) {
		m.producer(publisher, flights).Publish(entryOf("resumed"), 1, Sequence{})
		refusal = receiptsOf(publisher)[0].Err
	}
	m.check(refusal)
	m.cutPower()
	equal(t, m.subscribe(flights, durable("s"), true).take(9), []Position{Position(len(accepted))})
}

// topicModel is what the clients of one topic have been told.
type topicModel struct {
	name      spec.Name
	published int               // its payloads are the numbers below this
	confirmed int               // and those below this have receipts
	acked     map[Position]bool // true once known to be durable
	consumers []*testConsumer
	producer  *Producer
}

type crashModel struct {
	m         *machine
	publisher *Publisher
	topics    []*topicModel
}

func (c *crashModel) topic(t *rapid.T) *topicModel {
	return rapid.SampledFrom(c.topics).Draw(t, "topic")
}

func (c *crashModel) consumer(t *rapid.T) (*topicModel, *testConsumer) {
	topic := c.topic(t)
	if len(topic.consumers) == 0 || len(topic.consumers) < 3 && rapid.Bool().Draw(t, "join") {
		topic.consumers = append(topic.consumers, c.m.subscribe(topic.name, durable("s"), true))
	}
	return topic, rapid.SampledFrom(topic.consumers).Draw(t, "consumer")
}

func (c *crashModel) publish(t *rapid.T) {
	for range rapid.IntRange(1, 3).Draw(t, "topics") {
		topic := c.topic(t)
		for range rapid.SampledFrom([]int{1, 5, 400}).Draw(t, "entries") {
			topic.producer.Publish(entryOf(strconv.Itoa(topic.published)), 1, Sequence{First: uint64(topic.published)})
			topic.published++
		}
		c.publisher.Flush()
	}
	for _, receipt := range receiptsOf(c.publisher) {
		if topic := receipt.Producer.Tag.(*topicModel); receipt.Err == nil {
			equal(t, [2]uint64{receipt.Position, receipt.Sequence.First}, [2]uint64{uint64(topic.confirmed), uint64(topic.confirmed)})
			topic.confirmed++
		} else if !c.m.fs.Down() {
			t.Fatal(receipt.Err)
		}
	}
}

func (c *crashModel) consume(t *rapid.T) {
	topic, consumer := c.consumer(t)
	every := rapid.Uint64Range(1, 4).Draw(t, "every")
	for _, position := range consumer.take(rapid.SampledFrom([]uint32{1, 10, 900}).Draw(t, "permits")) {
		if _, acked := topic.acked[position]; acked {
			t.Fatalf("%d came back after it was acknowledged", position)
		}
		if position%every == 0 {
			consumer.acknowledge(position)
			topic.acked[position] = false
		}
	}
	switch rapid.IntRange(0, 3).Draw(t, "then") {
	case 0:
		consumer.Redeliver(nil, 0)
	case 1:
		consumer.Close()
		topic.consumers = slices.DeleteFunc(topic.consumers, func(other *testConsumer) bool { return other == consumer })
	case 2:
		c.m.check(consumer.save())
		topic.markSaved()
	}
}

func (m *topicModel) markSaved() {
	for position := range m.acked {
		m.acked[position] = true
	}
}

func (c *crashModel) restart(t *rapid.T) {
	c.m.restart()
	for _, topic := range c.topics {
		topic.markSaved()
	}
	c.reconnect(t)
}

func (c *crashModel) cutPower(t *rapid.T) {
	c.m.fs.CutAfter(rapid.IntRange(0, 6).Draw(t, "calls"))
	c.publish(t)
	c.m.cutPower()
	c.reconnect(t)
}

// reconnect checks what survived, and takes it as the new truth.
func (c *crashModel) reconnect(t *rapid.T) {
	c.publisher = NewPublisher(nil)
	for _, topic := range c.topics {
		kept := c.m.contents(topic.name)
		if len(kept) < topic.confirmed || len(kept) > topic.published || !slices.Equal(kept, numbers(0, len(kept))) {
			t.Fatalf("%d messages are kept, of %d confirmed and %d published, or not in order", len(kept), topic.confirmed, topic.published)
		}
		topic.published, topic.confirmed, topic.consumers = len(kept), len(kept), nil
		topic.producer = c.m.producer(c.publisher, topic.name)
		topic.producer.Tag = topic

		probe := c.m.subscribe(topic.name, durable("s"), false)
		waiting := probe.take(1 << 20)
		probe.Close()
		for position := range Position(len(kept)) {
			saved, acked := topic.acked[position]
			switch _, delivered := slices.BinarySearch(waiting, position); {
			case delivered && saved:
				t.Fatalf("%d came back after its acknowledgement was saved", position)
			case !delivered && !acked:
				t.Fatalf("%d was never acknowledged and is not delivered", position)
			case delivered:
				delete(topic.acked, position)
			}
		}
		topic.markSaved()
	}
}

func TestNothingIsLostAcrossRestartsAndPowerCuts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &crashModel{m: newMachine(t, rapid.Uint64().Draw(t, "seed"), rapid.SampledFrom([]int{1, 4}).Draw(t, "shards"))}
		for _, local := range []string{"a", "b"} {
			c.topics = append(c.topics, &topicModel{name: spec.DefaultNamespace.Name(local), acked: map[Position]bool{}})
		}
		c.reconnect(t)
		steps := []func(*rapid.T){c.publish, c.publish, c.consume, c.consume, c.consume, c.consume, c.restart, c.cutPower}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 10, 25).Draw(t, "steps") {
			steps[step](t)
		}
		c.restart(t)
	})
}
