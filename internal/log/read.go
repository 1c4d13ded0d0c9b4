package log

import (
	"context"
	"errors"
	"slices"
	"sort"

	"weir/internal/fault"
	"weir/internal/log/segment"
)

// Entry is one append to a log: its Offset, its Time of arrival in Unix milliseconds, its Count of messages and its Data.
type Entry = segment.Entry

// ReadBuffer is the memory that Read returns entries in. The zero value is ready.
// It remembers the sealed blocks that it read last, so callers must not change an entry's data.
type ReadBuffer struct {
	buffer segment.Buffer
	shard  *Shard // nil unless the buffer holds sealed blocks
	log    ID
}

// logView is a log at one moment. Entries that are kept and in neither tail are sealed.
type logView struct {
	head  head
	tails [2]tailView // active, frozen
}

func (s *Shard) view(ctx context.Context, log ID) (logView, error) {
	if err := s.lock(ctx); err != nil {
		return logView{}, err
	}
	return s.viewAndUnlock(ctx, log)
}

// viewAndUnlock is called with mu held, and lets it go before it pages anything in.
func (s *Shard) viewAndUnlock(ctx context.Context, log ID) (v logView, err error) {
	found := false
	for i, g := range [...]*generation{s.active, s.frozen} {
		if g == nil {
			continue
		}
		if t := g.tails[log]; t != nil {
			g.refs.Add(1)
			if v.tails[i] = g.view(t); !found {
				v.head, found = t.head, true
			}
		}
	}
	if found {
		s.mu.Unlock()
		return v, nil
	}
	runs := s.runs.acquire()
	s.mu.Unlock()
	defer runs.release()
	key := logKey(headPrefix, log)
	value, err := runs.Get(ctx, key)
	if value != nil {
		v.head, err = decodeHead(value)
		err = badValue(key, err)
	}
	return v, err
}

// release gives up the data of the entries. All else in the view stays valid.
func (v *logView) release() {
	for i := range v.tails {
		if g := v.tails[i].generation; g != nil {
			g.release()
		}
	}
}

// Bounds describes a log.
func (s *Shard) Bounds(ctx context.Context, log ID) (Bounds, error) {
	v, err := s.view(ctx, log)
	if v.release(); err != nil || v.head.dropped {
		return Bounds{}, err
	}
	return v.head.Bounds, nil
}

// Read returns entries from an offset on: at least one, unless that is the log's end, and more while their data fits in
// maxBytes, though not always all that would. They are valid until buf is used again.
// An offset outside the log's bounds, or any in a dropped log, is fault.NotFound.
func (s *Shard) Read(ctx context.Context, log ID, from uint64, maxBytes int, buf *ReadBuffer) ([]Entry, error) {
	return steadily(s, func() ([]Entry, error) {
		v, err := s.view(ctx, log)
		if err != nil {
			return nil, err
		}
		defer v.release()
		if err := v.head.check(log, from); err != nil || from == v.head.End {
			return nil, err
		}
		for i := range v.tails {
			if v.tails[i].holds(from) {
				return buf.copyTail(&v.tails[i], from, maxBytes), nil
			}
		}
		return s.readSealed(ctx, log, from, maxBytes, buf)
	})
}

// TotalsAt returns how many messages and bytes were ever appended to a log before an offset. It fails as Read does.
func (s *Shard) TotalsAt(ctx context.Context, log ID, offset uint64) (messages, bytes uint64, err error) {
	totals, err := steadily(s, func() (segment.Totals, error) {
		v, err := s.view(ctx, log)
		if v.release(); err == nil {
			err = v.head.check(log, offset)
		}
		if err != nil || offset == v.head.End {
			return segment.Totals{Messages: v.head.Messages, Bytes: v.head.Bytes}, err
		}
		for i := range v.tails {
			if v.tails[i].holds(offset) {
				return v.tails[i].totalsAt(offset), nil
			}
		}
		return s.sealedTotalsAt(ctx, log, offset)
	})
	return totals.Messages, totals.Bytes, err
}

func (s *Shard) sealedTotalsAt(ctx context.Context, log ID, offset uint64) (segment.Totals, error) {
	extent, err := s.extentAt(ctx, log, offset)
	if err != nil || offset == extent.First {
		return extent.Before, err
	}
	var buffer segment.Buffer
	if err := buffer.Read(ctx, s.blobs, &extent, offset, 0); err != nil {
		return segment.Totals{}, err
	}
	return buffer.TotalsAt(offset), nil
}

func (h head) check(log ID, offset uint64) error {
	if h.dropped {
		return fault.NotFound.Errorf("log %d has been deleted", log)
	}
	if offset < h.Start || offset > h.End {
		return fault.NotFound.Errorf("log %d has no offset %d: it runs from %d up to %d", log, offset, h.Start, h.End)
	}
	return nil
}

