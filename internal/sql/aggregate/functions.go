// Package aggregate owns grouping and the aggregate functions. Each function has one state, which can be
// merged and stored, and which serves both parallel scans and the windows of pipelines.
package aggregate

import (
	"fmt"
	"maps"
	"slices"

	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/vector"
)

// functions holds every aggregate. Each gives its form for a type of argument, or nothing if it has none.
// To add one, add a line here, and its state to docs/formats/aggregate-state.md.
var functions = map[string]func(arg spec.Type) *Function{
	"COUNT":       func(spec.Type) *Function { return countRules.function(spec.Long) },
	"SUM":         sum,
	"AVG":         average,
	"MIN":         func(arg spec.Type) *Function { return extreme(arg, false) },
	"MAX":         func(arg spec.Type) *Function { return extreme(arg, true) },
	"BOOL_AND":    func(arg spec.Type) *Function { return ofBooleans(arg, false) },
	"BOOL_OR":     func(arg spec.Type) *Function { return ofBooleans(arg, true) },
	"VAR_POP":     spread(population, false),
	"VAR_SAMP":    spread(sample, false),
	"VARIANCE":    spread(sample, false),
	"STDDEV_POP":  spread(population, true),
	"STDDEV_SAMP": spread(sample, true),
	"STDDEV":      spread(sample, true),
}

// IsFunction reports whether name, in upper case, is an aggregate.
func IsFunction(name string) bool { return functions[name] != nil }

// Functions lists the aggregates.
func Functions() []string { return slices.Sorted(maps.Keys(functions)) }

// Function is an aggregate for one type of argument. All of them pass over nulls.
type Function struct {
	Name   string    // with DISTINCT, if that matters to it
	Arg    spec.Type // what the caller must convert the argument to
	Result spec.Type
	// IsExtreme says that the result is the least or the greatest value, so that the others do not matter.
	IsExtreme bool

	start func() accumulator
}

// Bind returns the aggregate of a name for which IsFunction holds.
func Bind(name string, arg spec.Type, distinct bool) (*Function, error) {
	f := functions[name](arg)
	if f == nil {
		return nil, fmt.Errorf("%s does not take %s; convert the argument with CAST", name, arg)
	}
	f.Name = name
	if f.Arg == spec.Null {
		f.Arg = arg
	}
	if distinct && !f.IsExtreme {
		inner := f.start
		f.Name += " DISTINCT"
		f.start = func() accumulator { return newDistinctValues(f.Arg, inner) }
	}
	return f, nil
}

// discard is the group that takes the rows whose argument is null, which spares every accumulator a test for them.
// Real groups count from 1.
const discard = 0

// An accumulator holds one aggregate's state for every group.
type accumulator interface {
	// grow makes room for the groups up to last.
	grow(last int)
	// add takes values[i] into groups[i]. Values is nil for COUNT(*).
	add(groups []uint32, values *vector.Vector)
	// merge takes the state of group from[i] of other, which is of the same function, into groups[i].
	merge(groups []uint32, other accumulator, from vector.Selection)
	// results returns a function that appends a group's result. It is valid until the state changes.
	results() func(out *vector.Vector, group int32) error
	appendState(dst []byte) []byte
	// readState replaces the state of an accumulator that has grown to the stored number of groups.
	readState(d *store.Decoder)
	size() int
}

// A folder is an accumulator with a faster way to take n values, none of them null, into one group.
type folder interface {
	fold(group uint32, values *vector.Vector, n int)
}

// extended returns s with at least n elements, the new ones set to initial.
func extended[T any](s []T, n int, initial T) []T {
	if n > cap(s) {
		s = doubled(s, n)
	}
	for len(s) < n {
		s = append(s, initial)
	}
	return s
}

// doubled returns a copy of s with twice the room, and room for at least n. Append would copy a large slice more often.
func doubled[T any](s []T, n int) []T { return append(make([]T, 0, max(n, 2*cap(s), 8)), s...) }
