package log

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"weir/internal/fault"
	"weir/internal/store"
)

// recover finds out what an append of unknown outcome left in the journal. Memory holds all that came before it,
// so only that much is replayed. While attempts fail, so do the records that arrive.
func (c *committer) recover(ctx context.Context, cause error) {
	c.logger.Warn("a write to the journal failed; fencing and replaying", "error", cause)
	err := c.persist(ctx, "recover", func() error {
		err := c.nextEpoch(ctx)
		if err == nil {
			err = c.replay(ctx)
		}
		if err != nil {
			c.queue.nudge()
			batch, _ := c.queue.take(nil, false)
			c.answer(batch, fault.Unavailable.Errorf("%s cannot write to its journal: %w", c.name, err))
		}
		return err
	})
	if err != nil {
		c.stop(fault.Unavailable.Errorf("%s could not recover from a failed write: %w", c.name, err))
		return
	}
	c.metrics.recoveries.Inc()
	c.resume()
	c.tidyWork.raise()
}

// nextEpoch shuts out an append that is still on its way, and ends any record that was written only in part.
func (c *committer) nextEpoch(ctx context.Context) error {
	c.ownerMu.Lock()
	defer c.ownerMu.Unlock()
	if err := c.owner.update(ctx, func(r *root) { r.epoch++ }); err != nil {
		return err
	}
	c.epoch.Store(c.owner.root.epoch)
	return nil
}

// replay fences the journal and applies the frames after the committer's position. After an error it can go on from there.
func (c *committer) replay(ctx context.Context) error {
	c.journalMu.Lock()
	defer c.journalMu.Unlock()
	err := c.journal.Fence(ctx, c.epoch.Load())
	if errors.Is(err, fault.Conflict) {
		return fenced(c.name)
	}
	if err == nil {
		err = c.applyWholeRecords(ctx)
	}
	if err == nil {
		err = c.journal.Replay(ctx, c.position.sequence+1, func(frame store.Frame) error { return c.replayFrame(ctx, frame) })
	}
	if err == nil {
		c.partial = nil
		c.replayed.release()
	}
	return err
}

func (c *committer) replayFrame(ctx context.Context, frame store.Frame) error {
	switch {
	case frame.Sequence != c.position.sequence+1 || frame.Previous != c.position.checksum || frame.Checksum != frame.Sum():
		return c.damagedJournal(fmt.Errorf("the next frame, %d, does not follow from it", frame.Sequence))
	case frame.Epoch < c.partialEpoch || frame.Epoch >= c.epoch.Load():
		return c.damagedJournal(fmt.Errorf("the next frame is from epoch %d, which is out of order", frame.Epoch))
	case frame.Epoch > c.partialEpoch:
		c.partial, c.partialEpoch = c.partial[:0], frame.Epoch
	}
	c.partial = append(c.partial, frame.Data...)
	c.position.sequence, c.position.checksum = frame.Sequence, frame.Checksum
	c.active.weight += appendWeight
	return c.applyWholeRecords(ctx)
}

func (c *committer) applyWholeRecords(ctx context.Context) (err error) {
	rest := c.partial
	for len(rest) >= recordHeaderSize {
		size := binary.LittleEndian.Uint32(rest)
		if int64(size) > int64(len(rest)) {
			break
		}
		if err = c.replayRecord(ctx, rest[:size]); err != nil {
			break
		}
		rest = rest[size:]
	}
	if len(rest) < len(c.partial) {
		c.partial = append(c.partial[:0], rest...)
	}
	return err
}

func (c *committer) replayRecord(ctx context.Context, record []byte) error {
	sub := submission{piece: c.replayed.take(len(record))}
	defer sub.chunk.release()
	defer c.forgetEffects()
	copy(sub.bytes(), record)
	if err := c.prepare(ctx, &sub); err != nil {
		return fmt.Errorf("cannot replay a record that ends in frame %d of the journal of %s: %w", c.position.sequence, c.name, err)
	}
	var offsets [64]uint64
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apply(&sub, offsets[:0])
	return nil
}

func (c *committer) damagedJournal(reason error) error {
	return fault.Damaged.Errorf("the journal of %s is damaged after frame %d: %w; restore it from a backup", c.name, c.position.sequence, reason)
}
