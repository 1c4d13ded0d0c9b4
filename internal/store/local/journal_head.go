package local

import (
	"encoding/binary"
	"errors"
	"io/fs"

	"weir/internal/fault"
	"weir/internal/store"
)

var headFormat = store.Format{Name: "journal head", Magic: "WJHD", Version: 1}

// head says which files make up a journal and how far it is known to be durable. Its fields are stored in this order.
type head struct {
	Generation uint64 // the copy with the greater one counts
	Epoch      uint64
	First      uint64 // the id of the oldest file, or 0 if there is none
	Last       fileEnd
	Next       uint64 // the sequence that follows Last.End
	Closed     bool   // nothing was written past Last.End
}

// fileEnd names one use of a file, and an offset in it before which all is durable.
type fileEnd struct {
	ID, Stamp uint64
	End       int64
}

// headFile keeps two copies of the head, a block apart, and rewrites them in turn. That needs no room and no change
// to a directory, a torn write leaves the other copy, and so does damage to either.
type headFile struct {
	*disk
	path       string
	file       store.File
	block      []byte
	generation uint64
	older      int64 // the copy to write first
}

// sealFields and unsealFields store a struct of fixed size as a small file's body.
func sealFields(format store.Format, fields any) []byte {
	body, err := binary.Append(nil, binary.LittleEndian, fields)
	if err != nil {
		panic(err) // the type has no fixed size
	}
	return format.Seal(body)
}

func unsealFields(format store.Format, p []byte, path string, fields any) error {
	body, err := format.Unseal(p[:min(len(p), store.HeaderSize+binary.Size(fields)+store.ChecksumSize)], path)
	if err != nil {
		return err
	}
	if _, err := binary.Decode(body, binary.LittleEndian, fields); err != nil {
		return format.Damaged(path, "it is cut short")
	}
	return nil
}

func createHead(d *disk, path string) error {
	sealed := sealFields(headFormat, head{Next: 1, Closed: true})
	both := make([]byte, 2*store.BlockSize)
	copy(both, sealed)
	copy(both[store.BlockSize:], sealed)
	return d.reserve.write(store.Essential, func() error { return store.WriteFileAtomic(d.fs, path, both) })
}

func openHead(d *disk, path string) (*headFile, error) {
	file, err := d.fs.Open(path, store.Direct)
	if err != nil {
		return nil, err
	}
	return &headFile{disk: d, path: path, file: file, block: store.AlignedBuffer(store.BlockSize)}, nil
}

func (f *headFile) read() (head, error) {
	both, err := store.ReadFile(f.fs, f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return head{}, headFormat.Damaged(f.path, "it is missing")
	}
	if err != nil {
		return head{}, err
	}
	newest, index, err := decodeHead(both, f.path)
	if other := both[min(len(both), int(1-index)*store.BlockSize):]; err == nil && unsealFields(headFormat, other, f.path, &head{}) != nil {
		f.options.Logger.Warn("one of the two copies in a journal's head is damaged; the other is used", "path", f.path)
	}
	f.generation, f.older = max(f.generation, newest.Generation), 1-index
	return newest, err
}

// decodeHead returns the newest sound copy and its index.
func decodeHead(both []byte, path string) (head, int64, error) {
	var first, second head
	firstErr := unsealFields(headFormat, both, path, &first)
	secondErr := unsealFields(headFormat, both[min(len(both), store.BlockSize):], path, &second)
	switch {
	case errors.Is(firstErr, fault.Invalid):
		return head{}, 0, firstErr
	case errors.Is(secondErr, fault.Invalid):
		return head{}, 0, secondErr
	case secondErr == nil && (firstErr != nil || second.Generation > first.Generation):
		return second, 1, secondErr
	default:
		return first, 0, firstErr
	}
}

func (f *headFile) write(h head) error {
	f.generation++
	h.Generation = f.generation
	copy(f.block, sealFields(headFormat, h))
	for range 2 {
		if err := f.writeAt(f.file, f.block, f.older*store.BlockSize, store.Essential); err != nil {
			return err
		}
		if err := f.file.Sync(); err != nil {
			return err
		}
		f.older = 1 - f.older
	}
	return nil
}
