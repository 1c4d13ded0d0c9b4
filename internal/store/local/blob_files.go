package local

import (
	"sync"
	"sync/atomic"

	"weir/internal/store"
)

// maxOpenFiles leaves most of the usual limit of 1,024 descriptors to connections.
const maxOpenFiles = 128

// openFiles keeps blobs open between reads.
type openFiles struct {
	fs store.FS

	mu        sync.Mutex
	files     map[string]*openFile
	forgotten uint64 // counts calls of forget, so that a file opened just before its removal is not kept
	closed    bool
}

type openFile struct {
	store.File
	users atomic.Int32 // the cache is one
}

func (f *openFile) release() {
	if f.users.Add(-1) == 0 {
		_ = f.Close() // it was only read
	}
}

// acquire returns a file that the caller must release.
func (o *openFiles) acquire(path string) (*openFile, error) {
	o.mu.Lock()
	file, forgotten := o.files[path], o.forgotten
	if file != nil {
		file.users.Add(1)
	}
	o.mu.Unlock()
	if file != nil {
		return file, nil
	}
	opened, err := o.fs.Open(path, store.ReadOnly)
	if err != nil {
		return nil, err
	}
	file = &openFile{File: opened}
	file.users.Add(1)
	o.keep(path, file, forgotten)
	return file, nil
}

func (o *openFiles) keep(path string, file *openFile, forgotten uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || o.forgotten != forgotten || o.files[path] != nil {
		return
	}
	for victim := range o.files { // a random one, which does well on scans too
		if len(o.files) < maxOpenFiles {
			break
		}
		o.drop(victim)
	}
	if o.files == nil {
		o.files = map[string]*openFile{}
	}
	file.users.Add(1)
	o.files[path] = file
}

func (o *openFiles) drop(path string) {
	if file := o.files[path]; file != nil {
		delete(o.files, path)
		file.release()
	}
}

// forget closes a file that was removed or replaced, which gives its room back.
func (o *openFiles) forget(path string) {
	o.mu.Lock()
	file := o.files[path]
	delete(o.files, path)
	o.forgotten++
	o.mu.Unlock()
	if file != nil {
		file.release() // outside the lock: freeing a large file takes a while
	}
}

func (o *openFiles) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	for path := range o.files {
		o.drop(path)
	}
}
