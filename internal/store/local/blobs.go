package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/store"
)

// partialDir holds blobs while they are written. It is emptied at start.
const partialDir = ".partial"

// blobs keeps each blob as a file under its name.
type blobs struct {
	*disk
	dir         string
	partials    atomic.Uint64
	durableDirs sync.Map
	files       openFiles
	streamed    streamed
}

func openBlobs(d *disk, dir string) (*blobs, error) {
	partial := filepath.Join(dir, partialDir)
	if err := store.RemoveAll(d.fs, partial); err != nil {
		return nil, err
	}
	if err := d.makeDir(dir, store.Essential); err != nil {
		return nil, err
	}
	return &blobs{disk: d, dir: dir, files: openFiles{fs: d.fs}}, d.makeDir(partial, store.Essential)
}

func (b *blobs) close() { b.files.close() }

func (b *blobs) Locate(name string) string { return filepath.Join(b.dir, name) }

func checkBlobName(name string) error {
	for element := range strings.SplitSeq(name, "/") {
		if !isPlainName(element) {
			return fault.Invalid.Errorf("%q cannot name a blob", name)
		}
	}
	return nil
}

func (b *blobs) Put(ctx context.Context, name string, need store.Need, write func(io.Writer) error) error {
	if err := checkBlobName(name); err != nil {
		return err
	}
	if err := b.reserve.admit(need); err != nil {
		return err
	}
	if err := b.makeDirs(path.Dir(name), need); err != nil {
		return classify(err)
	}
	partial := &partialBlob{disk: b.disk, need: need, path: filepath.Join(b.dir, partialDir, strconv.FormatUint(b.partials.Add(1), 10))}
	target := b.Locate(name)
	err := partial.fill(ctx, write)
	if err == nil {
		err = classify(b.reserve.write(need, func() error { return b.fs.Rename(partial.path, target) }))
	}
	if err != nil {
		_ = b.fs.Remove(partial.path) // or else at the next start
		return err
	}
	b.files.forget(target)
	return classify(b.fs.SyncDir(filepath.Dir(target)))
}

// makeDirs makes each level durable, since one that exists may have been left unsynced by an earlier process.
func (b *blobs) makeDirs(dir string, need store.Need) error {
	if _, done := b.durableDirs.Load(dir); done || dir == "." {
		return nil
	}
	if err := b.makeDirs(path.Dir(dir), need); err != nil {
		return err
	}
	if err := b.makeDir(b.Locate(dir), need); err != nil {
		return err
	}
	b.durableDirs.Store(dir, true)
	return nil
}

func (b *blobs) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	if err := checkBlobName(name); err != nil {
		return err
	}
	place := b.Locate(name)
	if offset < 0 {
		return fault.Damaged.Errorf("blob %s has no offset %d; restore it from a backup", place, offset)
	}
	file, err := b.files.acquire(place)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound.Errorf("blob %s does not exist", place)
	}
	if err != nil {
		return classify(err)
	}
	defer file.release()
	n, err := file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return fault.Damaged.Errorf("blob %s is damaged: it ends before offset %d; restore it from a backup", place, offset+int64(len(p)))
	default:
		return classify(err)
	}
}

func (b *blobs) Delete(_ context.Context, name string) error {
	if err := checkBlobName(name); err != nil {
		return err
	}
	place := b.Locate(name)
	err := b.fs.Remove(place)
	b.files.forget(place)
	if err == nil || errors.Is(err, fs.ErrNotExist) { // an earlier attempt may have stopped short of the sync
		err = b.fs.SyncDir(filepath.Dir(place))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return classify(err)
}

func (b *blobs) List(_ context.Context, prefix string) ([]string, error) {
	names, err := b.collect(nil, "", prefix)
	slices.Sort(names)
	return names, classify(err)
}

// collect appends the names under dir, which is empty or ends in a slash, that start with prefix.
func (b *blobs) collect(names []string, dir, prefix string) ([]string, error) {
	entries, err := b.fs.List(b.Locate(dir))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := dir + entry.Name
		switch matches := strings.HasPrefix(name, prefix); {
		case !isPlainName(entry.Name):
		case entry.IsDir && (matches || strings.HasPrefix(prefix, name+"/")):
			if names, err = b.collect(names, name+"/", prefix); err != nil {
				return nil, err
			}
		case !entry.IsDir && matches:
			names = append(names, name)
		}
	}
	return names, nil
}
