package aggregate

import (
	"errors"

	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/vector"
)

var countRules = rules[int64]{
	add: func(counts []int64, groups []uint32, _ *vector.Vector) {
		for _, group := range groups {
			counts[group]++
		}
	},
	fold:  func(count int64, _ *vector.Vector, n int) int64 { return count + int64(n) },
	merge: func(count *int64, other int64) { *count += other },
	result: func(out *vector.Vector, count int64) error {
		out.AppendInt(count)
		return nil
	},
}

// intSum is Low + Wraps * 2^64. It is exact, so whether a sum overflows does not depend on the order of the rows.
type intSum struct{ Low, Wraps, Count int64 }

func (s intSum) plus(x int64) intSum {
	low := s.Low + x
	if (s.Low^low)&(x^low) < 0 {
		s.Wraps += x>>63 | 1
	}
	return intSum{low, s.Wraps, s.Count + 1}
}

func addInts(sums []intSum, groups []uint32, values *vector.Vector) {
	for i, x := range values.Ints[:len(groups)] {
		s := &sums[groups[i]]
		if low := s.Low + x; (s.Low^low)&(x^low) >= 0 {
			s.Low = low
			s.Count++
		} else {
			*s = s.plus(x)
		}
	}
}

func foldInts(s intSum, values *vector.Vector, _ int) intSum {
	for _, x := range values.Ints {
		s = s.plus(x)
	}
	return s
}

func (s *intSum) merge(other intSum) {
	total := s.plus(other.Low)
	*s = intSum{total.Low, total.Wraps + other.Wraps, s.Count + other.Count}
}

func intSumRules(result func(*vector.Vector, intSum) error) rules[intSum] {
	return rules[intSum]{add: addInts, fold: foldInts, merge: (*intSum).merge, result: result}
}

type floatSum struct {
	Sum   float64
	Count int64
}

func floatSumRules(result func(*vector.Vector, floatSum) error) rules[floatSum] {
	return rules[floatSum]{
		add: func(sums []floatSum, groups []uint32, values *vector.Vector) {
			for i, x := range values.Floats[:len(groups)] {
				s := &sums[groups[i]]
				s.Sum += x
				s.Count++
			}
		},
		fold: func(s floatSum, values *vector.Vector, n int) floatSum {
			sum := s.Sum
			for _, x := range values.Floats {
				sum += x
			}
			return floatSum{sum, s.Count + int64(n)}
		},
		merge: func(s *floatSum, other floatSum) {
			s.Sum += other.Sum
			s.Count += other.Count
		},
		result: result,
	}
}

func sum(arg spec.Type) *Function {
	switch arg {
	case spec.Null, spec.Int, spec.Long:
		return intSumRules(func(out *vector.Vector, s intSum) error {
			switch {
			case s.Wraps != 0:
				return expr.ErrIntegerOverflow
			case s.Count == 0:
				out.AppendNull()
			default:
				out.AppendInt(s.Low)
			}
			return nil
		}).function(spec.Long)
	case spec.Float, spec.Double:
		return floatSumRules(func(out *vector.Vector, s floatSum) error {
			return appendFloat(out, s.Sum, s.Count > 0)
		}).function(spec.Double)
	default:
		return nil
	}
}

func average(arg spec.Type) *Function {
	switch arg {
	case spec.Null, spec.Int, spec.Long:
		return intSumRules(func(out *vector.Vector, s intSum) error {
			return appendFloat(out, (float64(s.Low)+float64(s.Wraps)*(1<<64))/float64(s.Count), s.Count > 0)
		}).function(spec.Double)
	case spec.Float, spec.Double:
		return floatSumRules(func(out *vector.Vector, s floatSum) error {
			return appendFloat(out, s.Sum/float64(s.Count), s.Count > 0)
		}).function(spec.Double)
	default:
		return nil
	}
}

var errTotalOverflow = errors.New("numeric overflow: a running total does not fit a DOUBLE; divide the values by a constant first")

// appendFloat appends x if it is defined, and else a null.
func appendFloat(out *vector.Vector, x float64, defined bool) error {
	switch {
	case !defined:
		out.AppendNull()
	case !expr.IsFinite(x):
		return errTotalOverflow
	default:
		out.AppendFloat(x)
	}
	return nil
}
