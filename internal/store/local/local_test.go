package local

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

func TestDirectoryIsLocked(t *testing.T) {
	for _, fsys := range []store.FS{store.OS, storetest.NewMemFS(1)} {
		dir := t.TempDir() + "/made/as/needed"
		first := mustOpen(t, fsys, dir, SmallOptions())
		if _, err := Open(fsys, dir, SmallOptions()); !errors.Is(err, fault.Conflict) || !strings.Contains(err.Error(), dir) {
			t.Errorf("a second Open gives %v", err)
		}
		check(t, first.Close())
		check(t, mustOpen(t, fsys, dir, SmallOptions()).Close())
	}
}

func TestOpenWaitsForADyingProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := storetest.NewMemFS(1)
		dying := mustOpen(t, fsys, "data", SmallOptions())
		time.AfterFunc(300*time.Millisecond, func() { _ = dying.Close() })
		check(t, mustOpen(t, fsys, "data", Options{Reserve: 1 << 20}).Close())
	})
}

func TestNamesCannotLeaveTheirDirectory(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	blobs := m.stores.Blobs()
	for _, name := range []string{"", "..", "../layout", "a/../../layout", "/a", "a//b", "a/", ".partial/1", "a\x00", strings.Repeat("x", 256)} {
		_, journalErr := m.stores.Journal(ctx, name)
		putErr := blobs.Put(ctx, name, store.Ordinary, func(io.Writer) error { return nil })
		for _, err := range []error{journalErr, putErr, blobs.ReadAt(ctx, name, nil, 0), blobs.Delete(ctx, name)} {
			if !errors.Is(err, fault.Invalid) {
				t.Errorf("the name %.20q gives %v", name, err)
			}
		}
	}
}

func TestPartialBlobsLeaveNothing(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	for _, dies := range []bool{false, true} {
		err := m.stores.Blobs().Put(ctx, "b", store.Ordinary, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 100_000))
			if check(t, err); dies {
				m.restart(kill)
				return nil
			}
			return io.ErrUnexpectedEOF
		})
		if files := m.fs.Files("data/blobs"); err == nil || len(files) > 0 {
			t.Errorf("the put gives %v and leaves %v", err, files)
		}
	}
}

func TestBlobsAreReadWhileOthersComeAndGo(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	for size := range 2 * maxOpenFiles {
		check(t, m.putBlob(size, store.Ordinary))
	}
	blobs := m.stores.Blobs()
	names, err := blobs.List(ctx, "")
	check(t, err)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for _, name := range names {
				if err := blobs.ReadAt(ctx, name, nil, 0); err != nil && (!errors.Is(err, fault.NotFound) || name[:2] != "d1") {
					t.Error(err)
				}
			}
		})
	}
	check(t, m.deleteBlobs("d1"))
	readers.Wait()
	check(t, m.verifyBlobs())
	open := m.stores.(*stores).blobs.files.files
	for path := range open {
		if len(open) > maxOpenFiles || strings.Contains(path, "d1") {
			t.Fatalf("%d files are open, among them %s", len(open), path)
		}
	}
}

func TestKVStaysSmallAndKeepsRevisions(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	check(t, m.set("old", "kept", store.Ordinary))
	for i := range 1000 {
		if check(t, m.set("busy", fmt.Sprint(i), store.Ordinary)); i%100 == 0 {
			m.restart(kill)
		}
	}
	var size int64
	for _, fileSize := range m.fs.Files("data/kv") {
		size += fileSize
	}
	if item, err := m.stores.KV().Get(ctx, "old"); err != nil || item.Revision != 1 || size > 6*m.options.JournalFileSize {
		t.Errorf("the oldest item is %+v, %v, in %d bytes", item, err, size)
	}
	if _, err := m.stores.KV().Put(ctx, "big", make([]byte, maxItemSize), 0, store.Ordinary); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a value past the limit gives %v", err)
	}
	check(t, m.set("big", strings.Repeat("v", maxItemSize-3), store.Ordinary))
	m.restart(powerCut)
}

func BenchmarkOpen(b *testing.B) {
	start := func(dir string) {
		stores := mustOpen(b, store.OS, dir, Options{})
		j, err := stores.Journal(ctx, "s")
		check(b, err)
		check(b, errors.Join(j.Fence(ctx, 1), stores.Close()))
	}
	b.Run("first", func(b *testing.B) {
		dir := b.TempDir()
		for b.Loop() {
			start(dir)
			b.StopTimer()
			check(b, store.RemoveAll(store.OS, dir))
			b.StartTimer()
		}
	})
	b.Run("again", func(b *testing.B) {
		for dir := b.TempDir(); b.Loop(); {
			start(dir)
		}
	})
}

func BenchmarkPutBlob(b *testing.B) {
	stores := mustOpen(b, store.OS, b.TempDir(), Options{})
	defer stores.Close()
	piece := storetest.RandomBytes(1, 1<<20)
	b.SetBytes(16 << 20)
	for b.Loop() {
		check(b, stores.Blobs().Put(ctx, "b", store.Ordinary, func(w io.Writer) (err error) {
			for i := 0; i < 16 && err == nil; i++ {
				_, err = w.Write(piece)
			}
			return err
		}))
		check(b, stores.Blobs().Delete(ctx, "b"))
	}
}

func TestSomebodyElsesDirectoryIsLeftAlone(t *testing.T) {
	fsys := storetest.NewMemFS(1)
	check(t, errors.Join(store.MakeDir(fsys, "home/scratch"), store.WriteFileAtomic(fsys, "home/reserve", []byte("mine"))))
	if _, err := Open(fsys, "home", SmallOptions()); !errors.Is(err, fault.Invalid) {
		t.Fatalf("got %v", err)
	}
	if files := fsys.Files("home"); len(files) != 1 || files["home/reserve"] != 4 {
		t.Fatalf("the directory now holds %v", files)
	}
	check(t, errors.Join(store.MakeDir(fsys, "disk/lost+found"), store.WriteFileAtomic(fsys, "disk/weir.yaml", nil)))
	check(t, mustOpen(t, fsys, "disk", SmallOptions()).Close())
}
