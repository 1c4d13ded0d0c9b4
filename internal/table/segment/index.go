package segment

import (
	"encoding/binary"
	"errors"
	"math"

	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/vector"
)

var fileFormat = store.Format{Name: "table segment", Magic: "WTSG", Version: 1}

const (
	// preambleSize covers the header and the index's size and checksum.
	preambleSize = store.HeaderSize + 4 + store.ChecksumSize
	// lengthWidth is the bytes in the length of a string.
	lengthWidth = 4
	// boundBytes is how much of a block's least and greatest string the index keeps.
	boundBytes = 64

	maxStripeRows = 1 << 16
	// maxRawSize leaves room for a full stripe and the longest value that a message or a file can hold.
	maxRawSize = 256 << 20

	absent = -1
)

var errIndex = errors.New("its index is malformed")

// An index says what a segment holds and where.
type index struct {
	columns []columnInfo
	stripes []stripe
}

type columnInfo struct {
	Column
	codes      int // values in the dictionary
	dictionary extent
}

type stripe struct {
	rows   int
	blocks []blockInfo // by column
}

// An extent is a run of zstd frames.
type extent struct {
	offset        int64
	size, rawSize int
	checksum      uint32
	held          []byte // the frames themselves, in a builder
}

type encoding uint8

// The values are stored.
const (
	offsets encoding = iota // integers or dictionary codes, as steps above the least
	deltas                  // the differences of those offsets
	plain                   // floats or text
)

type blockInfo struct {
	extent
	encoding  encoding
	nulls     int
	min, max  int64 // integers, codes, or the bits of floats
	step      uint64
	low, high string // the start of the least and the greatest text
}

// span returns the greatest offset.
func (b *blockInfo) span() uint64 { return uint64(b.max-b.min) / b.step }

// width returns the bytes that an offset takes.
func (b *blockInfo) width() int {
	switch span := b.span(); {
	case span == 0:
		return 0
	case span <= math.MaxUint8:
		return 1
	case span <= math.MaxUint16:
		return 2
	case span <= math.MaxUint32:
		return 4
	default:
		return 8
	}
}

func textPrefix[T string | []byte](text T) T { return text[:min(len(text), boundBytes)] }

// places returns where each of the columns is in a stripe, or absent.
func (x *index) places(columns []Column) []int {
	places := make([]int, len(columns))
	next := 0 // columns seldom change their order, so the search starts after the last found
	for i, column := range columns {
		places[i] = absent
		for n := range x.columns {
			if at := (next + n) % len(x.columns); x.columns[at].Column == column {
				places[i], next = at, at+1
				break
			}
		}
	}
	return places
}

type bounds struct{ least, greatest int64 }

// bounds joins those of a column's blocks of integers. With no values, the least is above the greatest.
func (x *index) bounds(place int) bounds {
	all := bounds{math.MaxInt64, math.MinInt64}
	for _, stripe := range x.stripes {
		if place != absent && stripe.blocks[place].nulls < stripe.rows {
			all = bounds{min(all.least, stripe.blocks[place].min), max(all.greatest, stripe.blocks[place].max)}
		}
	}
	return all
}

// extents yields them in their stored order: column by column, so that a cold scan reads in sequence.
func (x *index) extents(yield func(*extent) bool) {
	for i := range x.columns {
		if !yield(&x.columns[i].dictionary) {
			return
		}
		for _, stripe := range x.stripes {
			if !yield(&stripe.blocks[i].extent) {
				return
			}
		}
	}
}

func (x *index) memory() int {
	const perColumn = 128
	size := perColumn * len(x.columns) * (1 + len(x.stripes))
	for _, stripe := range x.stripes {
		for i := range stripe.blocks {
			size += len(stripe.blocks[i].low) + len(stripe.blocks[i].high)
		}
	}
	return size
}

