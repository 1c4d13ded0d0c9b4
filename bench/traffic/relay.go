package traffic

import (
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

// Relay is a server that answers each send and passes it on, storing nothing. It serves one [Generator] at a time,
// whose producers and consumers have the same ids, and leaves flow control to TCP.
type Relay struct {
	listener  net.Listener
	consumers atomic.Pointer[conn]
	served    sync.WaitGroup
}

// StartRelay listens on a free port of the loopback address.
func StartRelay() (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener}
	r.served.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			r.served.Go(func() { r.serve(newConn(socket)) })
		}
	})
	return r, nil
}

// Address is the relay's host:port.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// Close returns once the relay's clients have disconnected.
func (r *Relay) Close() {
	r.listener.Close()
	r.served.Wait()
}

func (r *Relay) serve(c *conn) {
	defer c.Close()
	var topic, sequence uint64
	var entry int64
	id := &wire.MessageID{Ledger: new(int64), Entry: &entry}
	receipt := &wire.Command{
		Type:        wire.Command_SEND_RECEIPT.Enum(),
		SendReceipt: &wire.SendReceipt{ProducerId: &topic, SequenceId: &sequence, MessageId: id},
	}
	delivery := &wire.Command{Type: wire.Command_MESSAGE.Enum(), Message: &wire.Message{ConsumerId: &topic, MessageId: id}}
	var replies, deliveries []byte

	// However reading ends, the generator sees the connection close.
	_ = c.read(func(kind wire.Command_Type, body []byte, frame wire.Frame) error {
		if kind == wire.Command_SEND {
			topic, sequence, _ = firstTwo(body)
			entry++
			replies = wire.AppendFrame(replies, receipt, 0)
			deliveries = append(wire.AppendFrame(deliveries, delivery, len(frame.Entry)), frame.Entry...)
		} else if reply := r.answer(c, kind, body); reply != nil {
			replies = wire.AppendFrame(replies, reply, 0)
		}
		return nil
	}, func() (err error) {
		if len(deliveries) > 0 {
			_, err = r.consumers.Load().Write(deliveries)
		}
		if err == nil && len(replies) > 0 {
			_, err = c.Write(replies)
		}
		replies, deliveries = replies[:0], deliveries[:0]
		return err
	})
}

// answer returns the least that the generator takes for a yes, or nil if it expects nothing.
func (r *Relay) answer(c *conn, kind wire.Command_Type, body []byte) *wire.Command {
	const ackRequestField = 8
	switch kind {
	case wire.Command_FLOW:
		return nil
	case wire.Command_ACK:
		if !hasField(body, ackRequestField) {
			return nil
		}
		return &wire.Command{Type: wire.Command_ACK_RESPONSE.Enum(), AckResponse: &wire.AckResponse{ConsumerId: new(uint64)}}
	case wire.Command_SUBSCRIBE:
		r.consumers.Store(c)
	}
	return &wire.Command{Type: wire.Command_SUCCESS.Enum(), Success: &wire.Request{RequestId: new(uint64)}}
}

func hasField(body []byte, number protowire.Number) bool {
	for fields := (message.Fields{Rest: body}); fields.Next(); {
		if fields.Number == number {
			return true
		}
	}
	return false
}
