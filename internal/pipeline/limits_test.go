package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/message"
	"weir/internal/spec"
)

const deadLetters = "pipeline-p-dead-letters"

// mapManifest is a pipeline of one step with no window, from a topic to the topic "results".
func mapManifest(name, source, query string) string {
	return fmt.Sprintf(`---
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: %s}
spec:
  vertices: [{name: in, source: {topic: {name: %s}}}, {name: step, udf: {sql: %q}}, {name: out, sink: {topic: {name: results}}}]
  edges: [{from: in, to: step}, {from: step, to: out}]
`, name, source, query)
}

type letter struct {
	Reason, Vertex, Topic, Payload string
}

func (n *node) letters() (letters []letter) {
	n.t.Helper()
	for i, text := range n.consume(deadLetters) {
		letters = append(letters, letter{})
		n.check(json.Unmarshal([]byte(text), &letters[i]))
	}
	return letters
}

// write adds messages to the topic "events", in as few entries as it can.
func (n *node) write(messages ...message.Message) {
	n.t.Helper()
	var batches message.Batches
	for i := range messages {
		batches.Add(&messages[i])
	}
	topic, err := n.broker.Topic(n.ctx, named("events"))
	n.check(err)
	n.check(topic.Write(n.ctx, broker.Write{Entries: batches.Take()}))
}

func TestNoMessageThatATopicTakesHaltsAPipeline(t *testing.T) {
	text := func(megabytes int) string { return strings.Repeat("x", megabytes<<20) }
	for name, c := range map[string]struct{ key, payload, says string }{
		"a result that is too large":        {"", event(text(3), 1, 0), "over the limit"},
		"a result that its key makes so":    {text(3), event(text(1)+"x", 1, 0), "over the limit"},
		"a letter that its key would spoil": {text(4), strings.Repeat(`"`, 1<<20), "key and properties"},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, 1, 1)
			n.check(n.apply(topicManifest+mapManifest("p", "events", "SELECT k || k AS k FROM input"), false))
			n.write(message.Message{Key: []byte(c.key), Payload: []byte(c.payload)})
			n.produce(event("a", 1, 0))
			n.expect("results", `{"k":"aa"}`)
			var payload strings.Builder
			for _, l := range n.letters() {
				if payload.WriteString(l.Payload); l.Topic != "events" || !strings.Contains(l.Reason, c.says) {
					t.Errorf("a letter from the topic %q says %q", l.Topic, l.Reason)
				}
			}
			if payload.String() != c.payload {
				t.Errorf("the letters have %d bytes of a message of %d", payload.Len(), len(c.payload))
			}
		})
	}
}

func TestAReasonIsOneShortLineThatKeepsItsCause(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(edit(countManifest, "COUNT(*) AS n FROM input WHERE n > 0", "1 / (SUM(n) - 1) AS n FROM input WHERE 9 / n > 0"), false))
	n.produce(event("a", 0, 0), event("two\nlines", 1, 0), event(strings.Repeat("<€", 1<<20), 1, 0), event("a", 2, 0), event("a", 2, 120))
	n.expect("counts", `{"k":"a","n":1}`)
	letters := n.letters()
	for _, l := range letters {
		if len(l.Reason) > 2000 || strings.ContainsAny(l.Reason, "\n\uFFFD") || !strings.Contains(l.Reason, "division by zero") || strings.Contains(l.Reason, "^") {
			t.Errorf("the reason is %.300q", l.Reason)
		}
	}
	if len(letters) != 3 {
		t.Errorf("%d letters", len(letters))
	}
}

func TestAPipelineWithTheLongestNameHasDeadLetters(t *testing.T) {
	name := strings.Repeat("p", spec.MaxNameLength)
	for ; len(name) > 1; name = name[1:] {
		if _, err := spec.ParseManifests([]spec.File{{Text: []byte(mapManifest(name, "events", "?"))}}, spec.DefaultNamespace); err == nil {
			break
		}
	}
	n := startNode(t, 1, 1)
	n.check(n.apply(topicManifest+mapManifest(name, "events", "SELECT k FROM input"), false))
	n.produce("not JSON")
	n.check(n.pipelines.CatchUp(n.ctx, named("results")))
	status, err := n.pipelines.Status(n.ctx, n.catalog.Find(spec.KindPipeline, named(name)))
	if n.check(err); len(name) < 100 || status.(Status).DeadLetters.Count != 1 {
		t.Errorf("with a name of %d bytes: %+v", len(name), status)
	}
}

func TestDeadLettersKeepTheirColumnsUnderAManifest(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	n.produce("not JSON")
	n.letters()
	n.check(n.apply("{apiVersion: weir.dev/v1, kind: Topic, metadata: {name: "+deadLetters+"}, spec: {retention: 30d}}\n"+
		mapManifest("audit", deadLetters, "SELECT payload FROM input"), false))
	n.expect("results", `{"payload":"not JSON"}`)
}

