package pulsar

import (
	"math"
	"time"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

type consumer struct {
	*broker.Consumer
	dismissal
	id       uint64
	ledger   uint64
	hasEpoch bool
}

func (c *connection) findConsumer(id uint64) (*consumer, error) {
	if consumer := c.consumers[id]; consumer != nil {
		return consumer, nil
	}
	return nil, &codedError{fault.NotFound.Errorf("this connection has no consumer %d", id), wire.ErrorCode_CONSUMER_NOT_FOUND}
}

func (c *connection) subscribe(request *wire.Subscribe) error {
	earlier := c.consumers[request.GetConsumerId()]
	if earlier != nil {
		if !earlier.dismissed() {
			return nil
		}
		if reason := earlier.takeReason(); reason != nil {
			return reason
		}
	}
	if err := checkSubscribe(request); err != nil {
		return err
	}
	t, err := c.openTopic(request.GetTopic(), access.Read, request.GetCreateTopic())
	if err != nil {
		return err
	}
	start, err := c.startOf(t, request)
	if err != nil {
		return err
	}
	added := &consumer{id: request.GetConsumerId(), ledger: ledgerOf(t), hasEpoch: request.ConsumerEpoch != nil}
	added.Consumer, err = t.Subscribe(c.ctx, broker.ConsumerOptions{
		Client:       c.client(request.GetConsumerName()),
		Subscription: broker.SubscriptionOptions{Name: request.GetSubscription(), Durable: request.GetDurable(), Start: start},
		Shared:       request.GetType() == wire.Subscribe_SHARED,
		Epoch:        request.GetConsumerEpoch(),
		Feed:         c.feed,
		Evicted:      func() { c.dismissConsumer(added, nil) },
		Tag:          added,
	})
	if err != nil {
		return recode(err, fault.Conflict, wire.ErrorCode_CONSUMER_BUSY)
	}
	if earlier != nil {
		earlier.Close() // only now, since it has kept a reader's cursor alive through a seek
	}
	c.consumers[added.id] = added
	return nil
}

func checkSubscribe(request *wire.Subscribe) error {
	switch kind := request.GetType(); {
	case kind == wire.Subscribe_FAILOVER:
		return unsupported("Failover subscriptions")
	case kind != wire.Subscribe_EXCLUSIVE && kind != wire.Subscribe_SHARED || request.KeyShared != nil:
		return unsupported("Key_Shared subscriptions or key hash ranges")
	case kind == wire.Subscribe_SHARED && request.GetPriority() != 0:
		return unsupported("consumer priorities")
	case request.GetReplicated():
		return unsupported("replicated subscriptions")
	case request.GetSchema().GetType() > 0:
		return errSchemas
	}
	return nil
}

// startOf is where the subscription starts if it is new.
func (c *connection) startOf(t *broker.Topic, request *wire.Subscribe) (broker.Position, error) {
	reader := !request.GetDurable()
	switch {
	case reader && request.GetRollbackSeconds() > 0:
		now := time.Now()
		return t.PublishedFrom(c.ctx, now.UnixMilli()-1000*int64(min(request.GetRollbackSeconds(), uint64(now.Unix()))))
	case reader && request.StartMessageId != nil:
		return positionOf(request.StartMessageId, ledgerOf(t)), nil
	case request.GetInitialPosition() == wire.Subscribe_EARLIEST:
		return broker.Earliest, nil
	}
	return broker.Latest, nil
}

// positionOf is the first position of a topic whose id is not below the given one.
func positionOf(id *wire.MessageID, ledger uint64) broker.Position {
	switch {
	case id.GetLedger() < int64(ledger):
		return broker.Earliest
	case id.GetLedger() > int64(ledger):
		return broker.Latest
	}
	return broker.Position(max(id.GetEntry(), 0))
}

// dismissConsumer may run on any goroutine.
func (c *connection) dismissConsumer(consumer *consumer, reason error) {
	consumer.dismiss(reason)
	closing := &wire.Close{Id: &consumer.id, RequestId: new(uint64(noRequest))}
	c.replies.add(&wire.Command{Type: wire.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: closing})
}

func (c *connection) flow(request *wire.Flow) {
	if consumer := c.consumers[request.GetConsumerId()]; consumer != nil {
		consumer.Flow(request.GetPermits())
	}
}

// deliver runs on the goroutine that writes.
func (c *connection) deliver(out *output, ready *broker.Consumer) {
	consumer := ready.Tag().(*consumer)
	deliveries, epoch, err := ready.Pull(c.ctx)
	if err != nil {
		c.server.logger.Error("closing a consumer", "topic", ready.Topic().Name().String(), "error", err)
		c.dismissConsumer(consumer, err)
		return
	}
	frame := wire.Delivering{Consumer: consumer.id, Epoch: epoch, HasEpoch: consumer.hasEpoch}
	for i := range deliveries {
		d := &deliveries[i]
		frame.ID, frame.Redeliveries = wire.ID{Ledger: consumer.ledger, Entry: d.Offset, AckSet: d.Remaining}, d.Redeliveries
		out.bytes = wire.AppendMessage(out.bytes, &frame, len(d.Data))
		out.addEntry(d.Data)
	}
}

func (c *connection) acknowledge(body []byte) error {
	acking := &c.acking
	if err := acking.Parse(body); err != nil {
		return err
	}
	consumer, err := c.findConsumer(acking.Consumer)
	if err == nil {
		err = c.applyAcks(consumer)
	}
	if !acking.WantsResponse {
		return nil
	}
	c.replies.waitForRoom()
	response := &wire.AckResponse{ConsumerId: new(acking.Consumer), RequestId: new(acking.Request)}
	respond := func(err error) {
		if err != nil {
			response.Code, response.Text = codeOf(err), textOf(err)
		}
		c.replies.add(&wire.Command{Type: wire.Command_ACK_RESPONSE.Enum(), AckResponse: response})
	}
	if err != nil {
		respond(err)
	} else {
		c.afterSave(consumer, respond)
	}
	return nil
}

func (c *connection) applyAcks(consumer *consumer) error {
	c.acks = c.acks[:0]
	for _, id := range c.acking.IDs {
		if id.Ledger == consumer.ledger {
			c.acks = append(c.acks, broker.Ack{Offset: id.Entry, Remaining: id.AckSet})
		}
	}
	switch {
	case c.acking.Transactional:
		return unsupported("transactions")
	case !c.acking.Cumulative:
		return consumer.Acknowledge(c.acks)
	case len(c.acking.IDs) == 1 && len(c.acks) == 1:
		return consumer.AcknowledgeThrough(c.acks[0])
	}
	return nil
}

// afterSave replies once a consumer's acknowledgements are durable, and meanwhile lets the connection be read.
func (c *connection) afterSave(consumer *consumer, reply func(error)) {
	c.awaitedSaves <- struct{}{}
	consumer.AfterSave(func(err error) {
		reply(err)
		<-c.awaitedSaves
	})
}

func (c *connection) redeliver(request *wire.Redeliver) {
	consumer := c.consumers[request.GetConsumerId()]
	if consumer == nil {
		return
	}
	var positions []broker.Position
	for _, id := range request.MessageIds {
		if uint64(id.GetLedger()) == consumer.ledger {
			positions = append(positions, broker.Position(id.GetEntry()))
		}
	}
	if len(positions) > 0 || len(request.MessageIds) == 0 {
		consumer.Redeliver(positions, request.GetConsumerEpoch())
	}
}

func (c *connection) seek(request *wire.Seek) error {
	consumer, err := c.findConsumer(request.GetConsumerId())
	if err != nil {
		return err
	}
	var to broker.Ack
	switch id := request.MessageId; {
	case id != nil:
		to.Offset = positionOf(id, consumer.ledger)
		for _, word := range id.AckSet[:min(len(id.AckSet), message.MaxCount/64)] {
			to.Remaining = append(to.Remaining, uint64(word))
		}
	case request.PublishTime != nil:
		to.Offset, err = consumer.Topic().PublishedFrom(c.ctx, int64(min(request.GetPublishTime(), math.MaxInt64)))
	default:
		err = fault.Invalid.Errorf("a seek needs a message id or a time")
	}
	if err != nil {
		return err
	}
	return consumer.Seek(c.ctx, to.Offset, to.Remaining)
}

func (c *connection) lastMessageID(request *wire.LastMessageID) {
	consumer, err := c.findConsumer(request.GetConsumerId())
	var position broker.Position
	var header message.Header
	if err == nil {
		position, header, err = consumer.Topic().Last(c.ctx)
	}
	if err != nil {
		c.answer(request.GetRequestId(), err)
		return
	}
	ledger := int64(consumer.ledger)
	last := &wire.MessageID{Ledger: &ledger, Entry: new(int64(position))}
	if header.Count == 0 {
		last.Ledger, last.Entry = new(int64(-1)), new(int64(-1))
	} else if header.Batched {
		last.BatchIndex = new(int32(header.Count - 1))
	}
	c.replies.add(&wire.Command{Type: wire.Command_LAST_MESSAGE_ID_RESPONSE.Enum(), LastMessageIdResponse: &wire.LastMessageIDResponse{
		RequestId: request.RequestId, Last: last,
		AcknowledgedThrough: &wire.MessageID{Ledger: &ledger, Entry: new(int64(consumer.Floor()) - 1)},
	}})
}

func (c *connection) consumerStats(request *wire.ConsumerStats) {
	consumer, err := c.findConsumer(request.GetConsumerId())
	var status broker.SubscriptionStatus
	if err == nil {
		status, err = consumer.Status(c.ctx)
	}
	response := &wire.ConsumerStatsResponse{RequestId: request.RequestId}
	if err != nil {
		response.Code, response.Text = codeOf(err), textOf(err)
	} else {
		own := status.Consumers[0]
		response.Type, response.Backlog, response.ConsumerName = &status.Type, &status.Backlog, &own.Name
		response.Permits, response.Unacknowledged = new(uint64(max(own.Permits, 0))), &own.UnacknowledgedEntries
	}
	c.replies.add(&wire.Command{Type: wire.Command_CONSUMER_STATS_RESPONSE.Enum(), ConsumerStatsResponse: response})
}

func (c *connection) unsubscribe(request *wire.Unsubscribe) error {
	consumer, err := c.findConsumer(request.GetConsumerId())
	if err != nil {
		return err
	}
	if err := consumer.Unsubscribe(request.GetForce()); err != nil {
		return recode(err, fault.Conflict, wire.ErrorCode_CONSUMER_BUSY)
	}
	consumer.Close()
	delete(c.consumers, consumer.id)
	return nil
}

func (c *connection) closeConsumer(request *wire.Close) {
	consumer := c.consumers[request.GetId()]
	if consumer == nil {
		c.answer(request.GetRequestId(), nil)
		return
	}
	consumer.Close()
	delete(c.consumers, consumer.id)
	c.afterSave(consumer, func(err error) { c.answer(request.GetRequestId(), err) })
}
