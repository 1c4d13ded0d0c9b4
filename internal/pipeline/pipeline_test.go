package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/message"
	"weir/internal/spec"
)

const countManifest = topicManifest + `---
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: p}
spec:
  vertices:
    - name: in
      source: {topic: {name: events, eventTime: at}}
    - name: count
      udf:
        sql: SELECT k, COUNT(*) AS n FROM input WHERE n > 0 GROUP BY k
        groupBy: {window: {fixed: {length: 1m}}}
    - name: out
      sink: {topic: {name: counts}}
  edges:
    - {from: in, to: count}
    - {from: count, to: out}
`

func event(key string, n int, seconds int64) string {
	return fmt.Sprintf(`{"k":%q,"n":%d,"at":%q}`, key, n, date(seconds))
}

func edit(manifest, from, to string) string {
	if !strings.Contains(manifest, from) {
		panic("the manifest lacks " + from)
	}
	return strings.Replace(manifest, from, to, 1)
}

func TestABadPipelineIsRefusedAtItsLineAndChangesNothing(t *testing.T) {
	n := startNode(t, 1, 1)
	for _, c := range []struct{ from, to, line, says string }{
		{"WHERE n > 0", "WHERE nn > 0", "16", `did you mean "n"`},
		{"eventTime: at", "eventTime: att", "13", `did you mean "at"`},
		{"eventTime: at", "eventTime: k", "13", "must be a TIMESTAMP"},
		{"name: events, eventTime: at", "name: evnets, eventTime: at", "13", `did you mean "events"`},
		{"name: events, eventTime: at", "name: other", "13", `no topic "other"`},
		{"{columns: {k: STRING, n: INT, at: TIMESTAMP}}", "{}", "13", "declares no column"},
		{"length: 1m", "length: 0s", "17", "from 1ms"},
		{"{fixed: {length: 1m}}", "{}", "17", "kind of window"},
		{"        groupBy: {window: {fixed: {length: 1m}}}\n", "", "16", "window"},
		{"name: counts", "name: events", "13", "without end"},
		{"name: counts", "name: a/b", "19", "topic name"},
		{"name: out", "name: count", "18", "two vertices"},
		{"to: out", "to: outt", "22", `did you mean "out"`},
		{"from: count, to: out", "from: in, to: out", "14", "no edge leaves"},
		{"from: in, to: count", "from: count, to: count", "12", "no edge leaves"},
		{"from: count, to: out", "from: count, to: count", "22", "joins and cycles"},
		{"from: count, to: out", "from: out, to: count", "22", "leave the sink"},
		{"sink: {topic: {name: counts}}", "source: {topic: {name: counts}}", "19", "second source"},
		{"sink: {topic: {name: counts}}", "sink: {}", "19", "needs a topic"},
	} {
		err := n.apply(edit(countManifest, c.from, c.to), false)
		if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "test.yaml:"+c.line+":") || !strings.Contains(err.Error(), c.says) {
			t.Errorf("with %q for %q, wanted %q at line %s: %v", c.to, c.from, c.says, c.line, err)
		}
	}
	if names, err := n.broker.TopicNames(n.ctx, spec.DefaultNamespace); err != nil || len(names) > 0 {
		t.Errorf("refused manifests left the topics %v (%v)", names, err)
	}
}

func TestOnlyBelievableEventsMoveTheWatermark(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	farFuture := time.Now().Add(48 * time.Hour).Unix()
	input := []string{event("a", 1, 0), event("a", 1, farFuture), `{"k":"a","n":1}`, event("a", 0, 119), event("a", 1, 59)}
	n.produce(input...)
	n.expect("counts")
	status := n.status()
	if status.Watermark != date(59) || status.OpenWindows != 2 || status.Windows[0].WaitsFor != "an event dated "+date(120)+" or later" ||
		status.DeadLetters.Count != 1 || !strings.Contains(status.DeadLetters.LastReason, "no time") {
		t.Fatalf("%+v", status)
	}
	n.produce(append(input, event("filtered out", 0, 120))...)
	n.expect("counts", `{"k":"a","n":2}`)
}

