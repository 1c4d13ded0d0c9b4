package log

import (
	"reflect"
	"testing"

	"weir/internal/store"
)

func FuzzRecord(f *testing.F) {
	var r Record
	r.Append(7, []byte("entry"), 3)
	r.Put("key", []byte("value"))
	r.Delete("key")
	r.DeletePrefix("k")
	r.Trim(7, 1)
	r.Drop(8)
	size, _ := r.size()
	seed := make([]byte, size)
	r.encode(seed, 1234)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, p []byte) {
		effects, time, err := decodeRecord(nil, p)
		if err != nil {
			return
		}
		g, record := newGeneration(), piece{&chunk{data: p}, 0, len(p)}
		for i := range effects {
			e := &effects[i]
			if e.tail = new(tail); e.kind != effectAppend {
				g.change(e, p)
				continue
			}
			offset := g.append(e, record, time)
			if view := g.view(e.tail); len(view.entry(offset).Data) != int(e.data.size) {
				t.Fatal("an entry changed its size")
			}
		}
	})
}

// FuzzValues seals the input where there is a checksum, to get past it.
func FuzzValues(f *testing.F) {
	sealed := root{owner: 1, epoch: 2, openings: 3, position: position{4, 5, 6}, runs: []runRef{{"run", 7}}}.encode()
	f.Add(sealed[store.HeaderSize : len(sealed)-store.ChecksumSize])
	f.Add(head{Bounds: Bounds{1, 2, 3, 4}}.encode())
	f.Add(segmentInfo{size: 1, written: 2, live: 3, extents: 4, level: 5}.encode())
	f.Add(make([]byte, 8))
	f.Fuzz(func(t *testing.T, p []byte) {
		if r, err := decodeRoot(store.Item{Value: rootFormat.Seal(p)}); err == nil {
			if again, _ := decodeRoot(store.Item{Value: r.encode()}); !reflect.DeepEqual(again, r) {
				t.Fatalf("root %+v came back as %+v", r, again)
			}
		}
		if h, err := decodeHead(p); err == nil {
			if again, _ := decodeHead(h.encode()); again != h {
				t.Fatalf("head %+v came back as %+v", h, again)
			}
		}
		if info, err := decodeSegmentInfo("", p); err == nil {
			if again, _ := decodeSegmentInfo("", info.encode()); again != info {
				t.Fatalf("segment %+v came back as %+v", info, again)
			}
		}
		if starts, err := decodeRanges(rangesFormat.Seal(p)); err == nil && starts[0] != 0 {
			t.Fatal("some hashes have no shard")
		}
	})
}
