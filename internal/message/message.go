package message

import "google.golang.org/protobuf/encoding/protowire"

// The field numbers of the metadata that precedes each message of a batch.
const (
	slotFieldProperty    = 1
	slotFieldKey         = 2
	slotFieldSize        = 3
	slotFieldEventTime   = 5
	slotFieldKeyIsBase64 = 6
	slotFieldOrderingKey = 7
	slotFieldNullPayload = 9
)

// attributes are what a message carries that Weir only passes on, by their fields in an entry and in a batch.
var attributes = [...]struct{ lone, slot protowire.Number }{
	{fieldProperty, slotFieldProperty},
	{fieldKeyIsBase64, slotFieldKeyIsBase64},
	{fieldOrderingKey, slotFieldOrderingKey},
	{fieldNullPayload, slotFieldNullPayload},
}

// Message is one message of an entry.
type Message struct {
	Payload     []byte
	Key         []byte
	EventTime   int64 // Unix milliseconds; 0 unless the producer set it
	PublishTime int64 // Unix milliseconds, by the producer's clock

	metadata []byte // where the attributes stay, encoded
	batched  bool
	replaced bool // the payload is not the one that the metadata describes
}

// WithPayload returns the message with another payload.
func (m *Message) WithPayload(payload []byte) Message {
	other := *m
	other.Payload, other.replaced = payload, true
	return other
}

// Size counts the bytes of the payload, the key and the attributes, such as properties.
func (m *Message) Size() int {
	size := len(m.Payload) + len(m.Key)
	for fields := (Fields{Rest: m.metadata}); fields.Next(); {
		if m.slotField(fields.Number) != 0 {
			size += 1 + protowire.SizeVarint(fields.Value) + protowire.SizeBytes(len(fields.Bytes))
		}
	}
	return size
}

// slotField returns the number that a field of the metadata has in a batch, or 0 if it is not passed on.
func (m *Message) slotField(number protowire.Number) protowire.Number {
	for _, a := range attributes {
		if m.batched && number == a.slot || !m.batched && number == a.lone {
			if a.slot == slotFieldNullPayload && m.replaced {
				return 0
			}
			return a.slot
		}
	}
	return 0
}
