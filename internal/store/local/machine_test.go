package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

var ctx = context.Background()

const shardDir = "data/journal/s"

// machine runs the drivers on a MemFS beside a model of what they have promised.
type machine struct {
	t       failer
	fs      *storetest.MemFS
	options Options
	stores  store.Stores
	journal store.Journal

	epoch    uint64
	frames   []store.Frame // acknowledged or replayed
	doubtful []store.Frame // of unknown outcome
	from     uint64        // the first that has not been trimmed

	values   map[string][]string // what each key may hold; "" is absence
	revision uint64
	blobs    map[string][]int // the sizes that each blob may have; -1 is absence
}

func newMachine(t failer, seed uint64, options Options) *machine {
	return &machine{t: t, fs: storetest.NewMemFS(seed), options: options, from: 1, values: map[string][]string{}, blobs: map[string][]int{}}
}

func startMachine(t failer, seed uint64, options Options) *machine {
	m := newMachine(t, seed, options)
	check(t, m.start())
	return m
}

// start opens the drivers and checks them against the model. It returns their errors and fails on wrong answers.
func (m *machine) start() (err error) {
	if m.stores, err = Open(m.fs, "data", m.options); err != nil {
		return err
	}
	if m.journal, err = m.stores.Journal(ctx, "s"); err != nil {
		return err
	}
	return errors.Join(m.recoverJournal(), m.verifyKV(), m.verifyBlobs())
}

func (m *machine) stop() (err error) {
	if m.stores != nil {
		err = m.stores.Close()
	}
	m.stores, m.journal = nil, nil
	return err
}

func (m *machine) mustStop() { check(m.t, m.stop()) }

// crash ends the process, by Kill or PowerCut.
func (m *machine) crash(how func(*storetest.MemFS) *storetest.MemFS) {
	m.fs = how(m.fs)
	_ = m.stop() // it only ends goroutines, as its file system is down
}

var (
	kill     = (*storetest.MemFS).Kill
	powerCut = (*storetest.MemFS).PowerCut
)

func (m *machine) restart(how func(*storetest.MemFS) *storetest.MemFS) {
	m.t.Helper()
	m.crash(how)
	check(m.t, m.start())
}

func (m *machine) core() *journal { return m.journal.(*journalHandle).journal }

func replayAll(j store.Journal, from uint64) (frames []store.Frame, err error) {
	err = j.Replay(ctx, from, func(frame store.Frame) error {
		frame.Data = bytes.Clone(frame.Data)
		frames = append(frames, frame)
		return nil
	})
	return frames, err
}

func (m *machine) recoverJournal() error {
	m.epoch++
	if err := m.journal.Fence(ctx, m.epoch); err != nil {
		return err
	}
	got, err := replayAll(m.journal, m.from)
	if err != nil {
		return err
	}
	want := m.frames[m.from-1:]
	if !slices.EqualFunc(got, want, storetest.SameFrame) {
		if !slices.EqualFunc(got, slices.Concat(want, m.doubtful), storetest.SameFrame) {
			m.t.Fatalf("the journal replays %d frames from %d, which are not the %d promised and %d doubtful", len(got), m.from, len(want), len(m.doubtful))
		}
		m.frames = append(m.frames, m.doubtful...)
	}
	m.doubtful = nil
	return nil
}

func (m *machine) append(need store.Need, sizes ...int) error {
	frames := storetest.NextFrames(m.frames, m.epoch, sizes...)
	err := m.journal.Append(ctx, frames, need)
	if err == nil {
		m.frames = append(m.frames, frames...)
	} else if !errors.Is(err, fault.Full) && m.doubtful == nil {
		m.doubtful = frames
	}
	return err
}

func (m *machine) trim(before int) error {
	m.from = max(m.from, uint64(max(before, 1)))
	return m.journal.Trim(ctx, m.from)
}

// note records a write's outcome in a list of possible states.
func note[T any](possible []T, absent, written T, err error) []T {
	switch {
	case err == nil:
		return []T{written}
	case errors.Is(err, fault.Full):
		return possible
	case possible == nil:
		return []T{absent, written}
	default:
		return append(possible, written)
	}
}

// set puts a value, or deletes the key if that is empty.
func (m *machine) set(key, value string, need store.Need) error {
	kv := m.stores.KV()
	item, err := kv.Get(ctx, key)
	switch {
	case err != nil && !errors.Is(err, fault.NotFound):
		return err
	case value != "":
		var revision uint64
		if revision, err = kv.Put(ctx, key, []byte(value), item.Revision, need); err == nil && revision <= m.revision {
			m.t.Fatalf("revision %d follows %d", revision, m.revision)
		}
		m.revision = max(m.revision, revision)
	case err == nil:
		err = kv.Delete(ctx, key, item.Revision)
	default:
		return nil
	}
	m.values[key] = note(m.values[key], "", value, err)
	return err
}

func (m *machine) verifyKV() error {
	items, err := m.stores.KV().List(ctx, "")
	if err != nil {
		return err
	}
	found := map[string]string{}
	for key := range m.values {
		found[key] = ""
	}
	for _, item := range items {
		found[item.Key], m.revision = string(item.Value), max(m.revision, item.Revision)
	}
	for key, value := range found {
		if possible := m.values[key]; !slices.Contains(possible, value) && (possible != nil || value != "") {
			m.t.Fatalf("key %s holds %.20q, not one of %.20q", key, value, possible)
		}
		m.values[key] = []string{value} // what has been read is durable
	}
	return nil
}

func (m *machine) putBlob(size int, need store.Need) error {
	name := fmt.Sprintf("d%d/e/f/%d", len(m.blobs)%3, len(m.blobs))
	err := m.stores.Blobs().Put(ctx, name, need, func(w io.Writer) error {
		_, err := w.Write(storetest.RandomBytes(uint64(size), size))
		return err
	})
	m.blobs[name] = note([]int{-1}, -1, size, err)
	return err
}

func (m *machine) deleteBlobs(prefix string) error {
	for _, name := range slices.Sorted(maps.Keys(m.blobs)) {
		if strings.HasPrefix(name, prefix) && slices.Max(m.blobs[name]) >= 0 {
			err := m.stores.Blobs().Delete(ctx, name)
			if m.blobs[name] = note(m.blobs[name], -1, -1, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *machine) verifyBlobs() error {
	names, err := m.stores.Blobs().List(ctx, "")
	if err != nil {
		return err
	}
	for name, possible := range m.blobs {
		size := slices.Max(possible)
		if !slices.Contains(names, name) {
			if !slices.Contains(possible, -1) {
				m.t.Fatalf("blob %s is lost", name)
			}
			continue
		}
		if size < 0 {
			m.t.Fatalf("blob %s should not exist", name)
		}
		data := make([]byte, size)
		if err := m.stores.Blobs().ReadAt(ctx, name, data, 0); err != nil {
			return err
		}
		if !bytes.Equal(data, storetest.RandomBytes(uint64(size), size)) {
			m.t.Fatalf("blob %s has changed", name)
		}
	}
	return nil
}

// journalFiles returns the paths of the files that hold the shard's frames, oldest first.
func (m *machine) journalFiles() (paths []string) {
	for _, file := range m.core().files {
		paths = append(paths, filePath(shardDir, file.ID))
	}
	return paths
}

func overwrite(t failer, fsys store.FS, path string, p []byte, offset int64) {
	t.Helper()
	file, err := fsys.Open(path, store.ReadWrite)
	check(t, err)
	_, err = file.WriteAt(p, offset)
	check(t, errors.Join(err, file.Sync(), file.Close()))
}
