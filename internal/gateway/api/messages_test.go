package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/message"
)

const (
	produce    = "POST topics/events/messages"
	consume    = "GET topics/events/messages"
	sendFrames = "Content-Type: " + api.FramesType
	wantFrames = "Accept: " + api.FramesType
)

func (s *site) expectMessages(want string) {
	s.Helper()
	if got := s.expect(200, "", consume, ""); got != want {
		s.Errorf("the topic has %.100q, want %.100q", got, want)
	}
}

func TestAWriterIsTakenExactlyOnce(t *testing.T) {
	s := newSite(t)
	s.expect(200, `{"written":2,"repeated":0,"created":true}`, produce+"?writer=w", "a\r\n\n \nb")
	s.expect(200, `{"written":0,"repeated":2,"created":false}`, produce+"?writer=w", "a\nb\n")
	s.expect(200, `{"written":1,"repeated":1,`, produce+"?writer=w&sequence=1", "b\nc\n")
	s.expect(409, "has 3 messages of this writer", produce+"?writer=w&sequence=4", "e\n")
	s.expect(400, "needs a writer", produce+"?sequence=4", "e\n")
	s.expect(200, `{"written":1,`, produce, "a\n")
	s.expectMessages("a\nb\nc\na\n")
}

func TestFramesCarryAnyBytes(t *testing.T) {
	s := newSite(t)
	var frames []byte
	for _, payload := range []string{"", "a\nb\x00\xff", strings.Repeat("x", message.MaxSize), "last"} {
		frames = api.AppendFrame(frames, []byte(payload))
	}
	s.expect(200, `"written":4`, produce, string(frames), sendFrames)
	s.expect(400, "in the middle of a message", produce, "\x00\x00\x00\x02a", sendFrames)
	s.expect(413, "5 MiB", produce, "\xff\xff\xff\xff", sendFrames)
	s.expect(413, "at message 2", produce, "a\n"+strings.Repeat("x", message.MaxSize+1))
	if got := s.expect(200, "", consume, "", wantFrames); got != string(frames) {
		t.Errorf("got %d bytes back of %d", len(got), len(frames))
	}
}

func TestHalfALineIsNeverWritten(t *testing.T) {
	s := newSite(t)
	conn, err := net.Dial("tcp", s.HTTPAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The half is large enough to fill a record.
	fmt.Fprintf(conn, "POST %s/topics/events/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s",
		api.Prefix, message.MaxSize, strings.Repeat("x", message.MaxSize-1))
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "cut short") {
		t.Errorf("got %q", answer)
	}
	s.expectMessages("")
}

func TestStoppingEndsAStreamAndSaysSo(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", produce, "old")
	lines, frames := s.open(consume+"?from=latest", ""), s.open(consume+"?count=9", "", wantFrames)
	defer lines.Body.Close()
	defer frames.Body.Close()
	s.expect(200, "", produce, "new")
	reader := bufio.NewReader(lines.Body)
	if line, err := reader.ReadString('\n'); line != "new\n" {
		t.Errorf("got %q, %v", line, err)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(reader); err == nil {
		t.Error("the lines ended as if they were complete")
	}
	if err := api.ReadFrames(frames.Body, func([]byte) error { return nil }); !errors.Is(err, fault.Unavailable) {
		t.Errorf("the frames ended with %v", err)
	}
}

func TestAFullDiskRefusesWritesOnly(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", produce, "kept")
	s.disk.SetCapacity(s.disk.Used())
	s.expect(http.StatusInsufficientStorage, `"disk_full"`, produce, strings.Repeat("x", 1<<20))
	s.expectMessages("kept\n")
	s.expect(204, "", "DELETE topics/events?deleteData=true", "", s.admin)
}
