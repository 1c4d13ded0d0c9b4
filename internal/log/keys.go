package log

import (
	"encoding/binary"

	"weir/internal/fault"
	"weir/internal/log/segment"
	"weir/internal/store"
)

// The shard's own keys in the state. Numbers in keys are big-endian, so that they sort.
const (
	ownPrefix     = "\x00"
	doomedPrefix  = "\x00d" // blob name: a record has ordered it deleted
	extentPrefix  = "\x00e" // log, end offset: a segment.Extent
	headPrefix    = "\x00h" // log: its head
	keptPrefix    = "\x00k" // blob name: a record has kept it
	segmentPrefix = "\x00s" // blob name: a segmentInfo
	trimmedPrefix = "\x00t" // log: it may have extents before its start
)

func logKey(prefix string, log ID) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefix), uint64(log)))
}

func extentKey(key segment.Key) string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(extentPrefix), key.Log), key.End))
}

// lastNumber returns the number that ends a key.
func lastNumber(key string) (n uint64) {
	for _, b := range []byte(key[max(len(key)-8, 0):]) {
		n = n<<8 | uint64(b)
	}
	return n
}

// badValue names the key whose value does not decode, or returns nil.
func badValue(key string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Damaged.Errorf("the state's value for %q is damaged: %w; restore the data from a backup", key, err)
}

// Bounds describes a log. One that is empty or dropped has the zero value.
type Bounds struct {
	Start, End      uint64 // the offset of the first entry that is kept, and of the next to come
	Messages, Bytes uint64 // ever appended
}

// head is all that is stored for a log beside its extents. That of a dropped log stays, to refuse late appends.
type head struct {
	Bounds
	swept   uint64 // no extent ends at or before this, so a sweep need not wade through their deletions
	dropped bool
}

func (h head) encode() []byte {
	p := []byte{0}
	if h.dropped {
		p[0] = 1
	}
	for _, field := range []uint64{h.Start, h.End, h.Messages, h.Bytes, h.swept} {
		p = binary.AppendUvarint(p, field)
	}
	return p
}

func decodeHead(p []byte) (head, error) {
	d := store.NewDecoder(p)
	h := head{dropped: d.Uint8() != 0, Bounds: Bounds{Start: d.Uvarint(), End: d.Uvarint(), Messages: d.Uvarint(), Bytes: d.Uvarint()}}
	if h.swept = d.Uvarint(); h.swept > h.Start || h.Start > h.End {
		d.Fail()
	}
	return h, d.Finish()
}

// segmentInfo is the state's account of a segment.
type segmentInfo struct {
	name    string
	size    int64 // of the blob
	written int64 // the bytes of the extents that it was written with
	live    int64 // the bytes of those that the state still has
	extents int64
	level   int64 // 0 if sealed, and one more than its inputs' if merged
}

func describeSegment(w segment.Written, level int64) segmentInfo {
	info := segmentInfo{name: w.Name, size: w.Size, extents: int64(len(w.Extents)), level: level}
	for i := range w.Extents {
		info.written += w.Extents[i].Size()
	}
	info.live = info.written
	return info
}

func (i segmentInfo) encode() (p []byte) {
	for _, field := range []int64{i.size, i.written, i.live, i.extents, i.level} {
		p = binary.AppendVarint(p, field)
	}
	return p
}

func decodeSegmentInfo(name string, p []byte) (segmentInfo, error) {
	d := store.NewDecoder(p)
	i := segmentInfo{name: name, size: d.Varint(), written: d.Varint(), live: d.Varint(), extents: d.Varint(), level: d.Varint()}
	return i, badValue(segmentPrefix+name, d.Finish())
}

// enterSegment puts the keys of a new segment.
func enterSegment(put func(key string, value []byte), w segment.Written, level int64) {
	var value []byte
	for i := range w.Extents {
		value = w.Extents[i].Append(value[:0])
		put(extentKey(w.Extents[i].Key), value)
	}
	put(segmentPrefix+w.Name, describeSegment(w, level).encode())
}
