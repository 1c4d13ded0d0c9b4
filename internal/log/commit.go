package log

import (
	"context"
	"errors"
	"slices"
	"time"

	"weir/internal/fault"
	"weir/internal/store"
)

// committer is the one goroutine that writes a shard's journal and changes its active generation.
type committer struct {
	*Shard
	position position // after the last frame that was applied
	batch    uint64   // counts batches
	sealSoon bool     // freeze the active generation even if it is not full

	effects []effect
	frames  []store.Frame
	woken   []ID
	garbage bool // the batch left something for the merge to do

	replayed     arena
	partial      []byte // replayed bytes that are not yet a whole record
	partialEpoch uint64
}

func (c *committer) run(ctx context.Context) {
	var batch []submission
	for open := true; open; {
		if batch, open = c.queue.take(batch[:0], c.rotate()); len(batch) == 0 {
			continue
		}
		if cause := c.commit(context.WithoutCancel(ctx), batch); cause != nil {
			c.recover(ctx, cause)
		}
	}
}

// rotate freezes the active generation when it is due, and reports whether that has to wait for the sealer.
func (c *committer) rotate() (backlog bool) {
	full := c.active.full(c.config.SealBytes)
	if !full && !c.sealSoon {
		return false
	}
	if !c.freeze() {
		return full
	}
	c.sealSoon = false
	c.sealWork.raise()
	return false
}

func (c *committer) freeze() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen != nil {
		return false
	}
	c.active.end = c.position
	c.frozen, c.active = c.active, newGeneration()
	return true
}

// commit writes and applies a batch, and answers each record. It returns the error of an append whose outcome is unknown.
func (c *committer) commit(ctx context.Context, batch []submission) (unknown error) {
	c.batch++
	c.check(ctx, batch)
	need, err := c.write(ctx, batch)
	if errors.Is(err, fault.Full) && need == store.Ordinary {
		c.outOfRoom(len(c.active.chunks) > 0)
		refuseOrdinary(batch, err)
		_, err = c.write(ctx, batch)
	}
	switch {
	case err == nil:
		c.applyBatch(batch)
	case errors.Is(err, fault.Full):
		c.outOfRoom(c.active.weight > 0)
	case errors.Is(err, fault.Conflict):
		err = fenced(c.name)
		c.stop(err)
	default:
		c.suspend(err)
		unknown, err = err, fault.Unavailable.Errorf("a write to the journal failed, and may or may not have happened: %w", err)
	}
	c.answer(batch, err)
	return unknown
}

// outOfRoom notes a full disk. A checkpoint lets the journal reuse its room, and the merge may find more.
func (c *committer) outOfRoom(checkpoint bool) {
	c.sealSoon = c.sealSoon || checkpoint
	c.noteFull()
}

func (s *Shard) noteFull() {
	if !s.diskFull.Swap(true) {
		s.segmentsChanged.Store(true)
		s.tidyWork.raise()
	}
}

// check does whatever may fail ahead of the write, since a record that is durable has to be applied.
func (c *committer) check(ctx context.Context, batch []submission) {
	stopped := c.ready()
	for i := range batch {
		sub := &batch[i]
		if sub.err == nil {
			sub.err = stopped
		}
		if sub.err == nil {
			sub.err = sub.record.chain.err()
		}
		if sub.err == nil {
			sub.err = c.prepare(ctx, sub)
		}
		if sub.err == nil {
			sub.err = c.checkDrops(c.effects[sub.firstEffect:sub.lastEffect])
		}
		if sub.err != nil {
			sub.record.chain.fail(sub.err)
		}
	}
}

