package local

import "weir/internal/store"

// directWriter turns a stream into the aligned writes that direct I/O needs. Its first error sticks.
type directWriter struct {
	disk    *disk
	writeAt func(p []byte, offset int64) error
	offset  int64 // of the buffer's first byte
	buffer  *[]byte
	filled  int
	err     error
}

// newDirectWriter returns a writer that the caller must release.
func (d *disk) newDirectWriter(offset int64, writeAt func(p []byte, offset int64) error) directWriter {
	return directWriter{disk: d, writeAt: writeAt, offset: offset, buffer: d.buffers.Get().(*[]byte)}
}

func (w *directWriter) release() { w.disk.buffers.Put(w.buffer) }

func (w *directWriter) Write(p []byte) (int, error) {
	buffer, total := *w.buffer, len(p)
	for len(p) > 0 && w.err == nil {
		switch {
		case w.filled == len(buffer):
			w.emit(buffer)
		case w.filled == 0 && len(p) >= max(len(buffer)/2, store.BlockSize) && store.IsAligned(p):
			whole := len(p) / store.BlockSize * store.BlockSize
			w.emit(p[:whole])
			p = p[whole:]
		default:
			n := copy(buffer[w.filled:], p)
			w.filled, p = w.filled+n, p[n:]
		}
	}
	return total - len(p), w.err
}

// pending returns the bytes that have not been written yet.
func (w *directWriter) pending() []byte { return (*w.buffer)[:w.filled] }

// pad fills the current block with zeros.
func (w *directWriter) pad() {
	end := wholeBlocks(w.filled)
	clear((*w.buffer)[w.filled:end])
	w.filled = end
}

// flush pads and writes what is pending.
func (w *directWriter) flush() error {
	if w.pad(); w.filled > 0 && w.err == nil {
		w.emit(w.pending())
	}
	return w.err
}

func (w *directWriter) emit(blocks []byte) {
	w.err = w.writeAt(blocks, w.offset)
	w.offset, w.filled = w.offset+int64(len(blocks)), 0
}

// writeAt writes to a file, drawing on the reserve if the write is essential.
func (d *disk) writeAt(file store.File, p []byte, offset int64, need store.Need) error {
	return d.reserve.write(need, func() error {
		_, err := file.WriteAt(p, offset)
		return err
	})
}