func TestAChangeKeepsOpenWindowsOrAsksFirst(t *testing.T) {
	n := startNode(t, 1, 4)
	n.check(n.apply(countManifest, false))
	input := []string{event("a", 1, 0), event("a", 1, 61), event("b", 1, 120)}
	n.produce(input...)
	n.expect("counts", `{"k":"a","n":1}`)

	moved := edit(edit(countManifest, "name: counts", "name: moved"), "{columns: {k", "{columns: {extra: INT, k")
	n.check(n.apply(moved, false))
	input = append(input, event("b", 1, 180))
	n.produce(input...)
	n.expect("moved", `{"k":"a","n":1}`)

	for _, change := range [][2]string{{"COUNT(*)", "SUM(n)"}, {"length: 1m", "length: 2m"}, {"n: INT", "n: DOUBLE"}} {
		if err := n.apply(edit(moved, change[0], change[1]), false); !errors.Is(err, fault.Conflict) || !strings.Contains(err.Error(), "--delete-data") {
			t.Errorf("changing to %s: %v", change[1], err)
		}
	}
	if err := n.apply(edit(topicManifest, "k: STRING, ", ""), true); !errors.Is(err, fault.Invalid) {
		t.Errorf("dropping a column that the pipeline reads: %v", err)
	}
	n.check(n.apply(edit(moved, "COUNT(*)", "SUM(n)"), true))
	n.produce(append(input, event("c", 5, 181), event("c", 0, 300))...)
	n.expect("moved", `{"k":"a","n":1}`, `{"k":"c","n":5}`)
	n.expect("counts", `{"k":"a","n":1}`)
}

func TestDeletingAsksFirstAndLeavesOnlyTheTopics(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	n.produce(event("a", 1, 0), event("a", 1, 120))
	n.expect("counts", `{"k":"a","n":1}`)
	pipeline, topic := catalog.Ref{Kind: spec.KindPipeline, Name: named("p")}, catalog.Ref{Kind: spec.KindTopic, Name: named("events")}
	if err := n.catalog.Delete(n.ctx, []catalog.Ref{topic}, true); !errors.Is(err, fault.Conflict) {
		t.Errorf("deleting the source: %v", err)
	}
	if err := n.catalog.Delete(n.ctx, []catalog.Ref{pipeline}, false); !errors.Is(err, fault.Conflict) || !strings.Contains(err.Error(), "1 open window") {
		t.Errorf("deleting with an open window: %v", err)
	}
	shard := n.pipelines.runner(named("p")).checkpoints.shard
	n.check(n.catalog.Delete(n.ctx, []catalog.Ref{pipeline}, true))
	n.check(shard.Scan(n.ctx, "p/", func(key string, _ []byte) bool {
		t.Errorf("the key %q is left", key)
		return true
	}))
	n.check(n.catalog.Delete(n.ctx, []catalog.Ref{topic}, true))
}

func TestAWindowOfManyPartsSurvivesAPowerCut(t *testing.T) {
	const groups = 8000
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	var input []string
	for i := range groups {
		input = append(input, event(fmt.Sprintf("%0100d", i), 1, 0))
	}
	input = append(input, "a dead letter, which forces a commit")
	n.produce(input...)
	n.expect("counts")
	n.boot(n.fs.PowerCut())
	n.produce(append(append(input, input[:groups]...), event("a", 0, 120))...)
	counts := n.consume("counts")
	if len(counts) != groups || strings.Count(strings.Join(counts, ""), `"n":2}`) != groups {
		t.Fatalf("%d results, of which the first is %s", len(counts), counts[:min(1, len(counts))])
	}
}