func TestADeletedDestinationGetsOnlyWhatIsNew(t *testing.T) {
	n := startNode(t, 1, 4)
	n.check(n.apply(topicManifest+mapManifest("p", "events", "SELECT k FROM input"), false))
	var input []string
	for _, key := range []string{"a", "b", "c"} {
		input = append(input, event(key, 1, 0), "not JSON "+key)
		n.produce(input...)
		if letters := n.letters(); len(letters) != 1 || letters[0].Payload != "not JSON "+key {
			t.Fatalf("the letters are %+v", letters)
		}
		n.expect("results", `{"k":"`+key+`"}`)
		n.check(n.catalog.Delete(n.ctx, []catalog.Ref{{Kind: spec.KindTopic, Name: named("results")}, {Kind: spec.KindTopic, Name: named(deadLetters)}}, true))
	}
}

func TestADeletedDestinationGetsNothingAgainAfterARestart(t *testing.T) {
	for seed := range uint64(4) {
		n := startNode(t, seed, 4)
		n.check(n.apply(topicManifest+mapManifest("p", "events", "SELECT k FROM input"), false))
		input := []string{event("old", 1, 0), "not JSON"}
		n.produce(input...)
		n.expect("results", `{"k":"old"}`)
		n.letters()
		n.check(n.catalog.Delete(n.ctx, []catalog.Ref{{Kind: spec.KindTopic, Name: named("results")}, {Kind: spec.KindTopic, Name: named(deadLetters)}}, true))
		n.boot(n.fs.PowerCut())
		n.produce(append(input, event("new", 1, 0))...)
		n.expect("results", `{"k":"new"}`)
		if _, err := n.broker.Topic(n.ctx, named(deadLetters)); !errors.Is(err, fault.NotFound) {
			t.Fatalf("the dead letters came back: %v", err)
		}

		shards := n.pipelines.config.Shards
		n.check(n.catalog.Delete(n.ctx, []catalog.Ref{{Kind: spec.KindPipeline, Name: named("p")}}, true))
		for _, shard := range shards.All() {
			n.check(shard.Scan(n.ctx, "p/", func(key string, _ []byte) bool {
				t.Errorf("the key %q outlasts its pipeline", key)
				return true
			}))
		}
	}
}

func TestAPipelineThatCannotCommitNeverSaysItHasRecovered(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(topicManifest+mapManifest("p", "events", "SELECT k FROM input"), false))
	n.produce(event("a", 1, 0))
	n.expect("results", `{"k":"a"}`) // delivered, and not yet trimmed
	n.fs.SetCapacity(n.fs.Used() + 1<<20)
	n.write(slices.Repeat([]message.Message{{Payload: []byte("x")}}, 15_000)...) // one chunk, whose dead letters cannot fit
	r := n.pipelines.runner(named("p"))
	failed, err := r.progress.await(n.ctx, func(s *standing) bool { return s.err != nil })
	n.check(err)
	for range 3 {
		failed, err = r.progress.await(n.ctx, func(s *standing) bool { return s.err == nil || s.machine != failed.machine })
		if n.check(err); failed.err == nil {
			t.Fatalf("it is shown as running, and retries with no pause: %+v", failed)
		}
	}
}

func TestAChangeAsksBeforeDiscardingAWindowWhoseCloseIsNotCommitted(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	input := []string{event("a", 1, 0), "a dead letter, which forces a commit"}
	n.produce(input...)
	n.letters()
	r := n.pipelines.runner(named("p"))
	r.stop()
	r.progress.update(func(s *standing) { s.machine.first.advance(time.Hour.Microseconds()) })
	if err := n.apply(edit(countManifest, "COUNT(*)", "SUM(n)"), false); err == nil || !strings.Contains(err.Error(), "--delete-data") {
		t.Errorf("the change gave %v", err)
	}
}

func TestCatchingUpEndsWhenThePipelineIsChanged(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(topicManifest+mapManifest("p", "events", "SELECT k FROM input"), false))
	old := n.pipelines.running()
	n.check(n.apply(mapManifest("p", "events", "SELECT n FROM input"), false))
	n.produce(event("a", 1, 0))
	if err := catchUp(n.ctx, named("results"), old); !errors.Is(err, fault.Unavailable) || n.ctx.Err() != nil {
		t.Errorf("it gave %v", err)
	}
}

func TestAMalformedWindowKeyIsDamage(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(countManifest, false))
	r := n.pipelines.runner(named("p"))
	r.stop()
	steps := r.progress.machine.windowed
	for _, key := range []string{r.checkpoints.windowsPrefix() + "short", r.checkpoints.windowKey(steps[0].fingerprint, 0, 1)} {
		var record log.Record
		record.DeletePrefix(r.checkpoints.windowsPrefix())
		record.Put(key, nil)
		n.check(r.checkpoints.shard.Commit(n.ctx, &record))
		if _, err := r.checkpoints.loadWindows(n.ctx, steps); !errors.Is(err, fault.Damaged) {
			t.Errorf("the key %q gave %v", key, err)
		}
	}
}
