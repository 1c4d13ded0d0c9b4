package wire

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"weir/internal/fault"
	"weir/internal/message"
)

// This file reads and writes, without allocating, the four commands that go with every message.
// The field numbers are those of commands.proto, and the tests hold the two together.

var errMalformed = fault.Invalid.Errorf("the command is malformed")

// Split returns an encoded Command's type and the encoded field of that number.
func Split(command []byte) (kind Command_Type, body []byte, err error) {
	var bodyNumber protowire.Number
	fields := message.Fields{Rest: command}
	for fields.Next() {
		if fields.Number == 1 {
			kind = Command_Type(fields.Value)
		} else {
			bodyNumber, body = fields.Number, fields.Bytes
		}
	}
	// A command with no content, such as PING, may come with no field.
	if fields.Malformed || bodyNumber != 0 && bodyNumber != protowire.Number(kind) {
		return 0, nil, errMalformed
	}
	return kind, body, nil
}

// Sending identifies a Send, and its SendReceipt.
type Sending struct{ Producer, Sequence, HighestSequence uint64 }

// ParseSend reads the body of a SEND.
func ParseSend(body []byte) (s Sending, err error) {
	var hasProducer, hasSequence bool
	fields := message.Fields{Rest: body}
	for fields.Next() {
		switch fields.Number {
		case 1:
			s.Producer, hasProducer = fields.Value, true
		case 2:
			s.Sequence, hasSequence = fields.Value, true
		case 6:
			s.HighestSequence = fields.Value
		}
	}
	if fields.Malformed || !hasProducer || !hasSequence {
		return s, errMalformed
	}
	return s, nil
}

// ID names an entry, and in an acknowledgement or a delivery the messages of it that remain.
type ID struct {
	Ledger, Entry uint64
	AckSet        []uint64
}

// Acking is an Ack. Parse reuses its memory.
type Acking struct {
	Consumer, Request uint64
	Cumulative        bool
	WantsResponse     bool
	Transactional     bool
	IDs               []ID

	words []uint64
}

// Parse reads the body of an ACK.
func (a *Acking) Parse(body []byte) error {
	*a = Acking{IDs: a.IDs[:0], words: a.words[:0]}
	hasConsumer := false
	fields := message.Fields{Rest: body}
	for fields.Next() {
		switch fields.Number {
		case 1:
			a.Consumer, hasConsumer = fields.Value, true
		case 2:
			a.Cumulative = fields.Value == uint64(Ack_CUMULATIVE)
		case 3:
			if !a.parseID(fields.Bytes) {
				return errMalformed
			}
		case 6, 7:
			a.Transactional = a.Transactional || fields.Value != 0
		case 8:
			a.Request, a.WantsResponse = fields.Value, true
		}
	}
	if fields.Malformed || !hasConsumer {
		return errMalformed
	}
	return nil
}

func (a *Acking) parseID(encoded []byte) bool {
	var id ID
	var hasLedger, hasEntry bool
	firstWord := len(a.words)
	fields := message.Fields{Rest: encoded}
	for fields.Next() {
		switch {
		case fields.Number == 1:
			id.Ledger, hasLedger = fields.Value, true
		case fields.Number == 2:
			id.Entry, hasEntry = fields.Value, true
		case fields.Number == 5 && fields.Bytes == nil:
			a.words = append(a.words, fields.Value)
		case fields.Number == 5:
			for packed := fields.Bytes; len(packed) > 0; {
				word, size := protowire.ConsumeVarint(packed)
				if size < 0 {
					return false
				}
				a.words, packed = append(a.words, word), packed[size:]
			}
		}
	}
	id.AckSet = a.words[firstWord:]
	a.IDs = append(a.IDs, id)
	return !fields.Malformed && hasLedger && hasEntry && len(id.AckSet) <= message.MaxCount/64
}

// AppendReceipt appends a SEND_RECEIPT frame.
func AppendReceipt(dst []byte, s Sending, id ID) []byte {
	start := len(dst)
	dst = appendOpening(dst, Command_SEND_RECEIPT)
	dst = appendNumber(dst, 1, s.Producer)
	dst = appendNumber(dst, 2, s.Sequence)
	dst = appendID(dst, 3, id)
	dst = appendNumber(dst, 4, s.HighestSequence)
	return fillSizes(dst, start, 0)
}

// Delivering is a Message.
type Delivering struct {
	Consumer     uint64
	ID           ID
	Redeliveries uint32
	Epoch        uint64
	HasEpoch     bool
}

// AppendMessage appends a MESSAGE frame up to the end of its command. The caller follows it with the entry.
func AppendMessage(dst []byte, d *Delivering, entrySize int) []byte {
	start := len(dst)
	dst = appendOpening(dst, Command_MESSAGE)
	dst = appendNumber(dst, 1, d.Consumer)
	dst = appendID(dst, 2, d.ID)
	if d.Redeliveries > 0 {
		dst = appendNumber(dst, 3, uint64(d.Redeliveries))
	}
	for _, word := range d.ID.AckSet {
		dst = appendNumber(dst, 4, word)
	}
	if d.HasEpoch {
		dst = appendNumber(dst, 5, d.Epoch)
	}
	return fillSizes(dst, start, entrySize)
}

// openingSize counts the frame's two sizes, the type field, and the body's tag and one byte of its length.
const openingSize = 4 + 4 + 2 + 2

func appendOpening(dst []byte, kind Command_Type) []byte {
	return append(dst, 0, 0, 0, 0, 0, 0, 0, 0, 1<<3, byte(kind), byte(kind)<<3|byte(protowire.BytesType), 0)
}

// fillSizes completes the opening at start, now that the body follows it.
func fillSizes(dst []byte, start, entrySize int) []byte {
	bodyStart := start + openingSize
	if size := len(dst) - bodyStart; size < 0x80 {
		dst[bodyStart-1] = byte(size)
	} else {
		dst = slices.Replace(dst, bodyStart-1, bodyStart, binary.AppendUvarint(nil, uint64(size))...)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4+entrySize))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(len(dst)-start-8))
	return dst
}

func appendNumber(dst []byte, field byte, value uint64) []byte {
	return binary.AppendUvarint(append(dst, field<<3), value)
}

func appendID(dst []byte, field byte, id ID) []byte {
	dst = append(dst, field<<3|byte(protowire.BytesType), 0)
	start := len(dst)
	dst = appendNumber(appendNumber(dst, 1, id.Ledger), 2, id.Entry)
	dst[start-1] = byte(len(dst) - start)
	return dst
}
