// Package segment reads and writes sealed entries. A segment is an immutable blob of checksummed blocks, each of one log.
// An Extent says where some consecutive entries of a log are, and is all that is needed to read them.
// docs/formats/segment.md gives the byte layout.
package segment

import (
	"encoding/binary"
	"math"

	"weir/internal/store"
)

var format = store.Format{Name: "segment", Magic: "WSEG", Version: 1}

// Entry is one append to a log.
type Entry struct {
	Offset uint64
	Time   int64 // of arrival, in Unix milliseconds; it never falls
	Count  uint32
	Data   []byte
}

// Totals counts the messages in some entries, and the bytes of their data.
type Totals struct{ Messages, Bytes uint64 }

// Plus returns the sum of two totals.
func (t Totals) Plus(u Totals) Totals { return Totals{t.Messages + u.Messages, t.Bytes + u.Bytes} }

func (e *Entry) totals() Totals { return Totals{uint64(e.Count), uint64(len(e.Data))} }

func (t Totals) append(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, t.Messages), t.Bytes)
}

func decodeTotals(d *store.Decoder) Totals { return Totals{d.Uvarint(), d.Uvarint()} }

// Key names an extent: its log and the offset after its last entry.
type Key struct{ Log, End uint64 }

// Extent is a row of blocks in one segment that hold consecutive entries of one log.
type Extent struct {
	Key
	Segment   string
	Position  int64  // of its first block in the segment
	First     uint64 // the offset of its first entry
	FirstTime int64
	Before    Totals // of all the log's entries before it
	Blocks    []Block
}

// Block describes one block of an extent.
type Block struct {
	Entries  uint32
	Size     uint32
	LastTime int64
	Totals   Totals
}

// Size returns the bytes that the extent takes in its segment.
func (e *Extent) Size() (size int64) {
	for _, b := range e.Blocks {
		size += int64(b.Size)
	}
	return size
}

// BlockAt returns the first offset of the first block that has an entry of the given time or later, if any has.
func (e *Extent) BlockAt(unixMilli int64) (offset uint64, ok bool) {
	offset = e.First
	for _, b := range e.Blocks {
		if b.LastTime >= unixMilli {
			return offset, true
		}
		offset += uint64(b.Entries)
	}
	return offset, false
}

// Append appends the extent, without its key.
func (e *Extent) Append(dst []byte) []byte {
	dst = store.AppendPrefixed(dst, e.Segment)
	dst = binary.AppendUvarint(dst, uint64(e.Position))
	dst = binary.AppendUvarint(dst, uint64(len(e.Blocks)))
	dst = e.Before.append(binary.AppendVarint(dst, e.FirstTime))
	time := e.FirstTime
	for _, b := range e.Blocks {
		dst = binary.AppendUvarint(dst, uint64(b.Entries))
		dst = binary.AppendUvarint(dst, uint64(b.Size))
		dst = b.Totals.append(binary.AppendVarint(dst, b.LastTime-time))
		time = b.LastTime
	}
	return dst
}

// DecodeExtent undoes Extent.Append.
func DecodeExtent(key Key, p []byte) (Extent, error) {
	d := store.NewDecoder(p)
	e := Extent{Key: key, Segment: d.Text(), Position: int64(d.Uvarint()), First: key.End}
	e.Blocks = make([]Block, d.Count(5))
	e.FirstTime, e.Before = d.Varint(), decodeTotals(d)
	time := e.FirstTime
	for i := range e.Blocks {
		entries, size := d.Uvarint(), d.Uvarint()
		if entries == 0 || entries > min(e.First, size) || size > math.MaxInt32 {
			d.Fail()
		}
		time += d.Varint()
		e.Blocks[i] = Block{Entries: uint32(entries), Size: uint32(size), LastTime: time, Totals: decodeTotals(d)}
		e.First -= entries
	}
	if len(e.Blocks) == 0 || e.Position < store.HeaderSize {
		d.Fail()
	}
	return e, d.Finish()
}
