package aggregate

import (
	"math"

	"weir/internal/spec"
	"weir/internal/vector"
)

// moments is Welford's running mean and sum of squared deviations, which stay accurate far from zero.
type moments struct {
	Count         int64
	Mean, Squares float64
}

func (m *moments) add(x float64) {
	m.Count++
	deviation := x - m.Mean
	m.Mean += deviation / float64(m.Count)
	m.Squares += deviation * (x - m.Mean)
}

func (m *moments) merge(other moments) {
	if m.Count == 0 || other.Count == 0 {
		if m.Count == 0 {
			*m = other
		}
		return
	}
	gap, share := other.Mean-m.Mean, float64(other.Count)/float64(m.Count+other.Count)
	m.Squares += other.Squares + gap*gap*float64(m.Count)*share
	m.Mean += gap * share
	m.Count += other.Count
}

// The degrees of freedom that a variance gives up.
const (
	population = 0
	sample     = 1
)

// spread defines a variance or, with root, a standard deviation.
func spread(lost int64, root bool) func(spec.Type) *Function {
	r := rules[moments]{
		add: func(states []moments, groups []uint32, values *vector.Vector) {
			for i, x := range values.Floats {
				states[groups[i]].add(x)
			}
		},
		fold: func(m moments, values *vector.Vector, _ int) moments {
			for _, x := range values.Floats {
				m.add(x)
			}
			return m
		},
		merge: (*moments).merge,
		result: func(out *vector.Vector, m moments) error {
			x := m.Squares / float64(m.Count-lost)
			if root {
				x = math.Sqrt(x)
			}
			return appendFloat(out, x, m.Count > lost)
		},
	}
	return func(arg spec.Type) *Function {
		if arg == spec.Boolean || arg == spec.Timestamp || arg == spec.String {
			return nil
		}
		f := r.function(spec.Double)
		f.Arg = spec.Double
		return f
	}
}
