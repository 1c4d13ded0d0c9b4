package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func openDirect(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) { // tmpfs before Linux 6.6 and some FUSE file systems have no direct I/O
		return os.OpenFile(path, os.O_RDWR, 0)
	}
	return file, err
}

func spaceUnit(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) } //nolint:unconvert // int32 on 32-bit machines

func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f osFile) Evict() error {
	return f.call("evict", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

func (f osFile) Allocate(size int64) error {
	err := f.call("allocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	current, err := f.Size() // NFS 3 and its like cannot set room aside
	if err != nil {
		return err
	}
	return f.Truncate(max(current, size))
}
