package aggregate

import (
	"math"
	"math/bits"

	"weir/internal/spec"
	"weir/internal/vector"
)

// key is one column of a keySet. Every value is first made an integer: a string by interning, a float by its bits.
// Integers that span fewer than 2^n values differ in their low n bits, so only those are kept.
type key struct {
	typ spec.Type
	layout

	strings    vector.Interner
	dict       *vector.Dictionary // the last one seen
	rows       int                // seen with it
	numbers    []uint32           // for each of its codes, the string's number plus one, or 0 if not yet known
	dictionary *vector.Dictionary // of strings, for readers
}

// layout says where a key lies in the packed words.
type layout struct {
	seen        bool
	min, max    int64
	value, null field // null has no bits until the first null
}

// field is a run of bits within one word.
type field struct {
	word        int
	shift, bits uint8
}

func (f field) mask() uint64 { return 1<<f.bits - 1 }

// integers returns the values of v as integers, in buffer if they are not such already, and bounds for them.
func (k *key) integers(v *vector.Vector, n int, buffer *[]int64) (ints []int64, low, high int64) {
	if vector.LayoutOf(k.typ) == vector.IntLayout {
		ints = v.Ints
	} else {
		*buffer = vector.Resized(*buffer, n)
		ints = *buffer
	}
	switch {
	case k.typ == spec.String:
		k.intern(v, ints)
		return ints, 0, int64(k.strings.Values.Len() - 1)
	case v.Bounded:
		return ints, v.Min, v.Max
	}
	for i, x := range v.Floats {
		ints[i] = int64(math.Float64bits(x + 0)) // adding zero makes -0 and 0 one group
	}
	low, high = math.MaxInt64, math.MinInt64
	for _, x := range ints {
		low, high = min(low, x), max(high, x)
	}
	return ints, low, high
}

// intern translates each code of a dictionary at most once.
func (k *key) intern(v *vector.Vector, out []int64) {
	const valuesPerRow = 32 // a few rows do not pay for a table of all the codes
	if v.Dict != k.dict {
		k.dict, k.numbers, k.rows = v.Dict, k.numbers[:0], 0
	}
	if k.rows += len(out); v.Dict == nil || k.rows < v.Dict.Len()/valuesPerRow {
		for i := range out {
			out[i] = int64(k.strings.Intern(v.StringAt(i)))
		}
		return
	}
	values := v.Dict.Values()
	k.numbers = append(k.numbers, make([]uint32, values.Len()-len(k.numbers))...)
	for done := 0; ; {
		if done += translate(out[done:], v.Codes[done:], k.numbers); done == len(out) {
			return
		}
		code := v.Codes[done]
		k.numbers[code] = k.strings.Intern(values.At(int(code))) + 1
	}
}

// translate stops at the first code that has no number, and returns how many it has done.
func translate(out []int64, codes, numbers []uint32) int {
	for i, code := range codes[:len(out)] {
		number := numbers[code]
		if number == 0 {
			return i
		}
		out[i] = int64(number - 1)
	}
	return len(out)
}

// widen makes the layout cover more values, and reports whether its fields have grown and so must be placed again.
func (l *layout) widen(low, high int64, nulls bool) bool {
	before := *l
	if l.seen {
		low, high = min(low, l.min), max(high, l.max)
	}
	l.seen, l.min, l.max = true, low, high
	l.value.bits = uint8(bits.Len64(uint64(high - low)))
	if nulls {
		l.null.bits = 1
	}
	return l.value.bits != before.value.bits || l.null.bits != before.null.bits
}

// pack adds the key to words, where its bits are clear.
func (l *layout) pack(words [][]uint64, ints []int64, nulls vector.Bitmap) {
	out, mask, shift := words[l.value.word][:len(ints)], l.value.mask(), l.value.shift&63
	if mask != 0 {
		scale := uint64(1) << shift // a multiplication is cheaper than a shift by a variable
		for i, x := range ints {
			out[i] |= uint64(x) & mask * scale
		}
	}
	for i := range nulls.All() {
		out[i] &^= mask << shift
		words[l.null.word][i] |= 1 << l.null.shift
	}
}

// unpack is the inverse of pack, for the given rows of words.
func (l *layout) unpack(words [][]uint64, rows vector.Selection, ints []int64, nulls *vector.Bitmap) {
	in, mask, shift, low := words[l.value.word], l.value.mask(), l.value.shift&63, l.min
	ints = ints[:len(rows)]
	for i, row := range rows {
		ints[i] = low + int64((in[row]>>shift-uint64(low))&mask)
	}
	if l.null.bits == 0 {
		return
	}
	for i, row := range rows {
		if words[l.null.word][row]>>l.null.shift&1 != 0 {
			ints[i] = low
			nulls.Set(i)
		}
	}
}

// fromIntegers gives out, whose Ints hold what integers returned, the values themselves.
func (k *key) fromIntegers(out *vector.Vector) {
	switch vector.LayoutOf(k.typ) {
	case vector.IntLayout:
		out.Bounded, out.Min, out.Max = true, k.min, k.max
		return
	case vector.FloatLayout:
		for _, x := range out.Ints {
			out.AppendFloat(math.Float64frombits(uint64(x)))
		}
	default:
		out.Dict, out.Codes = k.dictionary, vector.Resized(out.Codes, len(out.Ints))
		for i, x := range out.Ints {
			out.Codes[i] = uint32(x)
		}
	}
	out.Ints = out.Ints[:0]
}

// publish lets readers see the strings interned so far.
func (k *key) publish() {
	switch {
	case k.typ != spec.String:
	case k.dictionary == nil:
		k.dictionary = vector.NewDictionary(k.strings.Values)
	case k.dictionary.Len() < k.strings.Values.Len():
		k.dictionary.Grow(k.strings.Values)
	}
}
