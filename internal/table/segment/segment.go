// Package segment owns a table's unit of storage: an immutable blob of rows, held by column.
//
// A segment's rows are cut into stripes, and a stripe has one compressed, checksummed block for each column.
// A Builder collects rows and can be queried meanwhile; a Segment is a stored one. Both are scanned through a
// Reader, which takes its blocks from the Cache. docs/formats/table-segment.md gives the bytes.
package segment

import (
	"context"
	"fmt"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// Column identifies a column in every segment of a table. An ID is never reused, and its type never changes.
type Column struct {
	ID   uint32    `json:"id"`
	Type spec.Type `json:"type"`
}

// Segment is a stored segment. It holds nothing in memory but what the cache keeps for it.
type Segment struct {
	blobs store.Blobs
	name  string
	size  int64
	shelf *shelf
}

// Open returns the segment in a blob of the given size. It reads nothing yet.
func Open(blobs store.Blobs, name string, size int64, cache *Cache) *Segment {
	return &Segment{blobs: blobs, name: name, size: size, shelf: cache.newShelf()}
}

// Close gives the segment's share of the cache back.
func (s *Segment) Close() { s.shelf.close() }

// Reader returns a reader of the segment's rows.
func (s *Segment) Reader(ctx context.Context) (*Reader, error) {
	index, err := fetch(ctx, s.shelf, indexKey, s.readIndex)
	if err != nil {
		return nil, err
	}
	return &Reader{index: index, shelf: s.shelf, stored: s}, nil
}

func (s *Segment) readIndex(ctx context.Context) (*index, error) {
	preamble := make([]byte, preambleSize)
	if err := s.blobs.ReadAt(ctx, s.name, preamble, 0); err != nil {
		return nil, s.unreadable(err)
	}
	where, err := decodePreamble(preamble, s.blobs.Locate(s.name), s.size)
	if err != nil {
		return nil, err
	}
	encoded, err := s.read(ctx, where)
	if err != nil {
		return nil, err
	}
	index, err := decodeIndex(encoded, s.size)
	if err != nil {
		return nil, s.damaged(where, err)
	}
	return index, nil
}

// read returns the stored bytes of an extent, once they pass their checksum.
func (s *Segment) read(ctx context.Context, where extent) ([]byte, error) {
	data := make([]byte, where.size)
	if err := s.blobs.ReadAt(ctx, s.name, data, where.offset); err != nil {
		return nil, s.unreadable(err)
	}
	if store.Checksum(data) != where.checksum {
		return nil, s.damaged(where, errChecksum)
	}
	return data, nil
}

// unreadable turns a missing blob into damage, so that no caller takes it for a missing table.
func (s *Segment) unreadable(err error) error {
	if fault.KindOf(err) == fault.NotFound {
		return fileFormat.Damaged(s.blobs.Locate(s.name), "it is missing")
	}
	return err
}

func (s *Segment) damaged(where extent, cause error) error {
	return fileFormat.Damaged(s.blobs.Locate(s.name), fmt.Sprintf("at byte %d, %v", where.offset, cause))
}
