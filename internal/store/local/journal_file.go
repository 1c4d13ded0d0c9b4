package local

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"weir/internal/store"
)

var journalFormat = store.Format{Name: "journal file", Magic: "WJNL", Version: 1}

// fileHeader fills a journal file's first block. Its fields are stored in this order.
type fileHeader struct {
	ID       uint64
	Stamp    uint64 // random, and new at each use: it tells this use's appends from stale ones and from payloads
	Size     int64
	First    uint64 // the sequence of the first frame
	Previous fileEnd
}

// An append is a mark (stamp and offset), a count, a descriptor for each frame, a checksum, the data and padding.
const (
	markSize       = 16
	prefixSize     = markSize + 4
	descriptorSize = 28
	fileSuffix     = ".wal"
)

func filePath(dir string, id uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%08d%s", id, fileSuffix))
}

// listFiles returns the ids of the journal files in a directory, whether in use or spare.
func listFiles(fsys store.FS, dir string) (ids []uint64, err error) {
	entries, err := fsys.List(dir)
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name, fileSuffix)
		if id, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func appendMark(dst []byte, stamp uint64, offset int64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, stamp), uint64(offset))
}

// appendDescriptors encodes all of an append that precedes the data.
func appendDescriptors(dst []byte, stamp uint64, offset int64, frames []store.Frame) []byte {
	start := len(dst)
	dst = binary.LittleEndian.AppendUint32(appendMark(dst, stamp, offset), uint32(len(frames)))
	for i := range frames {
		frame := &frames[i]
		dst = binary.LittleEndian.AppendUint64(dst, frame.Epoch)
		dst = binary.LittleEndian.AppendUint64(dst, frame.Sequence)
		dst = binary.LittleEndian.AppendUint32(dst, frame.Previous)
		dst = binary.LittleEndian.AppendUint32(dst, frame.Checksum)
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(frame.Data)))
	}
	return store.AppendChecksum(dst, start)
}

// appendSize returns the room that an append takes.
func appendSize(frames []store.Frame) int64 {
	size := int64(prefixSize + store.ChecksumSize)
	for i := range frames {
		size += descriptorSize + int64(len(frames[i].Data))
	}
	return wholeBlocks(size)
}

// errBadAppend says that what lies at an offset is not a whole append. The caller knows whether that is damage.
var errBadAppend = errors.New("no whole append")

// fileReader reads one journal file's appends in order.
type fileReader struct {
	fileHeader
	path   string
	file   store.File
	in     *bufio.Reader
	offset int64  // of the next append
	next   uint64 // the sequence that it must start with
	begun  bool   // the append that was read last has its mark, so it is no leftover of an earlier use

	descriptors, data []byte
}

// openFileReader opens the use of a file that want names, and checks that the file is all there.
func openFileReader(fsys store.FS, dir string, want fileEnd) (*fileReader, error) {
	r := &fileReader{path: filePath(dir, want.ID)}
	var err error
	if r.file, err = fsys.Open(r.path, store.ReadOnly); errors.Is(err, fs.ErrNotExist) {
		return nil, journalFormat.Damaged(r.path, "it is missing")
	} else if err != nil {
		return nil, err
	}
	if err := r.readHeader(want); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *fileReader) readHeader(want fileEnd) error {
	size, err := r.file.Size()
	if err != nil {
		return err
	}
	block := make([]byte, min(size, store.BlockSize))
	if n, err := r.file.ReadAt(block, 0); n < len(block) {
		return err
	}
	if err := unsealFields(journalFormat, block, r.path, &r.fileHeader); err != nil {
		return err
	}
	switch {
	case r.ID != want.ID || r.Stamp != want.Stamp:
		return r.damaged(0, "the header belongs to another file or an earlier time")
	case size < r.Size:
		return r.damaged(size, fmt.Sprintf("the file ends, but had %d bytes", r.Size))
	case want.End < store.BlockSize || want.End > r.Size || want.End%store.BlockSize != 0:
		return r.damaged(want.End, "the file is said to end, but cannot")
	}
	return nil
}

