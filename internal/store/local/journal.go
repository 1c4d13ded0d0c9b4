package local

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"weir/internal/fault"
	"weir/internal/store"
)

type journalConfig struct {
	dir          string
	fileSize     int64
	maxFrameSize int
	maxSpares    int
}

// journal is a chain of files that the head leads to, newest first. It keeps these invariants:
//
//   - An append starts on a new block, and only once the one before is synced. So only the last can be torn.
//   - After a crash or a failed write, no more is written to that file. So remnants never mix with new appends.
//   - A file joins the chain after its contents are synced, and is reused after a head without it is synced.
type journal struct {
	*disk
	journalConfig
	headFile *headFile
	spares   *spares
	idle     *time.Timer

	// writer is held for the whole of Append, Fence, Replay and close.
	writer      sync.Mutex
	epoch       uint64
	last        fileEnd
	next        uint64
	active      store.File // last's file, or nil if appends may not go there
	activeSize  int64
	prepared    bool // a spare has been asked for since the active file began
	descriptors []byte

	// chain is taken after writer. An append within a file does without it, and so never waits for Trim.
	chain  sync.Mutex
	head   head
	files  []fileHeader // oldest first
	fenced bool         // the fields agree with the disk; written under both locks, like closed
	closed bool
}

func openJournal(d *disk, config journalConfig, mustExist bool) (*journal, error) {
	path := filepath.Join(config.dir, "head")
	headFile, err := openHead(d, path)
	if errors.Is(err, fs.ErrNotExist) {
		if ids, _ := listFiles(d.fs, config.dir); mustExist || len(ids) > 0 {
			return nil, headFormat.Damaged(path, "it is missing")
		}
		if err = d.makeDir(config.dir, store.Essential); err != nil {
			return nil, err
		}
		if err = createHead(d, path); err != nil {
			return nil, err
		}
		headFile, err = openHead(d, path)
	} else if err == nil && !mustExist {
		if err = d.fs.SyncDir(config.dir); err != nil { // whoever made the head died before recording that
			err = errors.Join(err, headFile.file.Close())
		}
	}
	if err != nil {
		return nil, err
	}
	j := &journal{disk: d, journalConfig: config, headFile: headFile, spares: newSpares(d, config)}
	j.idle = time.AfterFunc(d.options.SettleAfter, j.settle)
	j.idle.Stop()
	return j, nil
}

func (j *journal) MaxFrameSize() int { return j.maxFrameSize }

func (j *journal) Append(_ context.Context, frames []store.Frame, need store.Need) error {
	j.writer.Lock()
	defer j.writer.Unlock()
	if err := j.checkAppend(frames); err != nil || len(frames) == 0 {
		return err
	}
	if err := j.reserve.admit(need); err != nil {
		return err
	}
	size := appendSize(frames)
	if j.active == nil || j.last.End+size > j.activeSize {
		j.chain.Lock()
		defer j.chain.Unlock()
		return j.roll(frames, need)
	}
	if err := j.write(j.active, nil, j.last, frames); err != nil {
		j.chain.Lock()
		defer j.chain.Unlock()
		return j.unsettle(err)
	}
	j.last.End += size
	j.next += uint64(len(frames))
	j.idle.Reset(j.options.SettleAfter)
	// Large appends gain little from a written file, and would have to share the disk with the zeros.
	if !j.prepared && j.last.End > j.activeSize/2 && size <= max(j.fileSize/64, store.BlockSize) {
		j.prepared = true
		j.spares.prepare()
	}
	return nil
}

func (j *journal) checkAppend(frames []store.Frame) error {
	if j.closed {
		return errClosed
	}
	if !j.fenced {
		return fault.Unavailable.Errorf("journal %s must be fenced and replayed before it takes an append", j.dir)
	}
	for i := range frames {
		switch frame, want := &frames[i], j.next+uint64(i); {
		case frame.Epoch != j.epoch:
			return j.fencedOff(frame.Epoch, j.epoch)
		case frame.Sequence != want:
			return fault.Conflict.Errorf("journal %s was given frame %d where %d comes next", j.dir, frame.Sequence, want)
		case len(frame.Data) > j.maxFrameSize:
			return fault.TooLarge.Errorf("a frame of %d bytes is past the journal's limit of %d", len(frame.Data), j.maxFrameSize)
		}
	}
	return nil
}

func (j *journal) fencedOff(epoch, owner uint64) error {
	return fault.Conflict.Errorf("journal %s belongs to epoch %d, not %d", j.dir, owner, epoch)
}

