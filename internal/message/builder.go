package message

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// BatchSize is the size at which Weir's own writers end a batch.
const BatchSize = 128 << 10

// Builder makes batch entries. The zero value is ready.
type Builder struct {
	batch []byte
	count int
}

// Add adds a bare payload to the batch.
func (b *Builder) Add(payload []byte) { b.AddMessage(&Message{Payload: payload}) }

// AddMessage adds a message to the batch, with its key, event time and properties.
func (b *Builder) AddMessage(message *Message) {
	start := len(b.batch)
	batch := binary.BigEndian.AppendUint32(b.batch, 0)
	for fields := (Fields{Rest: message.metadata}); fields.Next(); {
		if fields.Number == message.propertyField {
			batch = appendBytesField(batch, slotFieldProperty, fields.Bytes)
		}
	}
	if message.Key != nil {
		batch = appendBytesField(batch, slotFieldKey, message.Key)
	}
	batch = appendVarintField(batch, slotFieldSize, uint64(len(message.Payload)))
	if message.EventTime != 0 {
		batch = appendVarintField(batch, slotFieldEventTime, uint64(message.EventTime))
	}
	binary.BigEndian.PutUint32(batch[start:], uint32(len(batch)-start-4))
	batch = append(batch, message.Payload...)
	b.batch, b.count = batch, b.count+1
}

// Fits reports whether a payload of this size belongs in the batch, or should start the next.
func (b *Builder) Fits(size int) bool { return b.count == 0 || len(b.batch)+size <= BatchSize }

// Count is the number of messages in the batch.
func (b *Builder) Count() int { return b.count }

// Size is the size of the batch's payload.
func (b *Builder) Size() int { return len(b.batch) }

// Finish returns the batch as a new entry and starts another. publishTime is in Unix milliseconds.
func (b *Builder) Finish(producer string, sequence uint64, publishTime int64) []byte {
	const metadataStart, roomForNumbers = checkedStart + 4, 48
	entry := make([]byte, metadataStart, metadataStart+len(producer)+roomForNumbers+len(b.batch))
	entry = appendBytesField(entry, fieldProducer, []byte(producer))
	entry = appendVarintField(entry, fieldSequence, sequence)
	entry = appendVarintField(entry, fieldPublishTime, uint64(publishTime))
	entry = appendVarintField(entry, fieldExpandedSize, uint64(len(b.batch)))
	entry = appendVarintField(entry, fieldBatchCount, uint64(b.count))
	binary.BigEndian.PutUint16(entry, magic)
	binary.BigEndian.PutUint32(entry[checkedStart:], uint32(len(entry)-metadataStart))
	entry = append(entry, b.batch...)
	binary.BigEndian.PutUint32(entry[2:], checksum(entry[checkedStart:]))
	b.batch, b.count = b.batch[:0], 0
	return entry
}

func appendVarintField(dst []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), value)
}

func appendBytesField(dst []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
}
