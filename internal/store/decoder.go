package store

import (
	"encoding/binary"

	"weir/internal/fault"
)

// Decoder reads little-endian fields from stored bytes. After the first that is cut short or malformed, every read
// returns zero, so a caller reads many fields and checks once. The slices it returns share the input's memory.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a decoder of p.
func NewDecoder(p []byte) *Decoder { return &Decoder{rest: p} }

// AppendPrefixed appends p after its length as a uvarint, as Prefixed and Text read it.
func AppendPrefixed[T ~string | ~[]byte](dst []byte, p T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(p))), p...)
}

// Bytes reads n bytes.
func (d *Decoder) Bytes(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.Fail()
		return nil
	}
	p := d.rest[:n:n]
	d.rest = d.rest[n:]
	return p
}

// Uint8 reads one byte.
func (d *Decoder) Uint8() uint8 {
	if p := d.Bytes(1); p != nil {
		return p[0]
	}
	return 0
}

// Uint16 reads two bytes.
func (d *Decoder) Uint16() uint16 {
	if p := d.Bytes(2); p != nil {
		return binary.LittleEndian.Uint16(p)
	}
	return 0
}

// Uint32 reads four bytes.
func (d *Decoder) Uint32() uint32 {
	if p := d.Bytes(4); p != nil {
		return binary.LittleEndian.Uint32(p)
	}
	return 0
}

// Uint64 reads eight bytes.
func (d *Decoder) Uint64() uint64 {
	if p := d.Bytes(8); p != nil {
		return binary.LittleEndian.Uint64(p)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (d *Decoder) Uvarint() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.Fail()
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// Varint reads what binary.AppendVarint wrote.
func (d *Decoder) Varint() int64 {
	zigzag := d.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Count reads a uvarint that says how many items follow, each of at least itemSize (1 or more) bytes.
// It fails if they cannot fit, so the result is safe to allocate.
func (d *Decoder) Count(itemSize int) int {
	count := d.Uvarint()
	if count > uint64(len(d.rest)/itemSize) {
		d.Fail()
		return 0
	}
	return int(count)
}

// Prefixed reads what AppendPrefixed wrote.
func (d *Decoder) Prefixed() []byte { return d.Bytes(d.Count(1)) }

// Text reads what AppendPrefixed wrote, as a string.
func (d *Decoder) Text() string { return string(d.Prefixed()) }

// Rest reads all that is left.
func (d *Decoder) Rest() []byte { return d.Bytes(len(d.rest)) }

// Len returns the number of bytes left, which is 0 after a failure.
func (d *Decoder) Len() int { return len(d.rest) }

// Fail marks the input as malformed, for a caller that finds a field out of range.
func (d *Decoder) Fail() { d.rest, d.failed = nil, true }

// Err returns fault.Damaged if a read has failed. The caller adds the name of the file.
func (d *Decoder) Err() error {
	if d.failed {
		return fault.Damaged.Errorf("a field is cut short or out of range")
	}
	return nil
}

// Finish is Err for input that should have been read to its end.
func (d *Decoder) Finish() error {
	if len(d.rest) > 0 {
		return fault.Damaged.Errorf("%d bytes follow the last field", len(d.rest))
	}
	return d.Err()
}
