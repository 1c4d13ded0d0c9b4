package expr

import (
	"errors"
	"math"
)

var (
	errNegativeRoot = errors.New("a negative number has no square root")
	errNoPower      = errors.New("this power is not a real number")
)

func absInt(x int64) (int64, error) {
	if x < 0 {
		return negateInt(x)
	}
	return x, nil
}

func absFloat(x float64) (float64, error) { return math.Abs(x), nil }
func floor(x float64) (float64, error)    { return math.Floor(x), nil }

// Adding zero turns the -0 that rounding can make into 0.
func ceil(x float64) (float64, error)  { return math.Ceil(x) + 0, nil }
func round(x float64) (float64, error) { return math.Round(x) + 0, nil }

func roundFloatTo(x float64, places int64) (float64, error) {
	const mostPlaces = 308
	if places < -mostPlaces {
		return 0, nil
	}
	if places < 0 {
		unit := math.Pow10(int(-places))
		return finite(math.Round(x/unit)*unit + 0)
	}
	scale := math.Pow10(int(min(places, mostPlaces)))
	if scaled := x * scale; math.Abs(scaled) < 1<<53 {
		return math.Round(scaled)/scale + 0, nil
	}
	return x, nil // it has no digits that far to the right
}

func roundIntTo(x, places int64) (int64, error) {
	const mostDigits = 19
	if places >= 0 {
		return x, nil
	}
	if places < -mostDigits {
		return 0, nil
	}
	unit, size := uint64(math.Pow10(int(-places))), uint64(max(x, -x))
	switch size = (size + unit/2) / unit * unit; {
	case size > math.MaxInt64:
		return 0, ErrIntegerOverflow
	case x < 0:
		return -int64(size), nil
	default:
		return int64(size), nil
	}
}

func squareRoot(x float64) (float64, error) {
	if x < 0 {
		return 0, errNegativeRoot
	}
	return math.Sqrt(x), nil
}

func power(base, exponent float64) (float64, error) {
	x := math.Pow(base, exponent)
	if math.IsNaN(x) || base == 0 && exponent < 0 {
		return 0, errNoPower
	}
	return finite(x)
}
