package message

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// Weir's own writers end a batch at this size or count. Readers decode an entry whole, into a value for every column.
const (
	batchSize  = 128 << 10
	batchCount = 2048
)

// Batches packs any number of messages into entries of up to about 128 KiB. The zero value is ready.
type Batches struct {
	Producer    string
	PublishTime int64  // Unix milliseconds
	Sequence    uint64 // of the first message that is not yet in an entry

	batch   []byte // the payload of the next entry
	count   int
	entries [][]byte
}

// Add adds a copy of a message, with its key, event time and attributes. Its Size must be within MaxSize.
func (b *Batches) Add(message *Message) {
	if len(b.batch)+message.Size() > batchSize || b.count == batchCount {
		b.finish()
	}
	start := len(b.batch)
	batch := binary.BigEndian.AppendUint32(b.batch, 0)
	for fields := (Fields{Rest: message.metadata}); fields.Next(); {
		switch number := message.slotField(fields.Number); {
		case number == 0:
		case fields.Bytes != nil:
			batch = appendBytesField(batch, number, fields.Bytes)
		default:
			batch = appendVarintField(batch, number, fields.Value)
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

// Take returns the entries of the messages added since the last Take.
func (b *Batches) Take() [][]byte {
	b.finish()
	entries := b.entries
	b.entries = nil
	return entries
}

func (b *Batches) finish() {
	if b.count == 0 {
		return
	}
	const metadataStart, roomForNumbers = checkedStart + 4, 48
	entry := make([]byte, metadataStart, metadataStart+len(b.Producer)+roomForNumbers+len(b.batch))
	entry = appendBytesField(entry, fieldProducer, []byte(b.Producer))
	entry = appendVarintField(entry, fieldSequence, b.Sequence)
	entry = appendVarintField(entry, fieldPublishTime, uint64(b.PublishTime))
	entry = appendVarintField(entry, fieldExpandedSize, uint64(len(b.batch)))
	entry = appendVarintField(entry, fieldBatchCount, uint64(b.count))
	binary.BigEndian.PutUint16(entry, magic)
	binary.BigEndian.PutUint32(entry[checkedStart:], uint32(len(entry)-metadataStart))
	entry = append(entry, b.batch...)
	binary.BigEndian.PutUint32(entry[2:], checksum(entry[checkedStart:]))
	b.entries, b.Sequence = append(b.entries, entry), b.Sequence+uint64(b.count)
	b.batch, b.count = b.batch[:0], 0
}

func appendVarintField(dst []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), value)
}

func appendBytesField(dst []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
}
