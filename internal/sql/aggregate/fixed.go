package aggregate

import (
	"encoding/binary"

	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/vector"
)

// rules define an aggregate whose state S has a fixed size. S is stored as encoding/binary lays it out.
type rules[S any] struct {
	initial S
	add     func(states []S, groups []uint32, values *vector.Vector)
	fold    func(state S, values *vector.Vector, n int) S // add for one group, whose state can stay in registers
	merge   func(state *S, other S)
	result  func(out *vector.Vector, state S) error
}

func (r rules[S]) function(result spec.Type) *Function {
	stateSize := binary.Size(r.initial)
	return &Function{Result: result, start: func() accumulator { return &fixed[S]{rules: &r, stateSize: stateSize} }}
}

// fixed is the accumulator of a set of rules.
type fixed[S any] struct {
	rules     *rules[S]
	stateSize int
	states    []S
}

func (f *fixed[S]) grow(last int) { f.states = extended(f.states, last+1, f.rules.initial) }

func (f *fixed[S]) add(groups []uint32, values *vector.Vector) { f.rules.add(f.states, groups, values) }

func (f *fixed[S]) fold(group uint32, values *vector.Vector, n int) {
	f.states[group] = f.rules.fold(f.states[group], values, n)
}

func (f *fixed[S]) merge(groups []uint32, other accumulator, from vector.Selection) {
	theirs := other.(*fixed[S]).states
	for i, group := range groups {
		f.rules.merge(&f.states[group], theirs[from[i]])
	}
}

func (f *fixed[S]) results() func(*vector.Vector, int32) error {
	return func(out *vector.Vector, group int32) error { return f.rules.result(out, f.states[group]) }
}

func (f *fixed[S]) appendState(dst []byte) []byte {
	dst, _ = binary.Append(dst, binary.LittleEndian, f.states[1:]) // fails only for a type of no fixed size
	return dst
}

func (f *fixed[S]) readState(d *store.Decoder) {
	states := f.states[1:]
	if _, err := binary.Decode(d.Bytes(len(states)*f.stateSize), binary.LittleEndian, states); err != nil {
		d.Fail()
	}
}

func (f *fixed[S]) size() int { return cap(f.states) * ((f.stateSize + 7) &^ 7) }
