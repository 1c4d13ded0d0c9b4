package log

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/log/state"
	"weir/internal/store"
)

// The limits on a record. One that is past any of them is refused with fault.TooLarge.
const (
	MaxRecordSize = 1<<30 + 1<<28
	MaxKeySize    = state.MaxKeySize
	MaxValueSize  = state.MaxValueSize
)

// Record is a list of effects that are applied in order, all or none. The zero value is empty.
// From Submit until its done is called, a record is in use and must be left alone.
type Record struct {
	effects   []byte
	entries   [][]byte
	entrySize int64
	offsets   []uint64
	essential store.Need
	chain     *Chain
	err       error
}

// Reset empties the record and keeps its memory.
func (r *Record) Reset() {
	clear(r.entries)
	*r = Record{effects: r.effects[:0], entries: r.entries[:0], offsets: r.offsets[:0]}
}

// Append adds one entry of count messages to a log. Data is read by Submit, and may be reused once that returns.
// A record that appends to a dropped log is refused.
func (r *Record) Append(log ID, data []byte, count uint32) {
	r.onLog(effectAppend, log, uint64(count))
	r.effects = binary.AppendUvarint(r.effects, uint64(len(data)))
	r.entries, r.entrySize = append(r.entries, data), r.entrySize+int64(len(data))
}

// Trim forgets a log's entries before an offset, or all it has if that is past its end.
func (r *Record) Trim(log ID, before uint64) { r.onLog(effectTrim, log, before) }

// Drop removes a log for good.
func (r *Record) Drop(log ID) { r.onLog(effectDrop, log, 0) }

// Put sets a key of the state to a copy of value.
func (r *Record) Put(key string, value []byte) {
	if len(value) > MaxValueSize {
		r.err = fault.TooLarge.Errorf("a state value of %d bytes is past the limit of %d", len(value), MaxValueSize)
	} else if r.allows(key) {
		r.put(key, value)
	}
}

// Delete removes a key of the state.
func (r *Record) Delete(key string) {
	if r.allows(key) {
		r.onKey(effectDelete, key)
	}
}

// DeletePrefix removes every key that starts with prefix.
func (r *Record) DeletePrefix(prefix string) {
	if r.allows(prefix) {
		r.onKey(effectDeletePrefix, prefix)
	}
}

// KeepBlob makes a blob outlive this process. Its name comes from the shard's NewBlobName.
func (r *Record) KeepBlob(name string) {
	if r.allows(name) {
		r.put(keptPrefix+name, nil)
	}
}

// DropBlob orders a blob deleted, once nothing pins it.
func (r *Record) DropBlob(name string) {
	if r.allows(name) {
		r.onKey(effectDelete, keptPrefix+name)
		r.put(doomedPrefix+name, nil)
	}
}

// Essential marks a small record that must go on when the disk is full, such as an acknowledgement or a delete.
// It never waits for back pressure.
func (r *Record) Essential() { r.essential = store.Essential }

// Chain adds the record to a chain.
func (r *Record) Chain(c *Chain) { r.chain = c }

// Offset returns, once the record has succeeded, the offset of its i-th Append.
func (r *Record) Offset(i int) uint64 { return r.offsets[i] }

func (r *Record) allows(key string) bool {
	switch {
	case len(key) > MaxKeySize:
		r.err = fault.TooLarge.Errorf("a state key of %d bytes is past the limit of %d", len(key), MaxKeySize)
	case key == "" || strings.HasPrefix(key, ownPrefix):
		r.err = fault.Invalid.Errorf("the state key %q is empty or starts with a zero byte", key)
	}
	return r.err == nil
}

func (r *Record) onLog(kind effectKind, log ID, number uint64) {
	r.effects = binary.AppendUvarint(binary.LittleEndian.AppendUint64(append(r.effects, byte(kind)), uint64(log)), number)
}

func (r *Record) onKey(kind effectKind, key string) {
	r.effects = store.AppendPrefixed(append(r.effects, byte(kind)), key)
}

func (r *Record) put(key string, value []byte) {
	r.onKey(effectPut, key)
	r.effects = store.AppendPrefixed(r.effects, value)
}

// size returns the length of the encoded record, or why it is refused.
func (r *Record) size() (int, error) {
	size := recordHeaderSize + int64(len(r.effects)) + r.entrySize
	if size > MaxRecordSize {
		return 0, fault.TooLarge.Errorf("a record of %d bytes is past the limit of %d", size, MaxRecordSize)
	}
	return int(size), r.err
}

// Chain keeps a writer's records free of gaps: once one fails, every later one fails, with the same kind of error.
// The zero value is ready. A writer that has learnt of the failure goes on with a new Chain.
type Chain struct{ failure atomic.Pointer[error] }

func (c *Chain) err() error {
	if c == nil {
		return nil
	}
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (c *Chain) fail(err error) {
	if c != nil && c.failure.Load() == nil {
		later := fmt.Errorf("an earlier write failed: %w", err)
		c.failure.Store(&later)
	}
}
