package dispatch

import (
	"slices"
	"testing"

	"weir/internal/log"
)

func joinShared(d *Dispatcher, permits uint32) *Member {
	m := &Member{Wake: func() {}}
	d.Join(m, true)
	d.Flow(m, permits)
	return m
}

// pull delivers a member's claim from a log of single messages.
func pull(d *Dispatcher, m *Member) []Delivery {
	claim := d.Claim(m)
	entries := make([]log.Entry, claim.Len())
	for i := range entries {
		entries[i] = log.Entry{Offset: claim.From + uint64(i), Count: 1}
	}
	return d.Deliver(nil, m, entries)
}

func TestMembersGetEqualShares(t *testing.T) {
	for _, burst := range []uint64{1, 30} {
		d := New(NewCursor(0))
		members := []*Member{joinShared(d, 1000), joinShared(d, 1000), joinShared(d, 1000)}
		got := make([]int, len(members))
		for end := burst; end <= 90; end += burst {
			d.Grow(end)
			for i, m := range members {
				got[i] += len(pull(d, m))
			}
		}
		if !slices.Equal(got, []int{30, 30, 30}) {
			t.Errorf("in bursts of %d the members got %v", burst, got)
		}
	}
}

func TestStalledMemberKeepsOnlyOneClaim(t *testing.T) {
	d := New(NewCursor(0))
	stalled, working := joinShared(d, 1<<30), joinShared(d, 1<<30)
	got := 0
	for end := uint64(10); end <= 1000; end += 10 {
		d.Grow(end)
		got += len(pull(d, working))
	}
	if got != 995 {
		t.Fatalf("the working member got %d of 1000", got)
	}
	if d.Leave(stalled); len(pull(d, working)) != 5 {
		t.Fatal("the stalled member's claim was not handed on")
	}
}

func TestMemberThatNeverAcknowledgesIsPaused(t *testing.T) {
	d := New(NewCursor(0))
	m := joinShared(d, 1<<30)
	d.Grow(2 * MaxUnacknowledged)
	if got := len(pull(d, m)) + len(pull(d, m)); got != MaxUnacknowledged {
		t.Fatalf("it was given %d entries", got)
	}
	if d.Acknowledge(m, Ack{Offset: 7}); len(pull(d, m)) != 1 {
		t.Fatal("an acknowledgement made no room")
	}
}

func TestOneAcknowledgementAmongMillionsOfHolesStoresOnePage(t *testing.T) {
	const end = 4_000_000
	cursor := NewCursor(0)
	for offset := uint64(1); offset < end; offset += 2 {
		cursor.acknowledge(offset, nil)
	}
	var stored storedCursor
	stored.apply(cursor.TakeChanges())
	cursor.acknowledge(end/2, nil)
	changes := cursor.TakeChanges()
	if changes.Rewrite || len(changes.Pages) != 1 {
		t.Fatalf("%d pages changed", len(changes.Pages))
	}
	stored.apply(changes)
	if spans, _ := stored.restore().Backlog(end); len(spans) != end/2-1 {
		t.Fatalf("%d holes came back", len(spans))
	}
}

func BenchmarkSharedDeliverAndAcknowledge(b *testing.B) {
	const burst = 1000
	d := New(NewCursor(0))
	m := joinShared(d, 0)
	entries := make([]log.Entry, burst)
	var deliveries []Delivery
	for end := uint64(burst); b.Loop(); end += burst {
		for i := range entries {
			entries[i] = log.Entry{Offset: end - burst + uint64(i), Count: 1}
		}
		d.Grow(end)
		d.Flow(m, burst)
		deliveries = d.Deliver(deliveries[:0], m, entries)
		for _, delivery := range deliveries {
			d.Acknowledge(m, Ack{Offset: delivery.Offset})
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*burst), "ns/message")
}
