package pulsar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protowire"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/gateway/pulsar/wire"
	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) {
	// The client library leaves these running for a while after a producer is closed.
	const producer = "github.com/apache/pulsar-client-go/pulsar.(*partitionProducer)."
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		goleak.IgnoreTopFunction(producer+"failTimeoutMessages"), goleak.IgnoreTopFunction(producer+"runEventsLoop.func1"))
}

const (
	topic    = "persistent://public/default/t"
	patience = 20 * time.Second
)

var topicName = spec.DefaultNamespace.Name("t")

type testServer struct {
	*Server
	t       testing.TB
	fs      *storetest.MemFS
	address string
	halt    func() error
}

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	if t.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func newServer(t testing.TB) *testServer { return startServer(t, storetest.NewMemFS(1), 0) }

func startServer(t testing.TB, fs *storetest.MemFS, keepAlive time.Duration) *testServer {
	stores, err := local.Open(fs, "data", local.SmallOptions())
	check(t, err)
	shards, err := log.Open(t.Context(), logtest.Config(stores, 2))
	check(t, err)
	b, err := broker.Open(t.Context(), broker.Config{Shards: shards})
	check(t, err)
	guard, err := access.Open(access.Config{FS: fs, Dir: "data"})
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s := &testServer{Server: New(Config{Broker: b, Guard: guard, KeepAlive: keepAlive}), t: t, fs: fs, address: listener.Addr().String()}
	served := make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	s.halt = sync.OnceValue(func() error { return errors.Join(s.Close(), <-served, b.Close(), shards.Close(), stores.Close()) })
	t.Cleanup(func() { _ = s.halt() })
	return s
}

func (s *testServer) restart() *testServer {
	check(s.t, s.halt())
	return startServer(s.t, s.fs, 0)
}

func (s *testServer) cutPower() *testServer {
	fs := s.fs.PowerCut()
	_ = s.halt()
	return startServer(s.t, fs, 0)
}

func (s *testServer) token() string {
	token, err := store.ReadFile(s.fs, "data/"+access.TokenFile)
	check(s.t, err)
	return strings.TrimSpace(string(token))
}

// rawClient speaks in frames. It has one producer and one consumer, each with the id 1.
type rawClient struct {
	net.Conn
	t      testing.TB
	frames *wire.Reader
}

func (s *testServer) dial() *rawClient {
	socket, err := net.Dial("tcp", s.address)
	check(s.t, err)
	check(s.t, socket.SetDeadline(time.Now().Add(patience)))
	s.t.Cleanup(func() { _ = socket.Close() })
	return &rawClient{Conn: socket, t: s.t, frames: wire.NewReader(socket)}
}

func (s *testServer) connect() *rawClient {
	c := s.dial()
	c.ask(connectCommand(), wire.Command_CONNECTED)
	return c
}

func (c *rawClient) write(frames ...[]byte) {
	_, err := c.Write(slices.Concat(frames...))
	check(c.t, err)
}

