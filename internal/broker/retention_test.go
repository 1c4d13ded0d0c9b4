package broker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
)

func TestMessagesAreKeptForSevenDays(t *testing.T) {
	m := newMachine(t, 1, 1)
	m.write(flights, "a")
	m.pass(2 * day)
	m.write(flights, "b")
	m.pass(5 * day)
	equal(t, m.contents(flights), []string{"a", "b"})
	m.restart()
	m.pass(time.Millisecond)
	equal(t, m.contents(flights), []string{"b"})
	equal(t, m.status(flights).Messages, 1)
	_, err := m.topic(flights).NewReader(0).Read(ctx, 1)
	m.fails(err, fault.NotFound)
}

func TestAnEvictedReaderHoldsNothingOnceItHasSubscribedAgain(t *testing.T) {
	m := newMachine(t, 1, 1)
	m.write(flights, numbers(0, 5)...)
	reader := SubscriptionOptions{Name: "reader", Start: Latest}
	first, second := m.subscribe(flights, reader, true), m.subscribe(flights, reader, true)
	m.check(first.Seek(ctx, 2, nil))
	for range 2 { // each comes back without closing its old self, and finds the cursor where the seek left it
		m.pass(30 * day)
		equal(t, m.contents(flights), numbers(2, 5))
		again := m.subscribe(flights, reader, true)
		equal(t, again.Floor(), 2)
		again.Close()
	}
	m.pass(0)
	equal(t, m.contents(flights), nil)
	first.Close()
	second.Close()
}

func TestWhatIsNeededOutlastsRetention(t *testing.T) {
	m := newMachine(t, 1, 1)
	m.write(flights, numbers(0, 5)...)
	m.check(m.topic(flights).Hold(ctx, "table t", 1))
	m.subscribe(flights, durable("s"), true).acknowledge(0, 1, 4)
	m.restart()
	reader := m.subscribe(flights, SubscriptionOptions{Name: "reader", Start: 3}, false)

	equal(t, m.status(flights).Backlog, 2)

	m.pass(30 * day)
	equal(t, m.contents(flights), numbers(1, 5))
	m.check(m.topic(flights).Release(ctx, "table t"))
	m.pass(0)
	equal(t, m.contents(flights), numbers(2, 5))
	m.check(m.subscribe(flights, durable("s"), true).Unsubscribe(false))
	m.pass(0)
	equal(t, m.contents(flights), numbers(3, 5))
	reader.Close()
	m.pass(0)
	equal(t, m.contents(flights), nil)
}

func TestIdleWritersExpireIfTheyMay(t *testing.T) {
	m := newMachine(t, 1, 1)
	topic := m.topic(flights)
	position := func(writer string) uint64 {
		position, err := topic.WriterPosition(ctx, writer)
		m.check(err)
		return position
	}
	m.check(topic.Write(ctx, Write{Writer: "pipeline", To: 1}))
	m.check(topic.Write(ctx, Write{Writer: "idle", To: 1, Expires: true}))
	m.check(topic.Write(ctx, Write{Writer: "busy", To: 1, Expires: true}))
	m.pass(6 * day)
	m.check(topic.Write(ctx, Write{Writer: "busy", From: 1, To: 2, Expires: true}))
	m.pass(2 * day)
	equal(t, []uint64{position("pipeline"), position("idle"), position("busy")}, []uint64{1, 0, 2})
}

func manifest(topic spec.Topic) *spec.Resource {
	return &spec.Resource{Kind: spec.KindTopic, Name: flights, Spec: &topic}
}

func refusedWith(t *testing.T, err error, text string) {
	t.Helper()
	if fault.KindOf(err) != fault.Conflict || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, want a conflict with %q", err, text)
	}
}

