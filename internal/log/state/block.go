package state

import (
	"encoding/binary"
	"sort"

	"github.com/klauspost/compress/s2"

	"weir/internal/store"
)

// maxBlockSize bounds a block before compression: all but its last item fit the target size, or it has only two.
const maxBlockSize = MaxValueSize + 4*MaxKeySize

// handle is the place of a block in its run.
type handle struct {
	offset int64
	size   uint32
}

const handleSize = 12

func (h handle) append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(dst, uint64(h.offset)), h.size)
}

func decodeHandle(d *store.Decoder) handle {
	return handle{offset: int64(d.Uint64()), size: d.Uint32()}
}

// block is a sorted list of items. In an index block each is a child's last key and its handle.
type block struct {
	data   []byte
	starts []uint32
}

func appendItem(dst []byte, key string, value []byte) []byte {
	dst = store.AppendPrefixed(dst, key)
	if value == nil {
		return append(dst, 0)
	}
	return store.AppendPrefixed(append(dst, 1), value)
}

func decodeItem(d *store.Decoder) (key, value []byte) {
	if key = d.Prefixed(); d.Uint8() != 0 {
		value = d.Prefixed()
	}
	return key, value
}

func decodeBlock(stored []byte) (*block, bool) {
	compressed, ok := store.CutChecksum(stored)
	if size, err := s2.DecodedLen(compressed); !ok || err != nil || size > maxBlockSize {
		return nil, false
	}
	data, err := s2.Decode(nil, compressed)
	if err != nil {
		return nil, false
	}
	b := &block{data: data}
	d := store.NewDecoder(data)
	for d.Len() > 0 {
		b.starts = append(b.starts, uint32(len(data)-d.Len()))
		decodeItem(d)
	}
	return b, d.Err() == nil
}

func (b *block) item(i int) (key, value []byte) {
	return decodeItem(store.NewDecoder(b.data[b.starts[i]:]))
}

// search returns the index of the first item that is not below key.
func (b *block) search(key string) int {
	return sort.Search(len(b.starts), func(i int) bool {
		return string(store.NewDecoder(b.data[b.starts[i]:]).Prefixed()) >= key
	})
}

func (b *block) memory() int { return cap(b.data) + 4*cap(b.starts) + 200 }
