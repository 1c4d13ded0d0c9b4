package rows

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"weir/internal/broker"
	"weir/internal/broker/brokertest"
	"weir/internal/fault"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/store/storetest"
	"weir/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openTopic(t *testing.T) (*broker.Broker, *broker.Topic) {
	b := brokertest.Open(t, storetest.NewMemFS(1), 4)
	options := broker.TopicOptions{Columns: spec.Columns{{Name: "n", Type: spec.Long}}}
	return b, must(b.EnsureTopic(t.Context(), spec.DefaultNamespace.Name("numbers"), options))
}

func write(t *testing.T, topic *broker.Topic, payloads ...string) {
	var batches message.Batches
	for _, payload := range payloads {
		batches.Add(&message.Message{Payload: []byte(payload)})
	}
	if err := topic.Write(t.Context(), broker.Write{Entries: batches.Take()}); err != nil {
		t.Fatal(err)
	}
}

func TestAReplayWithOtherChunksAddsNoLetterTwice(t *testing.T) {
	b, topic := openTopic(t)
	letters := NewDeadLetters(b, &spec.Resource{Kind: spec.KindTable, Name: topic.Name(), UID: "u"})
	for round := 1; round <= 3; round++ {
		write(t, topic, `{"n": 1}`, "not JSON", `{"n": 2}`, fmt.Sprintf(`{"n": "round %d"}`, round))
		reader := NewReader(topic, 0, topic.Columns(), nil)
		for chunk := must(reader.Read(t.Context())); chunk.From < chunk.To; chunk = must(reader.Read(t.Context())) {
			if chunk.Batch.Len != len(chunk.Rejected) || string(chunk.Messages[1].Payload) != `{"n": 2}` {
				t.Fatalf("%d rows and %d rejected; the second row is from %s", chunk.Batch.Len, len(chunk.Rejected), chunk.Messages[1].Payload)
			}
			if err := letters.Send(t.Context(), topic, chunk); err != nil {
				t.Fatal(err)
			}
		}
		reader.Close()
		status := must(letters.Status(t.Context()))
		if status.Count != uint64(2*round) || status.Topic != "table-numbers-dead-letters" || !strings.Contains(status.LastReason, fmt.Sprint("round ", round)) {
			t.Fatalf("round %d: %+v", round, status)
		}
	}
}

func TestALetterKeepsEveryByteAndFitsInAMessage(t *testing.T) {
	for _, payload := range [][]byte{{}, []byte(`"<é>"`), {0xff, 0}, make([]byte, message.MaxSize), bytes.Repeat([]byte("€"), 1<<20),
		bytes.Repeat([]byte("\"\u2028"), 1<<20)} {
		var joined []byte
		parts := 0
		Letters("t", "", &broker.Message{Message: message.Message{Payload: payload}}, errors.New("why"), func(m *message.Message) {
			var l letter
			if err := json.Unmarshal(m.Payload, &l); err != nil || l.Reason != "why" || len(m.Payload) > min(message.MaxSize, 2*len(payload)+100) {
				t.Fatalf("a letter of %d bytes, with the reason %q: %v", len(m.Payload), l.Reason, err)
			}
			if joined, parts = append(joined, l.Binary...), parts+1; l.Payload != nil {
				joined = append(joined, *l.Payload...)
			}
		})
		if parts == 0 || !bytes.Equal(joined, payload) {
			t.Errorf("%d bytes came back as %d, in %d parts", len(payload), len(joined), parts)
		}
	}
}

func scan(t *testing.T, source sql.Source) (numbers []int64, err error) {
	for _, split := range must(source.Splits(t.Context(), sql.Scan{Columns: []int{0}})) {
		err = errors.Join(err, split.Scan(t.Context(), func(batch *vector.Batch) error {
			numbers = append(numbers, batch.Columns[0].Ints...)
			return nil
		}))
	}
	return numbers, err
}

func TestSQLSeesExactlyWhatTheTopicHeldAtItsStart(t *testing.T) {
	_, topic := openTopic(t)
	var want []int64
	for n := range int64(300) {
		write(t, topic, fmt.Sprintf(`{"n": %d, "padding": %q}`, n, strings.Repeat(" ", splitBytes/128)))
		want = append(want, n)
	}
	source := must(NewSource(t.Context(), topic))
	write(t, topic, "not JSON")
	if got := must(scan(t, source)); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if _, err := scan(t, must(NewSource(t.Context(), topic))); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "entry 300") {
		t.Errorf("a message that is not a row gave %v", err)
	}
}

