package store

import (
	"encoding/binary"

	"weir/internal/fault"
)

// Format is a kind of stored file. Such a file opens with a header: the magic number, the version as a
// little-endian uint16, and the version's complement, which tells a flipped bit from a newer version.
type Format struct {
	Name    string // for error messages: "journal file"
	Magic   string // four bytes
	Version uint16 // the one that is written, and the newest that is read
}

// The sizes of what a Format adds.
const (
	HeaderSize   = 8
	ChecksumSize = 4
)

// AppendHeader appends the format's header.
func (f Format) AppendHeader(dst []byte) []byte {
	dst = append(dst, f.Magic[:4]...)
	dst = binary.LittleEndian.AppendUint16(dst, f.Version)
	return binary.LittleEndian.AppendUint16(dst, ^f.Version)
}

// CheckHeader returns what follows the header in p, which was read from the named place.
// A bad header is fault.Damaged, and a newer version fault.Invalid.
func (f Format) CheckHeader(p []byte, place string) ([]byte, error) {
	if len(p) < HeaderSize || string(p[:4]) != f.Magic {
		return nil, f.Damaged(place, "it lacks the magic number")
	}
	version := binary.LittleEndian.Uint16(p[4:])
	if version != ^binary.LittleEndian.Uint16(p[6:]) {
		return nil, f.Damaged(place, "its version is garbled")
	}
	if version > f.Version {
		return nil, fault.Invalid.Errorf("%s %s has format version %d, and this Weir reads up to %d; run the newer Weir that wrote it",
			f.Name, place, version, f.Version)
	}
	return p[HeaderSize:], nil
}

// Seal returns the header, the body and the checksum of both: a whole small file.
func (f Format) Seal(body []byte) []byte {
	sealed := f.AppendHeader(make([]byte, 0, HeaderSize+len(body)+ChecksumSize))
	return AppendChecksum(append(sealed, body...), 0)
}

// Unseal checks what Seal returned and gives back the body.
func (f Format) Unseal(p []byte, place string) ([]byte, error) {
	if _, err := f.CheckHeader(p, place); err != nil {
		return nil, err
	}
	checked, ok := CutChecksum(p)
	if !ok || len(checked) < HeaderSize {
		return nil, f.Damaged(place, "its checksum is wrong")
	}
	return checked[HeaderSize:], nil
}

// Damaged returns the fault.Damaged that names a file of this format and says what is wrong with it.
func (f Format) Damaged(place, reason string) error {
	return fault.Damaged.Errorf("%s %s is damaged: %s; restore it from a backup", f.Name, place, reason)
}

// AppendChecksum appends the checksum of dst[from:], little-endian.
func AppendChecksum(dst []byte, from int) []byte {
	return binary.LittleEndian.AppendUint32(dst, Checksum(dst[from:]))
}

// CutChecksum undoes AppendChecksum, and reports whether the checksum is right.
func CutChecksum(p []byte) ([]byte, bool) {
	end := len(p) - ChecksumSize
	if end < 0 || Checksum(p[:end]) != binary.LittleEndian.Uint32(p[end:]) {
		return nil, false
	}
	return p[:end], true
}
