package log

import (
	"bytes"
	"encoding/binary"

	"weir/internal/fault"
	"weir/internal/store"
)

const (
	recordVersion    = 1
	recordHeaderSize = 4 + 1 + 8 + 4 // size, version, time, size of the effects
)

type effectKind uint8

// The effects. Those up to effectSwept are on a log, and the rest on a key.
const (
	effectAppend effectKind = iota + 1
	effectTrim
	effectDrop
	effectSwept // the extents before an offset are forgotten
	effectPut
	effectDelete
	effectDeletePrefix
)

// effect is one decoded step of a record.
type effect struct {
	kind   effectKind
	log    ID
	number uint64 // an entry's count of messages, or an offset
	key    span
	data   span  // an entry or a value
	tail   *tail // of the log, once resolved
}

// span is a part of an encoded record.
type span struct{ start, size uint32 }

func (s span) of(p []byte) []byte { return p[s.start : s.start+s.size] }

func (e *effect) onLog() bool { return e.kind <= effectSwept }

// encode fills dst, which has the record's size.
func (r *Record) encode(dst []byte, unixMilli int64) {
	p := append(binary.LittleEndian.AppendUint32(dst[:0], uint32(len(dst))), recordVersion)
	p = binary.LittleEndian.AppendUint64(p, uint64(unixMilli))
	p = append(binary.LittleEndian.AppendUint32(p, uint32(len(r.effects))), r.effects...)
	for _, entry := range r.entries {
		p = append(p, entry...)
	}
}

// decodeRecord appends the effects of a whole record to dst, and returns its time.
func decodeRecord(dst []effect, p []byte) ([]effect, int64, error) {
	header := store.NewDecoder(p)
	size, version, time := header.Uint32(), header.Uint8(), int64(header.Uint64())
	if version > recordVersion {
		return dst, 0, fault.Invalid.Errorf("it has format version %d, and this Weir reads up to %d; run the newer Weir that wrote it",
			version, recordVersion)
	}
	d := store.NewDecoder(header.Bytes(int(header.Uint32())))
	effectsEnd := len(p) - header.Len()
	prefixed := func() span {
		size := len(d.Prefixed())
		return span{uint32(effectsEnd - d.Len() - size), uint32(size)}
	}
	for d.Len() > 0 {
		e := effect{kind: effectKind(d.Uint8())}
		switch e.kind {
		case effectAppend:
			e.log, e.number, e.data.start = ID(d.Uint64()), d.Uvarint(), uint32(len(p)-header.Len())
			e.data.size = uint32(len(header.Bytes(int(min(d.Uvarint(), MaxRecordSize)))))
		case effectTrim, effectDrop, effectSwept:
			e.log, e.number = ID(d.Uint64()), d.Uvarint()
		case effectPut:
			e.key = prefixed()
			e.data = prefixed()
		case effectDelete, effectDeletePrefix:
			e.key = prefixed()
		default:
			d.Fail()
		}
		dst = append(dst, e)
	}
	if d.Err() != nil || int(size) != len(p) {
		header.Fail()
	}
	return dst, time, header.Finish()
}

// leavesGarbage reports whether the effect may give the merge something to delete.
func (e *effect) leavesGarbage(record []byte) bool {
	return e.kind == effectTrim || e.kind == effectDrop || e.kind == effectPut && bytes.HasPrefix(e.key.of(record), []byte(doomedPrefix))
}