// write writes and syncs an append at the end of a file, after the file's header if it is the first.
func (j *journal) write(file store.File, header *fileHeader, at fileEnd, frames []store.Frame) error {
	// The room is set aside, but a file system that copies on write can run out all the same.
	w := j.newDirectWriter(at.End, func(p []byte, offset int64) error { return j.writeAt(file, p, offset, store.Essential) })
	defer w.release()
	if header != nil {
		w.offset = 0
		_, _ = w.Write(sealFields(journalFormat, header)) // flush reports errors
		w.pad()
	}
	j.descriptors = appendDescriptors(j.descriptors[:0], at.Stamp, at.End, frames)
	_, _ = w.Write(j.descriptors)
	for i := range frames {
		_, _ = w.Write(frames[i].Data)
	}
	if err := w.flush(); err != nil {
		return err
	}
	return file.Sync()
}

// unsettle refuses further appends after one of unknown outcome.
func (j *journal) unsettle(cause error) error {
	j.fenced = false
	j.closeActive()
	if errors.Is(cause, fault.Full) { // that kind would promise that nothing was written
		return fault.Unavailable.Errorf("writing journal %s: %s", j.dir, cause.Error())
	}
	return fault.Unavailable.Errorf("writing journal %s: %w", j.dir, cause)
}

func (j *journal) closeActive() {
	if j.active != nil {
		_ = j.active.Close() // all that counts has been synced
		j.active = nil
	}
}

// roll puts an append at the start of another file and adds that to the chain.
func (j *journal) roll(frames []store.Frame, need store.Need) error {
	end := store.BlockSize + appendSize(frames)
	id, size, err := j.obtainFile(end, need)
	if err != nil {
		return classify(err)
	}
	j.closeActive()
	if j.active, err = j.fs.Open(filePath(j.dir, id), store.Direct); err != nil {
		return j.unsettle(err)
	}
	header := fileHeader{ID: id, Stamp: rand.Uint64(), Size: size, First: j.next, Previous: j.last}
	if err := j.write(j.active, &header, fileEnd{ID: id, Stamp: header.Stamp, End: store.BlockSize}, frames); err != nil {
		return j.unsettle(err)
	}
	h := j.head
	h.Last, h.Next = fileEnd{ID: id, Stamp: header.Stamp, End: end}, j.next+uint64(len(frames))
	if h.First == 0 {
		h.First = id
	}
	if err := j.writeHead(h); err != nil {
		return j.unsettle(err)
	}
	j.files = append(j.files, header)
	j.last, j.next, j.activeSize, j.prepared = h.Last, h.Next, size, false
	return nil
}

// obtainFile returns a spare, or else a new file. That is small until the journal has shown that it fills its files,
// and when the disk is nearly full.
func (j *journal) obtainFile(least int64, need store.Need) (id uint64, size int64, err error) {
	if least <= j.fileSize {
		if id, ok := j.spares.take(); ok {
			return id, j.fileSize, nil
		}
	}
	id, size = j.spares.newID(), max(least, wholeBlocks(j.fileSize/16))
	if j.active != nil && j.reserve.hasRoomFor(j.fileSize) {
		size = max(size, j.fileSize)
	}
	return id, size, j.reserve.write(need, func() error { return j.spares.create(id, size) })
}

func (j *journal) writeHead(h head) error {
	if err := j.headFile.write(h); err != nil {
		return err
	}
	j.head = h
	return nil
}

// settle records the end of an idle journal in its head.
func (j *journal) settle() {
	j.writer.Lock()
	j.chain.Lock()
	defer j.chain.Unlock()
	h := j.head
	h.Last, h.Next = j.last, j.next
	j.writer.Unlock()
	if j.fenced && h != j.head {
		_ = j.writeHead(h) // the old head and the new are both true
	}
}

func (j *journal) Trim(_ context.Context, before uint64) error {
	j.chain.Lock()
	defer j.chain.Unlock()
	if j.closed {
		return errClosed
	}
	count := 0
	for j.fenced && count+1 < len(j.files) && j.files[count+1].First <= before {
		count++
	}
	if count == 0 {
		return nil
	}
	h := j.head
	h.First = j.files[count].ID
	if err := j.writeHead(h); err != nil {
		return classify(err)
	}
	for _, file := range j.files[:count] {
		j.spares.put(file.ID, file.Size)
	}
	j.files = j.files[count:]
	return nil
}

// extent returns the first sequence that a fenced journal still has, and the room that its files take.
func (j *journal) extent() (first uint64, size int64) {
	j.chain.Lock()
	defer j.chain.Unlock()
	if len(j.files) == 0 {
		return j.head.Next, 0
	}
	for _, file := range j.files {
		size += file.Size
	}
	return j.files[0].First, size
}

func (j *journal) close() (err error) {
	j.writer.Lock()
	defer j.writer.Unlock()
	j.chain.Lock()
	defer j.chain.Unlock()
	j.idle.Stop()
	if j.fenced && j.active != nil {
		h := j.head
		h.Last, h.Next, h.Closed = j.last, j.next, true
		err = j.writeHead(h)
	}
	j.fenced, j.closed = false, true
	j.closeActive()
	j.spares.close()
	return classify(errors.Join(err, j.headFile.file.Close()))
}
