// Package wire reads and writes the frames of Pulsar's binary protocol:
//
//	u32 size of the rest | u32 size of the command | Command | entry (only with SEND and MESSAGE)
package wire

//go:generate protoc --go_out=. --go_opt=paths=source_relative --go-vtproto_out=. --go-vtproto_opt=paths=source_relative,features=marshal+unmarshal+size commands.proto

import (
	"encoding/binary"
	"io"
	"slices"

	"weir/internal/fault"
	"weir/internal/message"
)

// MaxFrameSize is the largest entry plus room for its command. Clients hold the server to the same limit.
const MaxFrameSize = message.MaxEntrySize + 1<<10

const (
	smallestBuffer = 4 << 10
	// largestBuffer is where a buffer stops growing merely because reads fill it.
	largestBuffer = 1 << 20
)

// Frame is one frame's still encoded parts.
type Frame struct {
	Command []byte
	Entry   []byte
}

// Reader splits a stream into frames without copying them.
type Reader struct {
	source     io.Reader
	buffer     []byte
	start, end int
	wanted     int // the size of the incomplete frame at start, once known
}

// NewReader returns a Reader whose buffer starts small and grows with the traffic.
func NewReader(source io.Reader) *Reader { return &Reader{source: source} }

// Next returns the next frame that is already buffered whole, valid until Fill. If there is none, ok is false.
func (r *Reader) Next() (frame Frame, ok bool, err error) {
	buffered := r.buffer[r.start:r.end]
	if len(buffered) < 8 {
		return Frame{}, false, nil
	}
	size, commandSize := binary.BigEndian.Uint32(buffered), binary.BigEndian.Uint32(buffered[4:])
	switch {
	case size > MaxFrameSize:
		return Frame{}, false, fault.TooLarge.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrameSize)
	case size < 4 || commandSize > size-4:
		return Frame{}, false, fault.Invalid.Errorf("a frame of %d bytes cannot hold a command of %d", size, commandSize)
	case len(buffered) < 4+int(size):
		r.wanted = 4 + int(size)
		return Frame{}, false, nil
	}
	r.start, r.wanted = r.start+4+int(size), 0
	return Frame{Command: buffered[8 : 8+commandSize], Entry: buffered[8+commandSize : 4+size]}, true, nil
}

// Fill waits for more bytes. Call it when Next has no frame.
func (r *Reader) Fill() error {
	size, rest := max(len(r.buffer), smallestBuffer), r.buffer[r.start:r.end]
	// Growing only once the buffer is full means that a frame's claimed size alone reserves no memory.
	if r.end == size && (size < largestBuffer || size < r.wanted) {
		size *= 2
	}
	if size > len(r.buffer) {
		r.buffer = make([]byte, size)
		r.start, r.end = 0, copy(r.buffer, rest)
	} else if r.start > 0 {
		r.start, r.end = 0, copy(r.buffer, rest)
	}
	n, err := r.source.Read(r.buffer[r.end:])
	r.end += n
	if n > 0 {
		return nil
	}
	return err
}

// AppendFrame appends a frame up to the end of its command. The caller follows it with entrySize bytes of entry.
func AppendFrame(dst []byte, command *Command, entrySize int) []byte {
	size := command.SizeVT()
	dst = binary.BigEndian.AppendUint32(dst, uint32(4+size+entrySize))
	dst = binary.BigEndian.AppendUint32(dst, uint32(size))
	dst = slices.Grow(dst, size)[:len(dst)+size]
	if _, err := command.MarshalToSizedBufferVT(dst[len(dst)-size:]); err != nil {
		panic(err) // only a required field left unset, which no input can cause
	}
	return dst
}
