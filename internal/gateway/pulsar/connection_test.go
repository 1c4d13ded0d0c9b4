package pulsar

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"weir/internal/broker"
	"weir/internal/gateway/pulsar/wire"
	"weir/internal/store/storetest"
)

func lookupCommand(topic string) *wire.Command {
	return &wire.Command{Type: wire.Command_LOOKUP.Enum(), Lookup: &wire.Lookup{Topic: &topic, RequestId: one}}
}

func listCommand(namespace string) *wire.Command {
	return &wire.Command{Type: wire.Command_LIST_TOPICS.Enum(), ListTopics: &wire.ListTopics{Namespace: &namespace, RequestId: one}}
}

func TestLookUps(t *testing.T) {
	s := newServer(t)
	c := s.connect()
	found := c.ask(lookupCommand(topic), wire.Command_LOOKUP_RESPONSE).LookupResponse
	equal(t, []any{found.GetOutcome(), found.GetUrl(), found.GetProxyThroughServiceUrl()},
		[]any{wire.LookupResponse_CONNECT, "pulsar://" + s.address, true})
	equal(t, c.ask(lookupCommand(coordinatorTopic), wire.Command_LOOKUP_RESPONSE).LookupResponse.GetCode(), wire.ErrorCode_NOT_ALLOWED)
	for _, bad := range []string{"a b", "persistent://a/b/c/d", "non-persistent://public/default/t", ""} {
		equal(t, c.ask(lookupCommand(bad), wire.Command_LOOKUP_RESPONSE).LookupResponse.GetOutcome(), wire.LookupResponse_CONNECT)
		c.refused(producerCommand(func(p *wire.Producer) { p.Topic = &bad }), wire.ErrorCode_NOT_ALLOWED, "")
	}

	partitions := func(create bool) *wire.PartitionsResponse {
		request := &wire.Partitions{Topic: new("t"), RequestId: one, AutoCreate: &create}
		return c.ask(&wire.Command{Type: wire.Command_PARTITIONS.Enum(), Partitions: request}, wire.Command_PARTITIONS_RESPONSE).PartitionsResponse
	}
	equal(t, partitions(true).GetOutcome(), wire.PartitionsResponse_SUCCESS)
	equal(t, partitions(false).GetCode(), wire.ErrorCode_TOPIC_NOT_FOUND)
	c.refused(subscribeCommand(func(s *wire.Subscribe) { s.CreateTopic = new(false) }), wire.ErrorCode_TOPIC_NOT_FOUND, "no topic")
	s.produce()
	equal(t, partitions(false).GetOutcome(), wire.PartitionsResponse_SUCCESS)
	equal(t, c.ask(listCommand("public/default"), wire.Command_LIST_TOPICS_RESPONSE).ListTopicsResponse.Topics, []string{topic})
}

func TestEveryWayToATopicIsAuthorized(t *testing.T) {
	const private = "persistent://acme/ops/t"
	s := newServer(t)
	withToken := func(token string) *wire.Command {
		return connectCommand(func(c *wire.Connect) { c.AuthMethod, c.AuthData = new("token"), []byte(token) })
	}
	produce := producerCommand(func(p *wire.Producer) { p.Topic = new(private) })
	admin := s.dial()
	admin.ask(withToken(s.token()), wire.Command_CONNECTED)
	admin.ask(produce, wire.Command_PRODUCER_SUCCESS)

	anonymous := s.connect()
	anonymous.refused(produce, wire.ErrorCode_AUTHORIZATION, "token")
	anonymous.refused(subscribeCommand(func(s *wire.Subscribe) { s.Topic = new(private) }), wire.ErrorCode_AUTHORIZATION, "token")
	anonymous.refused(listCommand("acme/ops"), wire.ErrorCode_AUTHORIZATION, "token")
	equal(t, anonymous.ask(lookupCommand(private), wire.Command_LOOKUP_RESPONSE).LookupResponse.GetCode(), wire.ErrorCode_AUTHORIZATION)

	for _, connect := range []*wire.Command{
		withToken("wrong"),
		connectCommand(func(c *wire.Connect) { c.AuthMethod = new("basic") }),
		connectCommand(func(c *wire.Connect) { c.OriginalPrincipal = new("someone behind a proxy") }),
	} {
		c := s.dial()
		c.refused(connect, wire.ErrorCode_AUTHENTICATION, "token")
		c.expectClosed()
	}
}

func TestWhatIsNotBuiltIsRefusedByName(t *testing.T) {
	c := newServer(t).connect()
	schema, request := &wire.Schema{Name: new("s"), Definition: []byte{}, Type: new(int32(2))}, &wire.Request{RequestId: one}
	for _, test := range []struct {
		feature string
		command *wire.Command
	}{
		{"Failover", subscribeCommand(func(s *wire.Subscribe) { s.Type = wire.Subscribe_FAILOVER.Enum() })},
		{"Key_Shared", subscribeCommand(func(s *wire.Subscribe) { s.Type = wire.Subscribe_KEY_SHARED.Enum() })},
		{"hash ranges", subscribeCommand(func(s *wire.Subscribe) { s.KeyShared = []byte{8, 1} })},
		{"priorities", subscribeCommand(shared, func(s *wire.Subscribe) { s.Priority = new(int32(1)) })},
		{"replicated", subscribeCommand(func(s *wire.Subscribe) { s.Replicated = new(true) })},
		{"schemas", subscribeCommand(func(s *wire.Subscribe) { s.Schema = schema })},
		{"schemas", producerCommand(func(p *wire.Producer) { p.Schema = schema })},
		{"schemas", &wire.Command{Type: wire.Command_REGISTER_SCHEMA.Enum(), RegisterSchema: request}},
		{"access modes", producerCommand(func(p *wire.Producer) { p.AccessMode = new(int32(1)) })},
		{"non-persistent", producerCommand(func(p *wire.Producer) { p.Topic = new("non-persistent://public/default/t") })},
		{"transactions", &wire.Command{Type: wire.Command_NEW_TRANSACTION.Enum(), NewTransaction: request}},
		{"transactions", &wire.Command{Type: wire.Command_COORDINATOR_CONNECT.Enum(), CoordinatorConnect: request}},
	} {
		c.refused(test.command, wire.ErrorCode_NOT_ALLOWED, test.feature)
	}
	equal(t, c.ask(listCommand("public/default"), wire.Command_LIST_TOPICS_RESPONSE).ListTopicsResponse.Topics, nil)
}

