// Package storetest holds what tests of storage share: a file system in memory whose power can be cut,
// drivers that take every liberty the seams allow, and the contract suite of each seam.
package storetest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"weir/internal/store"
)

// Op is a kind of call to a MemFS.
type Op string

// The kinds of call.
const (
	OpCreate   Op = "create"
	OpOpen     Op = "open"
	OpRename   Op = "rename" // its path is the new name
	OpRemove   Op = "remove"
	OpMkdir    Op = "mkdir"
	OpList     Op = "list"
	OpSyncDir  Op = "syncdir"
	OpLock     Op = "lock"
	OpSpace    Op = "space"
	OpRead     Op = "read"
	OpSize     Op = "size"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpAllocate Op = "allocate"
	OpTruncate Op = "truncate"
	OpEvict    Op = "evict"
)

// Changes reports whether a call of this kind can change what is stored.
func (op Op) Changes() bool {
	return !slices.Contains([]Op{OpOpen, OpList, OpLock, OpSpace, OpRead, OpSize, OpEvict}, op)
}

// ErrDown is the error of every call to a MemFS whose process or power is gone.
var ErrDown = errors.New("the machine is down")

// MemFS is a store.FS in memory that knows which bytes and names are durable.
// It is one process's view of a disk. Relative paths start at the root.
type MemFS struct {
	*disk
	down     bool
	changes  int // calls so far that could change what is stored
	cutAt    int // the value of changes past which the machine is down, or -1
	injected func(Op, string) error
	locked   map[*node]bool
}

// disk is what outlives a process: the durable state and the page cache.
type disk struct {
	mu       sync.Mutex
	random   *rand.Rand
	root     *node
	unsynced []dirChange
	clock    int // orders the changes to directories
	capacity int64
	used     int64
	history  []event
}

const unlimited = 1 << 40

// NewMemFS returns an empty file system. The seed decides what a power cut or a failed call leaves behind.
func NewMemFS(seed uint64) *MemFS {
	return boot(&disk{random: rand.New(rand.NewPCG(seed, 0)), root: newDir(), capacity: unlimited})
}

func boot(d *disk) *MemFS { return &MemFS{disk: d, cutAt: -1, locked: map[*node]bool{}} }

