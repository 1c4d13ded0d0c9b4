// Package local drives the three seams on one machine, in one locked directory.
// The formats are in docs/formats: data-directory.md, journal.md and kv.md.
package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/fault"
	"weir/internal/store"
)

// disk is what the drivers of one data directory share.
type disk struct {
	fs      store.FS
	options Options
	reserve *reserve
	buffers sync.Pool // of *[]byte, aligned
}

type stores struct {
	*disk
	dir   string
	lock  io.Closer
	kv    *kv
	blobs *blobs

	mu       sync.Mutex
	shards   []string // those whose journals must exist
	journals map[string]*journal
	handles  map[*journal]int
	closed   bool
}

var errClosed = fault.Unavailable.Errorf("the store is closed")

// Open locks a data directory, making it if need be, and returns its drivers.
func Open(fsys store.FS, dir string, options Options) (store.Stores, error) {
	if err := store.MakeDir(fsys, dir); err != nil {
		return nil, fault.Unavailable.Errorf("cannot make the data directory: %w; choose another with --data-dir", err)
	}
	lock, err := lockDir(fsys, dir, cmp.Or(options.LockWait, time.Second))
	if errors.Is(err, store.ErrLocked) {
		return nil, fault.Conflict.Errorf("data directory %s is in use by another Weir; stop that one, or choose another with --data-dir", dir)
	}
	if err != nil {
		return nil, classify(err)
	}
	s := &stores{disk: &disk{fs: fsys}, dir: dir, lock: lock, journals: map[string]*journal{}, handles: map[*journal]int{}}
	if err := s.open(options); err != nil {
		return nil, errors.Join(classify(err), lock.Close())
	}
	return s, nil
}

// Opener returns Open with its sizes chosen.
func Opener(sizes Options) store.Opener {
	return func(fsys store.FS, dir string, logger *slog.Logger, metrics prometheus.Registerer) (store.Stores, error) {
		options := sizes
		options.Logger, options.Metrics = logger, metrics
		return Open(fsys, dir, options)
	}
}

func lockDir(fsys store.FS, dir string, wait time.Duration) (io.Closer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	var backoff fault.Backoff
	for {
		lock, err := fsys.Lock(dir)
		if !errors.Is(err, store.ErrLocked) || backoff.Wait(ctx) != nil {
			return lock, err
		}
	}
}

func (s *stores) open(options Options) (err error) {
	shards, used, err := readLayout(s.fs, s.dir)
	if err != nil {
		return err
	}
	space, err := s.fs.Space(s.dir)
	if err != nil {
		return err
	}
	s.shards, s.options = shards, options.withDefaults(space)
	s.buffers.New = func() any { return new(store.AlignedBuffer(s.options.BufferSize)) }
	if !used {
		if err := s.checkUnused(s.dir); err != nil {
			return err
		}
	}
	s.reserve = openReserve(s.fs, s.dir, s.options)
	if err = s.openDrivers(used); err != nil {
		s.reserve.close()
	}
	return err
}

func (s *stores) openDrivers(used bool) (err error) {
	if s.blobs, err = openBlobs(s.disk, filepath.Join(s.dir, "blobs")); err != nil {
		return err
	}
	if s.kv, err = openKV(s.disk, filepath.Join(s.dir, "kv"), used); err != nil || used {
		return err
	}
	if err := s.writeLayout(s.dir, nil); err != nil {
		return errors.Join(err, s.kv.close())
	}
	return nil
}

func (s *stores) KV() store.KV       { return s.kv }
func (s *stores) Blobs() store.Blobs { return s.blobs }

func (s *stores) Journal(_ context.Context, shard string) (store.Journal, error) {
	if !isPlainName(shard) {
		return nil, fault.Invalid.Errorf("%q cannot name a shard", shard)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	j := s.journals[shard]
	if j == nil {
		var err error
		if j, err = s.openShardJournal(shard); err != nil {
			return nil, classify(err)
		}
		s.journals[shard] = j
	}
	s.handles[j]++
	return &journalHandle{journal: j, close: sync.OnceValue(func() error { return s.release(shard, j) })}, nil
}

func (s *stores) openShardJournal(shard string) (*journal, error) {
	parent := filepath.Join(s.dir, "journal")
	if err := s.makeDir(parent, store.Essential); err != nil {
		return nil, err
	}
	known := slices.Contains(s.shards, shard)
	j, err := openJournal(s.disk, journalConfig{
		dir:          filepath.Join(parent, shard),
		fileSize:     s.options.JournalFileSize,
		maxFrameSize: s.options.MaxFrameSize,
		maxSpares:    8,
	}, known)
	if err != nil || known {
		return j, err
	}
	shards := append(slices.Clone(s.shards), shard)
	if err := s.writeLayout(s.dir, shards); err != nil {
		return nil, errors.Join(err, j.close())
	}
	s.shards = shards
	return j, nil
}

// journalHandle is one user's hold on a journal, which closes when the last lets go.
type journalHandle struct {
	*journal
	close func() error
}

func (h *journalHandle) Close() error { return h.close() }

func (s *stores) release(shard string, j *journal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handles[j]--; s.closed || s.handles[j] > 0 {
		return nil
	}
	delete(s.handles, j)
	delete(s.journals, shard)
	return j.close()
}

func (s *stores) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var err error
	for _, j := range s.journals {
		err = errors.Join(err, j.close())
	}
	s.blobs.close()
	err = errors.Join(err, s.kv.close())
	s.reserve.close()
	return errors.Join(err, s.lock.Close())
}

func (d *disk) makeDir(path string, need store.Need) error {
	return d.reserve.write(need, func() error { return store.MakeDir(d.fs, path) })
}

// isPlainName reports whether a name is safe as one element of a path. Names that start with a dot are the drivers' own.
func isPlainName(name string) bool {
	return name != "" && len(name) <= 255 && name[0] != '.' && !strings.ContainsAny(name, "/\x00")
}

// classify makes an error of the file system a passing fault, and leaves others as they are.
func classify(err error) error {
	if err == nil || fault.KindOf(err) != "" {
		return err
	}
	return fault.Unavailable.Errorf("%w", err)
}
