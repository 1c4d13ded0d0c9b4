package pipeline

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
	"weir/internal/store"
)

// statePartSize keeps the values of a large window's state at a size that the shard's state pages well.
const statePartSize = 256 << 10

var headFormat = store.Format{Name: "pipeline state", Magic: "WPIP", Version: 1}

// head is how far a pipeline has come. It is committed in one record with its results and its open windows.
type head struct {
	own       log.ID // the log of its results
	source    log.ID
	position  broker.Position
	watermark int64
	read      uint64 // messages
	written   uint64 // results
}

func (h *head) encode() []byte {
	data := headFormat.AppendHeader(nil)
	for _, field := range []uint64{uint64(h.own), uint64(h.source), h.position, uint64(h.watermark), h.read, h.written} {
		data = binary.LittleEndian.AppendUint64(data, field)
	}
	return data
}

func decodeHead(data []byte, key string) (head, error) {
	body, err := headFormat.CheckHeader(data, key)
	if err != nil {
		return head{}, err
	}
	d := store.NewDecoder(body)
	h := head{own: log.ID(d.Uint64()), source: log.ID(d.Uint64()), position: d.Uint64(), watermark: int64(d.Uint64()), read: d.Uint64(), written: d.Uint64()}
	return h, d.Finish()
}

// checkpoints is a pipeline's part of the shards' state.
type checkpoints struct {
	shards *log.Shards
	shard  *log.Shard // its own
	prefix string
}

func newCheckpoints(shards *log.Shards, resource *spec.Resource) checkpoints {
	return checkpoints{shards: shards, shard: shards.For(resource.Name), prefix: "p/" + resource.UID + "/"}
}

func (c checkpoints) headKey() string       { return c.prefix + "head" }
func (c checkpoints) windowsPrefix() string { return c.prefix + "w/" }

func (c checkpoints) stepPrefix(fingerprint uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(c.windowsPrefix()), fingerprint)
}

// windowKey names a part of a window's state. Keys sort by step, window and part.
func (c checkpoints) windowKey(fingerprint uint64, start int64, part int) string {
	key := binary.BigEndian.AppendUint64(c.stepPrefix(fingerprint), uint64(start))
	return string(binary.BigEndian.AppendUint32(key, uint32(part)))
}

func (c checkpoints) loadHead(ctx context.Context) (h head, found bool, err error) {
	data, found, err := c.shard.Get(ctx, c.headKey())
	if found {
		h, err = decodeHead(data, c.headKey())
	}
	return h, found, err
}

// deliveredKey is on the topic's shard, to change with the topic. It goes by name, to outlast the topic's deletion.
func (c checkpoints) deliveredKey(topic spec.Name) string { return c.prefix + "d/" + topic.Local }

// loadDelivered returns the offset in the own log after the last entry that a topic of this name took.
func (c checkpoints) loadDelivered(ctx context.Context, topic spec.Name) (uint64, error) {
	data, found, err := c.shards.For(topic).Get(ctx, c.deliveredKey(topic))
	if err != nil || !found {
		return 0, err
	}
	if len(data) != 8 {
		return 0, fault.Damaged.Errorf("the key %q in the state of its topic's shard holds no offset", c.deliveredKey(topic))
	}
	return binary.LittleEndian.Uint64(data), nil
}

func (c checkpoints) saveDelivered(record *log.Record, topic spec.Name, offset uint64) {
	record.Put(c.deliveredKey(topic), binary.LittleEndian.AppendUint64(nil, offset))
}

func (c checkpoints) hasWindows(ctx context.Context, fingerprint uint64) (found bool, err error) {
	err = c.shard.Scan(ctx, string(c.stepPrefix(fingerprint)), func(string, []byte) bool {
		found = true
		return false
	})
	return found, err
}

// loadWindows reopens the stored windows of the given steps, and returns the keys of those that no step claims.
func (c checkpoints) loadWindows(ctx context.Context, steps []*windowStep) (unclaimed []string, err error) {
	type stored struct {
		step   *windowStep
		window *window
		parts  [][]byte
	}
	var windows []stored
	var misplaced string
	err = c.shard.Scan(ctx, c.windowsPrefix(), func(key string, value []byte) bool {
		id := []byte(key[len(c.windowsPrefix()):])
		if len(id) != 8+8+4 {
			misplaced = key
			return false
		}
		fingerprint, start, part := binary.BigEndian.Uint64(id), int64(binary.BigEndian.Uint64(id[8:])), binary.BigEndian.Uint32(id[16:])
		owner := slices.IndexFunc(steps, func(s *windowStep) bool { return s.fingerprint == fingerprint })
		if owner < 0 {
			unclaimed = append(unclaimed, key)
			return true
		}
		if part == 0 {
			windows = append(windows, stored{step: steps[owner], window: &window{start: start}})
		} else if len(windows) == 0 {
			misplaced = key
			return false
		}
		last := &windows[len(windows)-1]
		last.parts = append(last.parts, slices.Clone(value))
		last.window.parts++
		return true
	})
	if err != nil {
		return nil, err
	}
	if misplaced != "" {
		return nil, fault.Damaged.Errorf("the key %q in its shard's state is no part of a window", misplaced)
	}
	for _, w := range windows {
		if w.window.state, err = w.step.query.RestoreWindow(slices.Concat(w.parts...)); err != nil {
			return nil, fault.Damaged.Errorf("vertex %q cannot reopen its window from %s: %w", w.step.vertex, formatTime(w.window.start), err)
		}
		w.step.open.Set(w.window.start, w.window)
		w.step.measure(w.window)
	}
	return unclaimed, nil
}

// saveWindows adds to a record what has changed in the steps' windows, and returns its size.
func (c checkpoints) saveWindows(record *log.Record, steps []*windowStep) (size int) {
	for _, step := range steps {
		for _, w := range step.changed {
			var state []byte
			if w.state != nil {
				state = w.state.AppendState(nil)
			}
			parts := 0
			for part := range slices.Chunk(state, statePartSize) {
				record.Put(c.windowKey(step.fingerprint, w.start, parts), part)
				parts++
			}
			for surplus := parts; surplus < w.parts; surplus++ {
				record.Delete(c.windowKey(step.fingerprint, w.start, surplus))
			}
			w.parts, w.changed = parts, false
			size += len(state)
		}
		step.changed = nil
	}
	return size
}

// discard deletes all that a pipeline has stored.
func (c checkpoints) discard(ctx context.Context) error {
	h, found, err := c.loadHead(ctx)
	if err != nil || !found {
		return err
	}
	// Any shard may have had a sink. The head goes last, so that a failure leaves it for the next try.
	others := slices.DeleteFunc(slices.Clone(c.shards.All()), func(s *log.Shard) bool { return s == c.shard })
	for _, shard := range append(others, c.shard) {
		var record log.Record
		record.Essential()
		record.DeletePrefix(c.prefix)
		if shard == c.shard {
			record.Drop(h.own)
		}
		if err := shard.Commit(ctx, &record); err != nil {
			return fmt.Errorf("discarding the pipeline's state: %w", err)
		}
	}
	return nil
}