func TestReadingAheadKeepsOrderAndEndsOnlyAtTheEnd(t *testing.T) {
	_, topic := openTopic(t)
	reader := NewReader(topic, 0, topic.Columns(), nil)
	defer reader.Close()
	random := rand.New(rand.NewPCG(1, 1))
	var written, read int64
	for range 200 {
		if random.IntN(2) == 0 {
			for range random.IntN(6) {
				write(t, topic, fmt.Sprintf(`{"n": %d, "padding": %q}`, written, strings.Repeat(" ", random.IntN(chunkBytes/2))))
				written++
			}
		}
		chunk := must(reader.Read(t.Context()))
		if chunk.From != uint64(read) || chunk.From == chunk.To && read < written {
			t.Fatalf("after %d of %d came the entries %d to %d", read, written, chunk.From, chunk.To)
		}
		for _, n := range chunk.Batch.Columns[0].Ints {
			if n != read {
				t.Fatalf("row %d is %d", read, n)
			}
			read++
		}
	}
}

func TestAReaderHoldsOneOutsizedChunkAtATime(t *testing.T) {
	_, topic := openTopic(t)
	crowd := chunkBytes/4 + 1
	slot := []byte{0, 0, 0, 2, 3 << 3, 0} // an empty message
	metadata := binary.AppendUvarint([]byte{11 << 3}, uint64(crowd))
	crowded := message.AppendWithChecksum(nil, slices.Concat([]byte{0, 0, 0, byte(len(metadata))}, metadata, bytes.Repeat(slot, crowd)))
	for range 2 {
		write(t, topic, strings.Repeat("x", chunkBytes), strings.Repeat("x", chunkBytes))
		if err := topic.Write(t.Context(), broker.Write{Entries: [][]byte{crowded, crowded}}); err != nil {
			t.Fatal(err)
		}
	}
	reader := NewReader(topic, 0, nil, nil)
	defer reader.Close()
	var next broker.Position
	for chunk := must(reader.Read(t.Context())); chunk.From < chunk.To; chunk = must(reader.Read(t.Context())) {
		held := append([]*chunker{reader.current}, reader.spare...)
		for _, ahead := range reader.ahead {
			<-ahead.done
			held = append(held, ahead.chunker)
		}
		if held = slices.DeleteFunc(held, func(c *chunker) bool { return !c.outsized() }); len(held) > 1 || chunk.From != next {
			t.Fatalf("it holds %d at position %d, which should be %d", len(held), chunk.From, next)
		}
		next = chunk.To
	}
	if next != 8 {
		t.Errorf("it stopped at %d", next)
	}
}

func TestAChunkOfWideRowsHasFewOfThem(t *testing.T) {
	_, topic := openTopic(t)
	const messages = 40_000
	write(t, topic, slices.Repeat([]string{"{}"}, messages)...)
	var columns spec.Columns
	for i := range 500 {
		columns = append(columns, spec.Column{Name: fmt.Sprint("c", i), Type: spec.Long})
	}
	reader := NewReader(topic, 0, columns, nil)
	defer reader.Close()
	read := 0
	for chunk := must(reader.Read(t.Context())); chunk.From < chunk.To; chunk = must(reader.Read(t.Context())) {
		if read += chunk.Batch.Len; chunk.Batch.Size() > 32<<20 {
			t.Fatalf("a chunk of %d rows takes %d bytes", chunk.Batch.Len, chunk.Batch.Size())
		}
	}
	if read != messages {
		t.Errorf("%d rows", read)
	}
}

func TestACancelledReadDoesNotWaitForAStuckDisk(t *testing.T) {
	fs := storetest.NewMemFS(1)
	topic := must(brokertest.Open(t, fs, 1).EnsureTopic(t.Context(), spec.DefaultNamespace.Name("large"), broker.TopicOptions{}))
	for range 3 * mostChunksAhead {
		write(t, topic, strings.Repeat(" ", chunkBytes))
	}
	reader := NewReader(topic, 0, nil, nil)
	defer reader.Close()
	must(reader.Read(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	unstuck := make(chan struct{})
	defer close(unstuck)
	fs.Inject(func(op storetest.Op, _ string) error {
		if op == storetest.OpRead {
			cancel()
			<-unstuck
		}
		return nil
	})
	var err error
	for i := 0; err == nil && i < 3*mostChunksAhead; i++ {
		_, err = reader.Read(ctx)
	}
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