// prepare decodes a record, and gives each log that it names a tail in the active generation.
func (c *committer) prepare(ctx context.Context, sub *submission) (err error) {
	sub.firstEffect = len(c.effects)
	if c.effects, sub.time, err = decodeRecord(c.effects, sub.bytes()); err != nil {
		return err
	}
	sub.lastEffect = len(c.effects)
	for i := sub.firstEffect; i < sub.lastEffect; i++ {
		if e := &c.effects[i]; e.onLog() {
			if e.tail = c.active.tails[e.log]; e.tail == nil {
				if e.tail, err = c.addTail(ctx, e.log); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *committer) addTail(ctx context.Context, log ID) (*tail, error) {
	c.mu.Lock()
	v, err := c.viewAndUnlock(ctx, log)
	if err != nil {
		return nil, err
	}
	v.release()
	t := &tail{head: v.head}
	c.mu.Lock()
	c.active.tails[log] = t
	c.mu.Unlock()
	c.active.weight += effectWeight
	return t, nil
}

// checkDrops refuses a record that appends to a log which is dropped, or will be by the time it is applied.
func (c *committer) checkDrops(effects []effect) error {
	var marked []*tail
	for i := range effects {
		switch e := &effects[i]; {
		case e.kind == effectDrop && e.tail.droppedIn != c.batch:
			e.tail.droppedIn, marked = c.batch, append(marked, e.tail)
		case e.kind == effectAppend && (e.tail.head.dropped || e.tail.droppedIn == c.batch):
			for _, t := range marked {
				t.droppedIn = 0
			}
			return fault.Invalid.Errorf("cannot append to log %d, which has been deleted", e.log)
		}
	}
	return nil
}

// refuseOrdinary leaves only the essential records that follow no refused one in their chain.
func refuseOrdinary(batch []submission, err error) {
	broken := map[*Chain]bool{}
	for i := range batch {
		if sub := &batch[i]; sub.err == nil && (sub.record.essential == store.Ordinary || broken[sub.record.chain]) {
			sub.err, broken[sub.record.chain] = err, sub.record.chain != nil
		}
	}
}

// write appends the records that are not refused, with one sync. Neighbours in a chunk share frames.
func (c *committer) write(ctx context.Context, batch []submission) (store.Need, error) {
	need, end := store.Essential, c.position
	var row piece
	for i := range batch {
		sub := &batch[i]
		if sub.err != nil {
			continue
		}
		if sub.chunk != row.chunk || sub.start != row.end {
			c.addFrames(row, &end)
			row = sub.piece
		}
		row.end, need = sub.end, need && sub.record.essential
	}
	if c.addFrames(row, &end); len(c.frames) == 0 {
		return need, nil
	}
	began := time.Now()
	err := c.journal.Append(ctx, c.frames, need)
	c.metrics.syncSeconds.Observe(time.Since(began).Seconds())
	clear(c.frames)
	if c.frames = c.frames[:0]; err == nil {
		c.position = end
		c.active.weight += appendWeight
		if need == store.Ordinary {
			c.diskFull.Store(false)
		}
	}
	return need, err
}

func (c *committer) addFrames(row piece, end *position) {
	if row.chunk == nil {
		return
	}
	for data := range slices.Chunk(row.bytes(), c.journal.MaxFrameSize()) {
		frame := store.Frame{Epoch: c.epoch.Load(), Sequence: end.sequence + 1, Previous: end.checksum, Data: data}
		frame.Checksum = frame.Sum()
		c.frames, end.sequence, end.checksum = append(c.frames, frame), frame.Sequence, frame.Checksum
	}
}

func (c *committer) applyBatch(batch []submission) {
	var records, bytes int
	c.mu.Lock()
	for i := range batch {
		if sub := &batch[i]; sub.err == nil {
			sub.record.offsets = c.apply(sub, sub.record.offsets[:0])
			records, bytes = records+1, bytes+sub.end-sub.start
		}
	}
	c.mu.Unlock()
	c.watchers.wake(c.woken)
	c.metrics.records.Add(float64(records))
	c.metrics.journalBytes.Add(float64(bytes))
	if c.garbage {
		c.tidyWork.raise()
	}
}

// apply makes the effects of a prepared record readable, and appends the offsets of its entries. It needs mu.
func (c *committer) apply(sub *submission, offsets []uint64) []uint64 {
	record := sub.bytes()
	c.position.time = max(c.position.time, sub.time)
	c.active.weight += len(record)
	for i := sub.firstEffect; i < sub.lastEffect; i++ {
		e := &c.effects[i]
		if e.kind == effectAppend {
			offsets = append(offsets, c.active.append(e, sub.piece, c.position.time))
		} else {
			c.active.change(e, record)
			if e.leavesGarbage(record) {
				c.garbage = true
				c.moves.Add(1)
			}
		}
		if (e.kind == effectAppend || e.kind == effectDrop) && e.tail.wokenIn != c.batch {
			e.tail.wokenIn, c.woken = c.batch, append(c.woken, e.log)
		}
	}
	return offsets
}

// answer ends a batch. Records with no error of their own get err.
func (c *committer) answer(batch []submission, err error) {
	for i := range batch {
		sub := &batch[i]
		if sub.chunk != nil {
			sub.chunk.release()
		}
		if sub.err == nil {
			sub.err = err
		}
		if sub.err != nil {
			sub.record.chain.fail(sub.err)
			c.metrics.failures.Inc()
		}
		sub.done(sub.err)
	}
	clear(batch)
	c.forgetEffects()
}

func (c *committer) forgetEffects() {
	if clear(c.effects); cap(c.effects) > 1<<16 { // one huge record should not cost memory for ever
		c.effects = nil
	}
	c.effects, c.woken, c.garbage = c.effects[:0], c.woken[:0], false
}
