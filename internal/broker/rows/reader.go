// Package rows reads a topic's messages as rows, for pipelines, tables and SQL, and sets aside those that are not.
package rows

import (
	"context"

	"weir/internal/broker"
	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/vector"
)

// chunkBytes lets a chunk's messages stay in the processor's cache between being read and being decoded.
const chunkBytes = 512 << 10

// Chunk is the entries From..To of a topic. Each message in them is either a row or rejected.
type Chunk struct {
	From, To broker.Position
	Batch    *vector.Batch
	Messages []broker.Message // one per row
	Rejected []Rejected
}

// Rejected is a message that is not a row, and why.
type Rejected struct {
	Message broker.Message
	Reason  error
}

// Reader reads a topic in chunks.
type Reader struct {
	messages *broker.Reader
	decoder  *format.JSONDecoder
	chunk    Chunk
}

// NewReader reads from a position, filling in the used columns (all, if nil).
// With no columns nothing is parsed, and any message is a row.
func NewReader(topic *broker.Topic, from broker.Position, columns spec.Columns, used []int) *Reader {
	reader := &Reader{messages: topic.NewReader(from), chunk: Chunk{Batch: &vector.Batch{}}}
	if len(columns) > 0 {
		reader.decoder = format.NewJSONDecoder(columns, used)
	}
	return reader
}

// Read returns the next chunk, valid until the next Read. It does not wait: at the end, From equals To.
func (r *Reader) Read(ctx context.Context) (*Chunk, error) {
	return r.readBefore(ctx, ^broker.Position(0))
}

func (r *Reader) readBefore(ctx context.Context, end broker.Position) (*Chunk, error) {
	chunk := &r.chunk
	chunk.From = r.messages.Position()
	messages, err := r.messages.Read(ctx, chunkBytes)
	if err != nil {
		return nil, err
	}
	chunk.To, chunk.Rejected = min(r.messages.Position(), end), chunk.Rejected[:0]
	if r.decoder != nil {
		r.decoder.Reset()
	}
	kept := 0
	for i := 0; i < len(messages) && messages[i].Position < end; i++ {
		if err := r.decode(&messages[i]); err != nil {
			chunk.Rejected = append(chunk.Rejected, Rejected{messages[i], err})
			continue
		}
		if kept < i {
			messages[kept] = messages[i]
		}
		kept++
	}
	chunk.Messages = messages[:kept]
	if r.decoder != nil {
		chunk.Batch = r.decoder.Batch()
	} else {
		chunk.Batch.Len = kept
	}
	return chunk, nil
}

func (r *Reader) decode(message *broker.Message) error {
	if message.Err != nil || r.decoder == nil {
		return message.Err
	}
	return r.decoder.Append(message.Payload)
}

// Wait returns once there is something to read.
func (r *Reader) Wait(ctx context.Context) error { return r.messages.Wait(ctx) }

// Close ends the reader.
func (r *Reader) Close() { r.messages.Close() }
