package storetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func fill(file store.File, letter string, sectors int) error {
	_, err := io.NewOffsetWriter(file, 0).Write(bytes.Repeat([]byte(letter), sectors*SectorSize))
	return err
}

// survivors runs a story with many seeds on a durable file of two sectors of "o", and cuts the power.
// It returns the outcomes, as the names that are left and a letter for each sector.
func survivors(t *testing.T, story func(*MemFS, store.File) *MemFS) string {
	outcomes := map[string]bool{}
	for seed := range uint64(500) {
		fsys := NewMemFS(seed)
		file, err := fsys.Create("f")
		must(t, err, fill(file, "o", 2), file.Sync(), fsys.SyncDir("."))
		fsys = story(fsys, file).PowerCut()
		var outcome []string
		for _, path := range slices.Sorted(maps.Keys(fsys.Files("."))) {
			data, err := store.ReadFile(fsys, path)
			must(t, err)
			path += "="
			for s := range slices.Chunk(data, SectorSize) {
				path += string(max(s[0], '0'))
			}
			outcome = append(outcome, path)
		}
		outcomes[strings.Join(outcome, "+")] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(outcomes)), " ")
}

func TestWhatSurvivesAPowerCut(t *testing.T) {
	const anyMixture = "f=nn f=no f=on f=oo"
	for name, c := range map[string]struct {
		story func(*MemFS, store.File) *MemFS
		want  string
	}{
		"synced":   {func(m *MemFS, f store.File) *MemFS { must(t, fill(f, "n", 2), f.Sync()); return m }, "f=nn"},
		"unsynced": {func(m *MemFS, f store.File) *MemFS { must(t, fill(f, "n", 2)); return m }, anyMixture},
		"killed":   {func(m *MemFS, f store.File) *MemFS { must(t, fill(f, "n", 2)); return m.Kill() }, anyMixture},
		"grown":    {func(m *MemFS, f store.File) *MemFS { must(t, fill(f, "o", 3)); return m }, "f=oo f=oo0 f=ooo"},
		"cut and grown again": {func(m *MemFS, f store.File) *MemFS {
			must(t, f.Truncate(0), f.Allocate(2*SectorSize), f.Sync())
			return m
		}, "f=00"},
		"renamed":            {func(m *MemFS, _ store.File) *MemFS { must(t, m.Rename("f", "g")); return m }, "f=oo g=oo"},
		"renamed and synced": {func(m *MemFS, _ store.File) *MemFS { must(t, m.Rename("f", "g"), m.SyncDir(".")); return m }, "g=oo"},
		"moved to an unsynced directory": {func(m *MemFS, _ store.File) *MemFS {
			must(t, m.Mkdir("d"), m.Rename("f", "d/g"), m.SyncDir("d"))
			return m
		}, " d/g=oo"},
		"synced again after a failed sync": {func(m *MemFS, f store.File) *MemFS {
			must(t, fill(f, "n", 2))
			m.Inject(func(Op, string) error { return syscall.EIO })
			if err := f.Sync(); !errors.Is(err, syscall.EIO) {
				t.Fatal(err)
			}
			m.Inject(nil)
			cached, err := store.ReadFile(m, "f")
			if must(t, err, f.Sync()); bytes.Contains(cached, []byte("o")) {
				t.Fatal("the cache has lost the write")
			}
			return m
		}, anyMixture},
	} {
		if got := survivors(t, c.story); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCutAfterCountsChanges(t *testing.T) {
	fsys := NewMemFS(1)
	fsys.CutAfter(2)
	_, listErr := fsys.List(".")
	must(t, listErr, fsys.Mkdir("a"), fsys.Mkdir("b"))
	mkdirErr := fsys.Mkdir("c")
	if _, listErr = fsys.List("."); !errors.Is(mkdirErr, ErrDown) || !errors.Is(listErr, ErrDown) || !fsys.Down() {
		t.Errorf("past the cut, calls give %v and %v", mkdirErr, listErr)
	}
	if entries, err := fsys.Kill().List("."); len(entries) != 2 {
		t.Errorf("the next process finds %v, %v", entries, err)
	}
}

func TestCapacity(t *testing.T) {
	fsys := NewMemFS(1)
	fsys.SetCapacity(3 * SectorSize)
	file, err := fsys.Create("f")
	must(t, err, file.Allocate(3*SectorSize), fill(file, "a", 3))
	if err := fill(file, "a", 4); !store.IsNoSpace(err) {
		t.Errorf("growth past the capacity gives %v", err)
	}
	if must(t, fsys.Remove("f")); fsys.Used() != 0 {
		t.Errorf("%d bytes are used", fsys.Used())
	}
}

// oneKey is the least of stores: it counts the puts that reach it.
type oneKey struct {
	store.Stores
	countingKV
}

func (o *oneKey) KV() store.KV { return &o.countingKV }

type countingKV struct {
	store.KV
	revision uint64
}

func (k *countingKV) Get(_ context.Context, key string) (store.Item, error) {
	return store.Item{Key: key, Revision: k.revision}, nil
}

func (k *countingKV) Put(context.Context, string, []byte, uint64, store.Need) (uint64, error) {
	k.revision++
	return k.revision, nil
}

func TestHostileIsHostile(t *testing.T) {
	inner := &oneKey{}
	kv := Hostile(inner, 1).KV()
	var lostRequests, lostReplies, staleReads int
	for range 500 {
		before := inner.revision
		if _, err := kv.Put(t.Context(), "k", nil, before, store.Ordinary); errors.Is(err, fault.Unavailable) {
			lostReplies += int(inner.revision - before)
			lostRequests += int(before + 1 - inner.revision)
		}
		if item, _ := kv.Get(t.Context(), "k"); item.Revision < inner.revision {
			staleReads++
		}
	}
	if min(lostRequests, lostReplies, staleReads) == 0 {
		t.Errorf("%d requests and %d replies were lost, and %d reads stale", lostRequests, lostReplies, staleReads)
	}
}

func TestHistoryOutlivesACrashAndIsBounded(t *testing.T) {
	before := NewMemFS(1)
	for range 2 * historyLength {
		_ = before.Mkdir("d")
	}
	after := before.PowerCut()
	_ = before.Remove("too late")
	_, _ = after.List(".")
	_, _ = after.Open("absent", store.ReadOnly)
	got, want := after.History(), "mkdir d: file exists\nPOWER CUT \nopen absent: no such file or directory\n"
	if !strings.HasSuffix(got, want) || strings.Count(got, "\n") != historyLength {
		t.Fatalf("the history is:\n%s", got)
	}
}
