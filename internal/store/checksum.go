package store

import (
	"encoding/binary"
	"hash/crc32"
)

// Checksum returns the CRC32C of p. It is the checksum of every stored format.
func Checksum(p []byte) uint32 { return ExtendChecksum(0, p) }

// ExtendChecksum returns the checksum of the bytes that gave sum, followed by p.
func ExtendChecksum(sum uint32, p []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), p) // MakeTable builds this table once, at first use
}

// Sum returns the checksum of the frame's epoch, sequence, predecessor and data.
func (f *Frame) Sum() uint32 {
	var fields [20]byte
	binary.LittleEndian.PutUint64(fields[0:], f.Epoch)
	binary.LittleEndian.PutUint64(fields[8:], f.Sequence)
	binary.LittleEndian.PutUint32(fields[16:], f.Previous)
	return ExtendChecksum(Checksum(fields[:]), f.Data)
}
