package vector

import (
	"math"
	"sync/atomic"

	"weir/internal/fault"
)

// ErrTooMuchText is what a Strings panics with when it outgrows its offsets.
var ErrTooMuchText = fault.TooLarge.Errorf("a column cannot hold more than 4 GiB of text in memory")

// Strings is a list of byte strings held end to end, at most 4 GiB in all. The zero value is empty.
type Strings struct {
	Offsets []uint32 // value i is Data[Offsets[i]:Offsets[i+1]]; empty or one longer than the list
	Data    []byte
}

// Len returns the number of values.
func (s *Strings) Len() int { return max(len(s.Offsets)-1, 0) }

// At returns value i. The caller must not change it.
func (s *Strings) At(i int) []byte {
	end := s.Offsets[i+1]
	return s.Data[s.Offsets[i]:end:end]
}

// Append adds a copy of value.
func (s *Strings) Append(value []byte) {
	s.Data = append(s.Data, value...)
	s.End()
}

// End closes a value that the caller has appended to Data.
func (s *Strings) End() {
	if len(s.Offsets) == 0 {
		s.Offsets = append(s.Offsets, 0)
	}
	if uint64(len(s.Data)) > math.MaxUint32 {
		panic(ErrTooMuchText)
	}
	s.Offsets = append(s.Offsets, uint32(len(s.Data)))
}

// Truncate keeps the first n values, and drops any value that is not closed.
func (s *Strings) Truncate(n int) {
	if n = min(n, s.Len()); n == 0 {
		s.Offsets, s.Data = s.Offsets[:0], s.Data[:0]
		return
	}
	s.Offsets, s.Data = s.Offsets[:n+1], s.Data[:s.Offsets[n]]
}

// Size returns the bytes of memory that the list holds.
func (s *Strings) Size() int { return 4*cap(s.Offsets) + cap(s.Data) }

// Dictionary holds the values that a coded vector's codes stand for. They need not be sorted or distinct.
// A value never changes and the pointer is the dictionary's identity, so operators cache work per dictionary.
// One goroutine may grow it while others read it.
type Dictionary struct {
	values atomic.Pointer[Strings]
}

// NewDictionary returns a dictionary of the given values, which it does not copy.
func NewDictionary(values Strings) *Dictionary {
	d := new(Dictionary)
	d.Grow(values)
	return d
}

// Grow replaces the values with a list that starts with the same ones.
func (d *Dictionary) Grow(values Strings) { d.values.Store(&values) }

// Values returns the values as they are now. The caller must not change them.
func (d *Dictionary) Values() *Strings { return d.values.Load() }

// Len returns the number of values.
func (d *Dictionary) Len() int { return d.Values().Len() }

// At returns the value of a code.
func (d *Dictionary) At(code int) []byte { return d.Values().At(code) }
