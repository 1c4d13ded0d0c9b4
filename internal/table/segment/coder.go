package segment

import "weir/internal/vector"

// A coder builds the dictionary of one STRING column.
type coder struct {
	vector.Interner
	coding bool

	// known translates the codes of the last coded input, so that a merge hashes each value once.
	input *vector.Dictionary
	known []uint32 // our code plus one, or 0
}

// append adds the codes of src's values to dst. A null takes code 0.
func (c *coder) append(dst, src *vector.Vector) {
	if src.Dict != nil {
		if src.Dict != c.input {
			c.input, c.known = src.Dict, c.known[:0]
		}
		c.known = append(c.known, make([]uint32, src.Dict.Len()-len(c.known))...)
	}
	for i := range src.Len() {
		var code uint32
		switch {
		case src.IsNull(i):
			dst.Nulls.Set(len(dst.Codes))
		case src.Dict == nil:
			code = c.Intern(src.Text.At(i))
		default:
			known := &c.known[src.Codes[i]]
			if *known == 0 {
				*known = c.Intern(src.StringAt(i)) + 1
			}
			code = *known - 1
		}
		dst.Codes = append(dst.Codes, code)
	}
}

// dictionary returns the values so far. Later values do not show in it.
func (c *coder) dictionary() *vector.Dictionary {
	if c.Values.Len() == 0 {
		return nullDictionary
	}
	return vector.NewDictionary(c.Values)
}
