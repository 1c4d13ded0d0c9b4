package pulsar

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/gateway/pulsar/wire"
)

const (
	// A connection that is closing is read until it has been quiet for closingQuiet, but for closingGrace at most.
	closingQuiet = 50 * time.Millisecond
	closingGrace = time.Second
	// maxAwaitedSaves bounds the replies that wait for a cursor to be stored.
	maxAwaitedSaves = 4096
)

// connection is one client's socket. Its fields belong to the goroutine that reads, unless they are safe to share.
type connection struct {
	server *Server
	ctx    context.Context
	socket net.Conn

	connected bool
	identity  access.Identity
	producers map[uint64]*producer
	consumers map[uint64]*consumer
	acking    wire.Acking
	acks      []broker.Ack

	publisher    *broker.Publisher
	feed         *broker.Feed
	replies      replyQueue
	wake         chan struct{} // of the goroutine that writes
	awaitedSaves chan struct{}

	silentPeriods atomic.Int32
	closingSince  atomic.Pointer[time.Time]
}

func (s *Server) serveConnection(socket net.Conn) {
	s.connections.Inc()
	defer s.connections.Dec()
	defer socket.Close()
	wake := make(chan struct{}, 1)
	c := &connection{
		server: s, ctx: s.requests, socket: socket, wake: wake,
		producers: map[uint64]*producer{}, consumers: map[uint64]*consumer{},
		publisher: broker.NewPublisher(wake), feed: broker.NewFeed(wake),
		awaitedSaves: make(chan struct{}, maxAwaitedSaves),
	}
	c.replies.init(wake)
	defer context.AfterFunc(s.stopping, c.beginClosing)()
	defer c.watch()()

	var writer sync.WaitGroup
	writer.Go(c.writeLoop)
	if err := c.readLoop(); err != nil {
		s.violations.Inc()
		s.logger.Warn("closing a Pulsar connection", "client", socket.RemoteAddr().String(), "error", err)
	}
	c.finish()
	writer.Wait()
}

// readLoop returns the client's offence, or nil if the connection merely ended.
func (c *connection) readLoop() error {
	reader := wire.NewReader(c.socket)
	for {
		frame, ok, err := reader.Next()
		if ok {
			err = c.handle(frame)
		}
		if err != nil {
			return err
		}
		if ok {
			continue
		}
		c.publisher.Flush()
		if since := c.closingSince.Load(); since != nil {
			if time.Since(*since) > closingGrace {
				return nil
			}
			_ = c.socket.SetReadDeadline(time.Now().Add(closingQuiet))
		}
		if reader.Fill() != nil {
			return nil //nolint:nilerr // however the socket ended, there is nobody to tell
		}
		if c.connected { // so that a trickle of bytes is no way to put off CONNECT
			c.silentPeriods.Store(0)
		}
	}
}

// beginClosing stops deliveries and new messages, and lets the acknowledgements that are on their way arrive.
func (c *connection) beginClosing() {
	if now := time.Now(); c.closingSince.CompareAndSwap(nil, &now) {
		_ = c.socket.SetReadDeadline(now.Add(closingQuiet))
		_ = c.socket.SetWriteDeadline(now.Add(closingGrace))
	}
}

func (c *connection) closing() bool { return c.closingSince.Load() != nil }

// finish frees what the client held, and ends the writer once it has everything that is still to be sent.
func (c *connection) finish() {
	c.beginClosing()
	for _, consumer := range c.consumers {
		consumer.Close()
	}
	c.publisher.Flush()
	for _, producer := range c.producers {
		producer.Close()
	}
	c.publisher.Drain()
	for range maxAwaitedSaves {
		c.awaitedSaves <- struct{}{}
	}
	c.replies.end()
}

// watch pings a client that has been silent for a whole period, and drops one that stays so for another.
func (c *connection) watch() (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(c.server.keepAlive, func() {
		switch c.silentPeriods.Add(1) {
		case 2:
			c.replies.add(&wire.Command{Type: wire.Command_PING.Enum(), Ping: &wire.Empty{}})
		case 3:
			c.beginClosing()
		}
		mu.Lock()
		defer mu.Unlock()
		if !c.closing() {
			timer.Reset(c.server.keepAlive)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
	}
}

// handle carries out one command. An error ends the connection.
func (c *connection) handle(frame wire.Frame) error {
	kind, body, err := wire.Split(frame.Command)
	switch {
	case err != nil:
		return err
	case c.connected == (kind == wire.Command_CONNECT):
		return fault.Invalid.Errorf("%s is out of place: a connection has one CONNECT, and that comes first", kind)
	case kind == wire.Command_SEND:
		return c.send(body, frame.Entry)
	case kind == wire.Command_ACK:
		return c.acknowledge(body)
	case body == nil && kind != wire.Command_PING && kind != wire.Command_PONG:
		return fault.Invalid.Errorf("the command %s has no content", kind)
	}
	command := new(wire.Command)
	if err := command.UnmarshalVT(frame.Command); err != nil {
		return fault.Invalid.Errorf("the command %s is malformed: %w", kind, err)
	}
	return c.handleDecoded(command)
}

func (c *connection) handleDecoded(command *wire.Command) error {
	if command.Flow != nil {
		c.flow(command.Flow)
		return nil
	}
	c.replies.waitForRoom()
	switch command.GetType() {
	case wire.Command_CONNECT:
		return c.connect(command.Connect)
	case wire.Command_PING:
		c.replies.add(&wire.Command{Type: wire.Command_PONG.Enum(), Pong: &wire.Empty{}})
	case wire.Command_PONG:
	case wire.Command_LOOKUP:
		c.lookUp(command.Lookup)
	case wire.Command_PARTITIONS:
		c.partitions(command.Partitions)
	case wire.Command_LIST_TOPICS:
		c.listTopics(command.ListTopics)
	case wire.Command_PRODUCER:
		c.openProducer(command.Producer)
	case wire.Command_CLOSE_PRODUCER:
		c.closeProducer(command.CloseProducer)
	case wire.Command_SUBSCRIBE:
		c.answer(command.Subscribe.GetRequestId(), c.subscribe(command.Subscribe))
	case wire.Command_REDELIVER:
		c.redeliver(command.Redeliver)
	case wire.Command_SEEK:
		c.answer(command.Seek.GetRequestId(), c.seek(command.Seek))
	case wire.Command_LAST_MESSAGE_ID:
		c.lastMessageID(command.LastMessageId)
	case wire.Command_CONSUMER_STATS:
		c.consumerStats(command.ConsumerStats)
	case wire.Command_UNSUBSCRIBE:
		c.answer(command.Unsubscribe.GetRequestId(), c.unsubscribe(command.Unsubscribe))
	case wire.Command_CLOSE_CONSUMER:
		c.closeConsumer(command.CloseConsumer)
	default:
		return c.refuseUnbuilt(command)
	}
	return nil
}