func (c *rawClient) read() (*wire.Command, []byte, error) {
	for {
		frame, ok, err := c.frames.Next()
		if ok {
			command := new(wire.Command)
			return command, slices.Clone(frame.Entry), command.UnmarshalVT(frame.Command)
		}
		if err == nil {
			err = c.frames.Fill()
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

func (c *rawClient) expectEntry(kind wire.Command_Type) (*wire.Command, []byte) {
	c.t.Helper()
	command, entry, err := c.read()
	if err != nil || command.GetType() != kind {
		c.t.Fatalf("got %v, %v; want %v", command, err, kind)
	}
	return command, entry
}

func (c *rawClient) expect(kind wire.Command_Type) *wire.Command {
	c.t.Helper()
	command, _ := c.expectEntry(kind)
	return command
}

func (c *rawClient) ask(command *wire.Command, answer wire.Command_Type) *wire.Command {
	c.t.Helper()
	c.write(frameOf(command))
	return c.expect(answer)
}

func (c *rawClient) refused(command *wire.Command, code wire.ErrorCode, text string) {
	c.t.Helper()
	if refusal := c.ask(command, wire.Command_ERROR).Error; refusal.GetCode() != code || !strings.Contains(refusal.GetText(), text) {
		c.t.Fatalf("got %v, want %v with %q", refusal, code, text)
	}
}

// sync returns once the server has handled all that was sent, and fails if it had something else to say.
func (c *rawClient) sync() {
	c.t.Helper()
	for range 2 { // a delivery that was due at the first PING goes out just after its PONG
		c.ask(&wire.Command{Type: wire.Command_PING.Enum()}, wire.Command_PONG)
	}
}

func (c *rawClient) expectClosed() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the connection stays open")
	}
}

// produce stores each entry and returns their ids.
func (s *testServer) produce(entries ...[]byte) (ids []*wire.MessageID) {
	c := s.connect()
	defer c.Close()
	c.ask(producerCommand(), wire.Command_PRODUCER_SUCCESS)
	for i, entry := range entries {
		c.write(sendFrame(uint64(i), entry))
		ids = append(ids, c.expect(wire.Command_SEND_RECEIPT).SendReceipt.MessageId)
	}
	return ids
}

func (s *testServer) subscribe(permits uint32, edits ...func(*wire.Subscribe)) *rawClient {
	c := s.connect()
	c.ask(subscribeCommand(edits...), wire.Command_SUCCESS)
	c.write(flowFrame(permits))
	return c
}

// receive expects exactly these entries.
func (c *rawClient) receive(entries ...int64) (messages []*wire.Message) {
	c.t.Helper()
	for _, entry := range entries {
		message := c.expect(wire.Command_MESSAGE).Message
		equal(c.t, message.MessageId.GetEntry(), entry)
		messages = append(messages, message)
	}
	c.sync()
	return messages
}

var one = new(uint64(1))

func frameOf(command *wire.Command) []byte { return wire.AppendFrame(nil, command, 0) }

func edited[T any](value *T, edits []func(*T)) *T {
	for _, edit := range edits {
		edit(value)
	}
	return value
}

func connectCommand(edits ...func(*wire.Connect)) *wire.Command {
	return &wire.Command{Type: wire.Command_CONNECT.Enum(), Connect: edited(&wire.Connect{ClientVersion: new("test")}, edits)}
}

func producerCommand(edits ...func(*wire.Producer)) *wire.Command {
	producer := &wire.Producer{Topic: new(topic), ProducerId: one, RequestId: one}
	return &wire.Command{Type: wire.Command_PRODUCER.Enum(), Producer: edited(producer, edits)}
}

func subscribeCommand(edits ...func(*wire.Subscribe)) *wire.Command {
	return &wire.Command{Type: wire.Command_SUBSCRIBE.Enum(), Subscribe: edited(&wire.Subscribe{
		Topic: new(topic), Subscription: new("s"), Type: wire.Subscribe_EXCLUSIVE.Enum(), ConsumerId: one, RequestId: one,
		InitialPosition: wire.Subscribe_EARLIEST.Enum(),
	}, edits)}
}

func shared(s *wire.Subscribe) { s.Type = wire.Subscribe_SHARED.Enum() }

func readerFrom(id *wire.MessageID) func(*wire.Subscribe) {
	return func(s *wire.Subscribe) { s.Durable, s.StartMessageId = new(false), id }
}

func ackCommand(kind wire.Ack_Type, request *uint64, ids ...*wire.MessageID) *wire.Command {
	return &wire.Command{Type: wire.Command_ACK.Enum(), Ack: &wire.Ack{ConsumerId: one, Type: &kind, MessageIds: ids, RequestId: request}}
}

func closeConsumerCommand() *wire.Command {
	return &wire.Command{Type: wire.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: &wire.Close{Id: one, RequestId: one}}
}

func redeliverFrame(epoch *uint64, ids ...*wire.MessageID) []byte {
	return frameOf(&wire.Command{Type: wire.Command_REDELIVER.Enum(), Redeliver: &wire.Redeliver{ConsumerId: one, MessageIds: ids, ConsumerEpoch: epoch}})
}

func flowFrame(permits uint32) []byte {
	return frameOf(&wire.Command{Type: wire.Command_FLOW.Enum(), Flow: &wire.Flow{ConsumerId: one, Permits: &permits}})
}

func sendFrame(sequence uint64, entry []byte) []byte {
	send := &wire.Send{ProducerId: one, SequenceId: &sequence, HighestSequenceId: new(sequence + 1)}
	return append(wire.AppendFrame(nil, &wire.Command{Type: wire.Command_SEND.Enum(), Send: send}, len(entry)), entry...)
}

func batchAt(publishTime int64, payloads ...string) []byte {
	batches := message.Batches{Producer: "test", PublishTime: publishTime}
	for _, payload := range payloads {
		batches.Add(&message.Message{Payload: []byte(payload)})
	}
	return batches.Take()[0]
}

func batch(payloads ...string) []byte { return batchAt(1, payloads...) }

func singles(n int) (entries [][]byte) {
	for i := range n {
		entries = append(entries, batchAt(int64(100*i), fmt.Sprint(i)))
	}
	return entries
}

// bareEntry is an unbatched entry with no checksum, whose metadata is one number.
func bareEntry(field protowire.Number, value uint64, payload string) []byte {
	metadata := protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), metadata, []byte(payload))
}
