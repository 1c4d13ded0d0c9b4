package local

import (
	"context"
	"sync"
)

// streamPeriod is how many buffers of reading a blob stays cached for after its last: 16 MiB.
const streamPeriod = 8

// ReadOnce goes through the page cache, which reads ahead and serves readers that are close behind one another,
// but evicts the blobs that readers have left. So a backlog of any size cycles through the same few pages,
// which costs far less than filling fresh ones, and pushes out nothing that is read again and again.
func (b *blobs) ReadOnce(ctx context.Context, name string, p []byte, offset int64) error {
	if err := b.ReadAt(ctx, name, p, offset); err != nil {
		return err
	}
	for left := range b.streamed.note(name, int64(len(p)), streamPeriod*int64(b.options.BufferSize)) {
		if file, err := b.files.acquire(b.Locate(left)); err == nil { // or else it has been deleted
			_ = file.Evict() // it is only advice
			file.release()
		}
	}
	return nil
}

// streamed knows which blobs were read lately. It counts time in bytes read.
type streamed struct {
	mu      sync.Mutex
	bytes   int64
	current map[string]bool // read in this period
	left    map[string]bool // read in the period before, and not since
}

// note records a read. If that ends a period, it returns the blobs that went unread throughout.
func (s *streamed) note(name string, size, period int64) (left map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.current = map[string]bool{}
	}
	s.current[name] = true
	delete(s.left, name)
	if s.bytes += size; s.bytes >= period {
		left, s.left, s.current, s.bytes = s.left, s.current, nil, 0
	}
	return left
}
