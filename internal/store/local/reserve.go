package local

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/store"
)

// reserve holds room back in a ballast file. When the disk fills, essential writes shrink the ballast a step at
// a time, so that another program cannot take it all, and ordinary ones are refused until it is whole again.
type reserve struct {
	fs        store.FS
	dir, path string
	size      int64
	options   Options
	short     atomic.Bool // the disk has filled, and the ballast may not be whole

	mu     sync.Mutex
	held   int64
	spares map[*spares]bool // files that are only kept for speed go before the ballast does
	alarm
}

const reserveSteps = 16

// openReserve cannot fail: on a disk with no room for the ballast, the store starts out refusing ordinary writes.
func openReserve(fsys store.FS, dir string, options Options) *reserve {
	r := &reserve{fs: fsys, dir: dir, path: filepath.Join(dir, "reserve"), size: options.Reserve, options: options, spares: map[*spares]bool{}}
	if file, err := fsys.Open(r.path, store.ReadOnly); err == nil {
		r.held, _ = file.Size()
		_ = file.Close()
	}
	r.short.Store(true) // even if the size is right: a copy of the file, as from a backup, holds no room
	_ = r.admit(store.Essential)
	r.registerMetrics()
	return r
}

func (r *reserve) step() int64 { return wholeBlocks(r.size / reserveSteps) }

// admit refuses an ordinary write while the disk is full, and restores the ballast once there is room.
func (r *reserve) admit(need store.Need) error {
	if !r.short.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.refill(); need == store.Ordinary {
		return err
	}
	return nil
}

func (r *reserve) refill() error {
	if !r.short.Load() {
		return nil
	}
	r.discardSpares()
	space, err := r.fs.Space(r.dir)
	if err != nil {
		return classify(err)
	}
	if space.Total > 0 && space.Available < r.size-r.held+r.step() {
		return r.full()
	}
	if err := r.resize(r.size); store.IsNoSpace(err) {
		return r.full()
	} else if err != nil {
		return classify(err)
	}
	r.short.Store(false)
	return nil
}

// write calls try, which must be safe to repeat, and turns a lack of room into fault.Full or another attempt.
func (r *reserve) write(need store.Need, try func() error) error {
	return r.writeLeaving(0, need, try)
}

// writeLeaving is write, but does not shrink the ballast below a floor.
func (r *reserve) writeLeaving(floor int64, need store.Need, try func() error) error {
	err := try()
	if !store.IsNoSpace(err) {
		return err
	}
	r.mu.Lock() // held throughout, so that the ballast cannot grow back between attempts
	defer r.mu.Unlock()
	r.short.Store(true)
	for store.IsNoSpace(err) {
		if !r.makeRoom(need, floor) {
			return r.full()
		}
		err = try()
	}
	return err
}

// noteFull is write for a call that ran out of room and cannot be repeated.
func (r *reserve) noteFull(need store.Need, floor int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.short.Store(true)
	r.makeRoom(need, floor)
	return r.full()
}

func (r *reserve) makeRoom(need store.Need, floor int64) bool {
	if r.discardSpares() {
		return true
	}
	r.raiseAlarm()
	before := r.held
	if need == store.Essential && before > floor {
		_ = r.resize(max(before-r.step(), floor)) // the room is free even if the sync fails
	}
	return r.held < before
}

func (r *reserve) resize(size int64) error {
	file, err := r.fs.Open(r.path, store.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = r.fs.Create(r.path)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if size >= r.held {
		err = file.Allocate(size)
	} else {
		err = file.Truncate(size)
	}
	if err != nil {
		_ = file.Truncate(r.held) // a failed allocation may keep what it got
		return err
	}
	r.held = size
	return errors.Join(file.Sync(), r.fs.SyncDir(r.dir))
}

// hasRoomFor reports whether a write that is only for speed would leave the disk far from full.
func (r *reserve) hasRoomFor(size int64) bool {
	space, err := r.fs.Space(r.dir)
	return err == nil && !r.short.Load() && space.Available >= 4*size
}

func (r *reserve) discardSpares() (freed bool) {
	for s := range r.spares {
		freed = s.shrinkTo(0) || freed
	}
	return freed
}

func (r *reserve) track(s *spares) (untrack func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spares[s] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.spares, s)
	}
}

func (r *reserve) full() error {
	r.raiseAlarm()
	return fault.Full.Errorf("the disk that holds %s is full; free some room or delete data, and writes resume by themselves", r.dir)
}
