package segment

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"weir/internal/store"
	"weir/internal/vector"
)

var compressor = sync.OnceValue(func() *zstd.Encoder {
	// Byte planes have few repeats to match but skewed values, so they gain from entropy coding alone.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
	if err != nil {
		panic(err) // the options are constants
	}
	return encoder
})

// A packer turns vectors into blocks. It holds scratch memory for one goroutine.
type packer struct {
	numbers []int64
	plane   []byte
	seen    []bool
	out     []byte
	rawSize int
}

var packers = sync.Pool{New: func() any { return new(packer) }}

func packStripe(rows *vector.Batch) stripe {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	packed := stripe{rows: rows.Len, blocks: make([]blockInfo, len(rows.Columns))}
	for i, v := range rows.Columns {
		packed.blocks[i] = p.packBlock(v, rows.Len)
	}
	return packed
}

func packDictionary(values *vector.Strings) extent {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	p.writeStrings(values)
	return p.finish()
}

func (p *packer) packBlock(v *vector.Vector, rows int) blockInfo {
	info := blockInfo{encoding: offsets, nulls: countBits(v.Nulls), step: 1}
	if info.nulls == rows {
		return info
	}
	if info.nulls > 0 {
		p.writeWords((rows+63)/64, v.Nulls.Word)
	}
	switch layout := vector.LayoutOf(v.Type); {
	case layout == vector.IntLayout:
		p.numbers = append(p.numbers[:0], v.Ints...)
		p.writeNumbers(&info, v.Nulls)
	case layout == vector.FloatLayout:
		info.encoding = plain
		info.min, info.max = floatBounds(v)
		p.writeWords(rows, func(i int) uint64 { return math.Float64bits(v.Floats[i]) })
	case v.Dict != nil:
		p.numbers = slices.Grow(p.numbers[:0], rows)[:rows]
		widen(p.numbers, v.Codes, 0)
		info.low, info.high = p.textBounds(v)
		p.writeNumbers(&info, v.Nulls)
	default:
		info.encoding = plain
		info.low, info.high = p.textBounds(v)
		p.writeStrings(&v.Text)
	}
	info.extent = p.finish()
	return info
}

// writeNumbers writes p.numbers as the narrowest multiples of a step above their minimum, or the differences of those.
func (p *packer) writeNumbers(info *blockInfo, nulls vector.Bitmap) {
	fillNulls(p.numbers, nulls)
	info.min, info.max = slices.Min(p.numbers), slices.Max(p.numbers)
	if info.min == info.max {
		return
	}
	for i := range p.numbers {
		p.numbers[i] -= info.min
	}
	if info.step = commonStep(p.numbers); info.step > 1 {
		for i, n := range p.numbers {
			p.numbers[i] = int64(uint64(n) / info.step)
		}
	}
	width := info.width()
	if deltasAreSmaller(p.numbers, width) {
		info.encoding = deltas
		var previous int64
		for i, n := range p.numbers {
			p.numbers[i], previous = zigzag(n-previous, width), n
		}
	}
	p.writePlanes(width)
}

// fillNulls gives each null the value before it, which neither widens the bounds nor breaks a run.
func fillNulls(numbers []int64, nulls vector.Bitmap) {
	first := 0
	for nulls.Get(first) {
		first++
	}
	for w, word := range nulls {
		for ; word != 0; word &= word - 1 {
			row := w<<6 + bits.TrailingZeros64(word)
			numbers[row] = numbers[max(row-1, first)]
		}
	}
}

// commonStep returns the greatest common divisor: an hour, for timestamps that are all on the hour.
func commonStep(numbers []int64) uint64 {
	var step uint64
	for _, n := range numbers {
		divisor := uint64(n)
		for step != 0 {
			divisor, step = step, divisor%step
		}
		if step = divisor; step == 1 {
			break
		}
	}
	return step
}

// deltasAreSmaller judges from a sample. Deltas must win clearly, since they hide repeated values from zstd.
func deltasAreSmaller(numbers []int64, width int) bool {
	const stride, marginBits = 13, 2
	saved := 0
	for i := 1; i < len(numbers); i += stride {
		saved += bits.Len64(uint64(numbers[i])) - bits.Len64(uint64(zigzag(numbers[i]-numbers[i-1], width))) - marginBits
	}
	return saved > 0
}

// zigzag maps a difference, taken modulo the width, to a number that is small if the difference is near zero.
func zigzag(difference int64, width int) int64 {
	unused := uint(64-8*width) & 63
	difference = difference << unused >> unused
	return difference<<1 ^ difference>>63
}

// floatBounds returns the bits of the least and greatest value. A NaN makes them NaN, which prunes nothing.
func floatBounds(v *vector.Vector) (least, greatest int64) {
	low, high := math.Inf(1), math.Inf(-1)
	for i, x := range v.Floats {
		if !v.IsNull(i) {
			low, high = min(low, x), max(high, x)
		}
	}
	return int64(math.Float64bits(low)), int64(math.Float64bits(high))
}

// textBounds returns the start of the least and of the greatest value.
func (p *packer) textBounds(v *vector.Vector) (low, high string) {
	var least, greatest []byte
	found := false
	consider := func(s []byte) {
		if !found || bytes.Compare(s, least) < 0 {
			least = s
		}
		if !found || bytes.Compare(s, greatest) > 0 {
			greatest = s
		}
		found = true
	}
	if v.Dict == nil {
		for i := range v.Text.Len() {
			if !v.IsNull(i) {
				consider(v.Text.At(i))
			}
		}
	} else {
		p.seen = append(p.seen[:0], make([]bool, v.Dict.Len())...)
		for i, code := range v.Codes {
			if !p.seen[code] && !v.IsNull(i) {
				p.seen[code] = true
				consider(v.Dict.At(int(code)))
			}
		}
	}
	return string(textPrefix(least)), string(textPrefix(greatest))
}

func (p *packer) writeStrings(values *vector.Strings) {
	p.numbers = p.numbers[:0]
	for i := range values.Len() {
		p.numbers = append(p.numbers, int64(values.Offsets[i+1]-values.Offsets[i]))
	}
	p.writePlanes(lengthWidth)
	p.write(values.Data)
}

// writePlanes writes the first byte of every number, then the second of every number, and so on.
// Each plane is a frame of its own, so that it gets its own entropy code.
func (p *packer) writePlanes(width int) {
	p.plane = slices.Grow(p.plane[:0], len(p.numbers))[:len(p.numbers)]
	plane := p.plane
	for at := range width {
		shift := uint(8*at) & 63
		for i, n := range p.numbers[:len(plane)] {
			plane[i] = byte(n >> shift)
		}
		p.write(plane)
	}
}

func (p *packer) writeWords(count int, word func(int) uint64) {
	p.plane = p.plane[:0]
	for i := range count {
		p.plane = binary.LittleEndian.AppendUint64(p.plane, word(i))
	}
	p.write(p.plane)
}

func (p *packer) write(raw []byte) {
	if len(raw) > 0 {
		p.out = compressor().EncodeAll(raw, p.out)
		p.rawSize += len(raw)
	}
}

func (p *packer) finish() extent {
	packed := extent{size: len(p.out), rawSize: p.rawSize, checksum: store.Checksum(p.out), held: bytes.Clone(p.out)}
	p.out, p.rawSize = p.out[:0], 0
	return packed
}
