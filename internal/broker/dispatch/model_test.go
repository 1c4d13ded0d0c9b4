package dispatch

import (
	"maps"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/log"
)

// firstOffset puts the edge of a page within a short run.
const firstOffset = PageSize - 12

// storedCursor is what a series of Changes leaves.
type storedCursor struct {
	floor uint64
	pages map[uint64]Page
	notes map[uint64]Note
}

func (s *storedCursor) apply(changes Changes) {
	if changes.Rewrite {
		s.pages, s.notes = map[uint64]Page{}, map[uint64]Note{}
	}
	s.floor = changes.Floor
	for _, page := range changes.Pages {
		s.pages[page.Base] = page
	}
	maps.Copy(s.notes, changes.Notes)
	maps.DeleteFunc(s.pages, func(_ uint64, page Page) bool { return page.Empty() })
	maps.DeleteFunc(s.notes, func(_ uint64, note Note) bool { return note.Empty() })
}

func (s *storedCursor) restore() *Cursor {
	var pages []Page
	for _, base := range slices.Sorted(maps.Keys(s.pages)) {
		pages = append(pages, s.pages[base])
	}
	return RestoreCursor(s.floor, pages, maps.Clone(s.notes))
}

// entryState is what the model knows of an entry.
type entryState struct {
	remaining    uint64 // a bit for each unacknowledged message
	redeliveries uint32
}

type modelMember struct {
	Member
	woken   bool
	reading []log.Entry // read, and not yet handed to Deliver
	credit  int64
}

type model struct {
	d       *Dispatcher
	entries []log.Entry
	state   []entryState
	holders map[uint64]*modelMember
	members []*modelMember
	shared  bool

	stored storedCursor
	saved  []entryState
}

func (m *model) end() uint64                  { return firstOffset + uint64(len(m.entries)) }
func (m *model) at(offset uint64) *entryState { return &m.state[offset-firstOffset] }
func whole(e log.Entry) entryState            { return entryState{remaining: 1<<e.Count - 1} }

func (m *model) member(t *rapid.T) *modelMember {
	if len(m.members) == 0 {
		t.Skip("no member")
	}
	return rapid.SampledFrom(m.members).Draw(t, "member")
}

// offset may be just outside the log.
func (m *model) offset(t *rapid.T) uint64 {
	return rapid.Uint64Range(firstOffset-1, m.end()).Draw(t, "offset")
}

func (m *model) Append(t *rapid.T) {
	for _, count := range rapid.SliceOfN(rapid.SampledFrom([]uint32{1, 1, 3}), 1, 9).Draw(t, "counts") {
		entry := log.Entry{Offset: m.end(), Count: count}
		m.entries, m.state = append(m.entries, entry), append(m.state, whole(entry))
	}
	m.d.Grow(m.end())
}

func (m *model) Join(t *rapid.T) {
	if member := m.join(t, rapid.IntRange(0, 2).Draw(t, "shared") > 0); member != nil {
		m.flow(member, rapid.Uint32Range(0, 12).Draw(t, "permits"))
	}
}

func (m *model) join(t *rapid.T, shared bool) *modelMember {
	member := &modelMember{}
	member.Wake = func() { member.woken = true }
	welcome := len(m.members) == 0 || shared && m.shared
	if m.d.Join(&member.Member, shared) != welcome {
		t.Fatalf("Join should report %t", welcome)
	}
	if !welcome {
		return nil
	}
	m.members, m.shared = append(m.members, member), shared
	return member
}

func (m *model) Leave(t *rapid.T) { m.leave(m.member(t)) }

func (m *model) leave(member *modelMember) {
	m.d.Leave(&member.Member)
	m.members = slices.DeleteFunc(m.members, func(other *modelMember) bool { return other == member })
	maps.DeleteFunc(m.holders, func(_ uint64, holder *modelMember) bool { return holder == member })
}

func (m *model) Flow(t *rapid.T) { m.flow(m.member(t), rapid.Uint32Range(1, 12).Draw(t, "permits")) }

