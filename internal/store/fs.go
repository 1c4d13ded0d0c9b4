package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
	"unsafe"
)

// FS is the file system that all local disk access goes through, so that tests can cut the power.
// Errors match fs.ErrNotExist, fs.ErrExist and IsNoSpace. A change to a directory is durable only after SyncDir.
type FS interface {
	// Create opens an empty file that only its owner may read, replacing the contents of any that exists.
	Create(path string) (File, error)
	Open(path string, mode Mode) (File, error)
	// Rename atomically replaces whatever file is at to.
	Rename(from, to string) error
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Mkdir makes one directory. Most callers want MakeDir.
	Mkdir(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]DirEntry, error)
	SyncDir(dir string) error
	// Lock takes a directory for this process until it closes the result or dies. If it is taken, the error is ErrLocked.
	Lock(dir string) (io.Closer, error)
	// Space reports on the file system that holds dir.
	Space(dir string) (Space, error)
}

// File is an open file. Its methods may be called concurrently. io.NewOffsetWriter and io.NewSectionReader make it a stream.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the contents and the size durable. After it fails, reads may return bytes that the disk lacks,
	// and a later Sync does not write them.
	Sync() error
	// Allocate grows the file to a size and sets the room aside, so that writes within it cannot run out.
	Allocate(size int64) error
	Truncate(size int64) error
	// Evict asks that the file's synced contents leave the page cache.
	Evict() error
}

// Mode says how a file is opened.
type Mode int

// The modes.
const (
	ReadOnly Mode = iota
	ReadWrite
	// Direct is ReadWrite past the page cache. Offsets and lengths are multiples of BlockSize, and buffers come from AlignedBuffer.
	Direct
)

// BlockSize is the alignment of direct I/O, and a multiple of any disk's sector size.
const BlockSize = 4096

// DirEntry is a name in a directory.
type DirEntry struct {
	Name  string
	IsDir bool
}

// Space is the size of a file system and the room left in it, in bytes.
type Space struct{ Total, Available int64 }

// ErrLocked says that somebody else holds a directory.
var ErrLocked = errors.New("locked by another process")

// IsNoSpace reports whether an error of an FS means that the disk or the user's quota is full.
func IsNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// AlignedBuffer returns zeroed memory that is fit for direct I/O.
func AlignedBuffer(size int) []byte {
	buffer := make([]byte, size+BlockSize)
	skip := bytesToBoundary(buffer)
	return buffer[skip : skip+size : skip+size]
}

// IsAligned reports whether p starts where direct I/O needs it to.
func IsAligned(p []byte) bool { return bytesToBoundary(p) == 0 }

func bytesToBoundary(p []byte) int {
	return int(-uintptr(unsafe.Pointer(unsafe.SliceData(p))) % BlockSize)
}

// MakeDir durably makes a directory and any missing parents.
func MakeDir(fsys FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	err := fsys.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = MakeDir(fsys, parent); err == nil {
			err = fsys.Mkdir(path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// One that exists may have been made by a process that died before it synced, unless its parent is not ours.
	if err := fsys.SyncDir(parent); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// RemoveAll removes a directory and all that it holds. A missing one is no error.
func RemoveAll(fsys FS, dir string) error {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name); entry.IsDir {
			err = RemoveAll(fsys, path)
		} else {
			err = fsys.Remove(path)
		}
		if err != nil {
			return err
		}
	}
	return fsys.Remove(dir)
}

// ReadFile returns the contents of a small file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	file, err := fsys.Open(path, ReadOnly)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}

// WriteFileAtomic durably replaces a file. After a crash or an error it holds either the old contents or the new.
func WriteFileAtomic(fsys FS, path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := fsys.Create(temporary)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fsys.Rename(temporary, path)
	}
	if err != nil {
		_ = fsys.Remove(temporary) // the next attempt replaces it anyway
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}