func rawFrame(command ...byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(command))), uint32(len(command))), command...)
}

func TestBadFrameClosesOnlyItsOwnConnection(t *testing.T) {
	s := newServer(t)
	bystander, connect := s.connect(), frameOf(connectCommand())
	for name, stream := range map[string][]byte{
		"HTTP":                   []byte("GET / HTTP/1.1\r\n\r\n"),
		"before CONNECT":         frameOf(producerCommand()),
		"second CONNECT":         slices.Concat(connect, connect),
		"oversized":              slices.Concat(connect, binary.BigEndian.AppendUint64(nil, (wire.MaxFrameSize+1)<<32)),
		"command past its frame": slices.Concat(connect, []byte{0, 0, 0, 4, 0, 0, 0, 9}),
		"not protobuf":           slices.Concat(connect, rawFrame(0xff, 0xff)),
		"unknown type":           slices.Concat(connect, rawFrame(8, 99)),
		"no content":             slices.Concat(connect, rawFrame(8, byte(wire.Command_SUBSCRIBE))),
		"another type's content": slices.Concat(connect, rawFrame(8, byte(wire.Command_SUBSCRIBE), 13<<3|2, 2, 8, 1)),
		"missing field":          slices.Concat(connect, rawFrame(8, byte(wire.Command_SUBSCRIBE), 4<<3|2, 0)),
		"unknown producer":       slices.Concat(connect, sendFrame(0, batch("a"))),
	} {
		t.Run(name, func(t *testing.T) {
			c := s.dial()
			c.t = t
			c.write(stream)
			c.expectClosed()
		})
		bystander.sync()
	}
}

func TestSilentClientIsPingedAndThenDropped(t *testing.T) {
	s := startServer(t, storetest.NewMemFS(1), 50*time.Millisecond)
	s.dial().expectClosed()
	c := s.connect()
	c.expect(wire.Command_PING)
	c.expectClosed()
}

// script is a socket that delivers fixed bytes from a local client, and takes any reply.
type script struct {
	net.Conn
	input io.Reader
}

func (s script) Read(p []byte) (int, error)     { return s.input.Read(p) }
func (script) Write(p []byte) (int, error)      { return len(p), nil }
func (script) Close() error                     { return nil }
func (script) SetReadDeadline(time.Time) error  { return nil }
func (script) SetWriteDeadline(time.Time) error { return nil }
func (script) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (s script) RemoteAddr() net.Addr           { return s.LocalAddr() }

// FuzzCommands checks that no commands crash or wedge a connection, or leave its producers and consumers behind.
func FuzzCommands(f *testing.F) {
	s := newServer(f)
	id := s.produce(batch("a", "b"), batch("c"))[0]
	partial := &wire.MessageID{Ledger: id.Ledger, Entry: id.Entry, AckSet: []int64{2}}
	for _, command := range []*wire.Command{
		ackCommand(wire.Ack_INDIVIDUAL, one, partial), ackCommand(wire.Ack_CUMULATIVE, nil, id), closeConsumerCommand(),
		seekCommand(partial, nil), seekCommand(nil, one), lastIDCommand(), statsCommand(), unsubscribeCommand(true),
		lookupCommand(topic), listCommand("public/default"), closeProducerCommand(),
		subscribeCommand(readerFrom(id), func(s *wire.Subscribe) { s.ConsumerId, s.Subscription = new(uint64(2)), new("r") }),
	} {
		f.Add(slices.Concat(frameOf(command), frameOf(subscribeCommand(shared)), redeliverFrame(one, id)))
	}
	f.Add(slices.Concat(sendFrame(1, bareEntry(27, 2, "chunk")), frameOf(producerCommand()), sendFrame(2, batch("e"))))
	opening := slices.Concat(frameOf(connectCommand()), frameOf(producerCommand()), frameOf(subscribeCommand()), flowFrame(2))

	f.Fuzz(func(t *testing.T, frames []byte) {
		s.serveConnection(script{input: io.MultiReader(bytes.NewReader(opening), bytes.NewReader(frames))})
		stored, err := s.broker.Topic(t.Context(), topicName)
		check(t, err)
		status, err := stored.Status(t.Context())
		check(t, err)
		for _, subscription := range status.Subscriptions {
			if len(subscription.Consumers) > 0 || !subscription.Durable {
				t.Fatalf("%+v is left behind", subscription)
			}
		}
		if slices.ContainsFunc(status.Producers, func(p broker.Client) bool { return p.Address == script{}.RemoteAddr().String() }) {
			t.Fatalf("%+v is left behind", status.Producers)
		}
	})
}