func (m *model) flow(member *modelMember, permits uint32) {
	member.credit += int64(permits)
	m.d.Flow(&member.Member, permits)
}

// Step does half of a pull, so that anything may happen between the read and the delivery.
func (m *model) Step(t *rapid.T) { m.step(t, m.member(t), rapid.IntRange(1, 20).Draw(t, "read")) }

func (m *model) Pull(t *rapid.T) {
	member := m.member(t)
	m.step(t, member, 20)
	m.step(t, member, 20)
}

func (m *model) step(t *rapid.T, member *modelMember, most int) {
	if member.reading != nil {
		for _, delivery := range m.d.Deliver(nil, &member.Member, member.reading) {
			m.receive(t, member, delivery)
		}
		member.reading = nil
	} else if member.woken {
		member.woken = false
		if claim := m.d.Claim(&member.Member); claim.Len() > 0 {
			rest := m.entries[claim.From-firstOffset:]
			member.reading = rest[:min(most, len(rest))]
		}
	}
}

func (m *model) receive(t *rapid.T, member *modelMember, delivery Delivery) {
	offset := delivery.Offset
	got := whole(m.entries[offset-firstOffset])
	if got.redeliveries = delivery.Redeliveries; delivery.Remaining != nil {
		got.remaining = delivery.Remaining[0]
	}
	switch {
	case got != *m.at(offset):
		t.Fatalf("%d is delivered as %+v, want %+v", offset, got, *m.at(offset))
	case m.holders[offset] != nil:
		t.Fatalf("%d is delivered while a member holds it", offset)
	case member.credit <= 0:
		t.Fatalf("%d is delivered with no permit", offset)
	}
	for earlier := uint64(firstOffset); earlier < offset && !m.shared; earlier++ {
		if m.at(earlier).remaining != 0 && m.holders[earlier] == nil {
			t.Fatalf("%d is delivered before %d", offset, earlier)
		}
	}
	m.holders[offset] = member
	member.credit -= int64(bits.OnesCount64(got.remaining))
}

func (m *model) drawAck(t *rapid.T) Ack {
	ack := Ack{Offset: m.offset(t)}
	if ack.Offset >= firstOffset && ack.Offset < m.end() && rapid.Bool().Draw(t, "partial") {
		all := whole(m.entries[ack.Offset-firstOffset]).remaining
		ack.Remaining = []uint64{rapid.Uint64Range(0, all).Draw(t, "remaining")}
	}
	return ack
}

func (m *model) acknowledge(ack Ack) {
	if ack.Offset < firstOffset || ack.Offset >= m.end() {
		return
	}
	if state := m.at(ack.Offset); ack.Remaining != nil && state.remaining&ack.Remaining[0] != 0 {
		state.remaining &= ack.Remaining[0]
	} else {
		*state = entryState{}
		delete(m.holders, ack.Offset)
	}
}

func (m *model) Acknowledge(t *rapid.T) {
	member := m.member(t)
	for range rapid.IntRange(1, 4).Draw(t, "acks") {
		ack := m.drawAck(t)
		m.d.Acknowledge(&member.Member, ack)
		m.acknowledge(ack)
	}
}

func (m *model) AcknowledgeThrough(t *rapid.T) {
	member, ack := m.member(t), m.drawAck(t)
	m.d.AcknowledgeThrough(&member.Member, ack)
	if m.shared || ack.Offset >= m.end() {
		return
	}
	for offset := uint64(firstOffset); offset < ack.Offset; offset++ {
		m.acknowledge(Ack{Offset: offset})
	}
	m.acknowledge(ack)
}