func (r *fileReader) close() { _ = r.file.Close() } // it was only read

func (r *fileReader) damaged(offset int64, reason string) error {
	return journalFormat.Damaged(r.path, fmt.Sprintf("at offset %d, %s", offset, reason))
}

func (r *fileReader) seek(offset int64, next uint64) {
	const readAhead = 128 << 10
	rest := r.Size - offset
	r.offset, r.next = offset, next
	r.in = bufio.NewReaderSize(io.NewSectionReader(r.file, offset, rest), int(min(rest, readAhead)))
}

// read appends the next n bytes to dst.
func (r *fileReader) read(dst []byte, n int64) ([]byte, error) {
	if n > r.Size-r.offset {
		return dst, errBadAppend
	}
	start := len(dst)
	dst = slices.Grow(dst, int(n))[:start+int(n)]
	_, err := io.ReadFull(r.in, dst[start:])
	return dst, shortIsBad(err)
}

func shortIsBad(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errBadAppend
	}
	return err
}

func (r *fileReader) hasMark(p []byte, offset int64) bool {
	var mark [markSize]byte
	return slices.Equal(p[:markSize], appendMark(mark[:0], r.Stamp, offset))
}

func (r *fileReader) readDescriptors() (*store.Decoder, error) {
	var err error
	r.begun = false
	if r.descriptors, err = r.read(r.descriptors[:0], prefixSize); err != nil {
		return nil, err
	}
	count := int64(binary.LittleEndian.Uint32(r.descriptors[markSize:]))
	if r.begun = r.hasMark(r.descriptors, r.offset); !r.begun || count == 0 {
		return nil, errBadAppend
	}
	if r.descriptors, err = r.read(r.descriptors, count*descriptorSize+store.ChecksumSize); err != nil {
		return nil, err
	}
	checked, ok := store.CutChecksum(r.descriptors)
	if !ok {
		return nil, errBadAppend
	}
	return store.NewDecoder(checked[prefixSize:]), nil
}

// readAppend checks and yields the next append's frames from a sequence on. It moves on only if all are sound.
func (r *fileReader) readAppend(from uint64, yield func(store.Frame) error) error {
	fields, err := r.readDescriptors()
	if err != nil {
		return err
	}
	size, next := int64(len(r.descriptors)), r.next
	for ; fields.Len() > 0; next++ {
		frame := store.Frame{Epoch: fields.Uint64(), Sequence: fields.Uint64(), Previous: fields.Uint32(), Checksum: fields.Uint32()}
		length := int64(fields.Uint32())
		if r.data, err = r.read(r.data[:0], length); err != nil {
			return err
		}
		size, frame.Data = size+length, r.data
		if frame.Sequence != next || next >= from && frame.Sum() != frame.Checksum {
			return errBadAppend
		}
		if next >= from {
			if err := yield(frame); err != nil {
				return err
			}
		}
	}
	if _, err := r.in.Discard(int(wholeBlocks(size) - size)); err != nil {
		return shortIsBad(err)
	}
	r.offset, r.next = r.offset+wholeBlocks(size), next
	return nil
}

// checkTorn makes sure that a bad append was the last. Another is only ever written once it has been synced.
func (r *fileReader) checkTorn() error {
	bad := r.offset
	if bad >= r.Size {
		return nil
	}
	r.seek(bad+store.BlockSize, r.next)
	for offset := r.offset; offset+store.BlockSize <= r.Size; offset += store.BlockSize {
		block, err := r.in.Peek(store.BlockSize)
		if err != nil {
			return err
		}
		if r.hasMark(block, offset) {
			return r.damaged(bad, "an append fails its checks, and later ones follow it")
		}
		_, _ = r.in.Discard(store.BlockSize) // it is buffered
	}
	return nil
}
