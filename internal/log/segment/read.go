package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"weir/internal/fault"
	"weir/internal/store"
)

const (
	keySize     = 16
	trailerSize = 4 + store.ChecksumSize
)

// Buffer is the memory that entries are read into. The zero value is ready.
type Buffer struct {
	Entries []Entry
	Data    []byte
	before  Totals
}

// TotalsAt returns the totals of all a log's entries before one that Read has put in the buffer.
func (b *Buffer) TotalsAt(offset uint64) Totals {
	totals := b.before
	for i := range offset - b.Entries[0].Offset {
		totals = totals.Plus(b.Entries[i].totals())
	}
	return totals
}

// Read fills the buffer from the block that holds an offset, and from the next ones while they fit in maxBytes.
// It stops before a damaged block, and fails only if that is the first.
func (b *Buffer) Read(ctx context.Context, blobs store.Blobs, e *Extent, offset uint64, maxBytes int) error {
	first, position, blocks := e.First, e.Position, e.Blocks
	for b.before = e.Before; len(blocks) > 1 && offset >= first+uint64(blocks[0].Entries); {
		b.before = b.before.Plus(blocks[0].Totals)
		first, position, blocks = first+uint64(blocks[0].Entries), position+int64(blocks[0].Size), blocks[1:]
	}
	size, count := int(blocks[0].Size), 1
	for ; count < len(blocks) && size+int(blocks[count].Size) <= maxBytes; count++ {
		size += int(blocks[count].Size)
	}
	b.Entries, b.Data = b.Entries[:0], slices.Grow(b.Data[:0], size)[:size]
	if err := readAt(ctx, blobs, e.Segment, b.Data, position); err != nil {
		if count > 1 && errors.Is(err, fault.Damaged) { // cut short, perhaps after the first block
			return b.Read(ctx, blobs, e, offset, 0)
		}
		return err
	}
	rest := b.Data
	for _, block := range blocks[:count] {
		entries, ok := appendBlock(b.Entries, rest[:block.Size], e.Log, first, block.Entries)
		if !ok {
			break
		}
		b.Entries, first, rest = entries, first+uint64(block.Entries), rest[block.Size:]
	}
	if len(b.Entries) == 0 {
		return format.Damaged(blobs.Locate(e.Segment), fmt.Sprintf("the block at byte %d fails its checks", position))
	}
	return nil
}

// appendBlock decodes a block, and checks that it is the one expected.
func appendBlock(dst []Entry, stored []byte, log, first uint64, entries uint32) ([]Entry, bool) {
	checked, ok := store.CutChecksum(stored)
	d := store.NewDecoder(checked)
	if !ok || d.Uint32() != plainKey || d.Uint64() != log || d.Uint64() != first || int64(entries) > int64(d.Len()) {
		return nil, false
	}
	var time int64
	dst = slices.Grow(dst, int(entries))
	for i := range uint64(entries) {
		time += d.Varint()
		dst = append(dst, Entry{Offset: first + i, Time: time, Count: uint32(d.Uvarint()), Data: d.Prefixed()})
	}
	return dst, d.Finish() == nil
}

// Directory returns the keys of the extents that a segment was written with.
func Directory(ctx context.Context, blobs store.Blobs, name string, size int64) ([]Key, error) {
	var header [store.HeaderSize]byte
	if err := readAt(ctx, blobs, name, header[:], 0); err != nil {
		return nil, err
	}
	if _, err := format.CheckHeader(header[:], blobs.Locate(name)); err != nil {
		return nil, err
	}
	damaged := format.Damaged(blobs.Locate(name), "its directory fails its checks")
	var trailer [trailerSize]byte
	if size < store.HeaderSize+trailerSize {
		return nil, damaged
	}
	if err := readAt(ctx, blobs, name, trailer[:], size-trailerSize); err != nil {
		return nil, err
	}
	count := int64(store.NewDecoder(trailer[:]).Uint32())
	if count*keySize+trailerSize > size {
		return nil, damaged
	}
	stored := make([]byte, count*keySize+trailerSize)
	if err := readAt(ctx, blobs, name, stored, size-int64(len(stored))); err != nil {
		return nil, err
	}
	checked, ok := store.CutChecksum(stored)
	if !ok {
		return nil, damaged
	}
	keys, d := make([]Key, count), store.NewDecoder(checked)
	for i := range keys {
		keys[i] = Key{Log: d.Uint64(), End: d.Uint64()}
	}
	return keys, nil
}

func readAt(ctx context.Context, blobs store.Blobs, name string, p []byte, position int64) error {
	err := blobs.ReadOnce(ctx, name, p, position)
	if errors.Is(err, fault.NotFound) {
		return format.Damaged(blobs.Locate(name), "it is missing")
	}
	return err
}
