package state

import (
	"container/list"
	"sync"
)

// Cache keeps the blocks of runs that were used last, up to a size. It is safe for concurrent use.
type Cache struct {
	mu     sync.Mutex
	limit  int
	size   int
	blocks map[blockKey]*list.Element
	recent list.List // of cachedBlock, most recent first
}

type blockKey struct {
	run    *Run
	offset int64
}

type cachedBlock struct {
	key   blockKey
	block *block
}

// NewCache returns a cache of at most limit bytes.
func NewCache(limit int) *Cache { return &Cache{limit: limit, blocks: map[blockKey]*list.Element{}} }

// Forget frees the blocks of a run that will not be read again.
func (c *Cache) Forget(run *Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.blocks {
		if key.run == run {
			c.remove(element)
		}
	}
}

func (c *Cache) get(key blockKey) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.blocks[key]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	return element.Value.(cachedBlock).block
}

func (c *Cache) put(key blockKey, b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocks[key] != nil || b.memory() > c.limit/4 {
		return
	}
	c.blocks[key] = c.recent.PushFront(cachedBlock{key, b})
	for c.size += b.memory(); c.size > c.limit; {
		c.remove(c.recent.Back())
	}
}

func (c *Cache) remove(element *list.Element) {
	cached := c.recent.Remove(element).(cachedBlock)
	delete(c.blocks, cached.key)
	c.size -= cached.block.memory()
}
