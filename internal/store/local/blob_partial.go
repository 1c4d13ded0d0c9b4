package local

import (
	"context"
	"io"

	"weir/internal/store"
)

// partialBlob is a blob that is being written. A small one goes through the page cache, where it is likely to be
// read soon. A large one goes past it, which costs far less processor time and evicts nothing.
type partialBlob struct {
	*disk
	path   string
	need   store.Need
	file   store.File
	direct store.File // opened at the first full buffer
}

// fill creates the file and makes durable what write produces. An error of write's own is returned as it is.
func (b *partialBlob) fill(ctx context.Context, write func(io.Writer) error) error {
	err := b.reserve.write(b.need, func() (err error) {
		b.file, err = b.fs.Create(b.path)
		return err
	})
	if err != nil {
		return classify(err)
	}
	defer b.close()
	w := b.newDirectWriter(0, func(p []byte, offset int64) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return classify(b.writeDirect(p, offset))
	})
	defer w.release()
	if err := write(&w); err != nil {
		return err
	}
	if w.err != nil {
		return w.err
	}
	return classify(b.finish(&w))
}

func (b *partialBlob) writeDirect(p []byte, offset int64) (err error) {
	if err := b.reserve.admit(b.need); err != nil {
		return err
	}
	if b.direct == nil {
		if b.direct, err = b.fs.Open(b.path, store.Direct); err != nil {
			return err
		}
	}
	return b.reserve.writeLeaving(b.floor(), b.need, func() error {
		_, err := b.direct.WriteAt(p, offset)
		return err
	})
}

// floor is the part of the reserve that the blob may not use. A large one may not fit however much it is given,
// and must not take the room of the small writes by which data is deleted.
func (b *partialBlob) floor() int64 {
	if b.direct == nil {
		return 0
	}
	return 2 * b.reserve.step()
}

func (b *partialBlob) finish(w *directWriter) (err error) {
	size := w.offset + int64(len(w.pending()))
	if b.direct == nil {
		err = b.writeAt(b.file, w.pending(), 0, b.need)
	} else if err = w.flush(); err == nil && w.offset > size {
		err = b.file.Truncate(size)
	}
	if err == nil {
		err = b.file.Sync()
	}
	if store.IsNoSpace(err) { // a failed sync cannot be repeated, but the reserve makes room for the caller's next attempt
		return b.reserve.noteFull(b.need, b.floor())
	}
	return err
}

// close ignores errors: by now the contents are either synced or unwanted.
func (b *partialBlob) close() {
	_ = b.file.Close()
	if b.direct != nil {
		_ = b.direct.Close()
	}
}