// steadily repeats a read that failed because the merge moved its data meanwhile. So readers need pin nothing.
func steadily[T any](s *Shard, read func() (T, error)) (T, error) {
	for {
		before := s.moves.Load()
		result, err := read()
		if err == nil || !errors.Is(err, fault.Damaged) || s.moves.Load() == before {
			return result, err
		}
	}
}

// entryCost is what an entry counts against maxBytes. Even an empty one counts, so that a read is always bounded.
func entryCost(size int) int { return max(size, 1) }

func (b *ReadBuffer) copyTail(t *tailView, from uint64, maxBytes int) []Entry {
	var count, size int
	for _, e := range t.entries[from-t.first:] {
		cost := entryCost(int(e.data.size))
		if count > 0 && size+cost > maxBytes {
			break
		}
		count, size = count+1, size+cost
	}
	entries, data := slices.Grow(b.buffer.Entries[:0], count)[:count], slices.Grow(b.buffer.Data[:0], size)
	for i := range entries {
		entry, start := t.entry(from+uint64(i)), len(data)
		data = append(data, entry.Data...)
		entry.Data = data[start:len(data):len(data)]
		entries[i] = entry
	}
	b.buffer.Entries, b.buffer.Data, b.shard = entries, data, nil
	return entries
}

func (s *Shard) readSealed(ctx context.Context, log ID, from uint64, maxBytes int, buf *ReadBuffer) ([]Entry, error) {
	held := buf.buffer.Entries
	if buf.shard != s || buf.log != log || from < held[0].Offset || from > held[len(held)-1].Offset {
		buf.shard = nil
		extent, err := s.extentAt(ctx, log, from)
		if err != nil {
			return nil, err
		}
		if err := buf.buffer.Read(ctx, s.blobs, &extent, from, maxBytes); err != nil {
			return nil, err
		}
		buf.shard, buf.log, held = s, log, buf.buffer.Entries
	}
	held = held[from-held[0].Offset:]
	count, size := 1, entryCost(len(held[0].Data))
	for ; count < len(held); count++ {
		if size += entryCost(len(held[count].Data)); size > maxBytes {
			break
		}
	}
	return held[:count:count], nil
}

// extents yields a log's extents, from the first that ends after an offset.
func (s *Shard) extents(ctx context.Context, log ID, after uint64, yield func(segment.Extent) bool) error {
	var bad error
	from := extentKey(segment.Key{Log: uint64(log), End: after + 1})
	err := s.scan(ctx, logKey(extentPrefix, log), from, func(key string, value []byte) bool {
		extent, err := segment.DecodeExtent(segment.Key{Log: uint64(log), End: lastNumber(key)}, value)
		bad = badValue(key, err)
		return bad == nil && yield(extent)
	})
	return errors.Join(err, bad)
}

func (s *Shard) extentAt(ctx context.Context, log ID, offset uint64) (extent segment.Extent, err error) {
	err = s.extents(ctx, log, offset, func(first segment.Extent) bool {
		extent = first
		return false
	})
	if err == nil && (extent.Blocks == nil || extent.First > offset) {
		err = fault.Damaged.Errorf("the state of %s names no segment for offset %d of log %d; restore the data from a backup", s.name, offset, log)
	}
	return extent, err
}

// OffsetAt returns the offset of the first kept entry that arrived at or after a time, or the log's end if none did.
func (s *Shard) OffsetAt(ctx context.Context, log ID, unixMilli int64) (uint64, error) {
	return steadily(s, func() (uint64, error) {
		v, err := s.view(ctx, log)
		if v.release(); err != nil || v.head.dropped {
			return 0, err
		}
		sealedEnd := v.head.End
		for _, t := range v.tails {
			earlier := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].time >= unixMilli })
			if earlier > 0 {
				return max(t.first+uint64(earlier), v.head.Start), nil
			}
			sealedEnd -= uint64(len(t.entries))
		}
		return s.sealedOffsetAt(ctx, log, v.head.Start, sealedEnd, unixMilli)
	})
}

// sealedOffsetAt searches extents by halves and reads at most one block.
// It tries the first extent first, because retention mostly finds that nothing is old enough.
func (s *Shard) sealedOffsetAt(ctx context.Context, log ID, low, high uint64, unixMilli int64) (uint64, error) {
	for probe := low; low < high; probe = low + (high-low)/2 {
		extent, err := s.extentAt(ctx, log, probe)
		if err != nil {
			return 0, err
		}
		block, found := extent.BlockAt(unixMilli)
		switch {
		case !found:
			low = extent.End
		case extent.FirstTime >= unixMilli:
			high = extent.First
		default:
			var buffer segment.Buffer
			if err := buffer.Read(ctx, s.blobs, &extent, block, 0); err != nil {
				return 0, err
			}
			earlier := sort.Search(len(buffer.Entries), func(i int) bool { return buffer.Entries[i].Time >= unixMilli })
			return max(low, block+uint64(earlier)), nil
		}
	}
	return low, nil
}
