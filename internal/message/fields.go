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
	if len(f.Rest) == 0 {
		return false
	}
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
