package storetest

import (
	"io"
	"io/fs"
	"syscall"

	"weir/internal/store"
)

type memFile struct {
	fs     *MemFS
	node   *node
	path   string
	mode   store.Mode
	closed bool
}

func (f *memFile) call(op Op, do func() error, halfDone func()) error {
	return f.fs.call(op, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		if f.mode == store.ReadOnly && op.Changes() && op != OpSync {
			return syscall.EBADF
		}
		return do()
	}, halfDone)
}

func (f *memFile) checkRange(p []byte, offset int64) error {
	if offset < 0 || f.mode == store.Direct && (offset%store.BlockSize != 0 || len(p)%store.BlockSize != 0 || !store.IsAligned(p)) {
		return syscall.EINVAL
	}
	return nil
}

func (f *memFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.call(OpRead, func() error {
		if err := f.checkRange(p, offset); err != nil {
			return err
		}
		n = f.node.cached.read(p, offset)
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, offset int64) (int, error) {
	err := f.call(OpWrite, func() error {
		if err := f.checkRange(p, offset); err != nil {
			return err
		}
		return f.write(p, offset)
	}, func() {
		_ = f.write(p[:f.fs.random.IntN(len(p)+1)], offset) // the call fails either way
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *memFile) write(p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	if err := f.grow(offset + int64(len(p))); err != nil {
		return err
	}
	f.node.write(p, offset)
	return nil
}

func (f *memFile) grow(size int64) error { return f.fs.resize(f.node, max(size, f.node.cached.size)) }

func (f *memFile) Size() (size int64, err error) {
	err = f.call(OpSize, func() error {
		size = f.node.cached.size
		return nil
	}, nil)
	return size, err
}

func (f *memFile) Sync() error {
	return f.call(OpSync, func() error {
		f.node.writeBack(func() bool { return true })
		return nil
	}, func() {
		f.node.writeBack(f.fs.someShare())
	})
}

func (f *memFile) Allocate(size int64) error {
	return f.call(OpAllocate, func() error { return f.grow(size) }, nil)
}

func (f *memFile) Truncate(size int64) error {
	return f.call(OpTruncate, func() error { return f.fs.resize(f.node, size) }, nil)
}

func (f *memFile) Evict() error { return f.call(OpEvict, func() error { return nil }, nil) }

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.path, Err: fs.ErrClosed}
	}
	f.closed = true
	return nil
}
