package message

import "google.golang.org/protobuf/encoding/protowire"

// Fields walks a protobuf message in place, for paths too hot for generated code and its allocations.
type Fields struct {
	Rest      []byte
	Number    protowire.Number
	Value     uint64 // of a varint field
	Bytes     []byte // of a length-delimited field
	Malformed bool
}

// Next moves to the next field, and reports false at the end or once the message is Malformed.
func (f *Fields) Next() bool {
	rest := f.Rest
	if len(rest) < 2 {
		f.Malformed = f.Malformed || len(rest) > 0
		return false
	}
	// Nearly every field has a one-byte tag, and a one-byte value or length.
	switch tag, first := rest[0], int(rest[1]); {
	case tag < 1<<3 || tag >= 0x80:
	case protowire.Type(tag&7) == protowire.VarintType && first < 0x80:
		f.Number, f.Value, f.Bytes, f.Rest = protowire.Number(tag>>3), uint64(first), nil, rest[2:]
		return true
	case protowire.Type(tag&7) == protowire.BytesType && first < 0x80 && first <= len(rest)-2:
		f.Number, f.Value, f.Bytes, f.Rest = protowire.Number(tag>>3), 0, rest[2:2+first], rest[2+first:]
		return true
	}
	return f.nextLong()
}

func (f *Fields) nextLong() bool {
	number, wireType, tagSize := protowire.ConsumeTag(f.Rest)
	if tagSize < 0 {
		f.Malformed = true
		return false
	}
	f.Number, f.Value, f.Bytes = number, 0, nil
	var size int
	switch body := f.Rest[tagSize:]; wireType {
	case protowire.VarintType:
		f.Value, size = protowire.ConsumeVarint(body)
	case protowire.BytesType:
		f.Bytes, size = protowire.ConsumeBytes(body)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, body)
	}
	if size < 0 {
		f.Malformed = true
		return false
	}
	f.Rest = f.Rest[tagSize+size:]
	return true
}