func (m *model) Redeliver(t *rapid.T) {
	member, all := m.member(t), rapid.Bool().Draw(t, "all")
	offsets := rapid.SliceOfN(rapid.Custom(m.offset), 1, 4).Draw(t, "offsets")
	if all {
		m.d.RedeliverAll(&member.Member)
	} else {
		m.d.Redeliver(&member.Member, offsets)
	}
	for offset, holder := range m.holders {
		if holder == member && (all || !m.shared || slices.Contains(offsets, offset)) {
			if delete(m.holders, offset); m.shared {
				m.at(offset).redeliveries++
			}
		}
	}
}

func (m *model) Save(t *rapid.T) {
	if !m.d.Cursor().Changed() {
		m.saved = slices.Clone(m.state) // a restart then shows whether that was true
		return
	}
	changes := m.d.Cursor().TakeChanges()
	outcome := rapid.SampledFrom([]string{"stored", "stored", "stored", "refused", "stored, but reported failed"}).Draw(t, "outcome")
	if outcome != "refused" {
		m.stored.apply(changes)
		m.saved = slices.Clone(m.state)
	}
	if outcome != "stored" {
		m.d.Cursor().Unstored()
	} else if restored := m.stored.restore(); !slices.Equal(restored.above.pages, m.d.Cursor().above.pages) {
		t.Fatalf("the stored pages are %v, want %v", restored.above.pages, m.d.Cursor().above.pages)
	}
}

func (m *model) Restart(*rapid.T) {
	m.d, m.members = New(m.stored.restore()), nil
	m.d.Grow(m.end())
	clear(m.holders)
	for i, entry := range m.entries {
		m.state[i] = whole(entry)
	}
	copy(m.state, m.saved)
}

func (m *model) Seek(t *rapid.T) {
	to := max(m.offset(t), firstOffset)
	for len(m.members) > 0 {
		m.leave(m.members[0])
	}
	m.d.Seek(to)
	for i, entry := range m.entries {
		if m.state[i] = whole(entry); entry.Offset < to {
			m.state[i] = entryState{}
		}
	}
}

func (m *model) Check(t *rapid.T) {
	var got, want []uint64
	spans, _ := m.d.Cursor().Backlog(m.end())
	for _, span := range spans {
		for offset := span.From; offset < span.To; offset++ {
			got = append(got, offset)
		}
	}
	for _, entry := range m.entries {
		if m.at(entry.Offset).remaining != 0 {
			want = append(want, entry.Offset)
		}
	}
	if floor := m.d.Cursor().Floor(); !slices.Equal(got, want) || floor != append(want, m.end())[0] {
		t.Fatalf("the backlog from %d is %v, want %v", floor, got, want)
	}
	held := map[*modelMember]uint64{}
	for _, holder := range m.holders {
		held[holder]++
	}
	for _, member := range m.members {
		if got := m.d.Unacknowledged(&member.Member); got != held[member] || member.Permits() != member.credit {
			t.Fatalf("a member holds %d with %d permits, want %d with %d", got, member.Permits(), held[member], member.credit)
		}
	}
}

// Settle lets every member work until none is woken. Then no entry may wait while a member has a permit.
func (m *model) Settle(t *rapid.T) {
	for slices.ContainsFunc(m.members, func(member *modelMember) bool { return member.woken || member.reading != nil }) {
		for _, member := range m.members {
			m.step(t, member, 5)
		}
	}
	hungry := slices.ContainsFunc(m.members, func(member *modelMember) bool { return member.credit > 0 })
	for _, entry := range m.entries {
		if hungry && m.at(entry.Offset).remaining != 0 && m.holders[entry.Offset] == nil {
			t.Fatalf("%d is stuck", entry.Offset)
		}
	}
}

func TestSubscriptionAgreesWithItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{d: New(NewCursor(firstOffset)), holders: map[uint64]*modelMember{}}
		m.stored.apply(m.d.Cursor().TakeChanges())
		m.d.Grow(firstOffset)
		m.Append(t)
		for range 5 { // longer histories than rapid makes by itself
			t.Repeat(rapid.StateMachineActions(m))
		}
		m.join(t, true)
		m.flow(m.members[0], 1<<20)
		m.Settle(t)
	})
}
