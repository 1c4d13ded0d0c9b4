package api_test

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/message"
	"weir/internal/store/storetest"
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
	s.expect(413, "line 2", produce, "a\n"+strings.Repeat("x", message.MaxSize+1))
	if got := s.expect(200, "", consume, "", wantFrames); got != string(frames) {
		t.Errorf("got %d bytes back of %d", len(got), len(frames))
	}
}

func TestABodyIsReadAsAFileIs(t *testing.T) {
	s := newSite(t)
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	fmt.Fprintln(packer, "packed")
	packer.Close()
	s.expect(200, `"written":1,`, produce, packed.String(), "Content-Encoding: gzip")
	s.expect(200, `"written":2,`, produce, `[{"a": 1}, {"a": 2}]`, "Content-Type: application/json")
	s.expect(200, `"written":1,`, produce, "{\n  \"a\": 3\n}")
	s.expect(200, `"written":1,`, produce+"?format=lines", `[{"a": 4}]`)
	s.expect(400, "--data-binary", produce, "--x\r\n\r\na\r\n--x--", "Content-Type: multipart/form-data; boundary=x")
	s.expectMessages("packed\n{\"a\":1}\n{\"a\":2}\n{\"a\":3}\n[{\"a\": 4}]\n")
}

// feed starts a request to produce whose body has no stated length. The answer comes once the writer is closed.
func (s *site) feed() (feed io.WriteCloser, answer <-chan string) {
	body, feed := io.Pipe()
	s.Cleanup(func() { feed.Close() })
	answers := make(chan string, 1)
	go func() {
		defer close(answers)
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		if response, err := client.Post("http://"+s.HTTPAddr()+api.Prefix+"/topics/events/messages", "text/plain", body); err == nil {
			defer response.Body.Close()
			text, _ := io.ReadAll(response.Body)
			answers <- string(text)
		}
	}()
	return feed, answers
}

func TestALiveFeedIsWrittenAsItComes(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", produce, "")
	feed, answer := s.feed()
	fmt.Fprint(feed, "{}\ntw")
	s.expect(200, "{}\n", consume+"?count=1", "")
	fmt.Fprint(feed, "o\n")
	s.expect(200, "{}\ntwo\n", consume+"?count=2", "")
	feed.Close()
	if got := <-answer; !strings.Contains(got, `"written":2,`) {
		t.Errorf("got %s", got)
	}
}

func TestALiveFeedHasNoGapAfterAFailedWrite(t *testing.T) {
	s := newSite(t)
	s.expect(200, "", produce, "")
	feed, answer := s.feed()
	fmt.Fprintln(feed, "one")
	s.expect(200, "one", consume+"?count=1", "")
	failed := make(chan struct{})
	var once sync.Once
	s.disk.Inject(func(op storetest.Op, path string) (err error) {
		if op == storetest.OpSync && strings.Contains(path, "journal") {
			once.Do(func() { err = syscall.EIO; close(failed) })
		}
		return err
	})
	fmt.Fprintln(feed, "two")
	<-failed
	fmt.Fprintln(feed, "three")
	feed.Close()
	if got := <-answer; !strings.Contains(got, `"unavailable"`) || !strings.Contains(got, "the first 1 messages") {
		t.Errorf("got %s", got)
	}
	if got := s.expect(200, "one", consume, ""); strings.Contains(got, "three") {
		t.Errorf("the topic has %q", got)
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
