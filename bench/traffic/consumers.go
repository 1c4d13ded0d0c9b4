package traffic

import (
	"fmt"
	"sync"
	"time"

	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

// consumers checks and acknowledges every message: cumulatively if the subscription is Exclusive, else one by one.
type consumers struct {
	conn      *conn
	shape     Shape
	progress  *progress
	confirmed *counter // answers to acknowledgements that asked for one

	decoder  message.Decoder
	messages []message.Message
	received int64 // since the last read

	mu       sync.Mutex // confirmAcks shares the rest with read
	topics   []consumer
	out      []byte
	lastAcks time.Time
	asked    int64
	ids      []*wire.MessageID // reused by each ACK
}

type consumer struct {
	next    uint64 // number of the message expected
	spent   int    // permits to give back
	unacked []entryID
	last    entryID
}

type entryID struct{ ledger, entry int64 }

func newConsumers(c *conn, shape Shape, progress *progress) *consumers {
	return &consumers{conn: c, shape: shape, progress: progress, confirmed: newCounter(), topics: make([]consumer, shape.Topics)}
}

func (c *consumers) subscribe(prefix string) error {
	kind := wire.Subscribe_EXCLUSIVE
	if c.shape.Shared {
		kind = wire.Subscribe_SHARED
	}
	err := c.conn.ask(c.shape.Topics, func(topic int) *wire.Command {
		return &wire.Command{Type: wire.Command_SUBSCRIBE.Enum(), Subscribe: &wire.Subscribe{
			Topic: new(topicName(prefix, topic)), Subscription: new(subscription), Type: &kind,
			ConsumerId: new(uint64(topic)), RequestId: new(uint64(topic)), ConsumerName: new(subscription),
		}}
	})
	if err != nil {
		return err
	}
	for topic := range c.topics {
		c.grant(topic, receiverQueue)
	}
	return c.flush()
}

// read receives until the connection fails.
func (c *consumers) read() error { return c.conn.read(c.handle, c.drained) }

func (c *consumers) handle(kind wire.Command_Type, body []byte, frame wire.Frame) error {
	switch kind {
	case wire.Command_MESSAGE:
		topic, _, id := firstTwo(body)
		if topic >= uint64(len(c.topics)) {
			return fmt.Errorf("a message came for consumer %d, which does not exist", topic)
		}
		ledger, entry, _ := firstTwo(id)
		if err := c.check(int(topic), frame.Entry); err != nil {
			return err
		}
		c.accept(int(topic), entryID{int64(ledger), int64(entry)}, len(c.messages))
		return nil
	case wire.Command_ACK_RESPONSE:
		response := new(wire.AckResponse)
		if err := response.UnmarshalVT(body); err != nil {
			return err
		}
		if response.Code != nil {
			return fmt.Errorf("an acknowledgement was refused: %v", response)
		}
		c.confirmed.add(1)
		return nil
	}
	return c.conn.handleRare(frame)
}

// check compares every byte of every payload, which makes the entry's checksum redundant.
func (c *consumers) check(topic int, entry []byte) (err error) {
	if c.messages, err = c.decoder.Append(c.messages[:0], entry); err != nil {
		return err
	}
	for i := range c.messages {
		sent, err := checkPayload(c.messages[i].Payload, topic, c.topics[topic].next, c.shape.Size)
		if err != nil {
			return err
		}
		c.topics[topic].next++
		if c.shape.Rate > 0 {
			c.progress.latencies = append(c.progress.latencies, time.Since(epoch)-sent)
		}
	}
	return nil
}

func (c *consumers) accept(topic int, id entryID, messages int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received += int64(messages)
	t := &c.topics[topic]
	t.unacked, t.last = append(t.unacked, id), id
	if len(t.unacked)*messages >= ackGroupSize {
		c.ack(topic, nil)
	}
	if t.spent += messages; t.spent >= receiverQueue/2 {
		c.grant(topic, t.spent)
		t.spent = 0
	}
}

func (c *consumers) drained() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.lastAcks) >= ackGroupTime {
		c.lastAcks = time.Now()
		for topic := range c.topics {
			if len(c.topics[topic].unacked) > 0 {
				c.ack(topic, nil)
			}
		}
	}
	c.progress.deliveries.add(c.received)
	c.received = 0
	return c.flush()
}

// confirmAcks acknowledges the rest, asking for answers. It returns how many have ever been asked for.
func (c *consumers) confirmAcks() (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range c.topics {
		t := &c.topics[topic]
		if t.next == 0 {
			continue
		}
		if len(t.unacked) == 0 {
			t.unacked = append(t.unacked, t.last)
		}
		c.asked++
		c.ack(topic, new(uint64(c.asked)))
	}
	return c.asked, c.flush()
}

func (c *consumers) ack(topic int, request *uint64) {
	kind, entries := wire.Ack_INDIVIDUAL, c.topics[topic].unacked
	c.topics[topic].unacked = entries[:0]
	if !c.shape.Shared {
		kind, entries = wire.Ack_CUMULATIVE, entries[len(entries)-1:]
	}
	for i := range entries {
		if i == len(c.ids) {
			c.ids = append(c.ids, new(wire.MessageID))
		}
		c.ids[i].Ledger, c.ids[i].Entry = &entries[i].ledger, &entries[i].entry
	}
	c.out = wire.AppendFrame(c.out, &wire.Command{Type: wire.Command_ACK.Enum(), Ack: &wire.Ack{
		ConsumerId: new(uint64(topic)), Type: &kind, MessageIds: c.ids[:len(entries)], RequestId: request,
	}}, 0)
}

func (c *consumers) grant(topic, permits int) {
	c.out = wire.AppendFrame(c.out, &wire.Command{Type: wire.Command_FLOW.Enum(), Flow: &wire.Flow{
		ConsumerId: new(uint64(topic)), Permits: new(uint32(permits)),
	}}, 0)
}

func (c *consumers) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.conn.Write(c.out)
	c.out = c.out[:0]
	return err
}
