package api

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/message"
	"weir/internal/spec"
)

// commitBytes is how much of a request is written as one record, and so bounds the memory that a request holds.
const commitBytes = 4 << 20

type produceInput struct {
	OnResource
	Writer   string `query:"writer" maxLength:"128" pattern:"^[\\w.:-]+$" doc:"Names the sender, whose messages are then written exactly once"`
	Sequence uint64 `query:"sequence" maximum:"9007199254740992" doc:"How many messages this writer has sent before the first of this request"`
}

func (g *gateway) addProduceRoute() {
	route(g, huma.Operation{
		OperationID: "produce", Method: http.MethodPost, Path: Collection(spec.KindTopic) + "/{name}/messages",
		Summary: "Write messages to a topic, which is created if it is missing",
		RequestBody: &huma.RequestBody{
			Description: "A message per line, or each after its length as a big-endian uint32",
			Content:     rawContent("text/plain", FramesType),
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
	p := &production{call: c, next: in.Sequence}
	if err := p.open(in.Writer); err != nil {
		return nil, err
	}
	buffer, _ := scanBuffers.Get().(*scanBuffer)
	defer scanBuffers.Put(buffer)
	split := splitLines
	if mediaTypeOf(c.request.Header.Get("Content-Type")) == FramesType {
		split = splitFrames
	}
	if err := p.copy(newScanner(upload{c.request.Body}, buffer[:], split)); err != nil {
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

func (p *production) copy(messages *bufio.Scanner) error {
	p.batches, _ = packers.Get().(*message.Batches)
	defer func() {
		p.batches.Take()
		packers.Put(p.batches)
	}()
	p.batches.Producer, p.batches.Sequence = cmp.Or(p.writer, "api"), p.stored
	size := 0
	// After a failed read the scanner still yields what it has, of which the last line may be half of one.
	for messages.Scan() && messages.Err() == nil {
		if p.next++; p.next <= p.stored {
			p.result.Repeated++
			continue
		}
		if size == 0 {
			p.batches.PublishTime = time.Now().UnixMilli()
		}
		p.batches.Add(&message.Message{Payload: messages.Bytes()})
		if size += frameHeaderSize + len(messages.Bytes()); size >= commitBytes {
			if err := p.commit(); err != nil {
				return err
			}
			size = 0
		}
	}
	if err := messages.Err(); err != nil {
		return fmt.Errorf("at message %d: %w", p.next+1, err)
	}
	return p.commit()
}

func (p *production) commit() error {
	if p.next <= p.stored {
		return nil
	}
	err := p.topic.Write(p.ctx, broker.Write{Entries: p.batches.Take(), Writer: p.writer, From: p.stored, To: p.next, Expires: true})
	if _, raced := errors.AsType[*broker.PositionError](err); raced {
		return fault.Unavailable.Errorf("another request of this writer was under way; send this one again")
	}
	if err == nil {
		p.result.Written += p.next - p.stored
		p.stored = p.next
	}
	return err
}
