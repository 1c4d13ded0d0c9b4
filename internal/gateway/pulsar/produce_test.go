package pulsar

import (
	"bytes"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
	"weir/internal/store/storetest"
)

func closeProducerCommand() *wire.Command {
	return &wire.Command{Type: wire.Command_CLOSE_PRODUCER.Enum(), CloseProducer: &wire.Close{Id: one, RequestId: one}}
}

func TestReceiptsComeInOrderAndBeforeTheClose(t *testing.T) {
	s := newServer(t)
	c := s.connect()
	c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	var frames [][]byte
	for i, entry := range singles(3000) {
		frames = append(frames, sendFrame(uint64(i), entry))
	}
	c.write(append(frames, frameOf(closeProducerCommand()))...)
	for i := range uint64(len(frames)) {
		receipt := c.expect(wire.Command_SEND_RECEIPT).SendReceipt
		equal(t, []uint64{receipt.GetSequenceId(), receipt.GetHighestSequenceId(), uint64(receipt.MessageId.GetEntry())}, []uint64{i, i + 1, i})
	}
	c.expect(wire.Command_SUCCESS)
	reader := s.cutPower().subscribe(0)
	equal(t, reader.ask(lastIDCommand(), wire.Command_LAST_MESSAGE_ID_RESPONSE).LastMessageIdResponse.Last.GetEntry(), 2999)
}

func TestEntriesAreRelayedAsTheyArrived(t *testing.T) {
	s := newServer(t)
	bare := bareEntry(3, 1, "from a client that sends no checksum")
	entries := [][]byte{batch("a", "b"), batch(strings.Repeat("m", 50_000)), batch(""), batch(strings.Repeat("x", message.MaxSize)), bare}
	s.produce(entries...)
	entries[4] = message.AppendWithChecksum(nil, bare)
	c := s.subscribe(100)
	for i, want := range entries {
		if _, got := c.expectEntry(wire.Command_MESSAGE); !bytes.Equal(got, want) {
			t.Fatalf("entry %d was changed", i)
		}
	}
}

func TestABatchThatCannotBeLookedIntoIsTakenAtItsWord(t *testing.T) {
	const count, lz4, encryption = "\x58\x09", "\x40\x01", "\x6a\x00"
	s := newServer(t)
	s.produce([]byte("\x00\x00\x00\x04"+count+lz4+"opaque"), []byte("\x00\x00\x00\x04"+count+encryption+"opaque"))
	s.subscribe(100).receive(0, 1)
}

func TestProducerNamesAreUnique(t *testing.T) {
	s := newServer(t)
	named := producerCommand(func(p *wire.Producer) { p.Name = new("p") })
	first, second := s.connect(), s.connect()
	first.ask(named, wire.Command_PRODUCER_SUCCESS)
	first.ask(named, wire.Command_PRODUCER_SUCCESS)
	second.refused(named, wire.ErrorCode_PRODUCER_BUSY, first.LocalAddr().String())
	first.ask(closeProducerCommand(), wire.Command_SUCCESS)
	first.ask(closeProducerCommand(), wire.Command_SUCCESS)
	second.ask(named, wire.Command_PRODUCER_SUCCESS)
}

func TestInitialSubscriptionKeepsMessagesFromTheStart(t *testing.T) {
	s := newServer(t)
	s.connect().ask(producerCommand(func(p *wire.Producer) { p.InitialSubscription = new("s") }), wire.Command_PRODUCER_SUCCESS)
	s.produce(batch("a"))
	s.subscribe(9, func(s *wire.Subscribe) { s.InitialPosition = nil }).receive(0)
}

func TestRefusedMessageLeavesNoGap(t *testing.T) {
	const emptySlot = "\x00\x00\x00\x02\x18\x00"
	corrupt := batch("a")
	corrupt[len(corrupt)-1]++
	for reason, entry := range map[string][]byte{
		"checksum":         corrupt,
		"chunked":          bareEntry(27, 2, "a"),
		"transactions":     bareEntry(23, 1, "a"),
		"delayed delivery": bareEntry(19, math.MaxInt64, "a"),
		"over the limit":   batch(strings.Repeat("x", message.MaxEntrySize)),
		"batch of 1000":    bareEntry(11, 1000, emptySlot),
		"more than the 1":  bareEntry(11, 1, emptySlot+emptySlot),
		"malformed":        {0, 0, 0, 9},
	} {
		t.Run(reason, func(t *testing.T) {
			s := newServer(t)
			c := s.connect()
			c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
			c.write(sendFrame(0, batch("before")), sendFrame(1, entry), sendFrame(2, batch("after")))
			c.expect(wire.Command_SEND_RECEIPT)
			if reason == "checksum" {
				refusal := c.expect(wire.Command_SEND_ERROR).SendError
				equal(t, []any{refusal.GetSequenceId(), refusal.GetCode()}, []any{1, wire.ErrorCode_CHECKSUM})
			}
			if c.expect(wire.Command_CLOSE_PRODUCER); reason != "checksum" {
				c.refused(producerCommand(), wire.ErrorCode_PRODUCER_FENCED, reason)
			}
			c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
			c.write(sendFrame(1, batch("again")))
			equal(t, c.expect(wire.Command_SEND_RECEIPT).SendReceipt.MessageId.GetEntry(), 1)
		})
	}
}

func TestFailedSyncGetsNoReceipt(t *testing.T) {
	s := newServer(t)
	c := s.connect()
	c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	var failed atomic.Bool
	s.fs.Inject(func(op storetest.Op, path string) error {
		if op == storetest.OpSync && strings.Contains(path, "journal") && !failed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
	c.write(sendFrame(0, batch("a")), sendFrame(1, batch("b")))
	c.expect(wire.Command_CLOSE_PRODUCER)
	c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	c.write(sendFrame(0, batch("a")))
	c.expect(wire.Command_SEND_RECEIPT)
}

func TestClientsOfADeletedTopicStartANewOne(t *testing.T) {
	s := newServer(t)
	old := s.produce(batch("old"))[0]
	consumer, producer := s.subscribe(0), s.connect()
	producer.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	check(t, s.broker.DeleteTopic(t.Context(), topicName))

	producer.write(sendFrame(0, batch("new")))
	producer.expect(wire.Command_CLOSE_PRODUCER)
	producer.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	producer.write(sendFrame(0, batch("new")))
	if id := producer.expect(wire.Command_SEND_RECEIPT).SendReceipt.MessageId; id.GetLedger() <= old.GetLedger() {
		t.Fatalf("the id %v is not after %v", id, old)
	}
	consumer.expect(wire.Command_CLOSE_CONSUMER)
	consumer.ask(subscribeCommand(), wire.Command_SUCCESS)
	consumer.write(frameOf(ackCommand(wire.Ack_INDIVIDUAL, nil, old)), flowFrame(9))
	consumer.receive(0)
}
