package store_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"weir/internal/store"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWriteFileAtomicLeavesOldOrNew(t *testing.T) {
	const path = "a/b/file"
	old, next := string(storetest.RandomBytes(1, 3000)), string(storetest.RandomBytes(2, 5000))
	for seed := range uint64(300) {
		fsys := storetest.NewMemFS(seed)
		if err := errors.Join(store.MakeDir(fsys, "a/b"), store.WriteFileAtomic(fsys, path, []byte(old))); err != nil {
			t.Fatal(err)
		}
		fsys.CutAfter(int(seed % 6))
		writeErr := store.WriteFileAtomic(fsys, path, []byte(next))
		got, err := store.ReadFile(fsys.PowerCut(), path)
		if err != nil || string(got) != next && (string(got) != old || writeErr == nil) {
			t.Fatalf("seed %d: after %v, the file has %d bytes: %v", seed, writeErr, len(got), err)
		}
	}
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dir")
	if err := errors.Join(store.MakeDir(store.OS, dir), store.WriteFileAtomic(store.OS, dir+"/file", nil)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]fs.FileMode{dir: 0o700, dir + "/file": 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, %v", path, info, err)
		}
	}
}

// outcome describes a result as far as callers can depend on it.
func outcome(value any, err error) string {
	return fmt.Sprint(value, err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF))
}

// TestMemFSBehavesLikeOS keeps the tests that run on MemFS honest.
func TestMemFSBehavesLikeOS(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		root, mem := filepath.Join(base, "root"), storetest.NewMemFS(1)
		both := func(do func(store.FS) (any, error)) {
			if got, want := outcome(do(mem)), outcome(do(store.OS)); got != want {
				t.Fatalf("MemFS gives %.200s, and the OS %.200s", got, want)
			}
		}
		both(func(fsys store.FS) (any, error) {
			return nil, errors.Join(store.RemoveAll(fsys, root), store.MakeDir(fsys, root))
		})
		draw := func(names ...string) string { return filepath.Join(root, rapid.SampledFrom(names).Draw(t, "path")) }
		file, dir := func() string { return draw("f", "g", "d/f") }, func() string { return draw("", "d", "d/e") }
		size := func() int64 { return rapid.Int64Range(1, 2000).Draw(t, "size") }
		onFile := func(do func(store.File) (any, error)) {
			path := file()
			both(func(fsys store.FS) (any, error) {
				f, err := fsys.Open(path, store.ReadWrite)
				if err != nil {
					return nil, err
				}
				defer f.Close()
				return do(f)
			})
			both(func(fsys store.FS) (any, error) { return store.ReadFile(fsys, path) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": func(*rapid.T) {
				path := file()
				both(func(fsys store.FS) (any, error) {
					f, err := fsys.Create(path)
					if err != nil {
						return nil, err
					}
					return nil, f.Close()
				})
			},
			"mkdir": func(*rapid.T) { path := dir(); both(func(fsys store.FS) (any, error) { return nil, fsys.Mkdir(path) }) },
			"list":  func(*rapid.T) { path := dir(); both(func(fsys store.FS) (any, error) { return fsys.List(path) }) },
			"remove": func(*rapid.T) {
				path := draw("f", "d", "d/f", "d/e")
				both(func(fsys store.FS) (any, error) { return nil, fsys.Remove(path) })
			},
			"rename": func(*rapid.T) {
				from, to := file(), file()
				both(func(fsys store.FS) (any, error) { return nil, fsys.Rename(from, to) })
			},
			"write": func(*rapid.T) {
				p, offset := storetest.RandomBytes(1, int(size())), size()
				onFile(func(f store.File) (any, error) { return f.WriteAt(p, offset) })
			},
			"read": func(*rapid.T) {
				p, offset := make([]byte, size()), size()
				onFile(func(f store.File) (any, error) { return f.ReadAt(p, offset) })
			},
			"allocate": func(*rapid.T) { n := size(); onFile(func(f store.File) (any, error) { return nil, f.Allocate(n) }) },
			"truncate": func(*rapid.T) { n := size(); onFile(func(f store.File) (any, error) { return nil, f.Truncate(n) }) },
		})
	})
}
