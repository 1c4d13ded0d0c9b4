package segment

import (
	"context"
	"math/rand/v2"
	"sync"
)

// entryOverhead is what an entry is charged beyond its values.
const entryOverhead = 384

// Cache keeps decoded indexes, dictionaries and blocks, up to a number of bytes. What it holds is immutable,
// so a scan may go on using what has been evicted.
//
// It evicts the less recently used of two entries picked at random. Strict LRU would keep nothing of use
// to a repeated scan that is slightly larger than the cache.
type Cache struct {
	capacity int64

	mu      sync.Mutex
	entries []*entry
	stats   CacheStats
}

// CacheStats counts a cache's bytes and look-ups.
type CacheStats struct {
	Bytes, Hits, Misses int64
}

// NewCache returns an empty cache.
func NewCache(capacity int64) *Cache { return &Cache{capacity: capacity} }

// Stats returns the counts as they are now.
func (c *Cache) Stats() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// A shelf is one segment's part of the cache.
type shelf struct {
	cache   *Cache
	entries map[key]*entry
	closed  bool
}

type key struct{ stripe, column int }

var indexKey = key{stripe: -1, column: -1}

func dictionaryKey(column int) key { return key{stripe: -1, column: column} }

type sized interface{ memory() int }

type entry struct {
	shelf *shelf
	key   key
	value sized
	bytes int64
	slot  int   // in Cache.entries
	used  int64 // look-ups in the whole cache when this was last found
}

func (c *Cache) newShelf() *shelf { return &shelf{cache: c} }

// fetch returns the cached value of a key, loading it if need be. Callers that load at once all get the same value.
func fetch[T sized](ctx context.Context, s *shelf, k key, load func(context.Context) (T, error)) (T, error) {
	if value := s.find(k); value != nil {
		return value.(T), nil
	}
	value, err := load(ctx)
	if err != nil {
		return value, err
	}
	return s.add(k, value).(T), nil
}

func (s *shelf) find(k key) sized {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	e := s.entries[k]
	if e == nil {
		c.stats.Misses++
		return nil
	}
	c.stats.Hits++
	e.used = c.stats.Hits + c.stats.Misses
	return e.value
}

func (s *shelf) add(k key, value sized) sized {
	c, bytes := s.cache, int64(value.memory())+entryOverhead
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := s.entries[k]; e != nil {
		return e.value
	}
	if s.closed || bytes > c.capacity {
		return value
	}
	for c.stats.Bytes+bytes > c.capacity {
		c.remove(c.victim())
	}
	if s.entries == nil {
		s.entries = make(map[key]*entry)
	}
	e := &entry{shelf: s, key: k, value: value, bytes: bytes, slot: len(c.entries), used: c.stats.Hits + c.stats.Misses}
	s.entries[k] = e
	c.entries = append(c.entries, e)
	c.stats.Bytes += bytes
	return value
}

func (s *shelf) close() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.closed = true
	for _, e := range s.entries {
		s.cache.remove(e)
	}
}

func (c *Cache) victim() *entry {
	a, b := c.entries[rand.IntN(len(c.entries))], c.entries[rand.IntN(len(c.entries))]
	if b.used < a.used {
		return b
	}
	return a
}

func (c *Cache) remove(e *entry) {
	last := len(c.entries) - 1
	c.entries[e.slot] = c.entries[last]
	c.entries[e.slot].slot = e.slot
	c.entries[last] = nil
	c.entries = c.entries[:last]
	delete(e.shelf.entries, e.key)
	c.stats.Bytes -= e.bytes
}
