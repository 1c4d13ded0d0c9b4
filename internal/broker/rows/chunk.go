// Package rows reads a topic's messages as rows, for pipelines, tables and SQL, and sets aside those that are not.
package rows

import (
	"context"

	"weir/internal/broker"
	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/vector"
)

const (
	// chunkBytes lets a chunk's messages stay in the processor's cache between being read and being decoded.
	chunkBytes = 512 << 10
	// chunkCells bounds rows times columns, since a column takes room even in a message that leaves it out.
	chunkCells = 512 << 10
)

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

// chunker owns the memory of one chunk at a time.
type chunker struct {
	Chunk
	messages *broker.Reader
	decoder  *format.JSONDecoder // nil if there are no columns
	width    int                 // the columns that are decoded
	bytes    int                 // of the fetched messages' payloads and keys
	count    int                 // of those messages
}

func newChunker(topic *broker.Topic, columns spec.Columns, used []int) *chunker {
	c := &chunker{messages: topic.NewReader(0), Chunk: Chunk{Batch: &vector.Batch{}}}
	if len(columns) > 0 {
		c.decoder = format.NewJSONDecoder(columns, used)
		if c.width = len(used); used == nil {
			c.width = len(columns)
		}
		c.messages.MaxMessages = 1 + chunkCells/max(c.width, 1)
	}
	return c
}

// fetch reads the messages of a chunk that starts at from and stops short of end. If it fails, the chunk is empty.
func (c *chunker) fetch(ctx context.Context, from, end broker.Position) (err error) {
	c.messages.MoveTo(from)
	c.Messages, err = c.messages.Read(ctx, chunkBytes)
	c.From, c.To = from, min(c.messages.Position(), end)
	for len(c.Messages) > 0 && c.Messages[len(c.Messages)-1].Position >= end {
		c.Messages = c.Messages[:len(c.Messages)-1]
	}
	c.bytes, c.count = 0, len(c.Messages)
	for i := range c.Messages {
		c.bytes += len(c.Messages[i].Payload) + len(c.Messages[i].Key)
	}
	return err
}

// outsized reports whether an entry has made the chunk far larger than usual, as a well compressed one can.
func (c *chunker) outsized() bool {
	return c.bytes > 16*chunkBytes || c.count > chunkBytes/4 || c.count*c.width > 4*chunkCells
}

// decode parts the fetched messages into rows and rejected ones.
func (c *chunker) decode() {
	c.Rejected = c.Rejected[:0]
	if c.decoder != nil {
		c.decoder.Reset()
	}
	kept := 0
	for i := range c.Messages {
		message := &c.Messages[i]
		err := message.Err
		if err == nil && c.decoder != nil {
			err = c.decoder.Append(message.Payload)
		}
		if err != nil {
			c.Rejected = append(c.Rejected, Rejected{*message, err})
			continue
		}
		if kept < i {
			c.Messages[kept] = *message
		}
		kept++
	}
	c.Messages = c.Messages[:kept]
	if c.decoder != nil {
		c.Batch = c.decoder.Batch()
	} else {
		c.Batch.Len = kept
	}
}