// encode returns the preamble and the index.
func (x *index) encode() []byte {
	body := appendUvarints(nil, len(x.columns))
	for _, column := range x.columns {
		body = binary.LittleEndian.AppendUint32(body, column.ID)
		body = append(body, byte(column.Type))
		body = appendUvarints(body, column.codes)
		body = column.dictionary.appendTo(body)
	}
	body = appendUvarints(body, len(x.stripes))
	for _, stripe := range x.stripes {
		body = appendUvarints(body, stripe.rows)
		for i := range stripe.blocks {
			body = stripe.blocks[i].appendTo(body)
		}
	}
	out := binary.LittleEndian.AppendUint32(fileFormat.AppendHeader(nil), uint32(len(body)))
	return append(binary.LittleEndian.AppendUint32(out, store.Checksum(body)), body...)
}

func (e *extent) appendTo(dst []byte) []byte {
	return binary.LittleEndian.AppendUint32(appendUvarints(dst, e.size, e.rawSize), e.checksum)
}

func (b *blockInfo) appendTo(dst []byte) []byte {
	dst = appendUvarints(append(b.extent.appendTo(dst), byte(b.encoding)), b.nulls)
	dst = binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(dst, b.min), b.max), b.step)
	return store.AppendPrefixed(store.AppendPrefixed(dst, b.low), b.high)
}

func appendUvarints(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

// decodePreamble returns where the index is.
func decodePreamble(preamble []byte, place string, blobSize int64) (extent, error) {
	rest, err := fileFormat.CheckHeader(preamble, place)
	if err != nil {
		return extent{}, err
	}
	d := store.NewDecoder(rest)
	size, checksum := int64(d.Uint32()), d.Uint32()
	if size > min(blobSize-preambleSize, maxRawSize) {
		return extent{}, fileFormat.Damaged(place, "its index runs past its end")
	}
	return extent{offset: preambleSize, size: int(size), checksum: checksum}, nil
}

func decodeIndex(encoded []byte, blobSize int64) (*index, error) {
	const leastColumnSize, leastBlockSize = 12, 13
	d := store.NewDecoder(encoded)
	x := &index{columns: make([]columnInfo, d.Count(leastColumnSize))}
	for i := range x.columns {
		c := &x.columns[i]
		c.ID, c.Type, c.codes, c.dictionary = d.Uint32(), spec.Type(d.Uint8()), upTo(d, maxRawSize), decodeExtent(d)
		if c.Type == spec.Null || c.Type > spec.String {
			d.Fail()
		}
	}
	x.stripes = make([]stripe, d.Count(1+leastBlockSize*len(x.columns)))
	for i := range x.stripes {
		s := &x.stripes[i]
		s.rows, s.blocks = upTo(d, maxStripeRows), make([]blockInfo, len(x.columns))
		for j := range s.blocks {
			s.blocks[j] = decodeBlockInfo(d, &x.columns[j], s.rows)
		}
	}
	offset := int64(preambleSize + len(encoded))
	for where := range x.extents {
		where.offset = offset
		offset += int64(where.size)
	}
	if d.Finish() != nil || offset != blobSize {
		return nil, errIndex
	}
	return x, nil
}

func decodeExtent(d *store.Decoder) extent {
	return extent{size: upTo(d, 2*maxRawSize), rawSize: upTo(d, maxRawSize), checksum: d.Uint32()}
}

func decodeBlockInfo(d *store.Decoder, column *columnInfo, rows int) blockInfo {
	b := blockInfo{
		extent: decodeExtent(d), encoding: encoding(d.Uint8()), nulls: upTo(d, rows),
		min: d.Varint(), max: d.Varint(), step: d.Uvarint(), low: d.Text(), high: d.Text(),
	}
	if rows == 0 || b.nulls < rows && !b.suits(column) {
		d.Fail()
	}
	return b
}

// suits reports whether a block with values can be one of the column.
func (b *blockInfo) suits(column *columnInfo) bool {
	numbers := b.encoding < plain && b.min <= b.max && b.step > 0
	switch vector.LayoutOf(column.Type) {
	case vector.IntLayout:
		return numbers
	case vector.FloatLayout:
		return b.encoding == plain
	default:
		return b.encoding == plain || numbers && b.min >= 0 && b.max < int64(column.codes)
	}
}

func upTo(d *store.Decoder, limit int) int {
	n := d.Uvarint()
	if n > uint64(limit) {
		d.Fail()
		return 0
	}
	return int(n)
}
