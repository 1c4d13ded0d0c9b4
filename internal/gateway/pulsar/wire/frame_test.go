package wire

import (
	"bytes"
	"io"
	"testing"

	"pgregory.net/rapid"
)

type choppedReader struct {
	data []byte
	t    *rapid.T
}

func (r *choppedReader) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.data[:min(len(r.data), rapid.IntRange(1, 1<<16).Draw(r.t, "read"))])
	r.data = r.data[n:]
	return n, nil
}

func readFrames(source io.Reader, yield func(Frame)) error {
	reader := NewReader(source)
	for {
		frame, ok, err := reader.Next()
		if ok {
			yield(frame)
		} else if err == nil {
			err = reader.Fill()
		}
		if err != nil {
			return err
		}
	}
}

func TestFramesSurviveAnySplitOfTheStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOf(rapid.IntRange(0, 40_000)).Draw(t, "sizes")
		var stream []byte
		for i, size := range sizes {
			send := &Send{ProducerId: new(uint64(0)), SequenceId: new(uint64(i))}
			stream = AppendFrame(stream, &Command{Type: Command_SEND.Enum(), Send: send}, size)
			stream = append(stream, bytes.Repeat([]byte{byte(i)}, size)...)
		}
		seen := 0
		_ = readFrames(&choppedReader{stream, t}, func(frame Frame) {
			var command Command
			if err := command.UnmarshalVT(frame.Command); err != nil {
				t.Fatal(err)
			}
			if command.GetSend().GetSequenceId() != uint64(seen) || !bytes.Equal(frame.Entry, bytes.Repeat([]byte{byte(seen)}, sizes[seen])) {
				t.Fatalf("frame %d came back changed", seen)
			}
			seen++
		})
		if seen != len(sizes) {
			t.Fatalf("read %d frames of %d", seen, len(sizes))
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add(AppendFrame(nil, &Command{Type: Command_PING.Enum(), Ping: &Empty{}}, 0))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		total := 0
		_ = readFrames(bytes.NewReader(stream), func(frame Frame) {
			total += 8 + len(frame.Command) + len(frame.Entry)
			_ = new(Command).UnmarshalVT(frame.Command)
		})
		if total > len(stream) {
			t.Fatalf("%d bytes gave %d bytes of frames", len(stream), total)
		}
	})
}
