package storetest

import (
	"maps"
	"slices"
	"syscall"
)

// SectorSize is the unit that a MemFS's disk writes whole or not at all.
const SectorSize = 512

// A sector never changes once it is made, so that the cache and the disk can share it. Nil reads as zeros.
type sector [SectorSize]byte

type contents struct {
	sectors []*sector
	size    int64
}

// node is a file or a directory, as a process sees it and as the disk has it.
type node struct {
	cached, durable contents
	dirty           map[int]bool // the sectors that the next sync writes
	removed         bool

	entries        map[string]*node
	durableEntries map[string]durableEntry
}

type durableEntry struct {
	node  *node // nil if the name was removed
	clock int
}

// link gives a name in a directory to a node, or to nothing.
type link struct {
	dir  *node
	name string
	node *node
}

// dirChange reaches the disk whole or not at all.
type dirChange struct {
	links []link
	clock int
}

func newDir() *node {
	return &node{entries: map[string]*node{}, durableEntries: map[string]durableEntry{}}
}

func (n *node) isDir() bool { return n.entries != nil }

func (d *disk) relink(links ...link) {
	for _, l := range links {
		if l.dir.entries[l.name] = l.node; l.node == nil {
			delete(l.dir.entries, l.name)
		}
	}
	d.clock++
	d.unsynced = append(d.unsynced, dirChange{links: links, clock: d.clock})
}

func (d *disk) persistChanges(chosen func(dirChange) bool) {
	d.unsynced = slices.DeleteFunc(d.unsynced, func(change dirChange) bool {
		if !chosen(change) {
			return false
		}
		for _, l := range change.links {
			if l.dir.durableEntries[l.name].clock < change.clock {
				l.dir.durableEntries[l.name] = durableEntry{node: l.node, clock: change.clock}
			}
		}
		return true
	})
}

// release gives back the room of a node that has lost its name.
func (d *disk) release(n *node) {
	if n != nil {
		d.used -= n.cached.size
		n.removed = true
	}
}

func (d *disk) resize(n *node, size int64) error {
	growth := size - n.cached.size
	if growth > 0 && d.used+growth > d.capacity {
		return syscall.ENOSPC
	}
	if !n.removed {
		d.used += growth
	}
	before := len(n.cached.sectors)
	n.cached.resize(size)
	for i := int(size / SectorSize); growth < 0 && i < min(before, len(n.durable.sectors)); i++ {
		n.markDirty(i) // if the file grows again, the disk must forget what was here
	}
	return nil
}

func (n *node) markDirty(index int) {
	if n.dirty == nil {
		n.dirty = map[int]bool{}
	}
	n.dirty[index] = true
}

func (n *node) write(p []byte, offset int64) {
	n.cached.write(p, offset)
	for i := offset / SectorSize; i*SectorSize < offset+int64(len(p)); i++ {
		n.markDirty(int(i))
	}
}

// writeBack puts the chosen ones of the size and the dirty sectors on the disk. Like Linux, it then counts all as clean.
func (n *node) writeBack(chosen func() bool) {
	if chosen() {
		n.durable.resize(n.cached.size)
	}
	for _, i := range slices.Sorted(maps.Keys(n.dirty)) {
		if i < min(len(n.durable.sectors), len(n.cached.sectors)) && chosen() {
			n.durable.sectors[i] = n.cached.sectors[i]
		}
	}
	n.dirty = nil
}

func (c *contents) resize(size int64) {
	count := int((size + SectorSize - 1) / SectorSize)
	if count > len(c.sectors) {
		c.sectors = append(c.sectors, make([]*sector, count-len(c.sectors))...)
	}
	c.sectors = c.sectors[:count]
	if size < c.size && size%SectorSize != 0 {
		c.write(make([]byte, SectorSize-size%SectorSize), size)
	}
	c.size = size
}

func (c *contents) write(p []byte, offset int64) {
	for len(p) > 0 {
		changed := new(sector)
		if old := c.sectors[offset/SectorSize]; old != nil {
			*changed = *old
		}
		c.sectors[offset/SectorSize] = changed
		n := copy(changed[offset%SectorSize:], p)
		p, offset = p[n:], offset+int64(n)
	}
}

func (c *contents) read(p []byte, offset int64) int {
	p = p[:max(min(int64(len(p)), c.size-offset), 0)]
	var zeros sector
	for done := 0; done < len(p); {
		at := offset + int64(done)
		source := c.sectors[at/SectorSize]
		if source == nil {
			source = &zeros
		}
		done += copy(p[done:], source[at%SectorSize:])
	}
	return len(p)
}

func (c *contents) clone() contents { return contents{sectors: slices.Clone(c.sectors), size: c.size} }