func TestAStalledSinkHoldsTheInputBackAndLosesNothing(t *testing.T) {
	n := startNode(t, 1, 4)
	shards := n.pipelines.config.Shards
	sink := "copies"
	for shard := shards.For(named(sink)); shard == shards.For(named("p")) || shard == shards.For(named("events")); shard = shards.For(named(sink)) {
		sink += "s"
	}
	n.check(n.apply(topicManifest+`---
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: p}
spec:
  vertices: [{name: in, source: {topic: {name: events}}}, {name: out, sink: {topic: {name: `+sink+`}}}]
  edges: [{from: in, to: out}]
`, false))
	// Nothing on the sink's shard commits while this callback runs.
	resume, stalled := make(chan struct{}), make(chan struct{})
	var stall log.Record
	stall.Put("stall", nil)
	shards.For(named(sink)).Submit(&stall, func(error) {
		close(stalled)
		<-resume
	})
	<-stalled
	input := make([]string, 2*mostUndelivered>>16)
	for i := range input {
		input[i] = event(strings.Repeat("x", 1<<16), i, 0)
	}
	n.produce(input...)
	now, err := n.pipelines.runner(named("p")).progress.await(n.ctx, func(s *standing) bool { return s.undeliveredBytes >= mostUndelivered })
	close(resume)
	if n.check(err); now.head.read >= uint64(len(input)) || now.undeliveredBytes > mostUndelivered+2*fullOutbox {
		t.Errorf("it read %d of %d, and holds %d bytes", now.head.read, len(input), now.undeliveredBytes)
	}
	n.expect(sink, input...)
}

func TestAFullDiskPausesThePipelineUntilThereIsRoom(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	n.fs.SetCapacity(n.fs.Used() + 1<<20)
	input := slices.Repeat([]string{"x"}, 10_000) // their dead letters are far larger
	n.produce(input...)
	n.eventually(func() error {
		if status := n.status(); status.Phase != "Retrying" || !strings.Contains(status.Error, "full") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	n.fs.SetCapacity(0)
	if letters := n.consume("pipeline-p-dead-letters"); len(letters) != len(input) || n.status().Phase != "Running" {
		t.Errorf("%d letters, and the status %+v", len(letters), n.status())
	}
}

func TestAnIdlePipelineLetsGoOfWhatItIsDoneWith(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(edit(countManifest, "{columns:", "{retention: 1ms, columns:"), false))
	n.produce(event("a", 1, 0), event("a", 1, 120))
	n.expect("counts", `{"k":"a","n":1}`)
	r := n.pipelines.runner(named("p"))
	stored, _, err := r.checkpoints.loadHead(n.ctx)
	n.check(err)
	n.eventually(func() error {
		n.check(n.broker.Sweep(n.ctx))
		for _, id := range []log.ID{stored.own, stored.source} {
			if bounds, err := r.checkpoints.shard.Bounds(n.ctx, id); err != nil || bounds.Start < bounds.End {
				return fmt.Errorf("log %d holds %+v (%w)", id, bounds, err)
			}
		}
		return nil
	})
}

func FuzzStoredState(f *testing.F) {
	f.Add((&head{own: 1, source: 2, position: 3, watermark: noTime}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := decodeHead(data, "head"); err == nil && string(h.encode()[8:]) != string(data[8:]) {
			t.Fatalf("%x was read as %+v", data, h)
		}
		if topic, entry, err := cutAddress(data); err == nil && len(topic)+len(entry) >= len(data) {
			t.Fatalf("%x was read as %q and %x", data, topic, entry)
		}
	})
}

func TestAResultKeepsItsMessagesKeyAndIsDatedByItsEvent(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(treeManifest, false))
	n.write(message.Message{Key: []byte("key"), Payload: []byte(event("a", 1, 5))})
	n.write(message.Message{Key: []byte("other"), Payload: []byte(event("a", 7, 100))})
	for name, want := range map[string]string{"shares": "key at 5000", "shorts": " at 9999"} {
		n.consume(name)
		topic, err := n.broker.Topic(n.ctx, named(name))
		n.check(err)
		messages, err := topic.NewReader(0).Read(n.ctx, 1<<20)
		n.check(err)
		if got := fmt.Sprintf("%s at %d", messages[0].Key, messages[0].EventTime); got != want {
			t.Errorf("%s has %q, not %q", name, got, want)
		}
	}
}
