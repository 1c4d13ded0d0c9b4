// Package blobtest is a blob store that is only a map, for tests of formats that want to see and change the bytes.
package blobtest

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"weir/internal/fault"
	"weir/internal/store"
)

// Blobs is a store.Blobs for one goroutine.
type Blobs map[string][]byte

// Put implements store.Blobs.
func (b Blobs) Put(_ context.Context, name string, _ store.Need, write func(io.Writer) error) error {
	var buffer bytes.Buffer
	err := write(&buffer)
	if err == nil {
		b[name] = buffer.Bytes()
	}
	return err
}

// ReadAt implements store.Blobs.
func (b Blobs) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	data, ok := b[name]
	if !ok {
		return fault.NotFound.Errorf("blob %s does not exist", name)
	}
	if n, _ := bytes.NewReader(data).ReadAt(p, offset); n < len(p) {
		return fault.Damaged.Errorf("blob %s is cut short", name)
	}
	return nil
}

// ReadOnce implements store.Blobs.
func (b Blobs) ReadOnce(ctx context.Context, name string, p []byte, offset int64) error {
	return b.ReadAt(ctx, name, p, offset)
}

// Delete implements store.Blobs.
func (b Blobs) Delete(_ context.Context, name string) error {
	delete(b, name)
	return nil
}

// List implements store.Blobs.
func (b Blobs) List(_ context.Context, prefix string) ([]string, error) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b)), func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

// Locate implements store.Blobs.
func (b Blobs) Locate(name string) string { return name }
