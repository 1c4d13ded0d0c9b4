package dispatch

import (
	"maps"
	"slices"
)

// Span is the offsets from From up to, but not including, To.
type Span struct{ From, To uint64 }

// Len is the number of offsets.
func (s Span) Len() uint64 { return s.To - s.From }

// Note is what a cursor remembers of an entry that is not yet wholly acknowledged.
type Note struct {
	Redeliveries uint32
	// Remaining has a bit set for each unacknowledged message of a batch, or is nil if that is all of them.
	// Its words are never changed in place.
	Remaining []uint64
}

// Empty reports whether the note says nothing.
func (n Note) Empty() bool { return n.Redeliveries == 0 && n.Remaining == nil }

// Changes is what must be stored to bring a stored cursor up to date. An empty page or note is one to delete.
type Changes struct {
	// Rewrite says that the pages and notes replace all that are stored.
	Rewrite bool
	Floor   uint64
	Pages   []Page
	Notes   map[uint64]Note
}

// Cursor knows which entries of a log a subscription has acknowledged: all below a floor, and any set above it.
type Cursor struct {
	floor uint64
	above set
	notes map[uint64]Note

	changed bool
	// While rewrite is set nothing is listed as stale, so a cursor that is never stored pays nothing for it.
	rewrite    bool
	stalePages map[uint64]struct{}
	staleNotes map[uint64]struct{}
}

// NewCursor returns a cursor, not yet stored, that has acknowledged everything below floor.
func NewCursor(floor uint64) *Cursor {
	return &Cursor{
		floor: floor, notes: map[uint64]Note{}, changed: true, rewrite: true,
		stalePages: map[uint64]struct{}{}, staleNotes: map[uint64]struct{}{},
	}
}

// RestoreCursor returns the cursor whose Changes, applied in turn, left these parts. Pages are in order.
func RestoreCursor(floor uint64, pages []Page, notes map[uint64]Note) *Cursor {
	c := NewCursor(floor)
	c.changed, c.rewrite, c.notes, c.above.pages = false, false, notes, pages
	for i := range pages {
		c.above.size += countBits(pages[i].Words[:])
	}
	return c
}

// Floor is the first offset that is not acknowledged.
func (c *Cursor) Floor() uint64 { return c.floor }

// Acknowledged reports whether every message of an entry is acknowledged.
func (c *Cursor) Acknowledged(offset uint64) bool {
	return offset < c.floor || c.above.size > 0 && c.above.has(offset)
}

// Backlog lists the unacknowledged offsets below end. For those that are partly acknowledged,
// partial has the number of messages that remain.
func (c *Cursor) Backlog(end uint64) (spans []Span, partial map[uint64]int) {
	for from := c.floor; from < end; {
		to, ok := c.above.nextPresent(from)
		if !ok {
			to = end
		}
		spans = append(spans, Span{from, min(to, end)})
		from = c.above.nextAbsent(to)
	}
	partial = map[uint64]int{}
	for offset, note := range c.notes {
		if note.Remaining != nil && offset < end {
			partial[offset] = countBits(note.Remaining)
		}
	}
	return spans, partial
}

func (c *Cursor) nextUnacknowledged(from uint64) uint64 {
	return c.above.nextAbsent(max(from, c.floor))
}

// acknowledge takes an entry, but for the messages in remaining, and reports whether that completes it.
func (c *Cursor) acknowledge(offset uint64, remaining []uint64) bool {
	if c.Acknowledged(offset) {
		return false
	}
	if len(remaining) > 0 {
		note := c.notes[offset]
		if note.Remaining = intersect(remaining, note.Remaining); countBits(note.Remaining) > 0 {
			c.setNote(offset, note)
			return false
		}
	}
	c.dropNote(offset)
	if offset == c.floor {
		c.raiseFloor(offset + 1)
		return true
	}
	c.above.add(offset)
	c.markStale(c.stalePages, pageBase(offset))
	return true
}

// intersect returns a new bitmap. Words past the end of either are zero, except that a nil earlier one is all ones.
func intersect(words, earlier []uint64) []uint64 {
	if earlier == nil {
		return slices.Clone(words)
	}
	both := make([]uint64, min(len(words), len(earlier)))
	for i := range both {
		both[i] = words[i] & earlier[i]
	}
	return both
}

func (c *Cursor) acknowledgeBelow(limit uint64) {
	if limit <= c.floor {
		return
	}
	if limit-c.floor < uint64(len(c.notes)) {
		for offset := c.floor; offset < limit; offset++ {
			c.dropNote(offset)
		}
	} else {
		for offset := range c.notes {
			if offset < limit {
				c.dropNote(offset)
			}
		}
	}
	c.raiseFloor(limit)
}

func (c *Cursor) raiseFloor(to uint64) {
	c.floor, c.changed = to, true
	if c.above.size == 0 {
		return
	}
	c.floor = c.above.nextAbsent(to)
	for i := 0; i < len(c.above.pages) && c.above.pages[i].Base < c.floor; i++ {
		c.markStale(c.stalePages, c.above.pages[i].Base)
	}
	c.above.removeBelow(c.floor)
}

func (c *Cursor) countRedelivery(offset uint64) {
	note := c.notes[offset]
	note.Redeliveries++
	c.setNote(offset, note)
}

func (c *Cursor) setNote(offset uint64, note Note) {
	c.notes[offset] = note
	c.markStale(c.staleNotes, offset)
}

func (c *Cursor) dropNote(offset uint64) {
	if _, ok := c.notes[offset]; ok {
		delete(c.notes, offset)
		c.markStale(c.staleNotes, offset)
	}
}

func (c *Cursor) markStale(stale map[uint64]struct{}, key uint64) {
	if c.changed = true; !c.rewrite {
		stale[key] = struct{}{}
	}
}

// Changed reports whether there are changes to store.
func (c *Cursor) Changed() bool { return c.changed }

// TakeChanges returns what has changed since it was last called. If they are not stored, call Unstored.
func (c *Cursor) TakeChanges() Changes {
	changes := Changes{Rewrite: c.rewrite, Floor: c.floor, Notes: map[uint64]Note{}}
	if c.rewrite {
		changes.Pages = slices.Clone(c.above.pages)
		maps.Copy(changes.Notes, c.notes)
	}
	for base := range c.stalePages {
		page := Page{Base: base}
		if i, found := c.above.find(base); found {
			page = c.above.pages[i]
		}
		changes.Pages = append(changes.Pages, page)
	}
	for offset := range c.staleNotes {
		changes.Notes[offset] = c.notes[offset]
	}
	c.resetChanges(false)
	return changes
}

// Unstored says that what is stored is unknown, so the next changes must replace all of it.
func (c *Cursor) Unstored() { c.resetChanges(true) }

func (c *Cursor) resetChanges(rewrite bool) {
	c.changed, c.rewrite = rewrite, rewrite
	clear(c.stalePages)
	clear(c.staleNotes)
}
