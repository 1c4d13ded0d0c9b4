package log

import (
	"sync"
	"sync/atomic"
)

// chunk is memory for encoded records. A record is copied once, into a chunk: the journal is written from there,
// and its entries are read and sealed from there.
type chunk struct {
	data []byte
	refs atomic.Int32
	home *sync.Pool // nil if it is too large to keep
}

func (c *chunk) release() {
	if c.refs.Add(-1) == 0 && c.home != nil {
		c.home.Put(c)
	}
}

// chunkPool recycles chunks in a few sizes, each twice the last.
type chunkPool struct {
	smallest int
	sizes    [4]sync.Pool
}

// get returns a chunk for a record, with room for more like it so that little is wasted at its end.
func (p *chunkPool) get(size int) *chunk {
	class := 0
	for class < len(p.sizes)-1 && p.smallest<<class/4 < size {
		class++
	}
	var c *chunk
	if size > p.smallest<<class {
		c = &chunk{data: make([]byte, size)}
	} else if c, _ = p.sizes[class].Get().(*chunk); c == nil {
		c = &chunk{data: make([]byte, p.smallest<<class), home: &p.sizes[class]}
	}
	c.refs.Store(1)
	return c
}

// piece is the room of one record in a chunk. It holds a reference to the chunk.
type piece struct {
	chunk      *chunk
	start, end int
}

func (p piece) bytes() []byte { return p.chunk.data[p.start:p.end] }

// arena hands out consecutive pieces.
type arena struct {
	pool    *chunkPool
	current *chunk
	used    int
}

func (a *arena) take(size int) piece {
	if a.current == nil || size > len(a.current.data)-a.used {
		a.release()
		a.current = a.pool.get(size)
	}
	p := piece{a.current, a.used, a.used + size}
	p.chunk.refs.Add(1)
	if a.used = p.end; a.used == len(a.current.data) {
		a.release()
	}
	return p
}

func (a *arena) release() {
	if a.current != nil {
		a.current.release()
	}
	a.current, a.used = nil, 0
}
