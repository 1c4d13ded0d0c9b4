package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"weir/internal/fault"
	"weir/internal/store"
)

// survey is what reading a journal finds, short of checking the appends that its head vouches for.
type survey struct {
	head  head
	files []fileHeader // oldest first
	// last and next mark the end of the appends that are known to be durable.
	last fileEnd
	next uint64
	// doubtful is a whole append after that. It may have been read from a page cache that the disk lags.
	doubtful []store.Frame
	torn     int64 // the offset in last's file of an append that was begun but is not whole, or 0
}

func (j *journal) survey() (*survey, error) {
	h, err := j.headFile.read()
	if err != nil {
		return nil, err
	}
	s := &survey{head: h, last: h.Last, next: h.Next}
	seen := map[uint64]bool{}
	for want := h.Last; h.First != 0 && !seen[h.First]; {
		if seen[want.ID] {
			return nil, headFormat.Damaged(j.headFile.path, "its files form a loop")
		}
		seen[want.ID] = true
		r, err := openFileReader(j.fs, j.dir, want)
		if err != nil {
			return nil, err
		}
		if want == h.Last && !h.Closed {
			err = s.findEnd(r)
		}
		if r.close(); err != nil {
			return nil, err
		}
		s.files, want = append(s.files, r.fileHeader), r.Previous
	}
	slices.Reverse(s.files)
	return s, nil
}

// findEnd reads what was appended to the newest file since the head was written.
func (s *survey) findEnd(r *fileReader) error {
	for r.seek(s.last.End, s.next); ; {
		offset, next := r.offset, r.next
		var frames []store.Frame
		err := r.readAppend(0, func(frame store.Frame) error {
			frame.Data = bytes.Clone(frame.Data)
			frames = append(frames, frame)
			return nil
		})
		if errors.Is(err, errBadAppend) {
			if r.begun {
				s.torn = offset
			}
			return r.checkTorn()
		}
		if err != nil {
			return err
		}
		s.last.End, s.next, s.doubtful = offset, next, frames
	}
}

func (j *journal) Fence(_ context.Context, epoch uint64) error {
	j.writer.Lock()
	defer j.writer.Unlock()
	j.chain.Lock()
	defer j.chain.Unlock()
	if j.closed {
		return errClosed
	}
	if j.fenced && epoch < j.epoch {
		return j.fencedOff(epoch, j.epoch)
	}
	j.fenced = false
	j.closeActive()
	if err := j.recover(epoch); err != nil {
		j.closeActive()
		return classify(err)
	}
	j.fenced = true
	return nil
}

func (j *journal) recover(epoch uint64) error {
	s, err := j.survey()
	if err != nil {
		return err
	}
	if epoch < s.head.Epoch {
		return j.fencedOff(epoch, s.head.Epoch)
	}
	if s.torn > 0 {
		j.options.Logger.Warn("the journal's last append is not whole, as a crash during a write leaves it, and is left out",
			"path", filePath(j.dir, s.last.ID), "offset", s.torn)
	}
	// The head itself may be only in the page cache, so it is written before any file is reused.
	if err := j.writeHead(head{Epoch: epoch, First: s.head.First, Last: s.last, Next: s.next}); err != nil {
		return err
	}
	j.epoch, j.files, j.last, j.next = epoch, s.files, s.last, s.next
	if err := j.spares.adopt(j.files); err != nil {
		return err
	}
	switch {
	case s.doubtful != nil:
		return j.secure(s.doubtful)
	case s.head.Closed && len(j.files) > 0:
		j.activeSize, j.prepared = j.files[len(j.files)-1].Size, false
		j.active, err = j.fs.Open(filePath(j.dir, j.last.ID), store.Direct)
	}
	return err
}

// secure makes the doubtful append durable. A sync would not do, since after a failed one the cache counts as clean.
// It may have been acknowledged, so it is copied to another file and its own sectors are left alone,
// unless not even the reserve has room.
func (j *journal) secure(frames []store.Frame) error {
	if err := j.roll(frames, store.Essential); !errors.Is(err, fault.Full) {
		return err
	}
	file, err := j.fs.Open(filePath(j.dir, j.last.ID), store.Direct)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := j.write(file, nil, j.last, frames); err != nil {
		return err
	}
	j.last.End += appendSize(frames)
	j.next += uint64(len(frames))
	h := j.head
	h.Last, h.Next = j.last, j.next
	return j.writeHead(h)
}

func (j *journal) Replay(ctx context.Context, from uint64, yield func(store.Frame) error) error {
	j.writer.Lock()
	defer j.writer.Unlock()
	s, err := j.current()
	if err != nil {
		return classify(err)
	}
	from = max(from, 1)
	first, next := s.next, s.next+uint64(len(s.doubtful))
	if len(s.files) > 0 {
		first = s.files[0].First
	}
	if from < first || from > next {
		return fault.Damaged.Errorf("journal %s is damaged: frame %d is needed next, but it holds frames %d to %d; restore the data directory from a backup",
			j.dir, from, first, next-1)
	}
	for i := range s.files {
		end, next := s.last, s.next
		if i+1 < len(s.files) {
			end, next = s.files[i+1].Previous, s.files[i+1].First
		}
		if next <= from {
			continue
		}
		if err := j.replayFile(ctx, end, from, next, yield); err != nil {
			return err
		}
	}
	for _, frame := range s.doubtful[max(from, s.next)-s.next:] {
		if err := yield(frame); err != nil {
			return err
		}
	}
	return nil
}

// current describes the journal without changing it.
func (j *journal) current() (*survey, error) {
	j.chain.Lock()
	defer j.chain.Unlock()
	switch {
	case j.closed:
		return nil, errClosed
	case j.fenced:
		return &survey{files: j.files, last: j.last, next: j.next}, nil
	default:
		return j.survey()
	}
}

// replayFile yields a file's frames, all of which are durable. An error of yield's own is returned as it is.
func (j *journal) replayFile(ctx context.Context, end fileEnd, from, next uint64, yield func(store.Frame) error) error {
	r, err := openFileReader(j.fs, j.dir, end)
	if err != nil {
		return classify(err)
	}
	defer r.close()
	var stopped error
	for r.seek(store.BlockSize, r.First); r.offset < end.End; {
		err := r.readAppend(from, func(frame store.Frame) error {
			if stopped = ctx.Err(); stopped == nil {
				stopped = yield(frame)
			}
			return stopped
		})
		switch {
		case stopped != nil:
			return stopped
		case errors.Is(err, errBadAppend):
			return r.damaged(r.offset, "an append that was synced fails its checks")
		case err != nil:
			return classify(err)
		}
	}
	if r.next != next {
		return r.damaged(r.offset, fmt.Sprintf("the frames end with %d, not %d", r.next-1, next-1))
	}
	return nil
}
