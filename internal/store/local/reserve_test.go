package local

import (
	"errors"
	"io"
	"strings"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// hog is another program that takes all the room there is.
type hog struct {
	t    *testing.T
	fs   func() store.FS
	path string
}

func (h hog) fill() {
	file, err := h.fs().Open(h.path, store.ReadWrite)
	if err != nil {
		file, err = h.fs().Create(h.path)
	}
	check(h.t, err)
	defer file.Close()
	size, err := file.Size()
	check(h.t, err)
	for step := int64(1 << 20); step >= 512; {
		if _, err := file.WriteAt(make([]byte, step), size); store.IsNoSpace(err) {
			step /= 2
		} else {
			check(h.t, err)
			size += step
		}
	}
}

// fullDiskStory goes through a disk's filling up, a restart and the return of room. crash ends the process.
func fullDiskStory(t *testing.T, h hog, dir string, options Options, crash func(store.Stores)) {
	var (
		stores  store.Stores
		journal store.Journal
		frames  []store.Frame
		epoch   uint64
		count   int
	)
	start := func() {
		var err error
		stores = mustOpen(t, h.fs(), dir, options)
		journal, err = stores.Journal(ctx, "s")
		check(t, err)
		epoch++
		check(t, journal.Fence(ctx, epoch))
		if got, err := replayAll(journal, 1); err != nil || len(got) != len(frames) {
			t.Fatalf("%d of %d frames are replayed: %v", len(got), len(frames), err)
		}
	}
	writes := []func(store.Need) error{
		func(need store.Need) error {
			next := storetest.NextFrames(frames, epoch, 10_000)
			err := journal.Append(ctx, next, need)
			if err == nil {
				frames = append(frames, next...)
			}
			return err
		},
		func(need store.Need) error {
			count++
			return stores.Blobs().Put(ctx, strings.Repeat("b", count), need, func(w io.Writer) error {
				_, err := w.Write(make([]byte, 20_000))
				return err
			})
		},
		func(need store.Need) error {
			count++
			_, err := stores.KV().Put(ctx, strings.Repeat("k", count), nil, 0, need)
			return err
		},
	}
	expect := func(ordinary error) {
		t.Helper()
		for i, write := range writes {
			if err := write(store.Ordinary); !errors.Is(err, ordinary) || err != nil && !strings.Contains(err.Error(), dir+" is full") {
				t.Fatalf("ordinary write %d gives %v, want %v", i, err, ordinary)
			}
			check(t, write(store.Essential))
		}
	}

	start()
	defer func() { check(t, stores.Close()) }()
	expect(nil)
	for range 2 {
		h.fill()
		var err error
		for err == nil { // room that is already set aside is used up first
			err = writes[0](store.Ordinary)
		}
		for range 2 {
			expect(fault.Full)
			h.fill() // it gets no more than a step of the reserve
		}
		crash(stores)
		start()
		h.fill()
		_ = writes[1](store.Ordinary)
		expect(fault.Full)
		check(t, stores.Blobs().ReadAt(ctx, "b", make([]byte, 20_000), 0))
		check(t, stores.Blobs().Delete(ctx, "bb"))
		check(t, h.fs().Remove(h.path))
		expect(nil)
	}
}

func TestFullDisk(t *testing.T) {
	for _, how := range []func(*storetest.MemFS) *storetest.MemFS{kill, powerCut} {
		fsys := storetest.NewMemFS(1)
		fsys.SetCapacity(3 << 20)
		fullDiskStory(t, hog{t, func() store.FS { return fsys }, "hog"}, "data", SmallOptions(), func(stores store.Stores) {
			fsys = how(fsys)
			_ = stores.Close() // its file system is down
		})
	}
}

func TestRestartWhenEvenTheReserveIsSpent(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	for range 3 {
		check(t, errors.Join(m.append(store.Ordinary, 9000), m.set("k", "v", store.Ordinary)))
	}
	m.fs.SetCapacity(m.fs.Used())
	for _, size := range []int{30_000, 1000, 10} {
		var err error
		for err == nil {
			err = m.putBlob(size, store.Essential)
		}
		if !errors.Is(err, fault.Full) {
			t.Fatal(err)
		}
	}
	for range 3 {
		m.restart(kill)
		m.restart(powerCut)
	}
	check(t, errors.Join(m.deleteBlobs(""), m.append(store.Essential, 10)))
}

func TestSpareFilesGoBeforeWritesAreRefused(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	for range 30 {
		check(t, m.append(store.Ordinary, 10_000))
	}
	check(t, m.trim(len(m.frames)))
	m.fs.SetCapacity(m.fs.Used())
	check(t, errors.Join(m.putBlob(100_000, store.Ordinary), m.append(store.Ordinary, 10)))
}

func TestABlobThatCannotFitLeavesRoomForDeletes(t *testing.T) {
	m := startMachine(t, 1, SmallOptions())
	defer m.mustStop()
	m.fs.SetCapacity(m.fs.Used())
	other := hog{t, func() store.FS { return m.fs }, "hog"}
	for range 3 {
		if err := m.putBlob(2*int(m.options.Reserve), store.Essential); !errors.Is(err, fault.Full) {
			t.Fatalf("got %v", err)
		}
		other.fill() // with what the blob gave back
	}
	check(t, errors.Join(m.append(store.Essential, 10), m.set("k", "v", store.Essential)))
}
