package state

import (
	"context"
	"errors"
	"fmt"

	"weir/internal/fault"
	"weir/internal/store"
)

var runFormat = store.Format{Name: "state run", Magic: "WRUN", Version: 1}

const footerSize = 2*handleSize + 1 + 8 + store.ChecksumSize

// Storage is where runs are kept and cached.
type Storage struct {
	Blobs     store.Blobs
	Cache     *Cache
	BlockSize int // of the runs that it writes, before compression
}

// Run is an immutable, sorted file of state: a tree of blocks. Only its deleted prefixes are held in memory.
type Run struct {
	Name string
	Size int64

	storage  *Storage
	top      handle
	height   int   // the number of index blocks between the footer and a data block
	hides    int64 // about how many bytes of older runs its prefixes delete
	prefixes prefixSet
}

// Open reads the ends of a run.
func (st *Storage) Open(ctx context.Context, name string, size int64) (*Run, error) {
	r := &Run{Name: name, Size: size, storage: st}
	header, err := r.read(ctx, handle{0, store.HeaderSize})
	if err != nil {
		return nil, err
	}
	if _, err := runFormat.CheckHeader(header, st.Blobs.Locate(name)); err != nil {
		return nil, err
	}
	footer, err := r.read(ctx, handle{size - footerSize, footerSize})
	if err != nil {
		return nil, err
	}
	footer, ok := store.CutChecksum(footer)
	if !ok {
		return nil, r.damaged("its footer fails its checksum")
	}
	d := store.NewDecoder(footer)
	r.top, r.height, r.hides = decodeHandle(d), int(d.Uint8()), int64(d.Uint64())
	if err := r.loadPrefixes(ctx, decodeHandle(d)); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Run) loadPrefixes(ctx context.Context, h handle) error {
	stored, err := r.read(ctx, h)
	if err != nil {
		return err
	}
	stored, ok := store.CutChecksum(stored)
	d := store.NewDecoder(stored)
	for d.Len() > 0 {
		r.prefixes.add(d.Text())
	}
	if !ok || d.Err() != nil {
		return r.damaged("its list of deleted prefixes fails its checks")
	}
	return nil
}

func (r *Run) damaged(reason string) error {
	return runFormat.Damaged(r.storage.Blobs.Locate(r.Name), reason)
}

func (r *Run) read(ctx context.Context, h handle) ([]byte, error) {
	if h.offset < 0 || h.offset > r.Size-int64(h.size) {
		return nil, r.damaged("it points outside itself")
	}
	p := make([]byte, h.size)
	err := r.storage.Blobs.ReadAt(ctx, r.Name, p, h.offset)
	if errors.Is(err, fault.NotFound) {
		return nil, r.damaged("it is missing")
	}
	return p, err
}

func (r *Run) block(ctx context.Context, h handle, keep bool) (*block, error) {
	key := blockKey{r, h.offset}
	if b := r.storage.Cache.get(key); b != nil {
		return b, nil
	}
	stored, err := r.read(ctx, h)
	if err != nil {
		return nil, err
	}
	b, ok := decodeBlock(stored)
	if !ok {
		return nil, r.damaged(fmt.Sprintf("the block at byte %d fails its checks", h.offset))
	}
	if keep {
		r.storage.Cache.put(key, b)
	}
	return b, nil
}

func (b *block) child(i int) handle {
	_, value := b.item(i)
	return decodeHandle(store.NewDecoder(value))
}

// find returns the data block that would hold key. It fails to if key is above all that the run has.
func (r *Run) find(ctx context.Context, key string) (h handle, found bool, err error) {
	h = r.top
	for range r.height {
		index, err := r.block(ctx, h, true)
		if err != nil {
			return h, false, err
		}
		i := index.search(key)
		if i == len(index.starts) {
			return h, false, nil
		}
		h = index.child(i)
	}
	return h, true, nil
}

// get is as Memtable.Get.
func (r *Run) get(ctx context.Context, key string) (value []byte, known bool, err error) {
	h, found, err := r.find(ctx, key)
	if found {
		b, err := r.block(ctx, h, true)
		if err != nil {
			return nil, false, err
		}
		if i := b.search(key); i < len(b.starts) {
			if at, value := b.item(i); string(at) == key {
				return value, true, nil
			}
		}
	}
	_, known = r.prefixes.covering(key)
	return nil, known, err
}

// span returns about how many bytes the keys under a prefix take.
func (r *Run) span(ctx context.Context, prefix string) int64 {
	first, found, _ := r.find(ctx, prefix) // an estimate: whoever needs an unreadable block reports it
	if !found {
		return 0
	}
	if key, ok := after(prefix); ok {
		if last, found, _ := r.find(ctx, key); found {
			return last.offset - first.offset
		}
	}
	return r.Size - first.offset
}

// runCursor is a path from the top block of a run to an item.
type runCursor struct {
	run        *Run
	keepBlocks bool
	path       []step
}

type step struct {
	block *block
	index int
}

func (c *runCursor) seek(ctx context.Context, key string) (item, error) {
	c.path = c.path[:0]
	return c.descend(ctx, c.run.top, key)
}

func (c *runCursor) next(ctx context.Context) (item, error) {
	for ; len(c.path) > 0; c.path = c.path[:len(c.path)-1] {
		last := &c.path[len(c.path)-1]
		if last.index++; last.index >= len(last.block.starts) {
			continue
		}
		if len(c.path) > c.run.height {
			return last.item(), nil
		}
		return c.descend(ctx, last.block.child(last.index), "")
	}
	return item{}, nil
}

// descend extends the path from a block down to its first item that is not below key.
func (c *runCursor) descend(ctx context.Context, h handle, key string) (item, error) {
	for {
		b, err := c.run.block(ctx, h, c.keepBlocks)
		if err != nil {
			return item{}, err
		}
		at := step{b, b.search(key)}
		if at.index == len(b.starts) {
			return item{}, nil
		}
		if c.path = append(c.path, at); len(c.path) > c.run.height {
			return at.item(), nil
		}
		h = b.child(at.index)
	}
}

func (s step) item() item {
	key, value := s.block.item(s.index)
	return item{key: string(key), value: value, valid: true}
}
