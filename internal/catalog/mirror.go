package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

const (
	keyPrefix  = "catalog/"
	barrierKey = keyPrefix + "barrier"

	// attempts bounds the tries of one write, at about two seconds.
	attempts = 9
	// watchTimeout bounds the wait for a write to come back through the watch.
	watchTimeout = 10 * time.Second
)

func (r Ref) key() string { return keyPrefix + string(r.Kind) + "/" + r.Name.String() }

// record is the value of a resource's key.
type record struct {
	Resource *spec.Resource `json:"resource"`
	// Deleting makes it a tombstone: the only thing that ever orders data to be discarded.
	Deleting bool `json:"deleting,omitempty"`
}

// live returns the resource unless it is absent or deleted.
func (r record) live() *spec.Resource {
	if r.Deleting {
		return nil
	}
	return r.Resource
}

func decodeRecord(item store.Item) (record, error) {
	var r record
	err := json.Unmarshal(item.Value, &r)
	switch {
	case errors.Is(err, fault.Invalid):
		return record{}, fault.Invalid.Errorf("key %q: %w", item.Key, err)
	case err != nil:
		return record{}, fault.Damaged.Errorf("key %q is damaged: %w; restore the data directory from a backup", item.Key, err)
	case r.Resource == nil || refOf(r.Resource).key() != item.Key:
		return record{}, fault.Damaged.Errorf("key %q does not hold the resource that it names; restore the data directory from a backup", item.Key)
	}
	return r, nil
}

// entry is a key as the mirror last saw it. The zero value is an absent key.
type entry struct {
	record
	revision uint64
	watch    int // the one that delivered it
}

// mirror is a copy of the catalog's keys that only the watch feeds, since reads may be stale and a watch is in order.
// Once a key that it has just written comes back, it holds every change made before that write.
type mirror struct {
	kv      store.KV
	wake    chan struct{} // there may be something to reconcile
	barrier atomic.Uint64 // the revision of barrierKey

	mu       sync.RWMutex
	entries  map[spec.Kind]map[spec.Name]entry
	changed  map[Ref]bool
	revision uint64        // the latest that the current watch has delivered
	advanced chan struct{} // closed and replaced when revision moves
	watch    int
	swept    int              // the last watch after which missed deletions were dropped
	bad      map[string]error // keys that cannot be read
}

func newMirror(kv store.KV) *mirror {
	return &mirror{
		kv: kv, wake: make(chan struct{}, 1), advanced: make(chan struct{}),
		entries: map[spec.Kind]map[spec.Name]entry{}, changed: map[Ref]bool{}, bad: map[string]error{},
	}
}

func (m *mirror) follow(ctx context.Context, logger *slog.Logger) {
	var backoff fault.Backoff
	for {
		err := m.kv.Watch(ctx, keyPrefix, m.observe)
		if backoff.Wait(ctx) != nil {
			return
		}
		logger.Warn("the catalog's watch ended; starting another", "error", err)
		m.mu.Lock()
		m.watch, m.revision = m.watch+1, 0
		clear(m.bad)
		m.mu.Unlock()
	}
}

func (m *mirror) observe(item store.Item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if item.Key == barrierKey {
		m.barrier.Store(item.Revision)
	} else {
		m.update(item)
	}
	m.revision = item.Revision
	close(m.advanced)
	m.advanced = make(chan struct{})
}

func (m *mirror) update(item store.Item) {
	delete(m.bad, item.Key)
	kind, name, _ := strings.Cut(strings.TrimPrefix(item.Key, keyPrefix), "/")
	ref := Ref{Kind: spec.Kind(kind)}
	_ = ref.Name.UnmarshalText([]byte(name)) // a malformed key matches no entry, and no record
	if item.Deleted {
		delete(m.entries[ref.Kind], ref.Name)
	} else {
		r, err := decodeRecord(item)
		if err != nil {
			m.bad[item.Key] = err
			return
		}
		if m.entries[ref.Kind] == nil {
			m.entries[ref.Kind] = map[spec.Name]entry{}
		}
		m.entries[ref.Kind][ref.Name] = entry{record: r, revision: item.Revision, watch: m.watch}
	}
	m.changed[ref] = true
	m.signal()
}

