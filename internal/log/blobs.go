package log

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"weir/internal/store"
)

// maxTidyEffects bounds a record of the merge's bookkeeping.
const maxTidyEffects = 2048

// Blobs returns the blob store. Put a blob under a name from NewBlobName, then keep it with Record.KeepBlob.
func (s *Shard) Blobs() store.Blobs { return s.blobs }

// NewBlobName returns a name that no blob has had. Kind is a word for people who look at the store.
// A blob that no record keeps lasts as long as this process, and is deleted after the next start.
func (s *Shard) NewBlobName(kind string) string {
	return fmt.Sprintf("%s%08x-%08x.%s", s.blobPrefix(), s.epoch.Load(), s.lastBlob.Add(1), kind)
}

func (s *Shard) blobPrefix() string { return s.name + "/" }

// PinBlob keeps a blob from being deleted until release is called. It comes too late for one that is already dropped.
func (s *Shard) PinBlob(name string) (release func()) { return s.pins.add(name) }

// pins knows which blobs are being read, and which of the shard's own no checkpoint names any more.
type pins struct {
	mu        sync.Mutex
	pinned    map[string]*pin
	discarded []string
	released  signal
}

type pin struct {
	count   int
	awaited bool
}

func (p *pins) add(name string) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pinned == nil {
		p.pinned = map[string]*pin{}
	}
	held := p.pinned[name]
	if held == nil {
		held = &pin{}
		p.pinned[name] = held
	}
	held.count++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if held.count--; held.count > 0 {
			return
		}
		if delete(p.pinned, name); held.awaited {
			p.released.raise()
		}
	})
}

// holds reports whether a blob is pinned, and if so raises released once it is not.
func (p *pins) holds(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.pinned[name]
	if held != nil {
		held.awaited = true
	}
	return held != nil
}

// discard has a blob that nothing durable names deleted, once it is not pinned.
func (p *pins) discard(name string) {
	p.keepDiscarded([]string{name})
	p.released.raise()
}

func (p *pins) keepDiscarded(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discarded = append(p.discarded, names...)
}

func (p *pins) takeDiscarded() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	names, p.discarded = p.discarded, nil
	return names
}

// abandon deletes blobs that were written for a step that failed before anything could name them.
func (s *Shard) abandon(ctx context.Context, names ...string) {
	for _, name := range names {
		if s.blobs.Delete(ctx, name) != nil {
			s.pins.discard(name)
		}
	}
}

func (s *Shard) deleteDiscarded(ctx context.Context) (err error) {
	var left []string
	for _, name := range s.pins.takeDiscarded() {
		if err == nil && !s.pins.holds(name) {
			if err = s.blobs.Delete(ctx, name); err == nil {
				continue
			}
		}
		left = append(left, name)
	}
	s.pins.keepDiscarded(left)
	return err
}

// deleteDoomed deletes the blobs that records have ordered deleted, and then forgets the orders.
func (s *Shard) deleteDoomed(ctx context.Context) error {
	for {
		var names []string
		err := s.scan(ctx, doomedPrefix, "", func(key string, _ []byte) bool {
			if name := key[len(doomedPrefix):]; !s.pins.holds(name) {
				names = append(names, name)
			}
			return len(names) < maxTidyEffects
		})
		if err != nil || len(names) == 0 {
			return err
		}
		var r Record
		for _, name := range names {
			if err := s.blobs.Delete(ctx, name); err != nil {
				return err
			}
			r.onKey(effectDelete, doomedPrefix+name)
		}
		if err := s.commitOwn(ctx, &r); err != nil {
			return err
		}
	}
}

// doomOrphans orders the deletion of what earlier processes wrote and nothing names.
// Any doubt about the state is an error, so damage deletes nothing.
func (s *Shard) doomOrphans(ctx context.Context) error {
	names, err := s.blobs.List(ctx, s.blobPrefix())
	if err != nil {
		return err
	}
	var r Record
	for _, name := range names {
		digits, _, _ := strings.Cut(strings.TrimPrefix(name, s.blobPrefix()), "-")
		if epoch, err := strconv.ParseUint(digits, 16, 64); err != nil || epoch >= s.firstEpoch || s.pins.holds(name) {
			continue // the runs are pinned
		}
		_, isSegment, segmentErr := s.Get(ctx, segmentPrefix+name)
		_, isKept, keptErr := s.Get(ctx, keptPrefix+name)
		if err := errors.Join(segmentErr, keptErr); err != nil {
			return err
		}
		if !isSegment && !isKept {
			r.put(doomedPrefix+name, nil)
		}
	}
	return s.commitOwn(ctx, &r)
}

// commitOwn commits a record of the merge, if it has any effects.
func (s *Shard) commitOwn(ctx context.Context, r *Record) error {
	if len(r.effects) == 0 {
		return nil
	}
	r.Essential()
	return s.Commit(ctx, r)
}
