package pulsar

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

// noRequest is the request id of a command that answers none.
const noRequest = math.MaxUint64

// dismissal records that the server has closed a producer or consumer, whose client will ask for it again.
//
// The protocol has no way to say why, and clients drop the text of a SEND_ERROR or take it for a broken connection.
// What they all pass on to the application is the refusal of that next request, so the reason is kept for it.
type dismissal struct{ reason atomic.Pointer[error] }

func (d *dismissal) dismiss(reason error) { d.reason.Store(&reason) }

func (d *dismissal) dismissed() bool { return d.reason.Load() != nil }

// takeReason returns the reason only the first time.
func (d *dismissal) takeReason() error { return *d.reason.Swap(new(error)) }

type producer struct {
	*broker.Producer
	dismissal
	id     uint64
	ledger uint64
}

// ledgerOf is the first half of every message id of a topic; the second is the position. So ids keep rising when
// a name is reused, and one from the earlier topic never means a message of the later.
func ledgerOf(t *broker.Topic) uint64 { return uint64(t.Created()) }

func (c *connection) client(name string) broker.Client {
	return broker.Client{Name: name, Address: c.socket.RemoteAddr().String()}
}

func (c *connection) openProducer(request *wire.Producer) {
	p, err := c.findOrAddProducer(request)
	if err != nil {
		c.answer(request.GetRequestId(), recode(err, fault.Full, wire.ErrorCode_QUOTA_EXCEEDED))
		return
	}
	c.replies.add(&wire.Command{Type: wire.Command_PRODUCER_SUCCESS.Enum(), ProducerSuccess: &wire.ProducerSuccess{
		RequestId: request.RequestId, Name: new(p.Name()), LastSequenceId: new(int64(-1)), SchemaVersion: []byte{},
	}})
}

func (c *connection) findOrAddProducer(request *wire.Producer) (*producer, error) {
	if p := c.producers[request.GetProducerId()]; p != nil {
		if !p.dismissed() {
			return p, nil
		}
		if reason := p.takeReason(); reason != nil {
			return nil, reason
		}
	}
	switch {
	case request.GetAccessMode() != 0:
		return nil, unsupported("producer access modes other than Shared")
	case request.GetSchema().GetType() > 0:
		return nil, errSchemas
	}
	t, err := c.openTopic(request.GetTopic(), access.Write, true)
	if err != nil {
		return nil, err
	}
	if subscription := request.GetInitialSubscription(); subscription != "" {
		if err := c.authorize(access.Read, t.Name()); err != nil {
			return nil, err
		}
		if err := t.EnsureSubscription(c.ctx, subscription); err != nil {
			return nil, err
		}
	}
	p := &producer{id: request.GetProducerId(), ledger: ledgerOf(t)}
	if p.Producer, err = c.publisher.NewProducer(t, c.client(request.GetName())); err != nil {
		return nil, recode(err, fault.Conflict, wire.ErrorCode_PRODUCER_BUSY)
	}
	p.Tag, c.producers[p.id] = p, p
	return p, nil
}

func (c *connection) closeProducer(request *wire.Close) {
	if p := c.producers[request.GetId()]; p != nil {
		c.publisher.Drain()
		p.Close()
		delete(c.producers, p.id)
	}
	c.answer(request.GetRequestId(), nil)
}

func (c *connection) send(body, entry []byte) error {
	sending, err := wire.ParseSend(body)
	if err != nil {
		return err
	}
	p := c.producers[sending.Producer]
	if p == nil {
		return fault.Invalid.Errorf("a message came from producer %d, which is not open", sending.Producer)
	}
	if c.closing() {
		return nil // it gets no receipt, so the client sends it again once it has reconnected
	}
	if !message.HasChecksum(entry) {
		entry = message.AppendWithChecksum(nil, entry)
	}
	sequence := broker.Sequence{First: sending.Sequence, Last: sending.HighestSequence}
	if count, err := admit(entry); err != nil {
		p.Refuse(sequence, err)
	} else {
		p.Publish(entry, count, sequence)
	}
	return nil
}

// admit returns the number of messages in an entry, or why it cannot be stored.
func admit(entry []byte) (count int, err error) {
	header, err := message.Inspect(entry)
	switch {
	case err != nil:
	case len(entry) > message.MaxEntrySize:
		err = fault.TooLarge.Errorf("a message of %d bytes is over the limit of %d", len(entry), message.MaxSize)
	case header.Chunked:
		err = unsupported("chunked messages")
	case header.Transactional:
		err = unsupported("transactions")
	case header.DeliverAt > 0 && header.DeliverAt > time.Now().UnixMilli():
		err = unsupported("delayed delivery")
	}
	return header.Count, err
}

// appendReceipt runs on the goroutine that writes.
func (c *connection) appendReceipt(dst []byte, receipt *broker.Receipt) []byte {
	p := receipt.Producer.Tag.(*producer)
	if receipt.Err == nil {
		sending := wire.Sending{Producer: p.id, Sequence: receipt.Sequence.First, HighestSequence: receipt.Sequence.Last}
		return wire.AppendReceipt(dst, sending, wire.ID{Ledger: p.ledger, Entry: receipt.Position})
	}
	c.server.logger.Warn("closing a producer", "topic", p.Topic().Name().String(), "producer", p.Name(), "error", receipt.Err)
	var reason error // with none, the client sends again all that has no receipt
	switch kind := fault.KindOf(receipt.Err); {
	case errors.Is(receipt.Err, message.ErrChecksum):
		dst = wire.AppendFrame(dst, &wire.Command{Type: wire.Command_SEND_ERROR.Enum(), SendError: &wire.SendError{
			ProducerId: &p.id, SequenceId: new(receipt.Sequence.First), Code: wire.ErrorCode_CHECKSUM.Enum(), Text: textOf(receipt.Err),
		}}, 0)
	case kind == fault.Full:
		reason = receipt.Err // the client fails what is pending, and keeps the producer
	case kind == fault.Invalid || kind == fault.TooLarge:
		reason = &codedError{receipt.Err, wire.ErrorCode_PRODUCER_FENCED} // the client fails what is pending, and the producer
	}
	p.Close()
	p.dismiss(reason)
	closing := &wire.Close{Id: &p.id, RequestId: new(uint64(noRequest))}
	return wire.AppendFrame(dst, &wire.Command{Type: wire.Command_CLOSE_PRODUCER.Enum(), CloseProducer: closing}, 0)
}
