package log

import (
	"sync/atomic"

	"weir/internal/log/segment"
	"weir/internal/log/state"
	"weir/internal/store"
)

// What things weigh beyond their bytes: about their cost in memory, in the journal and in time to replay.
const (
	entryWeight  = 32
	effectWeight = 256
	appendWeight = store.BlockSize // a journal may pad each append to a block
)

// generation is what the records between two checkpoints did. Once frozen it never changes.
type generation struct {
	tails    map[ID]*tail
	memtable state.Memtable
	chunks   []*chunk
	memory   int // of the chunks
	weight   int
	end      position // set when frozen
	refs     atomic.Int32
}

// tail is a log's part of a generation.
type tail struct {
	head    head
	changed bool
	entries []tailEntry // the last of the log

	// The committer's marks: the batch that last woke the log's watchers, and the one that is about to drop it.
	wokenIn, droppedIn uint64
}

// tailEntry has no pointers, so that the collector need not look at millions of them.
type tailEntry struct {
	time  int64
	data  span
	chunk uint32
	count uint32
}

func newGeneration() *generation {
	g := &generation{tails: map[ID]*tail{}}
	g.refs.Store(1)
	return g
}

func (g *generation) release() {
	if g.refs.Add(-1) == 0 {
		for _, c := range g.chunks {
			c.release()
		}
	}
}

// full counts memory too, since refused records and state changes leave holes between the entries of a chunk.
func (g *generation) full(limit int) bool { return g.weight >= limit || g.memory >= 2*limit }

// hold keeps a chunk for as long as the generation lives, and returns its index.
func (g *generation) hold(c *chunk) uint32 {
	if len(g.chunks) == 0 || g.chunks[len(g.chunks)-1] != c {
		c.refs.Add(1)
		g.chunks, g.memory = append(g.chunks, c), g.memory+len(c.data)
	}
	return uint32(len(g.chunks) - 1)
}

// append adds an entry of a record, and returns its offset.
func (g *generation) append(e *effect, record piece, time int64) uint64 {
	t, data := e.tail, span{uint32(record.start) + e.data.start, e.data.size}
	t.entries = append(t.entries, tailEntry{time: time, data: data, chunk: g.hold(record.chunk), count: uint32(e.number)})
	t.head.End++
	t.head.Messages += e.number
	t.head.Bytes += uint64(data.size)
	t.changed = true
	g.weight += entryWeight
	return t.head.End - 1
}

// change applies any effect but an append.
func (g *generation) change(e *effect, record []byte) {
	g.weight += effectWeight
	switch t := e.tail; e.kind {
	case effectTrim:
		g.trim(e.log, t, e.number)
	case effectDrop:
		g.trim(e.log, t, t.head.End)
		t.head.dropped, t.changed = true, true
	case effectSwept:
		t.head.swept, t.changed = min(e.number, t.head.Start), true
		if e.number >= t.head.Start { // or else it was trimmed again meanwhile
			g.memtable.Delete(logKey(trimmedPrefix, e.log))
		}
	case effectPut:
		g.memtable.Put(string(e.key.of(record)), e.data.of(record))
	case effectDelete:
		g.memtable.Delete(string(e.key.of(record)))
	case effectDeletePrefix:
		g.memtable.DeletePrefix(string(e.key.of(record)))
	}
}

// trim moves the start of a log, and leaves word for the sweep if that passes entries of earlier generations.
func (g *generation) trim(log ID, t *tail, before uint64) {
	if before = min(before, t.head.End); before <= t.head.Start {
		return
	}
	if t.head.Start < t.first() {
		g.memtable.Put(logKey(trimmedPrefix, log), nil)
	}
	t.head.Start, t.changed = before, true
}

func (t *tail) first() uint64 { return t.head.End - uint64(len(t.entries)) }

// tailView is the entries that a tail had at one moment. They are readable while its generation is referenced.
type tailView struct {
	generation *generation
	first      uint64
	entries    []tailEntry
	chunks     []*chunk
	totals     segment.Totals // of the log, up to the last of the entries
}

func (g *generation) view(t *tail) tailView {
	return tailView{g, t.first(), t.entries, g.chunks, segment.Totals{Messages: t.head.Messages, Bytes: t.head.Bytes}}
}

func (v *tailView) totalsAt(offset uint64) segment.Totals {
	totals := v.totals
	for _, e := range v.entries[offset-v.first:] {
		totals.Messages -= uint64(e.count)
		totals.Bytes -= uint64(e.data.size)
	}
	return totals
}

func (v *tailView) holds(offset uint64) bool {
	return offset >= v.first && offset-v.first < uint64(len(v.entries))
}

func (v *tailView) entry(offset uint64) Entry {
	e := &v.entries[offset-v.first]
	return Entry{Offset: offset, Time: e.time, Count: e.count, Data: e.data.of(v.chunks[e.chunk].data)}
}
