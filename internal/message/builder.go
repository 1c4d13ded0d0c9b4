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

// Add adds a message to the batch.
func (b *Builder) Add(payload []byte) {
	size := uint64(len(payload))
	b.batch = binary.BigEndian.AppendUint32(b.batch, uint32(1+protowire.SizeVarint(size)))
	b.batch = append(appendVarintField(b.batch, slotFieldSize, size), payload...)
	b.count++
}

// Count is the number of messages in the batch.
func (b *Builder) Count() int { return b.count }

// Size is the size of the batch's payload.
func (b *Builder) Size() int { return len(b.batch) }

// Finish returns the batch as a new entry and starts another. publishTime is in Unix milliseconds.
func (b *Builder) Finish(producer string, sequence uint64, publishTime int64) []byte {
	const metadataStart, roomForNumbers = checkedStart + 4, 48
	entry := make([]byte, metadataStart, metadataStart+len(producer)+roomForNumbers+len(b.batch))
	entry = protowire.AppendString(protowire.AppendTag(entry, fieldProducer, protowire.BytesType), producer)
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
