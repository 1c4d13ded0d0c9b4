package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/message"
	"weir/internal/spec"
)

const (
	// commitBytes is how much of a request is written as one record, and so bounds the memory that a request holds.
	commitBytes = 4 << 20
	// linger is how long a message of a streamed body waits for others to share its record.
	linger = 20 * time.Millisecond
)

type produceInput struct {
	OnResource
	Writer   string `query:"writer" maxLength:"128" pattern:"^[\\w.:-]+$" doc:"Names the sender, whose messages are then written exactly once"`
	Sequence uint64 `query:"sequence" maximum:"9007199254740992" doc:"How many messages this writer has sent before the first of this request"`
	Format   string `query:"format" enum:"json,lines" doc:"With lines, an array or indented JSON is not taken apart into its objects"`
}

func (g *gateway) addProduceRoute() {
	route(g, huma.Operation{
		OperationID: "produce", Method: http.MethodPost, Path: Collection(spec.KindTopic) + "/{name}/messages",
		Summary: "Write messages to a topic, which is created if it is missing",
		RequestBody: &huma.RequestBody{
			Description: "A message per line, an array of objects or indented JSON, gzipped or not; or each message after its length as a big-endian uint32",
			Content:     rawContent("text/plain", jsonType, FramesType),
		},
	}, rule{access.Write, spec.KindTopic}, (*call).produce)
}

type scanBuffer [scanBytes]byte

var (
	scanBuffers = sync.Pool{New: func() any { return new(scanBuffer) }}
	packers     = sync.Pool{New: func() any { return new(message.Batches) }}
)

func (c *call) produce(in *produceInput) (*body[ProduceResult], error) {
	if in.Writer == "" && in.Sequence != 0 {
		return nil, fault.Invalid.Errorf("a sequence needs a writer")
	}
	if mediaTypeOf(c.request.Header.Get("Content-Type")) == multipartType {
		return nil, fault.Invalid.Errorf("the messages go in the body itself, not in a form; with curl, use --data-binary @FILE")
	}
	p := &production{call: c, next: in.Sequence}
	if err := p.open(in.Writer); err != nil {
		return nil, err
	}
	if err := p.copy(format.Options{Format: in.Format}); err != nil {
		if p.result.Written > 0 {
			err = fmt.Errorf("%w; the first %d messages of the request are durable", err, p.result.Repeated+p.result.Written)
		}
		return nil, err
	}
	return &body[ProduceResult]{p.result}, nil
}

// production is one request's writes. Positions count a writer's messages from its first.
type production struct {
	*call
	topic   *broker.Topic
	writer  string
	stored  uint64 // the position that the topic has
	next    uint64 // the position of the next message of the body
	batches *message.Batches
	size    int       // of what is in batches
	since   time.Time // when the first of that arrived
	failed  error     // why a commit failed, after which nothing may be written
	result  ProduceResult
}

func (p *production) open(writer string) (err error) {
	p.topic, err = p.Broker.Topic(p.ctx, p.name)
	if errors.Is(err, fault.NotFound) && p.next == 0 {
		if err = p.authorize(access.Create, spec.KindTopic, p.name); err == nil {
			p.topic, err = p.Broker.EnsureTopic(p.ctx, p.name, broker.TopicOptions{})
			p.result.Created = true
		}
	}
	if err != nil || writer == "" {
		return err
	}
	p.writer = "api/" + writer // apart from the positions of pipelines
	if p.stored, err = p.topic.WriterPosition(p.ctx, p.writer); err == nil && p.next > p.stored {
		err = fault.Conflict.Errorf("topic %s has %d messages of this writer, so it cannot go on from %d; "+
			"the topic may have been deleted, or the writer idle for a week", p.name, p.stored, p.next)
	}
	return err
}

func (p *production) copy(options format.Options) (err error) {
	p.batches, _ = packers.Get().(*message.Batches)
	defer func() {
		p.batches.Take()
		packers.Put(p.batches)
	}()
	p.batches.Producer, p.batches.Sequence = cmp.Or(p.writer, "api"), p.stored
	if mediaTypeOf(p.request.Header.Get("Content-Type")) == FramesType {
		err = p.addFrames()
	} else {
		open := func() (io.ReadCloser, error) { return io.NopCloser(p), nil }
		err = format.Records(p.ctx, format.Input{Name: "the body", Open: open}, options, p.add)
	}
	if err != nil {
		return cmp.Or(p.failed, err)
	}
	return p.commit()
}

func (p *production) addFrames() error {
	buffer, _ := scanBuffers.Get().(*scanBuffer)
	defer scanBuffers.Put(buffer)
	frames := newScanner(p, buffer[:], splitFrames)
	for frames.Scan() {
		if err := p.add(frames.Bytes()); err != nil {
			return err
		}
	}
	if err := frames.Err(); err != nil {
		return fmt.Errorf("at message %d: %w", p.next+1, err)
	}
	return nil
}

// Read reads the body. One of no stated length may be a live feed, so what has come is committed if the rest is slow.
func (p *production) Read(buffer []byte) (int, error) {
	source := upload{p.request.Body}
	if p.size == 0 || p.request.ContentLength >= 0 {
		return source.Read(buffer)
	}
	committed := make(chan error, 1)
	timer := time.AfterFunc(linger-time.Since(p.since), func() { committed <- p.commit() })
	n, err := source.Read(buffer)
	if !timer.Stop() {
		err = cmp.Or(<-committed, err)
	}
	return n, err
}

func (p *production) add(payload []byte) error {
	if p.next++; p.next <= p.stored {
		p.result.Repeated++
		return nil
	}
	if p.size == 0 {
		p.since = time.Now()
		p.batches.PublishTime = p.since.UnixMilli()
	}
	p.batches.Add(&message.Message{Payload: payload})
	if p.size += frameHeaderSize + len(payload); p.size >= commitBytes {
		return p.commit()
	}
	return nil
}

func (p *production) commit() error {
	if p.failed != nil || p.next <= p.stored {
		return p.failed
	}
	p.size = 0
	p.failed = p.topic.Write(p.ctx, broker.Write{Entries: p.batches.Take(), Writer: p.writer, From: p.stored, To: p.next, Expires: true})
	if _, raced := errors.AsType[*broker.PositionError](p.failed); raced {
		p.failed = fault.Unavailable.Errorf("another request of this writer was under way; send this one again")
	}
	if p.failed == nil {
		p.result.Written += p.next - p.stored
		p.stored = p.next
	}
	return p.failed
}
