package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"weir/internal/fault"
	"weir/internal/store"
)

const (
	maxItemSize  = 1 << 20 // key and value
	kvFileSize   = 256 << 10
	itemOverhead = descriptorSize + 16 // at most
	kvEpoch      = 1                   // the directory's lock keeps other writers out
)

// kv keeps its items in memory and their changes in a journal of its own. A change's sequence is its revision.
type kv struct {
	journal *journal

	mu       sync.Mutex
	items    map[string]store.Item
	size     int64  // of the items, as frames
	next     uint64 // the sequence of the next frame
	previous uint32
	settled  bool // the items agree with the journal
	watchers map[*watcher]bool
}

type watcher struct {
	prefix string
	queue  []store.Item
	wake   chan struct{}
}

func openKV(d *disk, dir string, mustExist bool) (*kv, error) {
	config := journalConfig{dir: dir, fileSize: min(kvFileSize, d.options.JournalFileSize), maxFrameSize: maxItemSize + itemOverhead}
	j, err := openJournal(d, config, mustExist)
	if err != nil {
		return nil, err
	}
	k := &kv{journal: j, items: map[string]store.Item{}, watchers: map[*watcher]bool{}}
	if err := k.settle(context.Background()); err != nil {
		return nil, errors.Join(err, j.close())
	}
	return k, nil
}

func (k *kv) close() error { return k.journal.close() }

// settle learns what the journal holds, at start and after a write of unknown outcome.
func (k *kv) settle(ctx context.Context) error {
	if k.settled {
		return nil
	}
	if err := k.journal.Fence(ctx, kvEpoch); err != nil {
		return err
	}
	if k.next == 0 {
		k.next, _ = k.journal.extent()
	}
	err := k.journal.Replay(ctx, k.next, k.apply)
	k.settled = err == nil
	return err
}

func encodeItem(item store.Item) []byte {
	data := []byte{0}
	if item.Deleted {
		data[0] = 1
	}
	data = store.AppendPrefixed(binary.AppendUvarint(data, item.Revision), item.Key)
	return append(data, item.Value...)
}

func decodeItem(data []byte) (store.Item, error) {
	fields := store.NewDecoder(data)
	operation := fields.Uint8()
	if operation > 1 {
		fields.Fail()
	}
	item := store.Item{Deleted: operation == 1, Revision: fields.Uvarint(), Key: fields.Text(), Value: bytes.Clone(fields.Rest())}
	return item, fields.Err()
}

func storedSize(item store.Item) int64 { return int64(len(item.Key) + len(item.Value) + itemOverhead) }

func (k *kv) apply(frame store.Frame) error {
	item, err := decodeItem(frame.Data)
	if err != nil {
		return journalFormat.Damaged("in "+k.journal.dir, fmt.Sprintf("in frame %d, %v", frame.Sequence, err))
	}
	k.next, k.previous = frame.Sequence+1, frame.Checksum
	if old, ok := k.items[item.Key]; ok {
		k.size -= storedSize(old)
		delete(k.items, item.Key)
	}
	if !item.Deleted {
		k.size += storedSize(item)
		k.items[item.Key] = item
	}
	if item.Revision != frame.Sequence { // a copy made by compact
		return nil
	}
	for w := range k.watchers {
		if strings.HasPrefix(item.Key, w.prefix) {
			w.queue = append(w.queue, cloneItem(item))
			select {
			case w.wake <- struct{}{}:
			default:
			}
		}
	}
	return nil
}

func (k *kv) commit(ctx context.Context, items []store.Item, need store.Need) error {
	frames, previous := make([]store.Frame, len(items)), k.previous
	for i, item := range items {
		frames[i] = store.Frame{Epoch: kvEpoch, Sequence: k.next + uint64(i), Previous: previous, Data: encodeItem(item)}
		frames[i].Checksum = frames[i].Sum()
		previous = frames[i].Checksum
	}
	if err := k.journal.Append(ctx, frames, need); err != nil {
		k.settled = errors.Is(err, fault.Full)
		return err
	}
	for _, frame := range frames {
		if err := k.apply(frame); err != nil {
			return err
		}
	}
	return nil
}

// compact writes the items again and trims what came before, once that is mostly dead.
func (k *kv) compact(ctx context.Context) error {
	if _, size := k.journal.extent(); size <= 2*k.size+4*k.journal.fileSize {
		return nil
	}
	start := k.next
	if err := k.commit(ctx, k.under(""), store.Essential); err != nil {
		return err
	}
	return k.journal.Trim(ctx, start)
}

// change stores an item if its key is at a revision.
func (k *kv) change(ctx context.Context, item store.Item, revision uint64, need store.Need) (uint64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.settle(ctx); err != nil {
		return 0, err
	}
	if current := k.items[item.Key].Revision; current != revision || item.Deleted && current == 0 {
		return 0, fault.Conflict.Errorf("key %q is at revision %d, not %d", item.Key, current, revision)
	}
	item.Revision = k.next
	if err := k.commit(ctx, []store.Item{item}, need); err != nil {
		return 0, err
	}
	_ = k.compact(ctx) // the change is durable, and the next one tries again
	return item.Revision, nil
}

func (k *kv) Put(ctx context.Context, key string, value []byte, revision uint64, need store.Need) (uint64, error) {
	if size := len(key) + len(value); size > maxItemSize {
		return 0, fault.TooLarge.Errorf("a key and value of %d bytes are past the limit of %d", size, maxItemSize)
	}
	return k.change(ctx, store.Item{Key: key, Value: value}, revision, need)
}

func (k *kv) Delete(ctx context.Context, key string, revision uint64) error {
	_, err := k.change(ctx, store.Item{Key: key, Deleted: true}, revision, store.Essential)
	return err
}

func (k *kv) Get(ctx context.Context, key string) (store.Item, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.settle(ctx); err != nil {
		return store.Item{}, err
	}
	item, ok := k.items[key]
	if !ok {
		return store.Item{}, fault.NotFound.Errorf("key %q does not exist", key)
	}
	return cloneItem(item), nil
}

func (k *kv) List(ctx context.Context, prefix string) ([]store.Item, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.settle(ctx); err != nil {
		return nil, err
	}
	return k.under(prefix), nil
}

// under returns copies of the items under a prefix, sorted by key.
func (k *kv) under(prefix string) (items []store.Item) {
	for key, item := range k.items {
		if strings.HasPrefix(key, prefix) {
			items = append(items, cloneItem(item))
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return strings.Compare(a.Key, b.Key) })
	return items
}

func cloneItem(item store.Item) store.Item {
	item.Value = bytes.Clone(item.Value)
	return item
}

func (k *kv) Watch(ctx context.Context, prefix string, yield func(store.Item)) error {
	k.mu.Lock()
	w := &watcher{prefix: prefix, queue: k.under(prefix), wake: make(chan struct{}, 1)}
	slices.SortFunc(w.queue, func(a, b store.Item) int { return cmp.Compare(a.Revision, b.Revision) })
	k.watchers[w] = true
	k.mu.Unlock()
	defer func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.watchers, w)
	}()
	for {
		k.mu.Lock()
		queue := w.queue
		w.queue = nil
		k.mu.Unlock()
		for _, item := range queue {
			yield(item)
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
