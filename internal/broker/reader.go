package broker

import (
	"context"

	"weir/internal/log"
	"weir/internal/message"
)

// Message is one message of a topic.
type Message struct {
	message.Message
	// Position is that of its entry, and Index its place in that entry's batch.
	Position Position
	Index    int
	// Arrived is when its entry was stored, in Unix milliseconds.
	Arrived int64
	// Err says why an entry cannot be read. The entry is then one Message, whose Payload is its raw bytes.
	Err error
}

// Reader yields a topic's messages in order, to one goroutine. It does not hold them against retention.
type Reader struct {
	// MaxMessages, if set, ends a Read with the entry that brings it to that many.
	MaxMessages int

	topic    *Topic
	position Position

	buffer   log.ReadBuffer
	decoder  message.Decoder
	decoded  []message.Message
	messages []Message

	grown      chan struct{}
	stopNotify func()
}

// NewReader returns a reader that starts at an entry.
func (t *Topic) NewReader(from Position) *Reader { return &Reader{topic: t, position: from} }

// Position is that of the entry that the next Read starts with.
func (r *Reader) Position() Position { return r.position }

// MoveTo makes an entry the next to be read.
func (r *Reader) MoveTo(to Position) { r.position = to }

// Read returns the messages of whole entries, about maxBytes of them, valid until the next Read. At the end of the
// topic it returns none. A position that retention has removed is fault.NotFound.
func (r *Reader) Read(ctx context.Context, maxBytes int) ([]Message, error) {
	entries, err := r.topic.shard.Read(ctx, r.topic.id, r.position, maxBytes, &r.buffer)
	if err := r.topic.unlessDeleted(err); err != nil {
		return nil, err
	}
	r.decoder.Reset()
	r.messages = r.messages[:0]
	for i := range entries {
		r.decode(&entries[i])
		r.position++
		if r.decoder.Expanded() > maxBytes || r.MaxMessages > 0 && len(r.messages) >= r.MaxMessages {
			break
		}
	}
	return r.messages, nil
}

func (r *Reader) decode(entry *log.Entry) {
	var err error
	if r.decoded, err = r.decoder.Append(r.decoded[:0], entry.Data); err != nil {
		r.decoded = append(r.decoded, message.Message{Payload: entry.Data})
	}
	for i := range r.decoded {
		r.messages = append(r.messages, Message{r.decoded[i], entry.Offset, i, entry.Time, err})
	}
}

// Wait returns once there is something to read.
func (r *Reader) Wait(ctx context.Context) error {
	if r.grown == nil {
		r.grown = make(chan struct{}, 1)
		r.stopNotify = r.topic.shard.Notify(r.topic.id, r.grown)
	}
	for {
		if bounds, err := r.topic.Bounds(ctx); err != nil || bounds.End > r.position {
			return err
		}
		select {
		case <-r.grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close ends the reader.
func (r *Reader) Close() {
	if r.grown != nil {
		r.stopNotify()
		r.grown = nil
	}
}

// entryAt reads the header of one entry.
func (t *Topic) entryAt(ctx context.Context, position Position) (message.Header, error) {
	entries, err := t.shard.Read(ctx, t.id, position, 1, new(log.ReadBuffer))
	if err := t.unlessDeleted(err); err != nil {
		return message.Header{}, err
	}
	return message.ReadHeader(entries[0].Data)
}

// Last returns the position and header of the topic's newest entry. The header is zero if the topic is empty.
func (t *Topic) Last(ctx context.Context) (Position, message.Header, error) {
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	if err != nil || bounds.Start == bounds.End {
		return 0, message.Header{}, err
	}
	header, err := t.entryAt(ctx, bounds.End-1)
	return bounds.End - 1, header, err
}

// PublishedFrom returns the position of the first entry whose publish time is not before a time in Unix milliseconds.
// Producers set those times, so as in Pulsar the answer is only as exact as their clocks agree.
func (t *Topic) PublishedFrom(ctx context.Context, unixMilli int64) (Position, error) {
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	low, high := bounds.Start, bounds.End
	for low < high && err == nil {
		middle := low + (high-low)/2
		var header message.Header
		if header, err = t.entryAt(ctx, middle); header.PublishTime < unixMilli {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, err
}
