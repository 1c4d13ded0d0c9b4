package aggregate

import (
	"encoding/binary"
	"fmt"
	"math"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/store"
	"weir/internal/vector"
)

// stateFormat is laid out in docs/formats/aggregate-state.md.
var stateFormat = store.Format{Name: "aggregate state", Magic: "WAGG", Version: 1}

const statePlace = "of a window"

// shape names what a stored state depends on.
func (p *Plan) shape() (text []byte) {
	for _, key := range p.Keys {
		text = fmt.Appendf(text, "%s;", key)
	}
	for _, call := range p.Calls {
		text = fmt.Appendf(text, "%s(%s);", call.Name, call.Arg)
	}
	return text
}

// AppendState appends the table in the form that Restore reads.
func (t *Table) AppendState(dst []byte) []byte {
	start := len(dst)
	dst = binary.AppendUvarint(store.AppendPrefixed(stateFormat.AppendHeader(dst), t.plan.shape()), uint64(t.Groups()))
	if t.Groups() > 0 {
		keys := newVectors(len(t.plan.Keys))
		t.readKeys(t.Partition(1)[0], keys)
		for _, column := range keys {
			dst = appendColumn(dst, column)
		}
		for _, a := range t.accumulators {
			dst = a.appendState(dst)
		}
	}
	return store.AppendChecksum(dst, start)
}

// Restore returns the table that AppendState stored, with its groups in the same order.
func Restore(plan *Plan, state []byte) (*Table, error) {
	body, err := stateFormat.Unseal(state, statePlace)
	if err != nil {
		return nil, err
	}
	d, t := store.NewDecoder(body), NewTable(plan, nil)
	if shape := d.Text(); d.Err() == nil && shape != string(plan.shape()) {
		return nil, fault.Invalid.Errorf("the stored aggregate state is of %.200q, and the query needs %q", shape, plan.shape())
	}
	// A group takes a byte at least, unless it is the only one.
	if groups := d.Uvarint(); groups > uint64(d.Len())+1 {
		d.Fail()
	} else if groups > 0 {
		t.readGroups(d, int(groups))
	}
	if d.Finish() != nil {
		return nil, stateFormat.Damaged(statePlace, "its groups are malformed")
	}
	return t, nil
}

func (t *Table) readGroups(d *store.Decoder, groups int) {
	keys := make([]*vector.Vector, len(t.plan.Keys))
	for i, typ := range t.plan.Keys {
		keys[i] = readColumn(d, typ, groups)
	}
	if d.Err() != nil {
		return
	}
	s := takeScratch()
	defer s.release()
	if t.find(keys, groups, s); t.Groups() != groups {
		d.Fail() // a key is repeated
		return
	}
	for _, a := range t.accumulators {
		a.readState(d)
	}
}

// The byte before each stored value.
const (
	absent  = 0
	present = 1
)

func appendColumn(dst []byte, v *vector.Vector) []byte {
	for i := range v.Len() {
		if v.IsNull(i) {
			dst = append(dst, absent)
			continue
		}
		switch dst = append(dst, present); vector.LayoutOf(v.Type) {
		case vector.IntLayout:
			dst = binary.AppendVarint(dst, v.Ints[i])
		case vector.FloatLayout:
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Floats[i]))
		default:
			dst = store.AppendPrefixed(dst, v.StringAt(i))
		}
	}
	return dst
}

// readColumn returns n values, or fewer if d fails.
func readColumn(d *store.Decoder, t spec.Type, n int) *vector.Vector {
	v := &vector.Vector{Type: t}
	for ; n > 0 && d.Err() == nil; n-- {
		switch mark := d.Uint8(); {
		case mark == absent:
			v.AppendNull()
		case mark != present:
			d.Fail()
		case t == spec.String:
			v.AppendString(d.Prefixed())
		case vector.LayoutOf(t) == vector.IntLayout:
			v.AppendInt(d.Varint())
		default:
			x := math.Float64frombits(d.Uint64())
			if v.AppendFloat(x); !expr.IsFinite(x) {
				d.Fail()
			}
		}
	}
	return v
}
