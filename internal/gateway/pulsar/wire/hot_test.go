package wire

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

func drawID(t *rapid.T) ID {
	return ID{rapid.Uint64().Draw(t, "ledger"), rapid.Uint64().Draw(t, "entry"), rapid.SliceOfN(rapid.Uint64(), 0, 40).Draw(t, "ackSet")}
}

func generatedID(id ID) *MessageID {
	return &MessageID{Ledger: new(int64(id.Ledger)), Entry: new(int64(id.Entry))}
}

func signed(words []uint64) (out []int64) {
	for _, word := range words {
		out = append(out, int64(word))
	}
	return out
}

func bodyOf(t *rapid.T, command *Command) []byte {
	kind, body, err := Split(AppendFrame(nil, command, 0)[8:])
	if err != nil || kind != command.GetType() {
		t.Fatalf("Split gives %v, %v", kind, err)
	}
	return body
}

func TestHotFramesAreThoseOfTheGeneratedCode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, before := drawID(t), []byte("earlier frames")
		s := Sending{rapid.Uint64().Draw(t, "producer"), rapid.Uint64().Draw(t, "sequence"), rapid.Uint64().Draw(t, "highest")}
		want := AppendFrame(slices.Clone(before), &Command{Type: Command_SEND_RECEIPT.Enum(), SendReceipt: &SendReceipt{
			ProducerId: &s.Producer, SequenceId: &s.Sequence, HighestSequenceId: &s.HighestSequence, MessageId: generatedID(id),
		}}, 0)
		if got := AppendReceipt(slices.Clone(before), s, id); !bytes.Equal(got, want) {
			t.Fatalf("the receipt is %x, want %x", got, want)
		}

		d := Delivering{s.Producer, id, rapid.Uint32().Draw(t, "redeliveries"), s.Sequence, rapid.Bool().Draw(t, "hasEpoch")}
		message := &Message{ConsumerId: &d.Consumer, MessageId: generatedID(id), AckSet: signed(id.AckSet)}
		if d.Redeliveries > 0 {
			message.RedeliveryCount = &d.Redeliveries
		}
		if d.HasEpoch {
			message.ConsumerEpoch = &d.Epoch
		}
		want = AppendFrame(slices.Clone(before), &Command{Type: Command_MESSAGE.Enum(), Message: message}, 77)
		if got := AppendMessage(slices.Clone(before), &d, 77); !bytes.Equal(got, want) {
			t.Fatalf("the message is %x, want %x", got, want)
		}
	})
}

func sameID(a, b ID) bool {
	return a.Ledger == b.Ledger && a.Entry == b.Entry && slices.Equal(a.AckSet, b.AckSet)
}

func TestHotCommandsAreReadAsTheGeneratedCodeWritesThem(t *testing.T) {
	var acking Acking
	rapid.Check(t, func(t *rapid.T) {
		s := Sending{rapid.Uint64().Draw(t, "producer"), rapid.Uint64().Draw(t, "sequence"), rapid.Uint64().Draw(t, "highest")}
		send := &Send{ProducerId: &s.Producer, SequenceId: &s.Sequence, HighestSequenceId: &s.HighestSequence, Count: new(int32(3))}
		if got, err := ParseSend(bodyOf(t, &Command{Type: Command_SEND.Enum(), Send: send})); err != nil || got != s {
			t.Fatalf("the send is %+v, %v; want %+v", got, err, s)
		}

		ids := rapid.SliceOfN(rapid.Custom(drawID), 0, 5).Draw(t, "ids")
		ack := &Ack{ConsumerId: &s.Producer, Type: Ack_Type(s.Sequence % 2).Enum(), RequestId: rapid.Ptr(rapid.Uint64(), true).Draw(t, "request")}
		for i, id := range ids {
			ack.MessageIds = append(ack.MessageIds, generatedID(id))
			ack.MessageIds[i].AckSet = signed(id.AckSet)
		}
		err := acking.Parse(bodyOf(t, &Command{Type: Command_ACK.Enum(), Ack: ack}))
		if err != nil || acking.Consumer != s.Producer || acking.Cumulative != (ack.GetType() == Ack_CUMULATIVE) ||
			acking.WantsResponse != (ack.RequestId != nil) || acking.Request != ack.GetRequestId() || !slices.EqualFunc(acking.IDs, ids, sameID) {
			t.Fatalf("the ack is %+v, %v; want %v", acking, err, ack)
		}
	})
}

func TestAckSetMayBePacked(t *testing.T) {
	id := protowire.AppendBytes(append(appendNumber(appendNumber(nil, 1, 7), 2, 8), 5<<3|2), []byte{1, 0x80, 1})
	var acking Acking
	err := acking.Parse(protowire.AppendBytes(append(appendNumber(nil, 1, 1), 3<<3|2), id))
	if err != nil || !slices.EqualFunc(acking.IDs, []ID{{7, 8, []uint64{1, 128}}}, sameID) {
		t.Fatalf("the ack is %+v, %v", acking, err)
	}
}

func BenchmarkFramesOfOneMessage(b *testing.B) {
	id := ID{Ledger: 1_900_000_000_000, Entry: 5_000_000}
	send := AppendFrame(nil, &Command{Type: Command_SEND.Enum(), Send: &Send{ProducerId: new(uint64(1)), SequenceId: &id.Entry}}, 0)[8:]
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		_, body, _ := Split(send)
		sending, _ := ParseSend(body)
		out = AppendMessage(AppendReceipt(out[:0], sending, id), &Delivering{ID: id}, 100)
	}
}