// call runs one call under the lock, unless the machine is down or a fault is injected.
// An injected fault runs halfDone, if there is one, in place of do.
func (m *MemFS) call(op Op, path string, do func() error, halfDone func()) error {
	m.mu.Lock()
	injected := m.injected
	m.mu.Unlock()
	var err error
	if injected != nil {
		err = injected(op, path)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if op.Changes() && !m.down {
		m.down = m.changes == m.cutAt
		m.changes++
	}
	switch {
	case m.down:
		err = ErrDown
	case err == nil:
		err = do()
	case halfDone != nil:
		halfDone()
	}
	if (op.Changes() || err != nil) && !errors.Is(err, ErrDown) {
		m.record(event{op, path, err})
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

func (d *disk) find(path string) (*node, error) {
	found := d.root
	for name := range strings.FieldsFuncSeq(filepath.Join("/", path), func(r rune) bool { return r == '/' }) {
		if !found.isDir() {
			return nil, syscall.ENOTDIR
		}
		if found = found.entries[name]; found == nil {
			return nil, syscall.ENOENT
		}
	}
	return found, nil
}

func (d *disk) findDir(path string) (*node, error) {
	dir, err := d.find(path)
	if err == nil && !dir.isDir() {
		return nil, syscall.ENOTDIR
	}
	return dir, err
}

// findLink returns the place of a path in its directory, with the node that is there, if any.
func (d *disk) findLink(path string) (link, error) {
	path = filepath.Join("/", path)
	if path == "/" {
		return link{}, syscall.EEXIST
	}
	dir, err := d.findDir(filepath.Dir(path))
	if err != nil {
		return link{}, err
	}
	name := filepath.Base(path)
	return link{dir: dir, name: name, node: dir.entries[name]}, nil
}

// Create implements store.FS.
func (m *MemFS) Create(path string) (file store.File, err error) {
	err = m.call(OpCreate, path, func() error {
		at, err := m.findLink(path)
		switch {
		case err != nil:
			return err
		case at.node == nil:
			at.node = &node{}
			m.relink(at)
		case at.node.isDir():
			return syscall.EISDIR
		}
		file = &memFile{fs: m, node: at.node, path: path, mode: store.ReadWrite}
		return m.resize(at.node, 0)
	}, nil)
	return file, err
}

// Open implements store.FS.
func (m *MemFS) Open(path string, mode store.Mode) (file store.File, err error) {
	err = m.call(OpOpen, path, func() error {
		found, err := m.find(path)
		if err != nil {
			return err
		}
		if found.isDir() {
			return syscall.EISDIR
		}
		file = &memFile{fs: m, node: found, path: path, mode: mode}
		return nil
	}, nil)
	return file, err
}

// Rename implements store.FS.
func (m *MemFS) Rename(from, to string) error {
	return m.call(OpRename, to, func() error {
		source, sourceErr := m.findLink(from)
		target, targetErr := m.findLink(to)
		switch {
		case sourceErr != nil || targetErr != nil:
			return errors.Join(sourceErr, targetErr)
		case source.node == nil:
			return syscall.ENOENT
		case source.node == target.node:
			return nil
		case target.node != nil && target.node.isDir():
			return syscall.EEXIST
		}
		m.release(target.node)
		source.node, target.node = nil, source.node
		m.relink(source, target)
		return nil
	}, nil)
}

// Remove implements store.FS.
func (m *MemFS) Remove(path string) error {
	return m.call(OpRemove, path, func() error {
		at, err := m.findLink(path)
		switch {
		case err != nil:
			return err
		case at.node == nil:
			return syscall.ENOENT
		case len(at.node.entries) > 0:
			return syscall.ENOTEMPTY
		}
		m.release(at.node)
		at.node = nil
		m.relink(at)
		return nil
	}, nil)
}

// Mkdir implements store.FS.
func (m *MemFS) Mkdir(path string) error {
	return m.call(OpMkdir, path, func() error {
		at, err := m.findLink(path)
		if err != nil {
			return err
		}
		if at.node != nil {
			return syscall.EEXIST
		}
		at.node = newDir()
		m.relink(at)
		return nil
	}, nil)
}

// List implements store.FS.
func (m *MemFS) List(path string) (entries []store.DirEntry, err error) {
	err = m.callOnDir(OpList, path, func(dir *node) error {
		for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
			entries = append(entries, store.DirEntry{Name: name, IsDir: dir.entries[name].isDir()})
		}
		return nil
	})
	return entries, err
}

// SyncDir implements store.FS.
func (m *MemFS) SyncDir(path string) error {
	return m.callOnDir(OpSyncDir, path, func(dir *node) error {
		m.persistChanges(func(change dirChange) bool {
			return slices.ContainsFunc(change.links, func(l link) bool { return l.dir == dir })
		})
		return nil
	})
}

// Lock implements store.FS.
func (m *MemFS) Lock(path string) (lock io.Closer, err error) {
	err = m.callOnDir(OpLock, path, func(dir *node) error {
		if m.locked[dir] {
			return store.ErrLocked
		}
		m.locked[dir] = true
		lock = &memLock{fs: m, dir: dir}
		return nil
	})
	return lock, err
}

// Space implements store.FS.
func (m *MemFS) Space(path string) (space store.Space, err error) {
	err = m.callOnDir(OpSpace, path, func(*node) error {
		space = store.Space{Total: max(m.capacity, m.used), Available: max(m.capacity-m.used, 0)}
		return nil
	})
	return space, err
}

func (m *MemFS) callOnDir(op Op, path string, do func(dir *node) error) error {
	return m.call(op, path, func() error {
		dir, err := m.findDir(path)
		if err != nil {
			return err
		}
		return do(dir)
	}, nil)
}

type memLock struct {
	fs  *MemFS
	dir *node
}

func (l *memLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locked, l.dir)
	l.dir = nil
	return nil
}
