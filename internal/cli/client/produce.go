package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/message"
	"weir/internal/spec"
)

// batchBytes is how far reading runs ahead of sending, and so about the largest request.
const batchBytes = 2 << 20

// Records hands each record to yield, which copies it. It stops when yield fails, and returns that error.
type Records func(yield func(record []byte) error) error

// Produced is the outcome of Produce, whether or not it failed.
type Produced struct {
	// Durable counts the records, from the first, that the server has acknowledged.
	Durable uint64
	// Unsure says that a request which failed may have written its records all the same.
	Unsure bool
	// Created says that the topic did not exist.
	Created bool
}

// Produce writes records to a topic exactly once and in order, through any number of restarts of the server.
// It reads ahead while a request is under way and then sends all that it has, so a lone record leaves at once.
// If it fails while records is blocked, it does not wait: records ends at its next yield.
func (c *Client) Produce(ctx context.Context, topic spec.Name, records Records) (Produced, error) {
	queue := newOutbox()
	defer context.AfterFunc(ctx, func() { queue.end(context.Cause(ctx)) })()
	go func() { queue.end(records(queue.add)) }()

	var produced Produced
	var spare []byte
	writer := rand.Text()
	for {
		next := queue.take(spare)
		spare = next.frames
		// Even input with no records is sent, which creates the topic.
		if next.count > 0 || produced.Durable == 0 && next.err == nil {
			err := c.retry(ctx, func() error {
				result, err := c.sendFrames(ctx, topic, writer, produced.Durable, next.frames)
				if err != nil {
					spare = nil // the transport may not have let go of it
					produced.Unsure = produced.Unsure || !isRefusal(err)
				}
				produced.Created = produced.Created || result.Created
				return err
			})
			if err != nil {
				queue.end(err)
				return produced, err
			}
			produced.Durable, produced.Unsure = produced.Durable+next.count, false
		}
		if next.last {
			return produced, next.err
		}
	}
}

// isRefusal reports whether the server has answered that it did nothing.
func isRefusal(err error) bool {
	problem, answered := errors.AsType[*api.Problem](err)
	return answered && (problem.Status < http.StatusInternalServerError || problem.Kind == fault.Full)
}

func (c *Client) sendFrames(ctx context.Context, topic spec.Name, writer string, sequence uint64, frames []byte) (api.ProduceResult, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, max(c.config.RetryFor, dialTimeout), fault.Unavailable.Errorf("the server does not answer"))
	defer cancel()
	query := inNamespace(topic.Namespace)
	query.Set("writer", writer)
	query.Set("sequence", strconv.FormatUint(sequence, 10))
	path := resourcePath(spec.KindTopic, topic) + "/messages"
	var result api.ProduceResult
	err := c.call(ctx, request{http.MethodPost, path, query, contentType(api.FramesType), bytes.NewReader(frames)}, &result)
	return result, err
}

// batch is the records of one request.
type batch struct {
	frames []byte
	count  uint64
	last   bool
	err    error // why it is the last, unless the input simply ended
}

// outbox passes records from the goroutine that reads them to the one that sends them.
type outbox struct {
	mu      sync.Mutex
	changed sync.Cond
	pending batch
	added   uint64
}

func newOutbox() *outbox {
	o := new(outbox)
	o.changed.L = &o.mu
	return o
}

func (o *outbox) add(record []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.added++; len(record) > message.MaxSize {
		return fmt.Errorf("record %d: %w", o.added, api.ErrMessageTooLarge)
	}
	for len(o.pending.frames) >= batchBytes && !o.pending.last {
		o.changed.Wait()
	}
	if o.pending.last {
		return o.pending.err
	}
	o.pending.frames = api.AppendFrame(o.pending.frames, record)
	if o.pending.count++; o.pending.count == 1 {
		o.changed.Broadcast()
	}
	return nil
}

func (o *outbox) end(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.pending.last {
		o.pending.last, o.pending.err = true, err
		o.changed.Broadcast()
	}
}

// take waits for a record or the end, and leaves spare to be filled next.
func (o *outbox) take(spare []byte) batch {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.pending.count == 0 && !o.pending.last {
		o.changed.Wait()
	}
	taken := o.pending
	o.pending.frames, o.pending.count = spare[:0], 0
	o.changed.Broadcast()
	return taken
}
