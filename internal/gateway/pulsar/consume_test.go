package pulsar

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/gateway/pulsar/wire"
)

func seekCommand(id *wire.MessageID, publishTime *uint64) *wire.Command {
	return &wire.Command{Type: wire.Command_SEEK.Enum(), Seek: &wire.Seek{ConsumerId: one, RequestId: one, MessageId: id, PublishTime: publishTime}}
}

func lastIDCommand() *wire.Command {
	return &wire.Command{Type: wire.Command_LAST_MESSAGE_ID.Enum(), LastMessageId: &wire.LastMessageID{ConsumerId: one, RequestId: one}}
}

func statsCommand() *wire.Command {
	return &wire.Command{Type: wire.Command_CONSUMER_STATS.Enum(), ConsumerStats: &wire.ConsumerStats{ConsumerId: one, RequestId: one}}
}

func unsubscribeCommand(force bool) *wire.Command {
	return &wire.Command{Type: wire.Command_UNSUBSCRIBE.Enum(), Unsubscribe: &wire.Unsubscribe{ConsumerId: one, RequestId: one, Force: &force}}
}

func withAckSet(id *wire.MessageID, word int64) *wire.MessageID {
	return &wire.MessageID{Ledger: id.Ledger, Entry: id.Entry, AckSet: []int64{word}}
}

func TestPermitsCountMessagesAndDeliveryIsInEntries(t *testing.T) {
	s := newServer(t)
	s.produce(batch("a", "b", "c"), batch("d"), batch("e"))
	c := s.subscribe(1)
	c.receive(0)
	c.write(flowFrame(2))
	c.receive()
	c.write(flowFrame(1))
	c.receive(1)
	stats := c.ask(statsCommand(), wire.Command_CONSUMER_STATS_RESPONSE).ConsumerStatsResponse
	equal(t, []any{stats.GetType(), stats.GetPermits(), stats.GetUnacknowledged(), stats.GetBacklog()}, []any{"Exclusive", 0, 2, 5})
}

func TestBusySubscriptionsAreRefused(t *testing.T) {
	s := newServer(t)
	exclusive, other := s.subscribe(0), s.connect()
	exclusive.ask(subscribeCommand(), wire.Command_SUCCESS)
	other.refused(subscribeCommand(), wire.ErrorCode_CONSUMER_BUSY, "Exclusive")
	other.refused(subscribeCommand(shared), wire.ErrorCode_CONSUMER_BUSY, "Exclusive")
	other.refused(subscribeCommand(readerFrom(nil)), wire.ErrorCode_NOT_ALLOWED, "non-durable")
	exclusive.ask(closeConsumerCommand(), wire.Command_SUCCESS)
	other.ask(subscribeCommand(shared), wire.Command_SUCCESS)
	exclusive.refused(subscribeCommand(), wire.ErrorCode_CONSUMER_BUSY, "Shared")
}

func TestConfirmedAcknowledgementsSurviveAPowerCut(t *testing.T) {
	for name, confirm := range map[string]func(*rawClient){
		"ACK_RESPONSE": func(c *rawClient) {
			equal(t, c.ask(ackCommand(wire.Ack_INDIVIDUAL, one), wire.Command_ACK_RESPONSE).AckResponse.Code, nil)
		},
		"CLOSE_CONSUMER": func(c *rawClient) { c.ask(closeConsumerCommand(), wire.Command_SUCCESS) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			ids := s.produce(batch("a"), batch("b"), batch("c", "d", "e"), batch("f"), batch("g"))
			c := s.subscribe(0)
			c.write(frameOf(ackCommand(wire.Ack_CUMULATIVE, nil, withAckSet(ids[2], 0b110))),
				frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids[3], withAckSet(ids[2], 0b011))))
			confirm(c)
			equal(t, s.cutPower().subscribe(9).receive(2, 4)[0].AckSet, []int64{0b010})
		})
	}
}

func TestAcknowledgementsOnTheirWaySurviveACleanStop(t *testing.T) {
	s := newServer(t)
	ids := s.produce(singles(3)...)
	c := s.subscribe(9)
	c.receive(0, 1, 2)
	c.write(slices.Repeat(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids[0])), 5000), frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids[2])))
	s.restart().subscribe(9).receive(1)
}

func TestSharedRedeliveryIsCounted(t *testing.T) {
	s := newServer(t)
	ids := s.produce(singles(3)...)
	c := s.subscribe(9, shared)
	c.receive(0, 1, 2)
	c.write(frameOf(ackCommand(wire.Ack_CUMULATIVE, nil, ids[2])), redeliverFrame(nil, ids[1]))
	c.receive(1)
	c.write(redeliverFrame(nil))
	c.receive(0, 1, 2)

	heir := s.subscribe(9, shared)
	check(t, c.Close())
	heir.receive(0, 1, 2)
	var counts []uint32
	for _, message := range s.restart().subscribe(9, shared).receive(0, 1, 2) {
		counts = append(counts, message.GetRedeliveryCount())
	}
	equal(t, counts, []uint32{1, 2, 1})
}

