package vector

import (
	"bytes"
	"hash/maphash"
)

// Interner numbers distinct strings from 0, in order of first sight. The zero value is ready.
type Interner struct {
	// Values lists the strings by number. It only grows, so a copy of it can back a Dictionary.
	Values Strings
	slots  []uint64 // open addressing: 32 bits of hash, then the number plus one; 0 is free
}

// The seed is random so that no input can be built to collide.
var internSeed = maphash.MakeSeed()

// Intern returns the number of s, adding a copy of it if it is new.
func (t *Interner) Intern(s []byte) uint32 {
	if 2*t.Values.Len() >= len(t.slots) {
		t.grow()
	}
	at, hash := t.probe(s)
	if t.slots[at] == 0 {
		t.Values.Append(s)
		t.slots[at] = uint64(hash)<<32 | uint64(t.Values.Len())
	}
	return uint32(t.slots[at]) - 1
}

// Find returns the number of s, if it has one.
func (t *Interner) Find(s []byte) (uint32, bool) {
	if len(t.slots) == 0 {
		return 0, false
	}
	at, _ := t.probe(s)
	return uint32(t.slots[at]) - 1, t.slots[at] != 0
}

// Size returns the bytes of memory that the interner holds.
func (t *Interner) Size() int { return 8*len(t.slots) + t.Values.Size() }

// probe returns the slot that holds s, or the free one where it belongs.
func (t *Interner) probe(s []byte) (at, hash uint32) {
	hash = uint32(maphash.Bytes(internSeed, s))
	mask := uint32(len(t.slots) - 1)
	for at = hash & mask; ; at = (at + 1) & mask {
		slot := t.slots[at]
		if slot == 0 || uint32(slot>>32) == hash && bytes.Equal(t.Values.At(int(uint32(slot)-1)), s) {
			return at, hash
		}
	}
}

func (t *Interner) grow() {
	slots := make([]uint64, max(16, 2*len(t.slots)))
	mask := uint32(len(slots) - 1)
	for _, slot := range t.slots {
		if slot == 0 {
			continue
		}
		at := uint32(slot>>32) & mask
		for slots[at] != 0 {
			at = (at + 1) & mask
		}
		slots[at] = slot
	}
	t.slots = slots
}
