package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"weir/internal/spec"
	"weir/internal/vector"
)

var (
	errChecksum = errors.New("the checksum does not match")
	errContents = errors.New("a block does not hold what the index says")
)

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxRawSize),
		zstd.WithDecoderConcurrency(0))
	if err != nil {
		panic(err) // the options are constants
	}
	return decoder
})

var rawBuffers = sync.Pool{New: func() any { return new([]byte) }}

// A block is one column of a stripe, as the cache keeps it: decompressed, but with its numbers still narrow.
type block struct {
	// wide has the type, nulls and bounds, and the values too unless they are narrow.
	wide vector.Vector

	// If narrow, row i is base + step * its number in whichever slice is set, or just base if none is.
	narrow     bool
	base, step int64
	bytes      []uint8
	shorts     []uint16
	words      []uint32
}

func (b *block) memory() int { return b.wide.Size() + len(b.bytes) + 2*len(b.shorts) + 4*len(b.words) }

type dictionary struct{ *vector.Dictionary }

func (d dictionary) memory() int { return d.Values().Size() }

// nullBlock returns a block of nothing but nulls.
func nullBlock(t spec.Type, rows int) *block {
	b := &block{wide: vector.Vector{Type: t, Nulls: slices.Repeat(vector.Bitmap{math.MaxUint64}, (rows+63)/64)}}
	b.wide.Nulls.Truncate(rows)
	b.narrow, b.wide.Bounded = true, vector.LayoutOf(t) == vector.IntLayout
	return b
}

// decompress hands an extent's raw bytes to use, which must not keep them.
func decompress[T any](stored []byte, rawSize int, use func(raw []byte) (T, error)) (result T, err error) {
	if rawSize == 0 {
		return use(nil)
	}
	buffer := rawBuffers.Get().(*[]byte)
	defer rawBuffers.Put(buffer)
	// The slack lets zstd copy in whole words up to the end.
	const slack = 64
	*buffer = slices.Grow((*buffer)[:0], rawSize+slack)
	raw, err := decompressor().DecodeAll(stored, (*buffer)[:0:rawSize+slack])
	if err != nil {
		return result, err
	}
	if len(raw) != rawSize {
		return result, errContents
	}
	return use(raw)
}

func unpackBlock(raw []byte, info *blockInfo, t spec.Type, rows int) (*block, error) {
	if info.nulls == rows {
		return nullBlock(t, rows), nil
	}
	b := &block{wide: vector.Vector{Type: t}}
	raw, ok := b.unpackNulls(raw, info.nulls, rows)
	switch {
	case !ok:
	case info.encoding != plain:
		ok = b.unpackNumbers(raw, info, rows)
	case t == spec.String:
		b.wide.Text, ok = unpackStrings(raw, rows)
	default:
		b.wide.Floats, ok = unpackWords(raw, rows, math.Float64frombits)
	}
	if !ok {
		return nil, errContents
	}
	return b, nil
}

func (b *block) unpackNulls(raw []byte, nulls, rows int) (rest []byte, ok bool) {
	if nulls == 0 {
		return raw, true
	}
	words := (rows + 63) / 64
	if len(raw) < 8*words {
		return nil, false
	}
	b.wide.Nulls, _ = unpackWords(raw[:8*words], words, func(word uint64) uint64 { return word })
	b.wide.Nulls.Truncate(rows)
	return raw[8*words:], countBits(b.wide.Nulls) == nulls
}

func countBits(bitmap vector.Bitmap) (n int) {
	for _, word := range bitmap {
		n += bits.OnesCount64(word)
	}
	return n
}

func (b *block) unpackNumbers(raw []byte, info *blockInfo, rows int) (ok bool) {
	width := info.width()
	if len(raw) != width*rows {
		return false
	}
	if b.wide.Type != spec.String {
		b.wide.Bounded, b.wide.Min, b.wide.Max = true, info.min, info.max
	}
	b.narrow, b.base, b.step = width < 8, info.min, int64(info.step)
	switch width {
	case 0:
		ok = true
	case 1:
		b.bytes, ok = unpackNarrow[uint8](raw, info, rows)
	case 2:
		b.shorts, ok = unpackNarrow[uint16](raw, info, rows)
	case 4:
		b.words, ok = unpackNarrow[uint32](raw, info, rows)
	default:
		var numbers []uint64
		numbers, ok = unpackNarrow[uint64](raw, info, rows)
		b.wide.Ints = make([]int64, rows)
		widenScaled(b.wide.Ints, numbers, b.base, b.step)
	}
	return ok
}

// unpackNarrow also checks that every number is within the block's bounds, since operators index by them.
func unpackNarrow[T unsigned](raw []byte, info *blockInfo, rows int) ([]T, bool) {
	numbers := joinPlanes[T](raw, rows)
	if info.encoding == deltas {
		var sum T
		for i, n := range numbers {
			sum += n>>1 ^ -(n & 1)
			numbers[i] = sum
		}
	}
	return numbers, uint64(slices.Max(numbers)) <= info.span()
}

func joinPlanes[T unsigned](planes []byte, count int) []T {
	numbers := make([]T, count)
	for shift := uint(0); len(planes) > 0; shift += 8 {
		for i, b := range planes[:len(numbers)] {
			numbers[i] |= T(uint64(b) << (shift & 63))
		}
		planes = planes[count:]
	}
	return numbers
}

func unpackWords[T any](raw []byte, count int, convert func(uint64) T) ([]T, bool) {
	if len(raw) != 8*count {
		return nil, false
	}
	values := make([]T, count)
	for i := range values {
		values[i] = convert(binary.LittleEndian.Uint64(raw[8*i:]))
	}
	return values, true
}

func unpackStrings(raw []byte, count int) (vector.Strings, bool) {
	if len(raw)/lengthWidth < count {
		return vector.Strings{}, false
	}
	values := vector.Strings{Offsets: make([]uint32, count+1), Data: bytes.Clone(raw[lengthWidth*count:])}
	var end uint64
	for i, length := range joinPlanes[uint32](raw[:lengthWidth*count], count) {
		end += uint64(length)
		values.Offsets[i+1] = uint32(end)
	}
	return values, end == uint64(len(values.Data))
}
