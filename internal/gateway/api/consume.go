package api

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/spec"
)

type consumeInput struct {
	OnResource
	From   string `query:"from" enum:"earliest,latest" default:"earliest" doc:"From latest, the answer stays open for new messages"`
	Count  uint64 `query:"count" doc:"Stop after this many messages, and wait until there are as many"`
	Wait   bool   `query:"wait" doc:"First let the pipelines that write the topic catch up, for a bounded time"`
	Accept string `header:"Accept"`
}

func (g *gateway) addConsumeRoute() {
	route(g, huma.Operation{
		OperationID: "consume", Method: http.MethodGet, Path: Collection(spec.KindTopic) + "/{name}/messages",
		Summary: "Read a topic's messages",
		Responses: map[string]*huma.Response{"200": {
			Description: "A payload per line, or each after its length as a big-endian uint32",
			Content:     rawContent("text/plain", FramesType),
		}},
	}, rule{access.Read, spec.KindTopic}, (*call).consume)
}

func (c *call) consume(in *consumeInput) (*huma.StreamResponse, error) {
	if in.Wait {
		// What has not arrived by then is simply not in the topic yet.
		_ = c.catchUp(func(ctx context.Context) error { return c.catchUpTopic(ctx, c.name) })
	}
	topic, err := c.Broker.Topic(c.ctx, c.name)
	if errors.Is(err, fault.NotFound) {
		err = c.notFound("topic", c.name, spec.KindTopic)
		if c.Guard.May(c.identity, access.Inspect, spec.KindTable, c.name) && c.Catalog.Find(spec.KindTable, c.name) != nil {
			err = fault.NotFound.Errorf("%s is a table and not a topic; read it with `weir sql`", c.name)
		}
	}
	if err != nil {
		return nil, err
	}
	bounds, err := topic.Bounds(c.ctx)
	if err != nil {
		return nil, err
	}
	d := &delivery{call: c, topic: topic, from: bounds.Start, end: bounds.End, left: cmp.Or(in.Count, math.MaxUint64)}
	if in.From == "latest" {
		d.from = bounds.End
	}
	if in.From == "latest" || in.Count > 0 {
		d.end = broker.Latest
	}
	if mediaTypeOf(in.Accept) == FramesType {
		d.appendPayload = AppendFrame
		return c.streamed(FramesType, d.run, appendErrorFrame), nil
	}
	d.appendPayload = func(dst, payload []byte) []byte { return append(append(dst, payload...), '\n') }
	return c.streamed("text/plain; charset=utf-8", d.run, func(dst []byte, _ *Problem) []byte { return dst }), nil
}

// delivery sends a topic's messages up to a position or a count, whichever comes first.
type delivery struct {
	*call
	topic         *broker.Topic
	from, end     broker.Position
	left          uint64
	appendPayload func(dst, payload []byte) []byte
	// unreadable is reported at the end, so that one such entry does not hide all that follow it.
	unreadable error
}

func (d *delivery) run(s *stream) error {
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	defer context.AfterFunc(d.Stopping, cancel)()
	reader := d.topic.NewReader(d.from)
	defer reader.Close()
	for d.left > 0 && reader.Position() < d.end {
		messages, err := reader.Read(ctx, streamChunk)
		if err != nil {
			return err
		}
		if len(messages) > 0 {
			err = d.send(s, messages)
		} else if err = s.flush(); err == nil && reader.Position() < d.end {
			err = reader.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
	if d.unreadable != nil {
		return cmp.Or(s.flush(), d.unreadable)
	}
	return nil
}

func (d *delivery) send(s *stream, messages []broker.Message) error {
	for i := range messages {
		switch m := &messages[i]; {
		case d.left == 0 || m.Position >= d.end:
		case m.Err == nil:
			s.pending = d.appendPayload(s.pending, m.Payload)
			d.left--
		case d.unreadable == nil:
			d.unreadable = fault.Invalid.Errorf("entries that cannot be read were left out, the first at position %d: %w", m.Position, m.Err)
		}
	}
	return s.spill()
}
