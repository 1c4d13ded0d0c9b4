package traffic

import (
	"context"
	"fmt"
	"net"
	"time"

	"weir/internal/gateway/pulsar/wire"
	"weir/internal/message"
)

const protocolVersion = 20

// conn is a connection that one goroutine reads.
type conn struct {
	net.Conn
	frames *wire.Reader
}

func newConn(socket net.Conn) *conn { return &conn{Conn: socket, frames: wire.NewReader(socket)} }

func dial(ctx context.Context, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := newConn(socket)
	err = c.ask(1, func(int) *wire.Command {
		return &wire.Command{Type: wire.Command_CONNECT.Enum(), Connect: &wire.Connect{
			ClientVersion: new("weir-bench"), ProtocolVersion: new(int32(protocolVersion)),
		}}
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) send(command *wire.Command) error {
	_, err := c.Write(wire.AppendFrame(nil, command, 0))
	return err
}

// ask makes n requests, a group at a time, and fails unless all succeed. It is for setting up, before read starts.
func (c *conn) ask(n int, request func(i int) *wire.Command) error {
	const group = 100
	for asked, answered := 0, 0; answered < n; {
		for ; asked < min(n, answered+group); asked++ {
			if err := c.send(request(asked)); err != nil {
				return err
			}
		}
		if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		err := c.readOnce(func(kind wire.Command_Type, _ []byte, frame wire.Frame) error {
			switch kind {
			case wire.Command_CONNECTED, wire.Command_LOOKUP_RESPONSE, wire.Command_PRODUCER_SUCCESS, wire.Command_SUCCESS:
				answered++
				return nil
			}
			return c.handleRare(frame)
		})
		if err != nil {
			return err
		}
	}
	return c.SetReadDeadline(time.Time{})
}

// A handler is given a frame with its type and its still encoded body, the command inside the envelope.
type handler func(kind wire.Command_Type, body []byte, frame wire.Frame) error

// readOnce waits for bytes and handles the frames that they complete.
func (c *conn) readOnce(handle handler) error {
	if err := c.frames.Fill(); err != nil {
		return fmt.Errorf("reading from the server: %w", err)
	}
	for {
		frame, ok, err := c.frames.Next()
		if !ok {
			return err
		}
		var kind wire.Command_Type
		var body []byte
		for fields := (message.Fields{Rest: frame.Command}); fields.Next(); {
			if fields.Number == 1 {
				kind = wire.Command_Type(fields.Value)
			} else {
				body = fields.Bytes
			}
		}
		if err := handle(kind, body, frame); err != nil {
			return err
		}
	}
}

// read handles frames, calling drained after each read's worth, until one of them fails.
func (c *conn) read(handle handler, drained func() error) error {
	for {
		if err := c.readOnce(handle); err != nil {
			return err
		}
		if err := drained(); err != nil {
			return err
		}
	}
}

// handleRare answers a ping, and makes an error of anything else.
func (c *conn) handleRare(frame wire.Frame) error {
	command := new(wire.Command)
	if err := command.UnmarshalVT(frame.Command); err != nil {
		return err
	}
	if command.GetType() != wire.Command_PING {
		return fmt.Errorf("the server sent %v", command)
	}
	return c.send(&wire.Command{Type: wire.Command_PONG.Enum(), Pong: &wire.Empty{}})
}

// firstTwo reads fields 1 and 2 of a body, which in the frequent commands are all that matter here.
// The second is a number or a nested message.
func firstTwo(body []byte) (first, second uint64, nested []byte) {
	for fields := (message.Fields{Rest: body}); fields.Next(); {
		switch fields.Number {
		case 1:
			first = fields.Value
		case 2:
			second, nested = fields.Value, fields.Bytes
		}
	}
	return first, second, nested
}
