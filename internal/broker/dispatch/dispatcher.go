// Package dispatch is the logic of a subscription, with no I/O, clock or lock: which entries are acknowledged,
// and which consumer gets which next.
//
// Nothing is pushed. A consumer with permits is granted a claim, a span of offsets, and is woken. It reads those
// entries whenever it is able to, and hands them to Deliver. So the dispatcher holds no message, and a stalled
// consumer keeps from the others only about what it asked for.
package dispatch

import (
	"slices"

	"weir/internal/log"
)

// MaxUnacknowledged is the number of unacknowledged entries at which a shared subscription's consumer gets no more.
const MaxUnacknowledged = 50_000

// Member is a consumer's standing in a subscription.
type Member struct {
	// Wake is called when the member is granted a claim. It must not call the dispatcher.
	Wake func()

	permits        int64 // in messages; below zero after a batch that was larger than what was left
	claim          Span
	unacknowledged set // only when shared
}

// Permits is the number of messages that the member has asked for and not been given.
func (m *Member) Permits() int64 { return m.permits }

// Ack acknowledges an entry, but for the messages of its batch whose bits are set in Remaining.
type Ack struct {
	Offset    uint64
	Remaining []uint64
}

// Delivery is an entry on its way to a consumer.
type Delivery struct {
	Offset uint64
	Data   []byte
	Count  uint32 // of messages not yet acknowledged
	Note
}

// Dispatcher shares a log's entries among a subscription's members.
// Every unacknowledged offset below next is in exactly one of replay, a claim, or a member's hands.
type Dispatcher struct {
	cursor  *Cursor
	shared  bool
	members []*Member
	turn    int

	next, end uint64
	replay    set
	batchSize int64 // messages in the entry last seen, to turn permits into a number of entries
}

// New returns a dispatcher with no members. Grow tells it how long the log is.
func New(cursor *Cursor) *Dispatcher { return &Dispatcher{cursor: cursor, batchSize: 1} }

// Cursor is the dispatcher's cursor, for reading and storing.
func (d *Dispatcher) Cursor() *Cursor { return d.cursor }

// Shared reports whether the present members share the subscription.
func (d *Dispatcher) Shared() bool { return d.shared }

// Join adds a member, unless it or a present member wants the subscription for itself.
func (d *Dispatcher) Join(m *Member, shared bool) bool {
	if len(d.members) > 0 && (!shared || !d.shared) {
		return false
	}
	d.members, d.shared = append(d.members, m), shared
	return true
}

// Leave removes a member. What it has not acknowledged goes to the others, and does not count as redelivered.
func (d *Dispatcher) Leave(m *Member) {
	d.members = slices.DeleteFunc(d.members, func(other *Member) bool { return other == m })
	d.release(m)
	for offset := range m.unacknowledged.all() {
		d.replay.add(offset)
	}
	m.unacknowledged = set{}
	if len(d.members) == 0 {
		d.rewind()
	}
	d.grant()
}

// Seek forgets every acknowledgement and starts again at offset. There must be no members.
func (d *Dispatcher) Seek(offset uint64) {
	d.cursor = NewCursor(offset)
	d.rewind()
}

func (d *Dispatcher) rewind() { d.next, d.replay = 0, set{} }

// Grow says that the log has entries up to end.
func (d *Dispatcher) Grow(end uint64) {
	d.end = max(d.end, end)
	d.grant()
}

// Flow lets a member be given more messages.
func (d *Dispatcher) Flow(m *Member, permits uint32) {
	const mostPermits = 1 << 40
	m.permits = min(m.permits+int64(permits), mostPermits)
	d.grant()
}

// Acknowledge takes one entry, whichever member it was given to. An offset that is not in the log is ignored.
func (d *Dispatcher) Acknowledge(m *Member, ack Ack) {
	if ack.Offset >= d.end || !d.cursor.acknowledge(ack.Offset, ack.Remaining) {
		return
	}
	if d.shared && d.settle(m, ack.Offset) || d.replay.remove(ack.Offset) || !d.shared {
		return
	}
	for _, other := range d.members {
		if d.settle(other, ack.Offset) {
			return
		}
	}
}

// settle takes an entry off a member's hands, and reports whether it was there.
func (d *Dispatcher) settle(m *Member, offset uint64) bool {
	held := m.unacknowledged.remove(offset)
	if held && m.unacknowledged.size == MaxUnacknowledged-1 {
		d.grant()
	}
	return held
}

// AcknowledgeThrough takes an entry and all before it. As in Pulsar, a shared subscription ignores it.
func (d *Dispatcher) AcknowledgeThrough(m *Member, ack Ack) {
	if d.shared || ack.Offset >= d.end {
		return
	}
	d.cursor.acknowledgeBelow(ack.Offset)
	d.replay.removeBelow(ack.Offset)
	d.Acknowledge(m, ack)
}