func TestManifestOverridesOptionsAndIsStored(t *testing.T) {
	m := newMachine(t, 1, 1)
	given, declared := spec.Columns{{Name: "a", Type: spec.Int}}, spec.Columns{{Name: "b", Type: spec.String}}
	m.write(flights, "a")
	topic, err := m.EnsureTopic(ctx, flights, TopicOptions{KeepForever: true, Columns: given})
	m.check(err)
	equal(t, topic.Columns(), given)
	undeclared, err := m.ListUndeclared(ctx, flights.Namespace)
	m.check(err)
	equal(t, len(undeclared), 1)

	m.check(m.Reconcile(ctx, manifest(spec.Topic{Columns: declared})))
	equal(t, topic.Columns(), declared)
	undeclared, err = m.ListUndeclared(ctx, flights.Namespace)
	m.check(err)
	equal(t, len(undeclared), 0)
	m.pass(1000 * day)
	equal(t, m.contents(flights), []string{"a"})

	m.check(m.Reconcile(ctx, manifest(spec.Topic{Retention: new(spec.Duration(2000 * day))})))
	m.restart()
	changes := m.fs.Changes()
	m.check(m.Reconcile(ctx, manifest(spec.Topic{Retention: new(spec.Duration(2000 * day))})))
	equal(t, m.fs.Changes(), changes)
	equal(t, m.topic(flights).Columns(), given)
	m.pass(1001 * day)
	equal(t, m.contents(flights), nil)
}

func TestShorterRetentionSaysWhatWouldGo(t *testing.T) {
	m := newMachine(t, 1, 1)
	m.check(m.topic(flights).Write(ctx, Write{Entries: [][]byte{entryOf(numbers(0, 1200)...)}}))
	m.pass(2 * day)
	m.write(flights, "recent")
	change := catalog.Change{New: manifest(spec.Topic{Retention: new(spec.Duration(3 * day))})}
	m.check(m.Check(ctx, change))

	change.New = manifest(spec.Topic{Retention: new(spec.Duration(day))})
	refusedWith(t, m.Check(ctx, change), "from 7d to 24h would discard 1,200 messages (")
	change.DeleteData = true
	m.check(m.Check(ctx, change))
	m.check(m.Reconcile(ctx, change.New))
	equal(t, m.contents(flights), []string{"recent"})
}

// declared is a catalog in which everything exists, or nothing.
type declared struct {
	catalog.View
	resource *spec.Resource
}

func (d declared) Find(spec.Kind, spec.Name) *spec.Resource { return d.resource }

func TestDeletionNeedsConsentAndNoHolder(t *testing.T) {
	m := newMachine(t, 1, 1)
	change := catalog.Change{Old: manifest(spec.Topic{}), After: declared{resource: new(spec.Resource)}}
	m.check(m.Reconcile(ctx, change.Old))
	m.check(m.Check(ctx, change))
	m.write(flights, "a")
	refusedWith(t, m.Check(ctx, change), "would discard 1 message (")

	change.DeleteData = true
	m.check(m.topic(flights).Hold(ctx, "pipeline delays", 0))
	refusedWith(t, m.Check(ctx, change), "read by pipeline delays")
	refusedWith(t, m.DeleteTopic(ctx, flights), "read by pipeline delays")
	change.After = declared{}
	m.check(m.Check(ctx, change))
	m.check(m.Remove(ctx, change.Old))
	m.check(m.Remove(ctx, change.Old))
	equal(t, m.keys(), nil)
}

func TestStatusCountsMessagesNotEntries(t *testing.T) {
	m := newMachine(t, 1, 1)
	topic := m.topic(flights)
	entries := [][]byte{entryOf("a", "b"), entryOf("c", "d", "e"), entryOf("f"), entryOf("g", "h")}
	m.check(topic.Write(ctx, Write{Entries: entries}))
	m.check(topic.Hold(ctx, "table t", 2))
	_, err := NewPublisher(nil).NewProducer(topic, Client{Name: "p"})
	m.check(err)
	m.subscribe(flights, SubscriptionOptions{Name: "idle", Durable: true, Start: 3}, false).Close()
	consumer := m.subscribe(flights, durable("busy"), true)
	consumer.take(6)
	m.check(consumer.Acknowledge([]Ack{{Offset: 2}, {Offset: 1, Remaining: []uint64{0b100}}}))

	equal(t, m.status(flights), Status{
		Messages: 8, Bytes: uint64(len(slices.Concat(entries...))), Retention: DefaultRetention, Backlog: 5,
		Subscriptions: []SubscriptionStatus{
			{Name: "busy", Type: "Shared", Durable: true, Backlog: 5, Consumers: []ConsumerStatus{{Client{Name: "c"}, 0, 2}}},
			{Name: "idle", Durable: true, Backlog: 2},
		},
		Holders: []HolderStatus{{"table t", 3}}, Producers: []Client{{Name: "p"}},
	})
	m.restart()
	equal(t, m.status(flights).Backlog, 5)
	rest, err := m.topic(flights).MessagesFrom(ctx, 1)
	m.check(err)
	equal(t, rest, 6)
}
