package storetest

import (
	"bytes"
	"errors"
	"math/rand/v2"

	"weir/internal/fault"
	"weir/internal/store"
)

// NextFrames returns frames of the given sizes that follow those written. Their data depends on epoch and sequence.
func NextFrames(written []store.Frame, epoch uint64, sizes ...int) []store.Frame {
	var last store.Frame
	if len(written) > 0 {
		last = written[len(written)-1]
	}
	frames := make([]store.Frame, len(sizes))
	for i, size := range sizes {
		last = store.Frame{Epoch: epoch, Sequence: last.Sequence + 1, Previous: last.Checksum}
		last.Data = RandomBytes(epoch<<32+last.Sequence, size)
		last.Checksum = last.Sum()
		frames[i] = last
	}
	return frames
}

// RandomBytes returns seeded noise.
func RandomBytes(seed uint64, size int) []byte {
	data, source := make([]byte, size), rand.NewPCG(seed, 0)
	var word uint64
	for i := range data {
		if word >>= 8; i%8 == 0 {
			word = source.Uint64()
		}
		data[i] = byte(word)
	}
	return data
}

// SameFrame reports whether two frames are alike in every field.
func SameFrame(a, b store.Frame) bool {
	return a.Epoch == b.Epoch && a.Sequence == b.Sequence && a.Previous == b.Previous && a.Checksum == b.Checksum && bytes.Equal(a.Data, b.Data)
}

// journalWriter uses a journal as a shard does, and remembers what it must hold.
type journalWriter struct {
	*subject
	journal store.Journal
	shard   string
	epoch   uint64
	written []store.Frame
}

func (s *subject) takeJournal(shard string, epoch uint64, written []store.Frame) *journalWriter {
	s.Helper()
	journal, err := s.stores.Journal(s.Context(), shard)
	s.must(err)
	w := &journalWriter{subject: s, journal: journal, shard: shard, epoch: epoch, written: written}
	w.fence()
	return w
}

func (w *journalWriter) fence() {
	w.Helper()
	w.must(w.persist(func() error { return w.journal.Fence(w.Context(), w.epoch) }))
}

func (w *journalWriter) restart() *journalWriter {
	w.Helper()
	w.must(w.journal.Close())
	w.reopen()
	return w.takeJournal(w.shard, w.epoch+1, w.written)
}

func (w *journalWriter) append(sizes ...int) {
	w.Helper()
	for attempt := 0; len(sizes) > 0; attempt++ {
		frames := NextFrames(w.written, w.epoch, sizes...)
		err := w.journal.Append(w.Context(), frames, store.Ordinary)
		for _, frame := range frames {
			clear(frame.Data) // the journal may not keep it
		}
		frames = NextFrames(w.written, w.epoch, sizes...)
		if errors.Is(err, fault.Unavailable) && attempt < patience {
			w.epoch++
			w.fence()
			frames, err = frames[:w.expect(frames[0].Sequence, frames)], nil
		}
		w.must(err)
		w.written, sizes = append(w.written, frames...), sizes[len(frames):]
	}
}

// expect checks that a replay yields a prefix of some frames, and returns its length.
func (w *journalWriter) expect(from uint64, frames []store.Frame) (count int) {
	w.Helper()
	w.must(w.journal.Replay(w.Context(), from, func(frame store.Frame) error {
		if count >= len(frames) || !SameFrame(frame, frames[count]) {
			w.Errorf("a replay from %d yields a frame %d that was not written there", from, frame.Sequence)
		}
		count++
		return nil
	}))
	return count
}

func (w *journalWriter) verify(from uint64) {
	w.Helper()
	if want := w.written[from-1:]; w.expect(from, want) != len(want) {
		w.Fatalf("a replay from %d does not yield %d frames", from, len(want))
	}
}

func journalContract() []contractCase {
	return []contractCase{
		{"replays from any sequence", journalReplays},
		{"a later epoch shuts out an earlier", journalFences},
		{"trimming keeps later frames", journalTrims},
		{"shards are apart", func(s *subject) {
			a, b := s.takeJournal("a", 7, nil), s.takeJournal("b", 1, nil)
			a.append(10, 20)
			b.append(30)
			a.verify(1)
			b.verify(1)
		}},
		{"a frame past the limit is refused", func(s *subject) {
			w := s.takeJournal("a", 1, nil)
			frames := NextFrames(nil, 1, w.journal.MaxFrameSize()+1)
			s.refused(fault.TooLarge, "append", func() error { return w.journal.Append(s.Context(), frames, store.Ordinary) })
			w.restart().verify(1)
		}},
		{"an error from yield ends a replay", func(s *subject) {
			w := s.takeJournal("a", 1, nil)
			w.append(1, 2, 3)
			stop, calls := errors.New("stop"), 0
			err := w.journal.Replay(s.Context(), 1, func(store.Frame) error { calls++; return stop })
			if !errors.Is(err, stop) || calls != 1 {
				s.Fatalf("got %v after %d calls", err, calls)
			}
		}},
	}
}

func journalReplays(s *subject) {
	w := s.takeJournal("a", 1, nil)
	w.verify(1)
	for range 3 {
		w.append(0)
		w.append(1, 5000, 0, 17)
		w.append(w.journal.MaxFrameSize())
		w = w.restart()
	}
	for from := range uint64(len(w.written) + 1) {
		w.verify(from + 1)
	}
	s.refused(fault.Damaged, "a replay from past the end", func() error {
		return w.journal.Replay(s.Context(), uint64(len(w.written)+2), func(store.Frame) error { return nil })
	})
}

func journalFences(s *subject) {
	old := s.takeJournal("a", 1, nil)
	old.append(10)
	successor := s.takeJournal("a", old.epoch+1, old.written)
	late := NextFrames(old.written, old.epoch, 20)
	s.refused(fault.Conflict, "an append of the old epoch", func() error { return old.journal.Append(s.Context(), late, store.Essential) })
	s.refused(fault.Conflict, "a fence of the old epoch", func() error { return old.journal.Fence(s.Context(), old.epoch) })
	s.must(old.journal.Close())
	successor.append(30)
	successor.verify(1)

	s.must(successor.journal.Close())
	s.reopen()
	journal, err := s.stores.Journal(s.Context(), "a")
	s.must(err)
	s.refused(fault.Conflict, "a fence of the old epoch after a restart", func() error { return journal.Fence(s.Context(), old.epoch) })
}

func journalTrims(s *subject) {
	w := s.takeJournal("a", 1, nil)
	size := min(w.journal.MaxFrameSize(), 9000)
	for round := range 12 {
		before := uint64(len(w.written) + 1)
		trimmed := make(chan error)
		go func() { trimmed <- s.persist(func() error { return w.journal.Trim(s.Context(), before) }) }()
		for range 5 {
			w.append(size, round)
		}
		s.must(<-trimmed)
		if round%4 == 3 {
			w = w.restart()
		}
		w.verify(before)
	}
	// What was trimmed is either all there or reported, never skipped.
	next := uint64(1)
	err := w.journal.Replay(s.Context(), 1, func(frame store.Frame) error {
		if frame.Sequence != next {
			s.Errorf("a replay skips from %d to %d", next, frame.Sequence)
		}
		next++
		return nil
	})
	if err != nil && !errors.Is(err, fault.Damaged) || err == nil && next != uint64(len(w.written)+1) {
		s.Fatalf("a replay of trimmed frames ends before %d with %v", next, err)
	}
}