// Redeliver hands out again those of the offsets that a member holds, and counts that. As in Pulsar, an exclusive
// subscription starts again from its first unacknowledged entry instead, and counts nothing.
func (d *Dispatcher) Redeliver(m *Member, offsets []uint64) {
	if !d.shared {
		m.claim = Span{}
		d.rewind()
	}
	for _, offset := range offsets {
		if m.unacknowledged.remove(offset) {
			d.cursor.countRedelivery(offset)
			d.replay.add(offset)
		}
	}
	d.grant()
}

// RedeliverAll is Redeliver for everything that a member holds.
func (d *Dispatcher) RedeliverAll(m *Member) { d.Redeliver(m, slices.Collect(m.unacknowledged.all())) }

// Unacknowledged is the number of entries that a member was given and has not acknowledged.
func (d *Dispatcher) Unacknowledged(m *Member) uint64 {
	if d.shared {
		return uint64(m.unacknowledged.size)
	}
	given := d.next
	if offset, ok := d.replay.nextPresent(0); ok {
		given = offset
	}
	if m.claim.Len() > 0 {
		given = m.claim.From
	}
	var count uint64
	spans, _ := d.cursor.Backlog(given)
	for _, span := range spans {
		count += span.Len()
	}
	return count
}

// Claim returns the entries that a member should read next, if any.
func (d *Dispatcher) Claim(m *Member) Span {
	if m.claim.Len() > 0 && d.cursor.Acknowledged(m.claim.From) {
		d.release(m) // retention may have removed the entry
		d.grant()
	}
	if len(d.members) == 1 && m.claim.Len() > 0 && m.claim.To == d.next {
		// With nobody to be fair to, it may as well take what has arrived since it was woken.
		d.next = min(d.end, m.claim.From+max(d.room(m), m.claim.Len()))
		m.claim.To = d.next
	}
	return m.claim
}

// Deliver appends those of the entries that are now a member's to send. They are consecutive, from its Claim on.
// If the claim has changed since, it appends none, and the member has been woken if it has another.
func (d *Dispatcher) Deliver(dst []Delivery, m *Member, entries []log.Entry) []Delivery {
	if m.claim.Len() == 0 || len(entries) == 0 || entries[0].Offset != m.claim.From {
		return dst
	}
	for i := 0; i < len(entries) && m.claim.Len() > 0 && m.permits > 0; i++ {
		entry := &entries[i]
		m.claim.From++
		if d.cursor.Acknowledged(entry.Offset) {
			continue
		}
		note, cost := d.cursor.notes[entry.Offset], int64(entry.Count)
		if d.batchSize = max(cost, 1); note.Remaining != nil {
			cost = min(cost, int64(countBits(note.Remaining)))
		}
		if m.permits -= cost; d.shared {
			m.unacknowledged.add(entry.Offset)
		}
		dst = append(dst, Delivery{entry.Offset, entry.Data, uint32(cost), note})
	}
	d.release(m)
	d.grant()
	return dst
}

// release gives back what is left of a claim.
func (d *Dispatcher) release(m *Member) {
	claim := m.claim
	m.claim = Span{}
	if claim.Len() > 0 && claim.To == d.next {
		d.next = claim.From
		return
	}
	for offset := claim.From; offset < claim.To; offset++ {
		if !d.cursor.Acknowledged(offset) {
			d.replay.add(offset)
		}
	}
}

// room is about how many entries a member can take.
func (d *Dispatcher) room(m *Member) uint64 {
	entries := (m.permits + d.batchSize - 1) / d.batchSize
	return uint64(max(0, min(entries, int64(MaxUnacknowledged-m.unacknowledged.size))))
}

func (d *Dispatcher) idle(m *Member) bool { return m.claim.Len() == 0 && d.room(m) > 0 }

// waiting is at least the number of entries that are nobody's, and zero only if there are none.
func (d *Dispatcher) waiting() uint64 {
	d.next = d.cursor.nextUnacknowledged(d.next)
	return uint64(d.replay.size) + d.end - min(d.next, d.end)
}

// grant shares what is waiting among the idle members, who take turns at being first.
func (d *Dispatcher) grant() {
	if d.waiting() == 0 {
		return
	}
	var idle uint64
	for _, m := range d.members {
		if d.idle(m) {
			idle++
		}
	}
	for idle > 0 && d.waiting() > 0 {
		d.turn = (d.turn + 1) % len(d.members)
		if m := d.members[d.turn]; d.idle(m) {
			m.claim = d.take(min(d.room(m), (d.waiting()+idle-1)/idle))
			m.Wake()
			idle--
		}
	}
}

// take returns up to limit consecutive waiting offsets, the oldest first.
func (d *Dispatcher) take(limit uint64) Span {
	from, replaying := d.replay.nextPresent(0)
	if !replaying {
		from, d.next = d.next, min(d.end, d.next+limit)
		return Span{from, d.next}
	}
	to := from
	for to-from < limit && d.replay.remove(to) {
		to++
	}
	return Span{from, to}
}
