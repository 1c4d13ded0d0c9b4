package segment

import (
	"context"
	"encoding/binary"
	"io"
	"sync"

	"weir/internal/store"
)

const (
	// blocksPerExtent bounds an extent, which is the unit in which trimmed data is forgotten.
	blocksPerExtent = 16
	// plainKey is the key id of a block that is not encrypted.
	plainKey = 0
)

// buffers holds aligned memory, which a blob store can hand to the disk without copying.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Written describes a new segment.
type Written struct {
	Name    string
	Size    int64
	Extents []Extent
}

// Write stores the entries that fill adds as a segment, in blocks of about blockSize bytes.
func Write(ctx context.Context, blobs store.Blobs, name string, need store.Need, blockSize int, fill func(*Writer) error) (Written, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	if size := 2 * blocksPerExtent * blockSize; len(*buffer) != size {
		*buffer = store.AlignedBuffer(size)
	}
	var w Writer
	err := blobs.Put(ctx, name, need, func(out io.Writer) error {
		w = Writer{out: out, name: name, blockSize: blockSize, aligned: *buffer, buffer: format.AppendHeader((*buffer)[:0])}
		if err := fill(&w); err != nil {
			return err
		}
		return w.finish()
	})
	return Written{Name: name, Size: w.flushed, Extents: w.extents}, err
}

// Writer builds a segment. Entries of a log that are added one after another share blocks.
type Writer struct {
	out       io.Writer
	name      string
	blockSize int
	flushed   int64
	aligned   []byte
	buffer    []byte // ends with the open block; it is in aligned unless a huge entry has outgrown that
	extents   []Extent

	open       Block // has no entries if none is open
	openStart  int   // in buffer
	extentSize int
	log        uint64
	before     Totals
}

// Begin says which log the next entries are of, and the totals of all its entries before them.
func (w *Writer) Begin(log uint64, before Totals) { w.log, w.before = log, before }

// Add copies the log's next entry into the segment.
func (w *Writer) Add(entry Entry) error {
	follows := len(w.extents) > 0 && w.extents[len(w.extents)-1].Key == Key{w.log, entry.Offset}
	if !follows || len(w.buffer)-w.openStart+len(entry.Data) > w.blockSize {
		if err := w.closeBlock(); err != nil {
			return err
		}
	}
	if w.open.Entries == 0 {
		w.openBlock(entry, follows)
	}
	p := binary.AppendVarint(w.buffer, entry.Time-w.open.LastTime)
	p = binary.AppendUvarint(p, uint64(entry.Count))
	w.buffer = store.AppendPrefixed(p, entry.Data)
	w.open.Entries++
	w.open.LastTime = entry.Time
	w.open.Totals, w.before = w.open.Totals.Plus(entry.totals()), w.before.Plus(entry.totals())
	w.extents[len(w.extents)-1].End++
	return nil
}

func (w *Writer) openBlock(first Entry, follows bool) {
	w.openStart = len(w.buffer)
	if !follows || w.extentSize >= blocksPerExtent*w.blockSize {
		w.extentSize = 0
		w.extents = append(w.extents, Extent{
			Key: Key{w.log, first.Offset}, Segment: w.name, Position: w.position(), First: first.Offset, FirstTime: first.Time, Before: w.before,
		})
	}
	w.buffer = binary.LittleEndian.AppendUint32(w.buffer, plainKey)
	w.buffer = binary.LittleEndian.AppendUint64(w.buffer, w.log)
	w.buffer = binary.LittleEndian.AppendUint64(w.buffer, first.Offset)
}

func (w *Writer) closeBlock() error {
	if w.open.Entries == 0 {
		return nil
	}
	w.buffer = store.AppendChecksum(w.buffer, w.openStart)
	size := len(w.buffer) - w.openStart
	w.open.Size, w.extentSize = uint32(size), w.extentSize+size
	extent := &w.extents[len(w.extents)-1]
	extent.Blocks, w.open = append(extent.Blocks, w.open), Block{}
	if len(w.buffer) < len(w.aligned)/2+store.BlockSize {
		return nil
	}
	return w.flush(len(w.buffer) / store.BlockSize * store.BlockSize)
}

func (w *Writer) position() int64 { return w.flushed + int64(len(w.buffer)) }

func (w *Writer) flush(size int) error {
	_, err := w.out.Write(w.buffer[:size])
	w.flushed, w.buffer = w.flushed+int64(size), append(w.aligned[:0], w.buffer[size:]...)
	return err
}

// finish adds the directory: the keys of the extents, then their number.
func (w *Writer) finish() error {
	if err := w.closeBlock(); err != nil {
		return err
	}
	start := len(w.buffer)
	for _, extent := range w.extents {
		w.buffer = binary.LittleEndian.AppendUint64(w.buffer, extent.Log)
		w.buffer = binary.LittleEndian.AppendUint64(w.buffer, extent.End)
	}
	w.buffer = binary.LittleEndian.AppendUint32(w.buffer, uint32(len(w.extents)))
	w.buffer = store.AppendChecksum(w.buffer, start)
	return w.flush(len(w.buffer))
}
