package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/cli/client"
	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/message"
	"weir/internal/server/servertest"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var events = spec.DefaultNamespace.Name("events")

// numbers yields 0, 1, 2... and calls before ahead of each.
func numbers(count int, before func(i int)) client.Records {
	return func(yield func([]byte) error) error {
		for i := range count {
			before(i)
			if err := yield(strconv.AppendInt(nil, int64(i), 10)); err != nil {
				return err
			}
		}
		return nil
	}
}

func expectNumbers(t *testing.T, c *client.Client, count int) {
	t.Helper()
	next := 0
	err := c.Consume(t.Context(), events, client.ConsumeOptions{}, func(payload []byte) error {
		if next++; string(payload) != strconv.Itoa(next-1) {
			return fmt.Errorf("message %d is %q", next-1, payload)
		}
		return nil
	})
	if err != nil || next != count {
		t.Errorf("read %d messages of %d: %v", next, count, err)
	}
}

func TestProduceFollowsAServerThroughKills(t *testing.T) {
	const count, between = 200_000, 25_000
	disk := storetest.NewMemFS(1)
	s, reader := servertest.Start(t, disk, 1)
	var address atomic.Value
	address.Store("http://" + s.HTTPAddr())
	c := client.Open(client.Config{
		URL: func() string { return address.Load().(string) }, Token: servertest.AdminToken(t, disk), ProveFirst: true,
	})
	defer c.Close()

	kill, done := make(chan struct{}), make(chan error)
	go func() {
		produced, err := c.Produce(t.Context(), events, numbers(count, func(i int) {
			if i%between == between/2 {
				kill <- struct{}{}
			}
		}))
		if err == nil && produced.Durable != count {
			err = fmt.Errorf("%d are durable", produced.Durable)
		}
		done <- err
	}()
	for range count / between {
		<-kill
		disk = disk.Kill()
		_ = s.Close()
		s, reader = servertest.Start(t, disk, 1)
		address.Store("http://" + s.HTTPAddr())
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	expectNumbers(t, reader, count)
}

// losingAnswers returns a client whose every other request is carried out, and its answer lost.
func losingAnswers(t *testing.T, address string) *client.Client {
	var requests atomic.Int64
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	forward := &httputil.ReverseProxy{
		Transport: transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%2 == 1 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return client.New(proxy.URL, "")
}

func TestALostAnswerRepeatsNothing(t *testing.T) {
	s, direct := servertest.Start(t, storetest.NewMemFS(1), 1)
	c := losingAnswers(t, s.HTTPAddr())
	if _, err := c.Produce(t.Context(), events, numbers(50_000, func(int) {})); err != nil {
		t.Fatal(err)
	}
	expectNumbers(t, direct, 50_000)

	rows := strings.NewReader("a\n1\n2\n")
	result, err := c.Load(t.Context(), events, client.LoadOptions{}, client.File{Name: "a.csv", Data: rows, Size: rows.Size()})
	if err != nil || result.Rows != 2 || result.Repeated {
		t.Errorf("got %+v, %v", result, err)
	}
	table, err := direct.Get(t.Context(), spec.KindTable, events)
	if err != nil || !bytes.Contains(table.Status, []byte(`"rows":2,`)) {
		t.Errorf("got %s, %v", table.Status, err)
	}
}

// awaitMessages returns once the topic, which must exist, has a number of messages.
func awaitMessages(t *testing.T, c *client.Client, count uint64) {
	if err := c.Consume(t.Context(), events, client.ConsumeOptions{Count: count}, func([]byte) error { return nil }); err != nil {
		t.Error(err)
	}
}

func TestProduceSendsWhenInputPausesAndGivesUpInTime(t *testing.T) {
	s, reader := servertest.Start(t, storetest.NewMemFS(1), 1)
	if produced, err := reader.Produce(t.Context(), events, numbers(0, nil)); err != nil || !produced.Created {
		t.Fatalf("got %+v, %v", produced, err)
	}
	c := client.Open(client.Config{URL: func() string { return "http://" + s.HTTPAddr() }, RetryFor: time.Millisecond})
	produced, err := c.Produce(t.Context(), events, numbers(4, func(i int) {
		if i == 3 {
			awaitMessages(t, reader, 3)
			_ = s.Close()
		}
	}))
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "gave up") || produced.Durable != 3 {
		t.Errorf("got %+v, %v", produced, err)
	}
}

func TestProduceSendsWhatCameBeforeBadInput(t *testing.T) {
	_, c := servertest.Start(t, storetest.NewMemFS(1), 1)
	produced, err := c.Produce(t.Context(), events, func(yield func([]byte) error) error {
		return errors.Join(numbers(5, func(int) {})(yield), yield(make([]byte, message.MaxSize+1)))
	})
	if !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), "record 6") || produced.Durable != 5 {
		t.Errorf("got %+v, %v", produced, err)
	}
	expectNumbers(t, c, 5)
}

func TestProduceFailsOnAFullDiskWithAnExactCount(t *testing.T) {
	disk := storetest.NewMemFS(1)
	_, c := servertest.Start(t, disk, 1)
	if _, err := c.Produce(t.Context(), events, numbers(0, nil)); err != nil {
		t.Fatal(err)
	}
	disk.SetCapacity(disk.Used() + 1<<20)
	produced, err := c.Produce(t.Context(), events, numbers(1<<30, func(int) {}))
	if !errors.Is(err, fault.Full) || produced.Unsure {
		t.Errorf("got %+v, %v", produced, err)
	}
	expectNumbers(t, c, int(produced.Durable))
}

func TestARefusalDoesNotSettleAnEarlierAttempt(t *testing.T) {
	var attempts atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if attempts.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		api.WriteProblem(w, fault.Unauthenticated.Errorf("the token was replaced"))
	}))
	defer site.Close()
	produced, err := client.New(site.URL, "").Produce(t.Context(), events, numbers(1, func(int) {}))
	if !errors.Is(err, fault.Unauthenticated) || !produced.Unsure {
		t.Errorf("got %+v, %v", produced, err)
	}
}

func TestTheAdminTokenGoesOnlyToAServerThatHasIt(t *testing.T) {
	const token = "secret"
	var genuine atomic.Bool
	genuine.Store(true)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if genuine.Load() {
			w.Header().Set(api.ProofHeader, api.Proof(token, r.Header.Get(api.ChallengeHeader)))
		} else if text, _ := httputil.DumpRequest(r, true); bytes.Contains(text, []byte(token)) {
			t.Errorf("another server was sent %s", text)
		}
	}))
	defer site.Close()
	c := client.Open(client.Config{URL: func() string { return site.URL }, Token: token, ProveFirst: true})
	if err := c.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	site.CloseClientConnections()
	genuine.Store(false)
	if err := c.Ping(t.Context()); !errors.Is(err, client.ErrOtherServer) {
		t.Errorf("got %v", err)
	}
}

type unreadable struct{}

func (unreadable) ReadAt([]byte, int64) (int, error) { return 0, io.ErrNoProgress }

func TestAFileThatCannotBeReadIsNotTriedAgain(t *testing.T) {
	_, c := servertest.Start(t, storetest.NewMemFS(1), 1)
	_, err := c.Load(t.Context(), events, client.LoadOptions{}, client.File{Name: "a.csv", Data: unreadable{}, Size: 9})
	if !errors.Is(err, io.ErrNoProgress) || errors.Is(err, fault.Unavailable) {
		t.Errorf("got %v", err)
	}
}
