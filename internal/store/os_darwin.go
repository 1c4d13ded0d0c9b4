package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync is that of os.File, which asks the drive to flush its cache (F_FULLFSYNC).

func openDirect(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	err = osFile{file}.call("fcntl", func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func spaceUnit(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

// Evict does nothing, since macOS takes no such advice.
func (osFile) Evict() error { return nil }

func (f osFile) Allocate(size int64) error {
	current, err := f.Size()
	if err != nil || current >= size {
		return err
	}
	request := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size - current}
	err = f.call("allocate", func(fd int) error { return unix.FcntlFstore(uintptr(fd), unix.F_PREALLOCATE, &request) })
	if err != nil {
		return err
	}
	return f.Truncate(size)
}