func TestExclusiveRedeliveryRewindsUnderANewEpoch(t *testing.T) {
	s := newServer(t)
	ids := s.produce(singles(3)...)
	c := s.subscribe(9, func(s *wire.Subscribe) { s.ConsumerEpoch = new(uint64(4)) })
	equal(t, c.receive(0, 1, 2)[0].GetConsumerEpoch(), 4)
	c.write(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids[1])), redeliverFrame(new(uint64(5)), ids[2]))
	equal(t, c.receive(0, 2)[0].GetConsumerEpoch(), 5)
	c.ask(closeConsumerCommand(), wire.Command_SUCCESS)
	equal(t, s.subscribe(1).receive(0)[0].ConsumerEpoch, nil)
}

func TestReadersStartWhereTheyAsk(t *testing.T) {
	s := newServer(t)
	ids := s.produce(batchAt(1, "a"), batchAt(2, "b"), batchAt(time.Now().UnixMilli(), "c"))
	everywhere := func(n int64) *wire.MessageID { return &wire.MessageID{Ledger: &n, Entry: &n} }
	for _, test := range []struct {
		edit func(*wire.Subscribe)
		want []int64
	}{
		{readerFrom(everywhere(-1)), []int64{0, 1, 2}},
		{readerFrom(&wire.MessageID{Ledger: ids[0].Ledger, Entry: new(int64(-1))}), []int64{0, 1, 2}},
		{readerFrom(ids[1]), []int64{1, 2}},
		{readerFrom(everywhere(math.MaxInt64)), nil},
		{func(s *wire.Subscribe) { s.Durable, s.RollbackSeconds = new(false), new(uint64(3600)) }, []int64{2}},
	} {
		c := s.subscribe(9, test.edit)
		c.receive(test.want...)
		c.ask(closeConsumerCommand(), wire.Command_SUCCESS)
	}
}

func TestLastMessageID(t *testing.T) {
	s := newServer(t)
	c := s.subscribe(0)
	last := func() []int64 {
		response := c.ask(lastIDCommand(), wire.Command_LAST_MESSAGE_ID_RESPONSE).LastMessageIdResponse
		return []int64{response.Last.GetEntry(), int64(response.Last.GetBatchIndex()), response.AcknowledgedThrough.GetEntry()}
	}
	equal(t, last(), []int64{-1, -1, -1})
	ids := s.produce(batch("a", "b", "c"))
	equal(t, last(), []int64{0, 2, -1})
	s.produce(bareEntry(3, 1, "d"))
	c.write(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids...)))
	equal(t, last(), []int64{1, -1, 0})
}

func TestSeekClosesConsumersAndMovesTheCursor(t *testing.T) {
	for name, edit := range map[string]func(*wire.Subscribe){"durable": shared, "reader": readerFrom(nil)} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			ids := s.produce(batchAt(100, "a"), batchAt(200, "b", "c"), batchAt(300, "d"))
			c := s.subscribe(9, edit)
			c.receive(0, 1, 2)
			c.write(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids...)))
			seek := func(command *wire.Command) {
				c.ask(command, wire.Command_CLOSE_CONSUMER)
				c.expect(wire.Command_SUCCESS)
				c.write(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, ids...))) // too late to count
				c.ask(subscribeCommand(edit), wire.Command_SUCCESS)
				c.write(flowFrame(9))
			}
			seek(seekCommand(withAckSet(ids[1], 0b10), nil))
			equal(t, c.receive(1, 2)[0].AckSet, []int64{0b10})
			seek(seekCommand(nil, new(uint64(201))))
			if c.receive(2); name == "durable" {
				s.cutPower().subscribe(9).receive(2)
			}
		})
	}
}

func TestUnsubscribeForgetsTheCursor(t *testing.T) {
	s := newServer(t)
	ids := s.produce(singles(2)...)
	c, other := s.subscribe(0, shared), s.subscribe(0, shared)
	c.ask(ackCommand(wire.Ack_INDIVIDUAL, one, ids[1]), wire.Command_ACK_RESPONSE)
	c.refused(unsubscribeCommand(false), wire.ErrorCode_CONSUMER_BUSY, "other consumers")
	c.ask(unsubscribeCommand(true), wire.Command_SUCCESS)
	other.expect(wire.Command_CLOSE_CONSUMER)
	c.refused(unsubscribeCommand(true), wire.ErrorCode_CONSUMER_NOT_FOUND, "no consumer")
	equal(t, c.ask(ackCommand(wire.Ack_INDIVIDUAL, one), wire.Command_ACK_RESPONSE).AckResponse.GetCode(), wire.ErrorCode_CONSUMER_NOT_FOUND)
	s.cutPower().subscribe(9).receive(0, 1)
}

func TestStalledConsumerHoldsNobodyBack(t *testing.T) {
	const entries = 400 // far more than the sockets' buffers take
	s := newServer(t)
	s.subscribe(math.MaxUint32, shared).sync()
	working := s.subscribe(math.MaxUint32, shared)
	s.produce(slices.Repeat([][]byte{batch(strings.Repeat("x", 100<<10))}, entries)...)
	received := 0
	for id := int64(0); id < entries-1; received++ {
		id = working.expect(wire.Command_MESSAGE).Message.MessageId.GetEntry()
	}
	if received <= entries/2 {
		t.Fatalf("the working consumer got only %d of %d", received, entries)
	}
}
