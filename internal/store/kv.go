package store

import "context"

// Item is a key's value at a revision. Revisions rise across the whole store and are never reused.
type Item struct {
	Key      string
	Value    []byte
	Revision uint64
	Deleted  bool // only in watches
}

// KV holds what people declare and who owns a shard. Reads may be stale, so every decision is a conditional write.
// A write that fails with neither fault.Conflict nor fault.Full may have happened.
type KV interface {
	// Get returns a key's item, or fault.NotFound.
	Get(ctx context.Context, key string) (Item, error)
	// List returns the items under a prefix, sorted by key.
	List(ctx context.Context, prefix string) ([]Item, error)
	// Put writes a value if the key is at the given revision (0: absent), and fails with fault.Conflict if not.
	Put(ctx context.Context, key string, value []byte, revision uint64, need Need) (uint64, error)
	// Delete removes a key if it is at the given revision, and fails with fault.Conflict if not.
	Delete(ctx context.Context, key string, revision uint64) error
	// Watch yields the items under a prefix and then each change, in order of revision, until ctx ends.
	Watch(ctx context.Context, prefix string, yield func(Item)) error
}
