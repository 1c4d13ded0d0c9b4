package segment

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/log/blobtest"
	"weir/internal/store"
)

var ctx = context.Background()

// write stores logs 0, 1 and so on, each from offset 100, with entries of the given sizes.
func write(blobs store.Blobs, logs [][]int) (Written, error) {
	return Write(ctx, blobs, "segment", store.Ordinary, 64, func(w *Writer) error {
		for log, sizes := range logs {
			w.Begin(uint64(log), Totals{})
			for i, size := range sizes {
				if err := w.Add(sample(i, size)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func sample(i, size int) Entry {
	return Entry{Offset: 100 + uint64(i), Time: 1e12 + int64(i/2), Count: 2, Data: bytes.Repeat([]byte{byte(i)}, size)}
}

func TestEntriesComeBackAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blobs, logs := blobtest.Blobs{}, rapid.SliceOf(rapid.SliceOf(rapid.IntRange(0, 400))).Draw(t, "sizes")
		written, err := write(blobs, logs)
		keys, directoryErr := Directory(ctx, blobs, written.Name, written.Size)
		if err != nil || directoryErr != nil || len(keys) != len(written.Extents) {
			t.Fatalf("got %d keys for %d extents, and errors %v and %v", len(keys), len(written.Extents), err, directoryErr)
		}
		seen, totals := make([]int, len(logs)), make([]Totals, len(logs))
		for i, key := range keys {
			extent, err := DecodeExtent(key, written.Extents[i].Append(nil))
			if err != nil || !reflect.DeepEqual(extent, written.Extents[i]) {
				t.Fatalf("extent %+v came back as %+v, with error %v", written.Extents[i], extent, err)
			}
			for offset := extent.First; offset < extent.End; offset++ {
				var b Buffer
				if err := b.Read(ctx, blobs, &extent, offset, int(offset%5*100)); err != nil {
					t.Fatal(err)
				}
				want := sample(seen[key.Log], logs[key.Log][seen[key.Log]])
				if got := b.Entries[offset-b.Entries[0].Offset]; !reflect.DeepEqual(got, want) || b.TotalsAt(offset) != totals[key.Log] {
					t.Fatalf("got %+v after %+v, want %+v after %+v", got, b.TotalsAt(offset), want, totals[key.Log])
				}
				seen[key.Log], totals[key.Log] = seen[key.Log]+1, totals[key.Log].Plus(want.totals())
			}
		}
		for log, sizes := range logs {
			if seen[log] != len(sizes) {
				t.Fatalf("log %d has %d entries, want %d", log, seen[log], len(sizes))
			}
		}
	})
}

func TestEveryByteOfASegmentIsChecked(t *testing.T) {
	blobs := blobtest.Blobs{}
	written, err := write(blobs, [][]int{{10, 20, 90, 0}, {5}})
	if err != nil {
		t.Fatal(err)
	}
	for i := range blobs[written.Name] {
		blobs[written.Name][i] ^= 0x10
		_, err := Directory(ctx, blobs, written.Name, written.Size)
		for _, extent := range written.Extents {
			for offset := extent.First; offset < extent.End; offset++ {
				err = errors.Join(err, new(Buffer).Read(ctx, blobs, &extent, offset, 1000))
			}
		}
		if !errors.Is(err, fault.Damaged) {
			t.Errorf("with byte %d flipped the error is %v", i, err)
		}
		blobs[written.Name][i] ^= 0x10
	}
}

// FuzzSegment reads a blob through an extent, and also as a block with a right checksum.
func FuzzSegment(f *testing.F) {
	blobs := blobtest.Blobs{}
	written, err := write(blobs, [][]int{{10, 20, 90}})
	if err != nil {
		f.Fatal(err)
	}
	stored, extent := blobs[written.Name], written.Extents[0]
	f.Add(stored, extent.Append(nil))
	f.Add(stored[extent.Position:][:extent.Blocks[0].Size-store.ChecksumSize], []byte{})
	f.Fuzz(func(t *testing.T, stored, value []byte) {
		if entries, ok := appendBlock(nil, store.AppendChecksum(bytes.Clone(stored), 0), 0, 100, 2); ok && len(entries) != 2 {
			t.Fatalf("a block of 2 entries gave %d", len(entries))
		}
		blobs := blobtest.Blobs{"segment": stored}
		_, err := Directory(ctx, blobs, "segment", int64(len(stored)))
		if extent, bad := DecodeExtent(Key{End: 103}, value); bad == nil && extent.Size() < 1<<20 {
			err = errors.Join(err, new(Buffer).Read(ctx, blobs, &extent, extent.End-1, 1000))
		}
		if err != nil && fault.KindOf(err) == "" {
			t.Fatalf("an error has no kind: %v", err)
		}
	})
}