func (m *mirror) signal() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mirror) get(ref Ref) entry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.entries[ref.Kind][ref.Name]
}

// resources returns the live resources of a kind in some namespaces, in no order.
func (m *mirror) resources(kind spec.Kind, within func(spec.Namespace) bool) (found []*spec.Resource) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, e := range m.entries[kind] {
		if !e.Deleting && within(name.Namespace) {
			found = append(found, e.Resource)
		}
	}
	return found
}

// takeChanged returns what has changed since it was last called.
func (m *mirror) takeChanged() map[Ref]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed := m.changed
	m.changed = map[Ref]bool{}
	return changed
}

// await returns once the mirror holds every change up to a revision.
func (m *mirror) await(ctx context.Context, revision uint64) error {
	timeout := time.After(watchTimeout)
	for {
		advanced, err := m.reached(revision)
		if advanced == nil {
			return err
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return fault.Unavailable.Errorf("the catalog's watch is more than %s behind; try again", watchTimeout)
		}
	}
}

// reached returns a channel to wait on, or nil if the mirror is at the revision.
func (m *mirror) reached(revision uint64) (<-chan struct{}, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.revision < revision {
		return m.advanced, nil
	}
	if m.swept != m.watch { // what a new watch has not repeated was deleted between the two
		m.swept = m.watch
		for _, entries := range m.entries {
			maps.DeleteFunc(entries, func(_ spec.Name, e entry) bool { return e.watch != m.watch })
		}
	}
	for _, err := range m.bad {
		return nil, err
	}
	return nil, nil
}

// retry repeats a call while it fails with one of some kinds of error.
func retry(ctx context.Context, call func() error, kinds ...fault.Kind) error {
	var backoff fault.Backoff
	for attempt := 1; ; attempt++ {
		err := call()
		if !slices.Contains(kinds, fault.KindOf(err)) || attempt == attempts || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// refresh brings the mirror up to date with every write that has been acknowledged to anyone.
func (m *mirror) refresh(ctx context.Context) error {
	var revision uint64
	err := retry(ctx, func() error {
		hint, err := m.kv.Get(ctx, barrierKey) // either this or the watch may be behind
		if err == nil || errors.Is(err, fault.NotFound) {
			revision, err = m.kv.Put(ctx, barrierKey, nil, max(hint.Revision, m.barrier.Load()), store.Essential)
		}
		return err
	}, fault.Conflict, fault.Unavailable)
	if errors.Is(err, fault.Conflict) {
		return fault.Unavailable.Errorf("the catalog is busy; try again")
	}
	if err != nil {
		return err
	}
	return m.await(ctx, revision)
}

// load is refresh for a start, which must work even when nothing at all can be written.
func (m *mirror) load(ctx context.Context) error {
	if err := m.refresh(ctx); !errors.Is(err, fault.Full) {
		return err
	}
	items, err := m.kv.List(ctx, keyPrefix)
	if err != nil {
		return err
	}
	var latest uint64
	for _, item := range items {
		latest = max(latest, item.Revision)
	}
	return m.await(ctx, latest)
}

// put replaces a key at a revision, and returns once the mirror has the new record.
func (m *mirror) put(ctx context.Context, ref Ref, value []byte, revision uint64, need store.Need) error {
	var written uint64
	err := retry(ctx, func() (err error) {
		written, err = m.kv.Put(ctx, ref.key(), value, revision, need)
		return err
	}, fault.Unavailable)
	if err == nil {
		return m.await(ctx, written)
	}
	if !errors.Is(err, fault.Conflict) {
		return err
	}
	// The rival may be an earlier attempt whose reply was lost.
	if err := m.refresh(ctx); err != nil {
		return err
	}
	if stored, err := json.Marshal(m.get(ref).record); err == nil && bytes.Equal(stored, value) {
		return nil
	}
	return fault.Conflict.Errorf("somebody else changed it meanwhile; try again")
}

// erase removes a key if it is still at a revision, and returns once the mirror knows.
func (m *mirror) erase(ctx context.Context, ref Ref, revision uint64) error {
	err := retry(ctx, func() error { return m.kv.Delete(ctx, ref.key(), revision) }, fault.Unavailable)
	if err != nil && !errors.Is(err, fault.Conflict) {
		return err
	}
	return m.refresh(ctx)
}
