package local

import (
	"errors"
	"slices"
	"sync"
	"time"

	"weir/internal/store"
)

// spares is a journal's stock of full-sized files whose blocks have been written before.
// A sync there has no metadata to write, which halves the time of a small append.
type spares struct {
	*disk
	journalConfig
	untrack   func()
	preparing sync.WaitGroup

	mu     sync.Mutex // never held while calling the reserve, which takes it
	ids    []uint64
	lastID uint64
	busy   bool
	shrink *time.Timer
}

func newSpares(d *disk, config journalConfig) *spares {
	s := &spares{disk: d, journalConfig: config}
	s.shrink = time.AfterFunc(d.options.ShrinkAfter, func() { s.shrinkTo(1) })
	s.shrink.Stop()
	s.untrack = d.reserve.track(s)
	return s
}

// adopt takes as the stock the files that the durable head does not lead to.
func (s *spares) adopt(inUse []fileHeader) error {
	s.preparing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids = nil
	ids, err := listFiles(s.fs, s.dir)
	if err != nil {
		return err
	}
	for _, id := range ids {
		s.lastID = max(s.lastID, id)
		if !slices.ContainsFunc(inUse, func(h fileHeader) bool { return h.ID == id }) {
			s.keepOrRemove(id, s.sizeOf(id))
		}
	}
	return s.fs.SyncDir(s.dir) // an earlier process may have died just after creating one
}

func (s *spares) sizeOf(id uint64) int64 {
	file, err := s.fs.Open(filePath(s.dir, id), store.ReadOnly)
	if err != nil {
		return 0
	}
	defer file.Close()
	size, _ := file.Size() // a file of unknown size is not kept
	return size
}

// put takes a file that the journal no longer needs.
func (s *spares) put(id uint64, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepOrRemove(id, size)
}

func (s *spares) keepOrRemove(id uint64, size int64) {
	if size != s.fileSize || len(s.ids) >= s.maxSpares || s.reserve.short.Load() {
		s.remove(id)
		return
	}
	s.ids = append(s.ids, id)
	s.shrink.Reset(s.options.ShrinkAfter)
}

// remove ignores failure, since adopt finds the file again.
func (s *spares) remove(id uint64) { _ = s.fs.Remove(filePath(s.dir, id)) }

func (s *spares) take() (id uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ids) == 0 {
		return 0, false
	}
	id, s.ids = s.ids[0], s.ids[1:]
	return id, true
}

// shrinkTo removes all but some of the stock, and reports whether there was anything to remove.
func (s *spares) shrinkTo(keep int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ids) <= keep {
		return false
	}
	for _, id := range s.ids[keep:] {
		s.remove(id)
	}
	s.ids = s.ids[:keep]
	return true
}

func (s *spares) newID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return s.lastID
}

// create makes a file with its room set aside, or leaves none.
func (s *spares) create(id uint64, size int64) error {
	file, err := s.fs.Create(filePath(s.dir, id))
	if err != nil {
		return err
	}
	if err = file.Allocate(size); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err != nil {
		s.remove(id)
	}
	return err
}

// prepare starts writing a spare in the background, unless there is one.
func (s *spares) prepare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy || len(s.ids) > 0 || s.maxSpares == 0 {
		return
	}
	s.busy = true
	s.preparing.Go(func() {
		id := s.newID()
		made := s.reserve.hasRoomFor(s.fileSize) && s.create(id, s.fileSize) == nil
		written := made && s.writeZeros(id) == nil // on failure the journal goes on in a fresh file, only slower
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.busy = false; written {
			s.keepOrRemove(id, s.fileSize)
		} else if made {
			s.remove(id)
		}
	})
}

func (s *spares) writeZeros(id uint64) error {
	const piece = 256 << 10 // small enough that an append does not queue behind it for long
	file, err := s.fs.Open(filePath(s.dir, id), store.Direct)
	if err != nil {
		return err
	}
	defer file.Close()
	zeros := store.AlignedBuffer(int(min(piece, s.fileSize)))
	for offset := int64(0); offset < s.fileSize; offset += piece {
		if _, err := file.WriteAt(zeros[:min(piece, s.fileSize-offset)], offset); err != nil {
			return err
		}
	}
	return file.Sync()
}

// close leaves one spare for the next start.
func (s *spares) close() {
	s.preparing.Wait()
	s.untrack()
	s.shrink.Stop()
	s.shrinkTo(1)
}
