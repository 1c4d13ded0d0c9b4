package api

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
	"testing/iotest"
)

// tokens scans a byte at a time, so that every boundary is met.
func tokens(body string, split bufio.SplitFunc) (all []string, err error) {
	scanner := newScanner(iotest.OneByteReader(strings.NewReader(body)), nil, split)
	for scanner.Scan() {
		all = append(all, scanner.Text())
	}
	return all, scanner.Err()
}

// Frames either fail or account for every byte, in a request and in an answer.
func FuzzFrames(f *testing.F) {
	f.Add(AppendFrame(AppendFrame(nil, nil), []byte("a\n")))
	f.Add(appendErrorFrame(nil, &Problem{Kind: "invalid"}))
	f.Add([]byte("\x00\x00\x00\x05abc"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var request, answer []byte
		payloads, requestErr := tokens(string(body), splitFrames)
		for _, payload := range payloads {
			request = AppendFrame(request, []byte(payload))
		}
		answerErr := ReadFrames(bytes.NewReader(body), func(payload []byte) error {
			answer = AppendFrame(answer, payload)
			return nil
		})
		if (requestErr == nil) != bytes.Equal(request, body) || (answerErr == nil) != bytes.Equal(answer, body) {
			t.Fatalf("got %q, %v and %q, %v", request, requestErr, answer, answerErr)
		}
	})
}
