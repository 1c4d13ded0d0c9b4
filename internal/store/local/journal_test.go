package local

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// calls records the calls that change something.
func calls(fsys *storetest.MemFS, during func()) (ops []storetest.Op) {
	var mu sync.Mutex
	fsys.Inject(func(op storetest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Changes() {
			ops = append(ops, op)
		}
		return nil
	})
	defer fsys.Inject(nil)
	during()
	return ops
}

func TestAppendIsOneWriteAndOneSync(t *testing.T) {
	m := startMachine(t, 1, Options{Reserve: 1 << 20, SettleAfter: time.Hour})
	defer m.mustStop()
	check(t, m.append(store.Ordinary, 1))
	ops := calls(m.fs, func() { check(t, m.append(store.Ordinary, 10, 20_000, 30)) })
	if !slices.Equal(ops, []storetest.Op{storetest.OpWrite, storetest.OpSync}) {
		t.Fatalf("an append makes the calls %v", ops)
	}
}

func TestSteadyLoadCreatesNoFiles(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	load := func() {
		for range 100 {
			check(t, errors.Join(m.append(store.Ordinary, 10_000), m.trim(len(m.frames)-10)))
		}
	}
	load()
	for _, op := range calls(m.fs, load) {
		if op != storetest.OpWrite && op != storetest.OpSync {
			t.Fatalf("a journal that has its files calls %s", op)
		}
	}
}

func TestSmallAppendsGetAWrittenFileWithoutWaiting(t *testing.T) {
	m := startMachine(t, 1, Options{JournalFileSize: 1 << 20, Reserve: 1 << 20, SettleAfter: time.Hour})
	defer m.mustStop()
	spare, release := filePath(shardDir, 2), make(chan struct{})
	m.fs.Inject(func(op storetest.Op, path string) error {
		if op == storetest.OpWrite && path == spare {
			<-release
		}
		return nil
	})
	for range 14 {
		check(t, m.append(store.Ordinary, 100))
	}
	close(release)
	m.core().spares.preparing.Wait()
	check(t, errors.Join(m.append(store.Ordinary, 100), m.append(store.Ordinary, 100)))
	if files := m.journalFiles(); len(files) != 2 || files[1] != spare {
		t.Fatalf("the journal's files are %v", files)
	}
}

func TestIdleJournalSettlesShrinksAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := SmallOptions()
		options.SettleAfter, options.ShrinkAfter = time.Second, time.Minute
		m := startMachine(t, 1, options)
		defer m.mustStop()
		for range 41 {
			check(t, m.append(store.Ordinary, 10_000))
		}
		check(t, m.trim(len(m.frames)+1))
		busy := len(m.fs.Files(shardDir))
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		if idle := m.fs.Files(shardDir); busy < 6 || len(idle) != 3 {
			t.Errorf("of %d files, an idle journal keeps %v; want the head, one in use and one spare", busy, idle)
		}
		if h, err := m.core().headFile.read(); err != nil || h.Next != 42 {
			t.Errorf("the head is %+v, %v", h, err)
		}
		if ops := calls(m.fs, func() { time.Sleep(24 * time.Hour) }); len(ops) > 0 {
			t.Errorf("an idle journal calls %v", ops)
		}
	})
}

// guardedFS fails a test when a journal file is written below the end of its last sync, unless it starts a new use.
type guardedFS struct {
	store.FS
	t      *testing.T
	synced *sync.Map
}

type guardedFile struct {
	store.File
	guardedFS
	path    string
	written int64
}

func (g guardedFS) Open(path string, mode store.Mode) (store.File, error) {
	file, err := g.FS.Open(path, mode)
	if err != nil || !strings.HasSuffix(path, fileSuffix) {
		return file, err
	}
	return &guardedFile{File: file, guardedFS: g, path: path}, nil
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	if offset == 0 {
		f.synced.Delete(f.path)
	}
	if end, ok := f.synced.Load(f.path); ok && offset < end.(int64) {
		f.t.Errorf("%s is written at %d, but was synced up to %d", f.path, offset, end)
	}
	f.written = offset + int64(len(p))
	return f.File.WriteAt(p, offset)
}

func (f *guardedFile) Sync() error {
	f.synced.Store(f.path, f.written)
	return f.File.Sync()
}

func TestSyncedSectorsAreLeftAlone(t *testing.T) {
	fsys, synced := storetest.NewMemFS(1), new(sync.Map)
	var frames []store.Frame
	for epoch := uint64(1); epoch < 20; epoch++ {
		stores := mustOpen(t, guardedFS{fsys, t, synced}, "data", SmallOptions())
		j, err := stores.Journal(ctx, "s")
		check(t, err)
		check(t, j.Fence(ctx, epoch))
		for range epoch % 5 {
			next := storetest.NextFrames(frames, epoch, int(epoch)*700)
			check(t, j.Append(ctx, next, store.Ordinary))
			frames = append(frames, next...)
		}
		if epoch%3 != 0 {
			fsys = fsys.Kill()
		}
		_ = stores.Close() // it fails after a kill
	}
}

func TestReplayNeedsNoFenceAndChangesNothing(t *testing.T) {
	m := filled(t)
	m.crash(kill)
	stores := mustOpen(t, m.fs, "data", m.options)
	defer stores.Close()
	j, err := stores.Journal(ctx, "s")
	check(t, err)
	ops := calls(m.fs, func() {
		for from := range len(m.frames) + 1 {
			if got, err := replayAll(j, uint64(from+1)); err != nil || !slices.EqualFunc(got, m.frames[from:], storetest.SameFrame) {
				t.Errorf("a replay from %d gives %d frames and %v", from+1, len(got), err)
			}
		}
	})
	if len(ops) > 0 {
		t.Errorf("a replay calls %v", ops)
	}
}

func TestAppendOutOfSequenceIsRefused(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	check(t, m.append(store.Ordinary, 1))
	for _, frames := range [][]store.Frame{m.frames, storetest.NextFrames(m.frames, m.epoch, 1, 1)[1:]} {
		if err := m.journal.Append(ctx, frames, store.Ordinary); !errors.Is(err, fault.Conflict) {
			t.Errorf("frame %d after frame 1 gives %v", frames[0].Sequence, err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{100, 10 << 10, 128 << 10, 4 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			stores := mustOpen(b, store.OS, b.TempDir(), Options{})
			defer stores.Close()
			j, err := stores.Journal(ctx, "s")
			check(b, err)
			check(b, j.Fence(ctx, 1))
			frame := storetest.NextFrames(nil, 1, size)
			var times []time.Duration
			b.SetBytes(int64(size))
			for b.Loop() {
				frame[0].Checksum = frame[0].Sum()
				start := time.Now()
				check(b, j.Append(ctx, frame, store.Ordinary))
				times = append(times, time.Since(start))
				if frame[0].Sequence++; len(times)%(1+24<<20/wholeBlocks(size)) == 0 {
					check(b, j.Trim(ctx, frame[0].Sequence))
				}
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
		})
	}
}
