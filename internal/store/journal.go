package store

import (
	"context"
	"io"
)

// Frame is the unit of a journal. Each names its predecessor, so a gap or a stranger breaks the chain.
type Frame struct {
	Epoch    uint64
	Sequence uint64 // consecutive, from 1
	Previous uint32 // Checksum of the frame before
	Checksum uint32 // Sum of this frame, set by the writer
	Data     []byte
}

// Journal is a short, durable sequence of frames with one writer at a time.
// Append is called from one goroutine; Trim may run beside it.
type Journal interface {
	// Fence makes epoch the only one that may append, or fails with fault.Conflict if a later one has fenced.
	// It settles earlier appends of unknown outcome: whatever Replay yields afterwards is durable.
	Fence(ctx context.Context, epoch uint64) error
	// Replay yields, in order, the frames from a sequence on. Data is valid only during the call.
	// A torn tail ends it quietly; a missing or damaged durable frame is fault.Damaged, and so is a start
	// that has been forgotten or lies past the end. Fence may report the damage first.
	Replay(ctx context.Context, from uint64, yield func(Frame) error) error
	// Append adds frames with one sync and does not keep their data. With no error they are durable.
	// They carry the fenced epoch, the next sequences and their Sum.
	// With fault.Full or fault.Conflict they were refused and will never be replayed.
	// After any other error some prefix may be durable, and the writer must fence and replay.
	Append(ctx context.Context, frames []Frame, need Need) error
	// Trim allows the frames before a sequence to be forgotten.
	Trim(ctx context.Context, before uint64) error
	// MaxFrameSize bounds the length of a frame's Data.
	MaxFrameSize() int
	io.Closer
}

// Need says whether a write may use the room that is held back for a full disk.
type Need bool

// Acknowledgements, deletes and whatever else leads to free room are essential.
const (
	Ordinary  Need = false
	Essential Need = true
)
