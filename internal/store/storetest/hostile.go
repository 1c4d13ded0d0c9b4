package storetest

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"weir/internal/fault"
	"weir/internal/store"
)

const (
	hostileLimit = 1 << 20
	lossRate     = 0.04 // of requests, and again of replies
	staleRate    = 0.3
	staleFor     = 8 // calls, after which a change is seen by every read
)

var errLost = fault.Unavailable.Errorf("no reply from the hostile store")

// Hostile wraps drivers in ones that take every liberty the contracts allow. Frames and values are at most 1 MiB.
// A write may be lost, or its reply, and an append may be cut to a prefix. KV reads and blob lists may miss recent changes.
func Hostile(stores store.Stores, seed uint64) store.Stores {
	return &hostile{Stores: stores, random: rand.New(rand.NewPCG(seed, 1))}
}

type hostile struct {
	store.Stores

	mu          sync.Mutex
	random      *rand.Rand
	calls       int
	keys, names []overwritten
}

// overwritten is what a recent change replaced. A zero revision means that there was nothing.
type overwritten struct {
	store.Item
	call int
}

func (h *hostile) chance(p float64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.random.Float64() < p
}

func (h *hostile) below(n int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.random.IntN(n)
}

// lossy makes a call, unless the request is lost, and returns its result, unless the reply is.
func (h *hostile) lossy(call func() error) error {
	if h.chance(lossRate) {
		return errLost
	}
	if err := call(); !h.chance(lossRate) {
		return err
	}
	return errLost
}

func (h *hostile) remember(history *[]overwritten, old store.Item) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	*history = append(*history, overwritten{Item: old, call: h.calls})
}

// stale returns, at times, a set of items as it was before some of the recent changes.
func (h *hostile) stale(history *[]overwritten, items []store.Item, covers func(key string) bool) []store.Item {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	*history = slices.DeleteFunc(*history, func(o overwritten) bool { return h.calls-o.call > staleFor })
	if len(*history) == 0 || h.random.Float64() >= staleRate {
		return items
	}
	byKey := map[string]store.Item{}
	for _, item := range items {
		byKey[item.Key] = item
	}
	for _, old := range slices.Backward((*history)[h.random.IntN(len(*history)):]) {
		if delete(byKey, old.Key); old.Revision != 0 && covers(old.Key) {
			byKey[old.Key] = old.Item
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b store.Item) int { return strings.Compare(a.Key, b.Key) })
}

func under(prefix string) func(string) bool {
	return func(key string) bool { return strings.HasPrefix(key, prefix) }
}

func (h *hostile) KV() store.KV       { return hostileKV{h, h.Stores.KV()} }
func (h *hostile) Blobs() store.Blobs { return hostileBlobs{h, h.Stores.Blobs()} }

func (h *hostile) Journal(ctx context.Context, shard string) (store.Journal, error) {
	journal, err := h.Stores.Journal(ctx, shard)
	if err != nil {
		return nil, err
	}
	return hostileJournal{h, journal}, nil
}

type hostileJournal struct {
	h *hostile
	store.Journal
}

func (j hostileJournal) MaxFrameSize() int { return min(j.Journal.MaxFrameSize(), hostileLimit) }

func (j hostileJournal) Fence(ctx context.Context, epoch uint64) error {
	return j.h.lossy(func() error { return j.Journal.Fence(ctx, epoch) })
}

func (j hostileJournal) Append(ctx context.Context, frames []store.Frame, need store.Need) error {
	if slices.ContainsFunc(frames, func(f store.Frame) bool { return len(f.Data) > j.MaxFrameSize() }) {
		return fault.TooLarge.Errorf("a frame is past the limit of %d bytes", j.MaxFrameSize())
	}
	if !j.h.chance(2 * lossRate) {
		return j.Journal.Append(ctx, frames, need)
	}
	if err := j.Journal.Append(ctx, frames[:j.h.below(len(frames)+1)], need); err != nil {
		return err
	}
	return errLost
}

func (j hostileJournal) Trim(ctx context.Context, before uint64) error {
	return j.h.lossy(func() error { return j.Journal.Trim(ctx, before) })
}

type hostileKV struct {
	h *hostile
	store.KV
}

func (k hostileKV) Get(ctx context.Context, key string) (store.Item, error) {
	var items []store.Item
	if item, err := k.KV.Get(ctx, key); err == nil {
		items = append(items, item)
	} else if !errors.Is(err, fault.NotFound) {
		return store.Item{}, err
	}
	if items = k.h.stale(&k.h.keys, items, func(other string) bool { return other == key }); len(items) == 0 {
		return store.Item{}, fault.NotFound.Errorf("key %q does not exist", key)
	}
	return items[0], nil
}

func (k hostileKV) List(ctx context.Context, prefix string) ([]store.Item, error) {
	items, err := k.KV.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return k.h.stale(&k.h.keys, items, under(prefix)), nil
}

func (k hostileKV) change(ctx context.Context, key string, write func() error) error {
	return k.h.lossy(func() error {
		old, _ := k.KV.Get(ctx, key) // if this fails, stale reads find the key absent
		old.Key = key
		err := write()
		if err == nil {
			k.h.remember(&k.h.keys, old)
		}
		return err
	})
}

func (k hostileKV) Put(ctx context.Context, key string, value []byte, revision uint64, need store.Need) (uint64, error) {
	if len(value) > hostileLimit {
		return 0, fault.TooLarge.Errorf("a value is past the limit of %d bytes", hostileLimit)
	}
	err := k.change(ctx, key, func() (err error) {
		revision, err = k.KV.Put(ctx, key, value, revision, need)
		return err
	})
	if err != nil {
		return 0, err
	}
	return revision, nil
}

func (k hostileKV) Delete(ctx context.Context, key string, revision uint64) error {
	return k.change(ctx, key, func() error { return k.KV.Delete(ctx, key, revision) })
}

type hostileBlobs struct {
	h *hostile
	store.Blobs
}

func (b hostileBlobs) Put(ctx context.Context, name string, need store.Need, write func(io.Writer) error) error {
	return b.h.lossy(func() error {
		b.h.remember(&b.h.names, store.Item{Key: name})
		return b.Blobs.Put(ctx, name, need, write)
	})
}

func (b hostileBlobs) Delete(ctx context.Context, name string) error {
	return b.h.lossy(func() error {
		if b.ReadAt(ctx, name, nil, 0) == nil {
			b.h.remember(&b.h.names, store.Item{Key: name, Revision: 1})
		}
		return b.Blobs.Delete(ctx, name)
	})
}

func (b hostileBlobs) List(ctx context.Context, prefix string) ([]string, error) {
	names, err := b.Blobs.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	items := make([]store.Item, len(names))
	for i, name := range names {
		items[i].Key = name
	}
	names = nil
	for _, item := range b.h.stale(&b.h.names, items, under(prefix)) {
		names = append(names, item.Key)
	}
	return names, nil
}
