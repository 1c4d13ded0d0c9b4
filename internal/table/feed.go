package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/table/segment"
)

// upkeepRetry is how long a feed goes on reading before it retries a seal or a move of its hold.
const upkeepRetry = time.Second

// A feed reads a table's topic into its tail, and seals it. It is the tail's only writer. Its own goroutine drives it,
// except that a change of definition stops that and drives it instead.
//
// Rows that queries have seen must come back after a crash, before the next query and even if the disk is full.
// So a feed follows the stored manifest, not the catalog, and a tail ends at a place that depends only on the
// topic's contents: after the entry that fills it, or before one whose dead letters cannot be stored.
type feed struct {
	*table
	letters *rows.DeadLetters
	control gate   // held to start, stop or drive the feed
	stop    func() // ends the goroutine and waits for it; nil if there is none

	// The rest follows the tail that is being filled.
	filling   *segment.Builder
	base      head // when that tail began
	source    *broker.Topic
	reader    *rows.Reader
	next      broker.Position
	recoverTo broker.Position // the end of the topic at the first look
	lettersTo broker.Position // dead letters may be stored up to here, so the schema must not change before it
	sealAt    time.Time       // zero if nothing is unsealed
	holdAt    time.Time       // zero if the holds are where they should be
}

var errTopicGone = errors.New("has been deleted; apply the table again to read from the start of a new one")

func newFeed(t *table, resource *spec.Resource) *feed {
	return &feed{table: t, letters: rows.NewDeadLetters(t.service.config.Broker, resource), control: newGate()}
}

// topic returns the very topic that an input refers to.
func (t *table) topic(ctx context.Context, from input) (*broker.Topic, error) {
	topic, err := t.service.config.Broker.Topic(ctx, t.name.Namespace.Name(from.Topic))
	if errors.Is(err, fault.NotFound) || err == nil && topic.ID() != from.ID {
		return nil, fault.Conflict.Errorf("topic %q %w", from.Topic, errTopicGone)
	}
	return topic, err
}

// start runs the feed in the background, if the table has or has had a topic.
func (f *feed) start() {
	ctx, cancel := context.WithCancel(f.ctx)
	stopped := make(chan struct{})
	f.mu.Lock()
	defer f.mu.Unlock()
	needed := len(f.head.Holds) > 0 || f.doubt.Load() != nil
	if !needed || !f.spawn(func() { f.run(ctx); close(stopped) }) {
		close(stopped)
	}
	f.stop = func() {
		cancel()
		<-stopped
	}
}

