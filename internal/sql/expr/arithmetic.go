package expr

import (
	"errors"
	"math"
	"math/bits"

	"weir/internal/vector"
)

// ErrIntegerOverflow is the failure of integer arithmetic, which aggregates share.
var ErrIntegerOverflow = errors.New("integer overflow: the result does not fit a LONG; CAST a value to DOUBLE for an approximate one")

var (
	errFloatOverflow  = errors.New("numeric overflow: the result does not fit a DOUBLE")
	errDivisionByZero = errors.New("division by zero; NULLIF(divisor, 0) gives NULL instead")
)

func same[T number](x T) (T, error) { return x, nil }

func addInt(a, b int64) (int64, error) {
	if sum := a + b; (a^sum)&(b^sum) >= 0 {
		return sum, nil
	}
	return 0, ErrIntegerOverflow
}

func subtractInt(a, b int64) (int64, error) {
	if difference := a - b; (a^b)&(a^difference) >= 0 {
		return difference, nil
	}
	return 0, ErrIntegerOverflow
}

func multiplyInt(a, b int64) (int64, error) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if int64(high)-a>>63&b-b>>63&a == int64(low)>>63 {
		return int64(low), nil
	}
	return 0, ErrIntegerOverflow
}

// boundsAllow gives out its bounds, and reports true, if those of the arguments rule out an overflow.
// The operation takes its extremes at the corners.
func boundsAllow(out, a, b *vector.Vector, f func(a, b int64) (int64, error)) bool {
	if !a.Bounded || !b.Bounded {
		return false
	}
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for _, corner := range [4][2]int64{{a.Min, b.Min}, {a.Min, b.Max}, {a.Max, b.Min}, {a.Max, b.Max}} {
		x, err := f(corner[0], corner[1])
		if err != nil {
			return false
		}
		low, high = min(low, x), max(high, x)
	}
	out.Bounded, out.Min, out.Max = true, low, high
	return true
}

var checkedAdd, checkedSubtract, checkedMultiply = each2(addInt), each2(subtractInt), each2(multiplyInt)

func addInts(out *vector.Vector, args []*vector.Vector) error {
	if !boundsAllow(out, args[0], args[1], addInt) {
		return checkedAdd(out, args)
	}
	add(out.Ints, args[0].Ints, args[1].Ints)
	return nil
}

func subtractInts(out *vector.Vector, args []*vector.Vector) error {
	if !boundsAllow(out, args[0], args[1], subtractInt) {
		return checkedSubtract(out, args)
	}
	subtract(out.Ints, args[0].Ints, args[1].Ints)
	return nil
}

func multiplyInts(out *vector.Vector, args []*vector.Vector) error {
	if !boundsAllow(out, args[0], args[1], multiplyInt) {
		return checkedMultiply(out, args)
	}
	multiply(out.Ints, args[0].Ints, args[1].Ints)
	return nil
}

func addFloats(out *vector.Vector, args []*vector.Vector) error {
	add(out.Floats, args[0].Floats, args[1].Floats)
	return checkFinite(out)
}

func subtractFloats(out *vector.Vector, args []*vector.Vector) error {
	subtract(out.Floats, args[0].Floats, args[1].Floats)
	return checkFinite(out)
}

func multiplyFloats(out *vector.Vector, args []*vector.Vector) error {
	multiply(out.Floats, args[0].Floats, args[1].Floats)
	return checkFinite(out)
}

func add[T number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] + b[i]
	}
}

func subtract[T number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] - b[i]
	}
}

func multiply[T number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] * b[i]
	}
}

// IsFinite reports whether x is a value that SQL has: neither an infinity nor NaN.
func IsFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func checkFinite(out *vector.Vector) error {
	for i, x := range out.Floats {
		if !IsFinite(x) {
			if !out.IsNull(i) {
				return errFloatOverflow
			}
			out.Floats[i] = 0
		}
	}
	return nil
}

func finite(x float64) (float64, error) {
	if !IsFinite(x) {
		return 0, errFloatOverflow
	}
	return x, nil
}

func divideInts(a, b int64) (int64, error) {
	switch b {
	case 0:
		return 0, errDivisionByZero
	case -1:
		return negateInt(a)
	default:
		return a / b, nil
	}
}

func divideFloats(a, b float64) (float64, error) {
	if b == 0 {
		return 0, errDivisionByZero
	}
	return finite(a / b)
}

func moduloInts(a, b int64) (int64, error) {
	if b == 0 {
		return 0, errDivisionByZero
	}
	return a % b, nil
}

func moduloFloats(a, b float64) (float64, error) {
	if b == 0 {
		return 0, errDivisionByZero
	}
	return math.Mod(a, b), nil
}

func negateInt(x int64) (int64, error)       { return subtractInt(0, x) }
func negateFloat(x float64) (float64, error) { return 0 - x, nil }
