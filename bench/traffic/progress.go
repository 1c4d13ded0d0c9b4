package traffic

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// counter is a count that one goroutine can wait on while others raise it.
type counter struct {
	value atomic.Int64
	moved chan struct{}
}

func newCounter() *counter { return &counter{moved: make(chan struct{}, 1)} }

func (c *counter) add(n int64) {
	if n == 0 {
		return
	}
	c.value.Add(n)
	select {
	case c.moved <- struct{}{}:
	default:
	}
}

// progress is what a driver's receiving goroutines tell the one that sends.
type progress struct {
	receipts   *counter // in messages
	deliveries *counter
	latencies  []time.Duration // written before deliveries is raised, and read after
	failed     chan error
	stall      *time.Timer
}

func newProgress() progress {
	return progress{receipts: newCounter(), deliveries: newCounter(), failed: make(chan error, 1), stall: time.NewTimer(patience)}
}

func (p *progress) fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}

// await returns once c has reached target.
func (p *progress) await(ctx context.Context, c *counter, target int64, what string) error {
	for c.value.Load() < target {
		p.stall.Reset(patience)
		select {
		case <-c.moved:
		case err := <-p.failed:
			return err
		case <-p.stall.C:
			return fmt.Errorf("the server stalled with %d %s to come", target-c.value.Load(), what)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// round calls send, which must send at least one entry and at most room, until the limit; then it waits for all to arrive.
func (p *progress) round(ctx context.Context, shape Shape, limit Limit, send func(room int) (entries int, err error)) (Result, error) {
	perEntry := int64(shape.entryMessages())
	window := int64(shape.InFlight) * perEntry
	first, start := p.receipts.value.Load(), time.Now()
	var sent int64
	for sent < limit.Messages && time.Since(start) < limit.Time {
		if err := p.await(ctx, p.receipts, first+sent+perEntry-window, "receipts"); err != nil {
			return Result{}, err
		}
		room := min(p.receipts.value.Load()+window-first-sent, limit.Messages-sent+perEntry-1) / perEntry
		if shape.Rate > 0 {
			Pace(start, sent, shape.Rate)
			room = 1
		}
		entries, err := send(int(room))
		if err != nil {
			return Result{}, err
		}
		sent += int64(entries) * perEntry
	}
	if err := p.await(ctx, p.receipts, first+sent, "receipts"); err != nil {
		return Result{}, err
	}
	if err := p.await(ctx, p.deliveries, first+sent, "deliveries"); err != nil {
		return Result{}, err
	}
	result := Result{Messages: sent, Elapsed: time.Since(start), Latencies: p.latencies}
	p.latencies = nil
	return result, nil
}
