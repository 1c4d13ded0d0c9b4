package broker

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/message"
	"weir/internal/spec"
)

func TestWriteIsTakenOnlyFromTheStoredPosition(t *testing.T) {
	m := newMachine(t, 1, 1)
	write := func(from, to uint64) error {
		return m.topic(flights).Write(ctx, Write{Entries: [][]byte{entryOf("a", "b")}, Writer: "w", From: from, To: to})
	}
	var taken atomic.Int32
	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			if write(0, 2) == nil {
				taken.Add(1)
			}
		})
	}
	racers.Wait()
	equal(t, taken.Load(), 1)

	m.cutPower()
	refusal, _ := errors.AsType[*PositionError](write(0, 2))
	equal(t, refusal, &PositionError{Stored: 2})
	m.fails(refusal, fault.Conflict)
	m.check(write(2, 4))
	equal(t, m.contents(flights), []string{"a", "b", "a", "b"})
}

func TestBadWritesAreRefused(t *testing.T) {
	m := newMachine(t, 1, 1)
	topic := m.topic(flights)
	m.fails(topic.Write(ctx, Write{Entries: [][]byte{entryOf("a"), []byte("no entry")}}), fault.Invalid)
	m.fails(topic.Write(ctx, Write{Entries: [][]byte{entryOf(strings.Repeat("x", message.MaxEntrySize))}}), fault.TooLarge)
	m.fails(topic.Write(ctx, Write{Writer: strings.Repeat("w", maxLabelLength+1)}), fault.Invalid)
	equal(t, m.contents(flights), nil)
	_, err := m.EnsureTopic(ctx, spec.DefaultNamespace.Name("a/b"), TopicOptions{})
	m.fails(err, fault.Invalid)
}

func TestReaderWaitsAndYieldsAnUnreadableEntryWithItsReason(t *testing.T) {
	m := newMachine(t, 1, 1)
	topic := m.topic(flights)
	reader := topic.NewReader(0)
	defer reader.Close()
	waited := make(chan error)
	go func() { waited <- reader.Wait(ctx) }()
	whole := entryOf("cut short")
	m.check(topic.Write(ctx, Write{Entries: [][]byte{entryOf("a", "b"), whole[:len(whole)-1], entryOf("c")}}))
	m.check(<-waited)

	messages, err := reader.Read(ctx, 1<<20)
	m.check(err)
	var got [][3]any
	for _, message := range messages {
		got = append(got, [3]any{message.Position, message.Index, message.Err != nil})
	}
	equal(t, got, [][3]any{{0, 0, false}, {0, 1, false}, {1, 0, true}, {2, 0, false}})
	equal(t, messages[0].Arrived, m.clock.Load())

	go func() { waited <- reader.Wait(ctx) }()
	m.check(m.DeleteTopic(ctx, flights))
	m.fails(<-waited, fault.NotFound)
}

func TestDeletionLeavesNothingWhateverItRacesWith(t *testing.T) {
	m := newMachine(t, 1, 1)
	for range 20 {
		m.write(flights, numbers(0, 9)...)
		topic, consumer := m.topic(flights), m.subscribe(flights, durable("s"), true)
		var racers sync.WaitGroup
		racers.Go(func() {
			for w := (Write{Entries: [][]byte{entryOf("x")}, Writer: "w", To: 1}); topic.Write(ctx, w) == nil; {
				w.From, w.To = w.To, w.To+1
			}
		})
		racers.Go(func() {
			for i := uint64(1); consumer.Acknowledge([]Ack{{Offset: i}}) == nil; i += 2 {
				_ = consumer.save()
			}
		})
		m.check(consumer.save())
		m.check(m.DeleteTopic(ctx, flights))
		racers.Wait()
		equal(t, consumer.evicted.Load(), true)
		m.fails(topic.Hold(ctx, "table t", 0), fault.NotFound)
	}
	m.restart()
	equal(t, m.keys(), nil)
}

func TestReusedNameIsANewTopic(t *testing.T) {
	m := newMachine(t, 1, 4)
	m.write(flights, "old")
	old := m.topic(flights)
	m.check(m.DeleteTopic(ctx, flights))
	_, err := m.Topic(ctx, flights)
	m.fails(err, fault.NotFound)
	m.write(flights, "new")
	equal(t, m.contents(flights), []string{"new"})
	if now := m.topic(flights); now.ID() == old.ID() || now.Created() <= old.Created() {
		t.Fatal("the new topic cannot be told from the old")
	}
	m.fails(old.Write(ctx, Write{Entries: [][]byte{entryOf("late")}}), fault.NotFound)
}

func TestIdleTopicsLeaveMemoryAndLoseNothing(t *testing.T) {
	m := newMachine(t, 1, 1)
	for _, local := range numbers(0, 50) {
		name := spec.DefaultNamespace.Name(local)
		m.write(name, "a", "b")
		consumer := m.subscribe(name, durable("s"), false)
		consumer.acknowledge(0)
		consumer.Close()
	}
	loaded := func() int {
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.loaded)
	}
	for loaded() > 0 {
		runtime.GC()
	}
	equal(t, m.subscribe(spec.DefaultNamespace.Name("49"), durable("s"), false).take(9), []Position{1})
}

func TestBadStateIsNamed(t *testing.T) {
	for name, test := range map[string]struct {
		key   func(*Topic, *subscription) string
		value string
		want  string
	}{
		"descriptor":   {func(*Topic, *subscription) string { return topicKey(flights) }, "{", "b/t/public/default/flights"},
		"newer format": {func(*Topic, *subscription) string { return topicKey(flights) }, `{"format":2,"log":"x"}`, "upgrade"},
		"hold":         {func(t *Topic, _ *subscription) string { return t.prefix + "h/x" }, "abc", "/h/x"},
		"subscription": {func(_ *Topic, s *subscription) string { return s.key() }, "12345678", "/s/s"},
		"page":         {func(t *Topic, s *subscription) string { return cursorPrefix(t, s.id) + "p0" }, "12345678", "/p0"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 1, 1)
			topic := m.topic(flights)
			var record log.Record
			record.Put(test.key(topic, m.subscribe(flights, durable("s"), false).subscription), []byte(test.value))
			m.check(topic.commit(&record))
			m.restart()
			if _, err := m.Status(ctx, &spec.Resource{Name: flights}); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("the error is %v, want one with %q", err, test.want)
			}
		})
	}
}
