package traffic

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"weir/internal/gateway/pulsar/wire"
)

const (
	producerName = "bench"
	// writeSize is where a write ends, so that the server starts on it while the next is made.
	writeSize = 128 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// producers sends to each topic in turn. A message's number within its topic is also its sequence id.
type producers struct {
	conn     *conn
	shape    Shape
	progress *progress

	entries uint64 // sent so far
	command wire.Command
	slot    []byte // what precedes each payload of a batch
	out     []byte

	awaited []uint64 // by topic, the sequence id of the next receipt; belongs to read
}

func newProducers(c *conn, shape Shape, progress *progress) *producers {
	p := &producers{conn: c, shape: shape, progress: progress, awaited: make([]uint64, shape.Topics)}
	p.command.Type = wire.Command_SEND.Enum()
	p.command.Send = &wire.Send{ProducerId: new(uint64), SequenceId: new(uint64), Count: new(int32(shape.entryMessages()))}
	if shape.Batch > 0 {
		const payloadSizeField = 3
		metadata := appendNumber(nil, payloadSizeField, uint64(shape.Size))
		p.slot = append(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), metadata...)
	}
	return p
}

func (p *producers) create(prefix string) error {
	return p.conn.ask(p.shape.Topics, func(topic int) *wire.Command {
		return &wire.Command{Type: wire.Command_PRODUCER.Enum(), Producer: &wire.Producer{
			Topic: new(topicName(prefix, topic)), Name: new(producerName),
			ProducerId: new(uint64(topic)), RequestId: new(uint64(topic)),
		}}
	})
}

// send makes one write of up to room entries.
func (p *producers) send(room int) (entries int, err error) {
	now := time.Now()
	for p.out = p.out[:0]; entries < room && len(p.out) < writeSize; entries++ {
		topics := uint64(p.shape.Topics)
		p.out = p.appendSend(p.out, int(p.entries%topics), p.entries/topics*uint64(p.shape.entryMessages()), now)
		p.entries++
	}
	if err := p.conn.SetWriteDeadline(now.Add(patience)); err != nil {
		return 0, err
	}
	_, err = p.conn.Write(p.out)
	return entries, err
}

// appendSend builds a frame in place, so that a payload is copied once on its way to the socket.
func (p *producers) appendSend(dst []byte, topic int, first uint64, now time.Time) []byte {
	count := p.shape.entryMessages()
	payloadSize := count * (len(p.slot) + p.shape.Size)
	metadata := p.appendMetadata(make([]byte, 0, 64), first, now, payloadSize)

	*p.command.Send.ProducerId, *p.command.Send.SequenceId = uint64(topic), first
	const magicAndChecksum = "\x0e\x01\x00\x00\x00\x00"
	dst = wire.AppendFrame(dst, &p.command, len(magicAndChecksum)+4+len(metadata)+payloadSize)
	dst = append(dst, magicAndChecksum...)
	checked := len(dst)
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(metadata))), metadata...)
	stamp := now.Sub(epoch)
	for i := range uint64(count) {
		dst = appendPayload(append(dst, p.slot...), topic, first+i, p.shape.Size, stamp)
	}
	binary.BigEndian.PutUint32(dst[checked-4:], crc32.Checksum(dst[checked:], castagnoli))
	return dst
}

func (p *producers) appendMetadata(dst []byte, sequence uint64, now time.Time, payloadSize int) []byte {
	const producerField, sequenceField, publishTimeField, sizeField, batchCountField = 1, 2, 3, 9, 11
	dst = protowire.AppendString(protowire.AppendTag(dst, producerField, protowire.BytesType), producerName)
	dst = appendNumber(dst, sequenceField, sequence)
	dst = appendNumber(dst, publishTimeField, uint64(now.UnixMilli()))
	dst = appendNumber(dst, sizeField, uint64(payloadSize))
	if p.shape.Batch > 0 {
		dst = appendNumber(dst, batchCountField, uint64(p.shape.Batch))
	}
	return dst
}

func appendNumber(dst []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), value)
}

// read counts receipts, which must come in each producer's order, until the connection fails.
func (p *producers) read() error {
	var received int64
	perEntry := p.shape.entryMessages()
	return p.conn.read(func(kind wire.Command_Type, body []byte, frame wire.Frame) error {
		if kind != wire.Command_SEND_RECEIPT {
			return p.conn.handleRare(frame)
		}
		topic, sequence, _ := firstTwo(body)
		if topic >= uint64(len(p.awaited)) || sequence != p.awaited[topic] {
			return fmt.Errorf("producer %d got a receipt for %d out of turn", topic, sequence)
		}
		p.awaited[topic] += uint64(perEntry)
		received += int64(perEntry)
		return nil
	}, func() error {
		p.progress.receipts.add(received)
		received = 0
		return nil
	})
}
