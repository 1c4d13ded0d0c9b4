package api

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"

	"weir/internal/fault"
	"weir/internal/message"
)

// FramesType is the media type of messages that may hold any bytes: each follows its length, a big-endian uint32.
const FramesType = "application/vnd.weir.frames"

const (
	frameHeaderSize = 4
	// errorBit, in the length of an answer's frame, says that it holds a Problem and is the last.
	errorBit = 1 << 31
)

// ErrMessageTooLarge refuses a message of more than message.MaxSize.
var ErrMessageTooLarge = fault.TooLarge.Errorf("a message is larger than the limit of %d MiB", message.MaxSize>>20)

// AppendFrame appends a message in the form of FramesType.
func AppendFrame(dst, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(payload))), payload...)
}

func appendErrorFrame(dst []byte, problem *Problem) []byte {
	text := appendJSON(nil, problem)
	return append(binary.BigEndian.AppendUint32(dst, errorBit|uint32(len(text))), text...)
}

// ReadFrames hands yield each message of an answer of FramesType, and returns the error that it ends with, if any.
func ReadFrames(answer io.Reader, yield func(payload []byte) error) error {
	failed := false
	frames := newScanner(answer, make([]byte, scanBytes), func(data []byte, atEOF bool) (int, []byte, error) {
		if len(data) < frameHeaderSize {
			return splitFrames(data, atEOF)
		}
		size := binary.BigEndian.Uint32(data)
		failed = size&errorBit != 0
		return cutFrame(data, size&^errorBit, atEOF)
	})
	for frames.Scan() {
		if failed {
			problem := new(Problem)
			return errors.Join(json.Unmarshal(frames.Bytes(), problem), problem)
		}
		if err := yield(frames.Bytes()); err != nil {
			return err
		}
	}
	return frames.Err()
}

// scanBytes is how much is read from the network at once.
const scanBytes = 256 << 10

func newScanner(body io.Reader, buffer []byte, split bufio.SplitFunc) *bufio.Scanner {
	scanner := bufio.NewScanner(body)
	scanner.Buffer(buffer, math.MaxInt) // the split functions know the limit
	scanner.Split(split)
	return scanner
}

// splitFrames yields the messages of a request of FramesType.
func splitFrames(data []byte, atEOF bool) (int, []byte, error) {
	var size uint32
	if len(data) >= frameHeaderSize {
		if size = binary.BigEndian.Uint32(data); size > message.MaxSize {
			return 0, nil, ErrMessageTooLarge
		}
	}
	return cutFrame(data, size, atEOF)
}

func cutFrame(data []byte, size uint32, atEOF bool) (int, []byte, error) {
	if end := frameHeaderSize + uint64(size); uint64(len(data)) >= end {
		return int(end), data[frameHeaderSize:end], nil
	}
	if atEOF && len(data) > 0 {
		return 0, nil, fault.Invalid.Errorf("the body ends in the middle of a message")
	}
	return 0, nil, nil
}
