package local

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"weir/internal/store"
	"weir/internal/store/storetest"
)

func TestOnlyBlobsThatReadersHaveLeftAreEvicted(t *testing.T) {
	fsys, options := storetest.NewMemFS(1), SmallOptions()
	stores := mustOpen(t, fsys, "data", options)
	defer func() { check(t, stores.Close()) }()
	blobs, data := stores.Blobs(), make([]byte, streamPeriod*options.BufferSize)
	var evicted []string
	for i := range 7 {
		check(t, blobs.Put(ctx, fmt.Sprint(i), store.Ordinary, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}))
	}
	fsys.Inject(func(op storetest.Op, path string) error {
		if op == storetest.OpEvict {
			evicted = append(evicted, filepath.Base(path))
		}
		return nil
	})
	check(t, blobs.ReadAt(ctx, "5", data, 0))
	for i := range 5 {
		check(t, blobs.ReadOnce(ctx, "6", data[:1], 0)) // a slow reader, which stays
		check(t, blobs.ReadOnce(ctx, fmt.Sprint(i), data, 0))
	}
	if want := []string{"0", "1", "2", "3"}; !slices.Equal(evicted, want) {
		t.Fatalf("blobs %v were evicted, want %v", evicted, want)
	}
}