func (f *feed) run(ctx context.Context) {
	defer f.closeReader()
	var backoff fault.Backoff
	for {
		idle, err := f.step(ctx)
		if err == nil {
			f.report(reading, nil)
			f.upkeep(ctx)
			if idle {
				err = f.wait(ctx)
			}
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			backoff = fault.Backoff{}
			continue
		}
		f.report(reading, err)
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

// step seals a full tail or reads one chunk. It is idle if there was nothing to read.
func (f *feed) step(ctx context.Context) (idle bool, err error) {
	if err := f.follow(ctx); err != nil || f.source == nil {
		return true, err
	}
	if f.filling.Full() {
		if err := f.seal(ctx); err != nil {
			return false, fmt.Errorf("paused until the unsealed rows can be stored: %w", err)
		}
		return false, nil
	}
	if f.reader == nil {
		f.reader = rows.NewReader(f.source, f.next, f.base.declared(), nil)
	}
	chunk, err := f.reader.Read(ctx)
	if err != nil {
		f.closeReader()
		return false, err
	}
	from, to := chunk.From, chunk.To
	if err = f.take(ctx, chunk); f.next != to {
		f.closeReader()
	}
	return from == to, err
}

// follow catches up with whatever commit has replaced the tail.
func (f *feed) follow(ctx context.Context) error {
	if err := f.settle(ctx); err != nil {
		return err
	}
	now := f.current()
	if now.tail == f.filling {
		return nil
	}
	f.closeReader()
	f.source = nil
	if now.head.Input.Topic != "" {
		if err := f.connect(ctx, now.head.Input); err != nil {
			return err
		}
	}
	if now.head.Input.ID != f.base.Input.ID {
		f.lettersTo = 0
	}
	f.filling, f.base, f.next = now.tail, now.head, now.head.Input.Position
	f.sealAt, f.holdAt = time.Time{}, time.Now()
	f.report(sealing, nil)
	return nil
}

func (f *feed) connect(ctx context.Context, from input) error {
	topic, err := f.topic(ctx, from)
	if errors.Is(err, errTopicGone) {
		f.update(func() { f.recovered = true }) // nothing can come back
	}
	if err != nil {
		return err
	}
	if f.filling == nil {
		bounds, err := topic.Bounds(ctx)
		if err != nil {
			return err
		}
		f.recoverTo = bounds.End
	}
	f.source = topic
	return nil
}

// take adds as much of a chunk to the tail as belongs there.
func (f *feed) take(ctx context.Context, chunk *rows.Chunk) error {
	if column := f.base.timeColumn(); column >= 0 {
		chunk = requireTime(chunk, column, f.base.Time)
	}
	if end, fills := f.filling.Room(chunk.Batch, 0); fills {
		chunk = cut(chunk, chunk.Messages[end-1].Position+1)
	}
	chunk, err := f.sendLetters(ctx, chunk)
	f.filling.Append(chunk.Batch, 0, len(chunk.Messages))
	f.service.metrics.rowsRead.Add(float64(len(chunk.Messages)))
	if chunk.To > f.next && f.sealAt.IsZero() {
		f.sealAt = time.Now().Add(f.service.config.SealAge)
	}
	f.next = chunk.To
	f.update(func() {
		f.position = f.next
		f.recovered = f.recovered || f.next >= f.recoverTo || f.filling.Full() || errors.Is(err, fault.Full)
	})
	return err
}

// sendLetters returns the part of a chunk whose dead letters are stored: all of it, unless there is an error.
func (f *feed) sendLetters(ctx context.Context, chunk *rows.Chunk) (*rows.Chunk, error) {
	if len(chunk.Rejected) == 0 {
		return chunk, nil
	}
	f.lettersTo = max(f.lettersTo, chunk.To)
	if f.letters.Send(ctx, f.source, chunk) == nil {
		return chunk, nil
	}
	// Sending what is stored already cannot run out of room, so this finds where an earlier run got to.
	for i, rejected := range chunk.Rejected {
		entry := rejected.Message.Position
		if i > 0 && entry == chunk.Rejected[i-1].Message.Position {
			continue
		}
		if err := f.letters.Send(ctx, f.source, cut(chunk, entry+1)); err != nil {
			return cut(chunk, entry), err
		}
	}
	return chunk, nil
}

// seal commits the tail and the position that it reaches.
func (f *feed) seal(ctx context.Context) error {
	added, err := f.writePart(ctx, f.filling, f.base.schema)
	if err != nil {
		return err
	}
	err = f.commit(ctx, added, func(c *change) error {
		c.head.Input.Position, c.freshTail = f.next, true
		return nil
	})
	if err != nil {
		return err
	}
	f.service.metrics.rowsSealed.Add(float64(totalRows(added)))
	return f.follow(ctx)
}

// upkeep does what is due and need not stop the reading if it fails.
func (f *feed) upkeep(ctx context.Context) {
	attempt := func(what activity, at *time.Time, do func(context.Context) error) {
		if at.IsZero() || time.Now().Before(*at) {
			return
		}
		*at = time.Time{}
		err := do(ctx)
		if err != nil {
			*at = time.Now().Add(min(upkeepRetry, f.service.config.SealAge))
		}
		if ctx.Err() == nil {
			f.report(what, err)
		}
	}
	attempt(sealing, &f.sealAt, f.seal)
	attempt(holding, &f.holdAt, f.moveHolds)
}

// wait returns when there is something to read or some upkeep is due.
func (f *feed) wait(ctx context.Context) error {
	if f.source != nil && f.reader == nil {
		return nil // upkeep has replaced the tail
	}
	for _, due := range []time.Time{f.sealAt, f.holdAt} {
		if !due.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, due)
			defer cancel()
		}
	}
	if f.source == nil {
		<-ctx.Done()
	} else if err := f.reader.Wait(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (f *feed) closeReader() {
	if f.reader != nil {
		f.reader.Close()
		f.reader = nil
	}
}
