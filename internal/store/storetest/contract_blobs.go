package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"weir/internal/fault"
	"weir/internal/store"
)

func blobsContract() []contractCase {
	return []contractCase{
		{"reads back any range", blobsReadBack},
		{"a failed put leaves nothing", blobsAreWholeOrAbsent},
		{"lists and deletes", blobsListAndDelete},
	}
}

// putBlob writes data in pieces of a size.
func (s *subject) putBlob(name string, data []byte, piece int) {
	s.Helper()
	s.must(s.persist(func() error {
		return s.stores.Blobs().Put(s.Context(), name, store.Ordinary, func(w io.Writer) error {
			for p := range slices.Chunk(data, piece) {
				if _, err := w.Write(p); err != nil {
					return err
				}
			}
			return nil
		})
	}))
}

func (s *subject) expectBlobs(prefix string, want ...string) {
	s.Helper()
	s.eventually(fmt.Sprintf("the blobs under %q are %q", prefix, want), func() bool {
		names, err := s.stores.Blobs().List(s.Context(), prefix)
		return err == nil && slices.Equal(names, want)
	})
}

func blobsReadBack(s *subject) {
	for _, size := range []int{0, 1, 4096, 16 << 10, 70_001, 2<<20 + 4097} {
		for _, piece := range []int{1000, 1 << 20} {
			name, data := fmt.Sprintf("deep/er/%d-%d", size, piece), RandomBytes(uint64(size), size)
			s.putBlob(name, data, piece)
			s.reopen()
			for _, read := range []func(context.Context, string, []byte, int64) error{s.stores.Blobs().ReadAt, s.stores.Blobs().ReadOnce} {
				for _, r := range [][2]int{{0, size}, {size / 3, size / 2}, {size, size}} {
					got := make([]byte, r[1]-r[0])
					if s.must(read(s.Context(), name, got, int64(r[0]))); !bytes.Equal(got, data[r[0]:r[1]]) {
						s.Fatalf("bytes %v of %s differ", r, name)
					}
				}
				err := read(s.Context(), name, make([]byte, 1), int64(size))
				if !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), s.stores.Blobs().Locate(name)) {
					s.Fatalf("a read past the end of %s gives %v", name, err)
				}
			}
		}
	}
}

func blobsAreWholeOrAbsent(s *subject) {
	blobs, failure := s.stores.Blobs(), errors.New("the writer gave up")
	absent := func() error { return blobs.ReadAt(s.Context(), "b", make([]byte, 1), 0) }
	err := s.persist(func() error {
		return blobs.Put(s.Context(), "b", store.Ordinary, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 100_000))
			s.must(err)
			s.refused(fault.NotFound, "a read during the put", absent)
			return failure
		})
	})
	if !errors.Is(err, failure) {
		s.Fatalf("the put gives %v", err)
	}
	s.refused(fault.NotFound, "a read after the put", absent)
	s.expectBlobs("")
}

func blobsListAndDelete(s *subject) {
	for _, name := range []string{"a/2", "a/b/1", "a-1", "ab", "a/10", "z"} {
		s.putBlob(name, []byte(name), 10)
	}
	s.expectBlobs("a", "a-1", "a/10", "a/2", "a/b/1", "ab")
	s.expectBlobs("a/1", "a/10")
	s.expectBlobs("none/")
	read := func() error { return s.stores.Blobs().ReadAt(s.Context(), "a/2", make([]byte, 3), 0) }
	s.must(read())
	for _, name := range []string{"a/2", "a/2", "never/was"} {
		s.must(s.persist(func() error { return s.stores.Blobs().Delete(s.Context(), name) }))
	}
	s.refused(fault.NotFound, "a read after the delete", read)
	s.reopen()
	s.expectBlobs("a/", "a/10", "a/b/1")
}
