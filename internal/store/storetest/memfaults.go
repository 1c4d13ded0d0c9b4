package storetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
)

// PowerCut returns the file system as it is after the power fails and comes back: all that was synced,
// and a seeded share of the sectors, sizes and directory changes that were not. Every later call to m fails.
func (m *MemFS) PowerCut() *MemFS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.down = true
	m.record(event{op: "POWER CUT"})
	survives := m.someShare()
	m.persistChanges(func(dirChange) bool { return survives() })
	m.unsynced = nil
	after := &disk{random: rand.New(rand.NewPCG(m.random.Uint64(), 0)), capacity: m.capacity, history: slices.Clone(m.history)}
	after.root = after.recover(m.root, m.someShare())
	return boot(after)
}

// recover copies what the disk has of a node, and of all below it, to d.
func (d *disk) recover(n *node, survives func() bool) *node {
	if !n.isDir() {
		n.writeBack(survives)
		d.used += n.durable.size
		file := &node{durable: n.durable.clone()}
		file.durable.size++ // so that resize clears what lies past the end in the last sector
		file.durable.resize(n.durable.size)
		file.cached = file.durable.clone()
		return file
	}
	dir := newDir()
	for _, name := range slices.Sorted(maps.Keys(n.durableEntries)) {
		if child := n.durableEntries[name].node; child != nil {
			dir.entries[name] = d.recover(child, survives)
			dir.durableEntries[name] = durableEntry{node: dir.entries[name]}
		}
	}
	return dir
}

// someShare returns a seeded choice that picks nothing, everything, nearly everything or about half.
func (d *disk) someShare() func() bool {
	shares := []float64{0, 0, 0.5, 0.9, 1}
	share := shares[d.random.IntN(len(shares))]
	return func() bool { return d.random.Float64() < share }
}

// Kill returns the file system as the next process finds it after this one dies. The page cache survives,
// and what was unsynced still is. Every later call to m fails.
func (m *MemFS) Kill() *MemFS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.down = true
	m.record(event{op: "KILL"})
	return boot(m.disk)
}

// CutAfter lets n more calls that change something succeed; from the next on, every call fails with ErrDown.
// Follow it with PowerCut or Kill, which decides what happened.
func (m *MemFS) CutAfter(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutAt = m.changes + n
}

// Down reports whether calls fail with ErrDown.
func (m *MemFS) Down() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.down
}

// Changes returns how many calls that change something have been made, as CutAfter counts them.
func (m *MemFS) Changes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changes
}

// SetCapacity bounds the sum of the files' sizes; growth past it fails with ENOSPC. Zero or less lifts the bound.
func (m *MemFS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.capacity = bytes; bytes <= 0 {
		m.capacity = unlimited
	}
}

// Used returns the sum of the files' sizes.
func (m *MemFS) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// Inject has decide called before each call, which fails with the error it returns; nil ends that.
// It is called with no lock held, from any goroutine, and may block. A write that fails this way writes a seeded
// prefix. A sync writes a seeded share of the sectors; the others stay readable, but no later sync writes them.
func (m *MemFS) Inject(decide func(op Op, path string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.injected = decide
}

// Corrupt flips one bit of the byte at an offset of a file, in the cache and on the disk.
func (m *MemFS) Corrupt(path string, offset int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	file, err := m.find(path)
	if err != nil {
		return fmt.Errorf("corrupting %s: %w", path, err)
	}
	if offset < 0 || offset >= file.cached.size {
		return fmt.Errorf("corrupting %s: it has no offset %d", path, offset)
	}
	bit := byte(1) << m.random.IntN(8)
	for _, c := range []*contents{&file.cached, &file.durable} {
		var b [1]byte
		if c.read(b[:], offset) == 1 {
			c.write([]byte{b[0] ^ bit}, offset)
		}
	}
	return nil
}

// Files returns the size of each file below a directory, by path.
func (m *MemFS) Files(dir string) map[string]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	sizes := map[string]int64{}
	var walk func(path string, n *node)
	walk = func(path string, n *node) {
		if !n.isDir() {
			sizes[path] = n.cached.size
		}
		for name, child := range n.entries {
			walk(filepath.Join(path, name), child)
		}
	}
	if found, err := m.find(dir); err == nil {
		walk(dir, found)
	}
	return sizes
}
