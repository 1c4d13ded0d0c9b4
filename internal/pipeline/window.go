package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"
	"github.com/zeebo/xxh3"

	"weir/internal/fault"
	"weir/internal/sql"
	"weir/internal/vector"
)

const (
	shortestWindow = time.Millisecond
	longestWindow  = 100 * 365 * 24 * time.Hour
)

var errNoEventTime = fault.Invalid.Errorf("the event has no time, so it is in no window")

// windowStep is a SQL vertex that aggregates over fixed windows of event time.
type windowStep struct {
	step
	length int64
	// fingerprint changes with anything that gives a window's saved state another meaning.
	fingerprint uint64
	open        btree.Map[int64, *window] // by start
	size        int                       // of the open windows, in bytes
	changed     []*window                 // since the last checkpoint
	touched     []*window                 // by the push in progress
}

type window struct {
	start   int64
	state   *sql.Window // nil once closed
	rows    vector.Selection
	changed bool
	size    int // as counted in its step's
	parts   int // of its state in the last checkpoint
}

func newWindowStep(base step, v *vertex) (*windowStep, error) {
	fixed, path := v.UDF.GroupBy.Window.Fixed, v.path+".udf.groupBy.window"
	if fixed == nil {
		return nil, blame(path, "vertex %q needs a kind of window, such as fixed: {length: 1m}", v.Name)
	}
	length := time.Duration(fixed.Length)
	if length < shortestWindow || length > longestWindow || length%shortestWindow != 0 {
		return nil, blame(path+".fixed.length", "a window lasts a whole number of milliseconds, from 1ms to 100 years, not %s", fixed.Length)
	}
	meaning := fmt.Appendf(nil, "%s %d %q", v.Name, int64(length), strings.Fields(v.UDF.SQL))
	for _, column := range base.query.Reads() {
		meaning = fmt.Appendf(meaning, " %q %s", base.input[column].Name, base.input[column].Type)
	}
	return &windowStep{step: base, length: length.Microseconds(), fingerprint: xxh3.Hash(meaning)}, nil
}

func (s *windowStep) push(in *flow) {
	var current *window
	for row, stamp := range in.stamps {
		if stamp.time == noTime {
			s.reject(in, row, errNoEventTime)
			continue
		}
		var start int64
		if current != nil && uint64(stamp.time-current.start) < uint64(s.length) {
			start = current.start
		} else {
			start, current = stamp.time-(stamp.time%s.length+s.length)%s.length, nil
		}
		if start+s.length <= stamp.watermark {
			s.reject(in, row, fault.Invalid.Errorf("the event is late: it is dated %s, and its window closed at %s (the watermark was %s)",
				formatTime(stamp.time), formatTime(start+s.length), formatTime(stamp.watermark)))
			continue
		}
		if current == nil {
			current = s.touch(start)
		}
		current.rows = append(current.rows, int32(row))
	}
	for _, w := range s.touched {
		s.add(in, w)
	}
	clear(s.touched)
	s.touched = s.touched[:0]
}

// touch returns a window that is about to get a row.
func (s *windowStep) touch(start int64) *window {
	w, ok := s.open.Get(start)
	if !ok {
		w = &window{start: start, state: s.query.NewWindow()}
		s.open.Set(start, w)
	}
	if len(w.rows) == 0 {
		s.touched = append(s.touched, w)
	}
	return w
}

func (s *windowStep) add(in *flow, w *window) {
	s.isolate(in, w.rows, func(rows vector.Selection) error { return w.state.Add(in.batch, rows) })
	w.rows = w.rows[:0]
	if w.state.Groups() == 0 {
		s.open.Delete(w.start)
		return
	}
	s.markChanged(w)
}

// measure brings the step's size up to date with a window's.
func (s *windowStep) measure(w *window) {
	const bookkeeping = 128
	s.size -= w.size
	if w.size = 0; w.state != nil {
		w.size = bookkeeping + 4*cap(w.rows) + w.state.Size()
	}
	s.size += w.size
}

func (s *windowStep) markChanged(w *window) {
	s.measure(w)
	if !w.changed {
		w.changed, s.changed = true, append(s.changed, w)
	}
}

func (s *windowStep) advance(watermark int64) {
	for {
		_, w, ok := s.open.Min()
		if !ok || w.start+s.length > watermark {
			break
		}
		s.emit(w)
		s.open.Delete(w.start)
		w.state, w.rows = nil, nil
		s.markChanged(w)
	}
	s.next.advance(watermark)
}

// emit dates a window's results at its last instant. They are never late, since they precede the watermark downstream.
func (s *windowStep) emit(w *window) {
	end := w.start + s.length
	batch, failures := w.state.Result(w.start, end)
	for _, err := range failures {
		s.outbox.rejectResult(s.vertex, nil, fmt.Errorf("in the window from %s: %w", formatTime(w.start), err))
	}
	if batch.Len > 0 {
		s.next.push(&flow{batch: batch, stamps: slices.Repeat([]stamp{{time: end - 1, watermark: noTime, origin: fromWindow}}, batch.Len)})
	}
}
