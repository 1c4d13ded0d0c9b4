package message

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"weir/internal/fault"
)

// Pulsar's numbers for its compressions.
const (
	compressionNone = iota
	compressionLZ4
	compressionZlib
	compressionZstd
	compressionSnappy
)

var errWrongSize = errors.New("its size is not the one declared")

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxExpandedSize))
})

// expand returns an entry's payload, decompressed.
func (d *Decoder) expand(header *Header) ([]byte, error) {
	if header.compression == compressionNone {
		return header.payload, nil
	}
	if header.expandedSize > MaxExpandedSize {
		return nil, fault.TooLarge.Errorf("the message expands to %d bytes, over the limit of %d", header.expandedSize, MaxExpandedSize)
	}
	start, end := len(d.expanded), len(d.expanded)+int(header.expandedSize)
	d.expanded = slices.Grow(d.expanded, max(end-start, 1)) // LZ4's assembly crashes on a nil destination
	payload := d.expanded[start:end:end]
	if err := decompress(payload, header.payload, header.compression); err != nil {
		return nil, fault.Invalid.Errorf("the message cannot be decompressed: %w", err)
	}
	d.expanded = d.expanded[:end]
	return payload, nil
}

// decompress fills dst exactly, and never writes or allocates past it.
func decompress(dst, src []byte, compression uint64) (err error) {
	var size int
	switch compression {
	case compressionLZ4:
		size, err = lz4.UncompressBlock(src, dst)
	case compressionZlib:
		size, err = inflate(dst, src)
	case compressionZstd:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			var out []byte
			out, err = decoder.DecodeAll(src, dst[:0])
			size = copy(dst, out)
		}
	case compressionSnappy:
		if size, err = s2.DecodedLen(src); err == nil && size == len(dst) {
			_, err = s2.Decode(dst, src)
		}
	default:
		err = fmt.Errorf("compression %d is unknown", compression)
	}
	if err == nil && size != len(dst) {
		return errWrongSize
	}
	return err
}

func inflate(dst, src []byte) (int, error) {
	reader, err := zlib.NewReader(bytes.NewReader(src))
	if err != nil {
		return 0, err
	}
	size, err := io.ReadFull(reader, dst)
	if err != nil {
		return 0, err
	}
	// Java's client flushes its stream without ending it, so only surplus bytes are an error here.
	surplus, _ := reader.Read(make([]byte, 1))
	return size + surplus, nil
}
