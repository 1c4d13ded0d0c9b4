package message

import "weir/internal/fault"

// Decoder splits entries into messages. The zero value is ready.
type Decoder struct {
	expanded []byte // decompressed payloads since the last Reset
}

// Reset frees the Decoder to overwrite the messages that it has returned.
func (d *Decoder) Reset() {
	const largestKept = 8 << 20
	if d.expanded = d.expanded[:0]; cap(d.expanded) > largestKept {
		d.expanded = nil
	}
}

// Expanded is the size of what has been decompressed since the last Reset.
func (d *Decoder) Expanded() int { return len(d.expanded) }

// Append appends a stored entry's messages, all or none. They point into entry or, if it is compressed, into d.
func (d *Decoder) Append(dst []Message, entry []byte) ([]Message, error) {
	header, err := ReadHeader(entry)
	switch {
	case err != nil:
		return dst, err
	case header.Encrypted:
		return dst, fault.Invalid.Errorf("the message is encrypted end to end, so only its consumers can read it")
	case header.Chunked:
		return dst, fault.Invalid.Errorf("the message is one chunk of a larger one")
	}
	payload, err := d.expand(&header)
	if err != nil {
		return dst, err
	}
	if !header.Batched {
		return append(dst, Message{
			Payload: payload, Key: header.key, EventTime: header.eventTime, PublishTime: header.PublishTime, metadata: header.metadata,
		}), nil
	}
	before := len(dst)
	for i := range header.Count {
		dst = append(dst, Message{PublishTime: header.PublishTime})
		var ok bool
		if payload, ok = cutSlot(payload, &dst[len(dst)-1]); !ok {
			return dst[:before], malformedSlot(i, header.Count)
		}
	}
	if len(payload) > 0 {
		return dst[:before], overfullBatch(header.Count)
	}
	return dst, nil
}

// checkBatch fails for the batches that Append would, without keeping their messages.
func checkBatch(batch []byte, count int) error {
	var message Message
	for i := range count {
		var ok bool
		if batch, ok = cutSlot(batch, &message); !ok {
			return malformedSlot(i, count)
		}
	}
	if len(batch) > 0 {
		return overfullBatch(count)
	}
	return nil
}

func malformedSlot(index, count int) error {
	return fault.Invalid.Errorf("message %d of a batch of %d is malformed", index+1, count)
}

func overfullBatch(count int) error {
	return fault.Invalid.Errorf("a batch holds more than the %d messages that it declares", count)
}

// cutSlot reads the first message of a batch: u32 size of metadata | metadata | payload.
func cutSlot(batch []byte, message *Message) (rest []byte, ok bool) {
	metadata, rest, ok := cutSized(batch)
	var size uint64
	fields := Fields{Rest: metadata}
	for fields.Next() {
		switch fields.Number {
		case slotFieldKey:
			message.Key = fields.Bytes
		case slotFieldSize:
			size = fields.Value
		case slotFieldEventTime:
			message.EventTime = int64(fields.Value)
		}
	}
	if !ok || fields.Malformed || size > uint64(len(rest)) {
		return nil, false
	}
	message.Payload, message.metadata, message.batched = rest[:size:size], metadata, true
	return rest[size:], true
}
