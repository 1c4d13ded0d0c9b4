package api

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"

	"weir/internal/fault"
	"weir/internal/message"
)

// FramesType is the media type of messages that may hold any bytes: each follows its length, a big-endian uint32.
const FramesType = "application/vnd.weir.frames"

const (
	frameHeaderSize = 4
	// errorFrame in place of a length says that the rest of an answer is a Problem.
	errorFrame = math.MaxUint32
)

// AppendFrame appends a message in the form of FramesType.
func AppendFrame(dst, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(payload))), payload...)
}

// ScanFrames returns a scanner whose tokens are the messages of a body of FramesType.
func ScanFrames(body io.Reader, buffer []byte) *bufio.Scanner {
	return newScanner(body, buffer, splitFrames)
}

func newScanner(body io.Reader, buffer []byte, split bufio.SplitFunc) *bufio.Scanner {
	scanner := bufio.NewScanner(body)
	scanner.Buffer(buffer, math.MaxInt) // the split functions know the limit
	scanner.Split(split)
	return scanner
}

// ErrMessageTooLarge refuses a message of more than message.MaxSize.
var ErrMessageTooLarge = fault.TooLarge.Errorf("a message is larger than the limit of %d MiB", message.MaxSize>>20)

func splitFrames(data []byte, atEOF bool) (int, []byte, error) {
	if len(data) >= frameHeaderSize {
		size, rest := binary.BigEndian.Uint32(data), data[frameHeaderSize:]
		problem := new(Problem)
		switch {
		case size == errorFrame && len(rest) <= message.MaxSize:
			if atEOF && json.Unmarshal(rest, problem) == nil {
				return 0, nil, problem
			}
		case size > message.MaxSize:
			return 0, nil, ErrMessageTooLarge
		case len(rest) >= int(size):
			return frameHeaderSize + int(size), rest[:size], nil
		}
	}
	if atEOF && len(data) > 0 {
		return 0, nil, fault.Invalid.Errorf("the body ends in the middle of a message")
	}
	return 0, nil, nil
}

// splitLines yields the lines that are not blank, without their endings.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	for done := 0; ; {
		line, _, ended := bytes.Cut(data[done:], []byte("\n"))
		next := min(done+len(line)+1, len(data))
		switch line = bytes.TrimSuffix(line, []byte("\r")); {
		case len(line) > message.MaxSize:
			return 0, nil, ErrMessageTooLarge
		case !ended && !atEOF, done == len(data):
			return done, nil, nil
		case len(bytes.TrimSpace(line)) > 0:
			return next, line, nil
		}
		done = next
	}
}
