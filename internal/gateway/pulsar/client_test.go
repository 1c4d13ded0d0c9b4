//go:build !race

package pulsar

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
)

// These tests cover what depends on how a real client reacts. They are left out of -race, because the client
// library races with itself when a producer reconnects.

func goClient(t *testing.T, address string) (client.Client, context.Context) {
	c, err := client.NewClient(client.ClientOptions{URL: "pulsar://" + address, Logger: clientlog.DefaultNopLogger()})
	check(t, err)
	t.Cleanup(c.Close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return c, ctx
}

func goProducer(t *testing.T, c client.Client) client.Producer {
	producer, err := c.CreateProducer(client.ProducerOptions{Topic: topic, DisableBatching: true})
	check(t, err)
	return producer
}

func TestApplicationIsToldOfAFullDisk(t *testing.T) {
	s := newServer(t)
	c, ctx := goClient(t, s.address)
	producer := goProducer(t, c)
	s.fs.SetCapacity(s.fs.Used() + 100<<10)
	send := func() error {
		_, err := producer.Send(ctx, &client.ProducerMessage{Payload: make([]byte, 8<<10)})
		return err
	}
	err := send()
	for err == nil {
		err = send()
	}
	if !errors.Is(err, client.ErrProducerBlockedQuotaExceeded) || !strings.Contains(err.Error(), "disk") {
		t.Fatalf("the error is %v", err)
	}
	s.fs.SetCapacity(0)
	for errors.Is(err, client.ErrProducerBlockedQuotaExceeded) {
		err = send()
	}
	check(t, err)
}

func TestApplicationIsToldOfAnUnsupportedMessage(t *testing.T) {
	c, ctx := goClient(t, newServer(t).address)
	_, err := goProducer(t, c).Send(ctx, &client.ProducerMessage{DeliverAfter: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "does not support delayed delivery") {
		t.Fatalf("the error is %v", err)
	}
}

// mapPort forwards a new port to an address, and counts the bytes that come back through it.
func mapPort(t *testing.T, address string) (mapped string, returned func() int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var copies sync.WaitGroup
	var total atomic.Int64
	copies.Go(func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			inner, err := net.Dial("tcp", address)
			if err != nil {
				t.Error(err)
				return
			}
			copies.Go(func() { _, _ = io.Copy(inner, outer); inner.Close() })
			copies.Go(func() { n, _ := io.Copy(outer, inner); total.Add(n); outer.Close() })
		}
	})
	return listener.Addr().String(), func() int64 { listener.Close(); copies.Wait(); return total.Load() }
}

func TestReaderWorksThroughAMappedPort(t *testing.T) {
	s := newServer(t)
	payload := strings.Repeat("x", 100_000)
	s.produce(batch("a", "b"), batch("c", payload))
	mapped, returned := mapPort(t, s.address)
	c, ctx := goClient(t, mapped)
	reader, err := c.CreateReader(client.ReaderOptions{Topic: topic, StartMessageID: client.EarliestMessageID(), StartMessageIDInclusive: true})
	check(t, err)
	readAll := func() (messages []client.Message) {
		for reader.HasNext() {
			message, err := reader.Next(ctx)
			check(t, err)
			messages = append(messages, message)
		}
		return messages
	}
	messages := readAll()
	equal(t, len(messages), 4)
	check(t, reader.Seek(messages[1].ID()))
	equal(t, len(readAll()), 3)
	reader.Close()
	if c.Close(); returned() < int64(len(payload)) {
		t.Fatal("the messages went around the mapped port")
	}
}
