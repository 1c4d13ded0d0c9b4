// Package message is the encoding of what a topic stores. An entry holds one message or a batch, in Pulsar's layout:
//
//	u16 0x0e01 | u32 CRC32C of the rest | u32 size of metadata | metadata | payload
//
// It is stored and relayed as it arrived. The metadata is read in place, so reading allocates nothing.
package message

import (
	"encoding/binary"
	"hash/crc32"

	"weir/internal/fault"
)

// Limits on an entry.
const (
	// MaxSize bounds a payload as it is sent.
	MaxSize = 5 << 20
	// MaxEntrySize bounds a whole entry: the payload and its metadata.
	MaxEntrySize = MaxSize + 9<<10
	// MaxExpandedSize bounds a payload once decompressed.
	MaxExpandedSize = 32 << 20
	// MaxCount bounds the messages in a batch.
	MaxCount = 1 << 20
)

const (
	magic        = 0x0e01
	checkedStart = 6
)

// ErrChecksum means that an entry's bytes are not those that its sender summed.
var ErrChecksum = fault.Invalid.Errorf("the message does not match its checksum")

var errMalformed = fault.Invalid.Errorf("the message's metadata is malformed")

// The field numbers of an entry's metadata.
const (
	fieldProducer     = 1
	fieldSequence     = 2
	fieldPublishTime  = 3
	fieldProperty     = 4
	fieldKey          = 6
	fieldCompression  = 8
	fieldExpandedSize = 9
	fieldBatchCount   = 11
	fieldEventTime    = 12
	fieldEncryption   = 13
	fieldKeyIsBase64  = 17
	fieldOrderingKey  = 18
	fieldDeliverAt    = 19
	fieldTransaction  = 23
	fieldNullPayload  = 25
	fieldChunkCount   = 27
)

// Header is what an entry's metadata says of it.
type Header struct {
	Count         int
	Batched       bool // also when Count is 1
	Chunked       bool
	Encrypted     bool
	Transactional bool
	PublishTime   int64 // Unix milliseconds, by the producer's clock
	DeliverAt     int64 // Unix milliseconds; 0 unless delayed

	key          []byte
	eventTime    int64
	compression  uint64
	expandedSize uint64
	metadata     []byte
	payload      []byte
}

// HasChecksum reports whether an entry starts with a checksum. Old clients leave it out.
func HasChecksum(entry []byte) bool {
	return len(entry) >= checkedStart && binary.BigEndian.Uint16(entry) == magic
}

// AppendWithChecksum appends an entry that lacks a checksum, giving it one.
func AppendWithChecksum(dst, bare []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, magic)
	dst = binary.BigEndian.AppendUint32(dst, checksum(bare))
	return append(dst, bare...)
}

func checksum(p []byte) uint32 { return crc32.Checksum(p, crc32.MakeTable(crc32.Castagnoli)) }

// Inspect checks an arriving entry's checksum and reads its header.
// It also checks the count of a batch, unless that is compressed or encrypted.
func Inspect(entry []byte) (Header, error) {
	if HasChecksum(entry) && binary.BigEndian.Uint32(entry[2:]) != checksum(entry[checkedStart:]) {
		return Header{}, ErrChecksum
	}
	header, err := ReadHeader(entry)
	if err == nil && header.Batched && header.compression == compressionNone && !header.Encrypted {
		err = checkBatch(header.payload, header.Count)
	}
	return header, err
}

// ReadHeader reads the header of an entry whose bytes are already trusted, as the log's are.
func ReadHeader(entry []byte) (Header, error) {
	if !HasChecksum(entry) {
		return Header{}, errMalformed
	}
	metadata, payload, ok := cutSized(entry[checkedStart:])
	if !ok {
		return Header{}, errMalformed
	}
	header, count := Header{metadata: metadata, payload: payload}, uint64(1)
	fields := Fields{Rest: metadata}
	for fields.Next() {
		switch fields.Number {
		case fieldPublishTime:
			header.PublishTime = int64(fields.Value)
		case fieldKey:
			header.key = fields.Bytes
		case fieldCompression:
			header.compression = fields.Value
		case fieldExpandedSize:
			header.expandedSize = fields.Value
		case fieldBatchCount:
			header.Batched, count = true, fields.Value
		case fieldEventTime:
			header.eventTime = int64(fields.Value)
		case fieldEncryption:
			header.Encrypted = true
		case fieldDeliverAt:
			header.DeliverAt = int64(fields.Value)
		case fieldTransaction:
			header.Transactional = true
		case fieldChunkCount:
			header.Chunked = fields.Value > 1
		}
	}
	if fields.Malformed {
		return Header{}, errMalformed
	}
	if count == 0 || count > MaxCount {
		return Header{}, fault.Invalid.Errorf("a batch must hold 1 to %d messages, not %d", MaxCount, count)
	}
	header.Count = int(count)
	return header, nil
}

// cutSized splits off the bytes that a leading u32 counts.
func cutSized(p []byte) (sized, rest []byte, ok bool) {
	if len(p) < 4 {
		return nil, nil, false
	}
	size, p := binary.BigEndian.Uint32(p), p[4:]
	if uint64(size) > uint64(len(p)) {
		return nil, nil, false
	}
	return p[:size], p[size:], true
}
