package table

import (
	"context"
	"slices"

	"weir/internal/fault"
	"weir/internal/log"
)

// A change is one commit to a manifest.
type change struct {
	head   head
	record log.Record
	added  []*part
	// replaced is a run of the table's parts that the one added part takes the place of.
	replaced []*part
	// freshTail empties the unsealed rows, and goes on from the head's input.
	freshTail bool
}

// commit changes the manifest. No other commit runs while edit turns the present head into the next.
// It takes over the added parts, whatever happens. After fault.Unavailable the change may still come about.
func (t *table) commit(ctx context.Context, added []*part, edit func(*change) error) error {
	c := &change{added: added}
	if err := t.committing.enter(ctx); err != nil {
		t.discard(ctx, added)
		return err
	}
	defer t.committing.leave()
	if err := t.prepare(ctx, c, edit); err != nil {
		t.discard(ctx, added)
		return err
	}
	err := t.shard.Commit(ctx, &c.record)
	if refused(err) {
		t.discard(ctx, added)
		return err
	}
	if err == nil {
		t.apply(c)
		return nil
	}
	t.doubt.Store(c)
	if t.resolve(ctx) != nil {
		t.settleSoon()
	} else if t.current().head.Version == c.head.Version {
		return nil
	}
	return fault.Unavailable.Errorf("committing to table %s: %w", t.name.Local, err)
}

// refused reports whether a write that failed is sure to have had no effect.
func refused(err error) bool {
	kind := fault.KindOf(err)
	return kind == fault.Full || kind == fault.Invalid || kind == fault.TooLarge
}

func (t *table) prepare(ctx context.Context, c *change, edit func(*change) error) error {
	if err := context.Cause(t.ctx); err != nil {
		return err
	}
	if err := t.resolve(ctx); err != nil {
		return err
	}
	c.head = t.current().head
	c.head.Format = manifestFormat
	c.head.Version++
	if err := edit(c); err != nil {
		return err
	}
	for _, p := range c.replaced {
		c.record.Delete(t.segmentKey(p.order))
		c.record.DropBlob(p.Blob)
	}
	for _, p := range c.added {
		if len(c.replaced) > 0 {
			p.order = c.replaced[0].order
		} else {
			p.order = c.head.NextOrder
			c.head.NextOrder++
		}
		put(&c.record, t.segmentKey(p.order), p.segmentInfo)
		c.record.KeepBlob(p.Blob)
	}
	put(&c.record, t.headKey(), c.head)
	return nil
}

// apply shows a committed change to queries.
func (t *table) apply(c *change) {
	t.update(func() {
		at := len(t.parts)
		if len(c.replaced) > 0 {
			at = slices.Index(t.parts, c.replaced[0])
		}
		t.head, t.parts = c.head, slices.Concat(t.parts[:at], c.added, t.parts[at+len(c.replaced):])
		if c.freshTail {
			t.tail.Close()
			t.tail, t.position = t.service.newBuilder(c.head.schema), c.head.Input.Position
		}
	})
	releaseAll(c.replaced)
	t.mergeSoon()
}

// settle finds out what became of a commit in doubt, if there is one.
func (t *table) settle(ctx context.Context) error {
	if t.doubt.Load() == nil {
		return nil
	}
	if err := t.committing.enter(ctx); err != nil {
		return err
	}
	defer t.committing.leave()
	return t.resolve(ctx)
}

// settleSoon keeps trying in the background, so that a doubt does not wait for the next commit.
func (t *table) settleSoon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spawn(func() {
		var backoff fault.Backoff
		for t.settle(t.ctx) != nil {
			if backoff.Wait(t.ctx) != nil {
				return
			}
		}
	})
}

// resolve is settle for a caller that holds t.committing. The shard answers only once it has replayed its journal.
func (t *table) resolve(ctx context.Context) error {
	c := t.doubt.Load()
	if c == nil {
		return nil
	}
	stored, err := t.readHead(ctx)
	if err != nil {
		return err
	}
	if stored.Version == c.head.Version {
		t.apply(c)
	} else {
		t.discard(ctx, c.added)
	}
	t.doubt.Store(nil)
	return nil
}
