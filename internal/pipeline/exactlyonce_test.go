package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/internal/store/storetest"
)

const topicManifest = `
apiVersion: weir.dev/v1
kind: Topic
metadata: {name: events}
spec: {columns: {k: STRING, n: INT, at: TIMESTAMP}}
`

// treeManifest has every kind of vertex, a fan-out, and a window of a window.
const treeManifest = topicManifest + `---
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: p}
spec:
  watermark: {maxDelay: 15s}
  vertices:
    - {name: in, source: {topic: {name: events, eventTime: at}}}
    - {name: copy, sink: {topic: {name: copies}}}
    - {name: share, udf: {sql: "SELECT k, 60 % n AS share FROM input WHERE n <> 7"}}
    - {name: shares, sink: {topic: {name: shares}}}
    - name: short
      udf: {sql: "SELECT k, window_start AS at, SUM(share) AS total FROM input GROUP BY k ORDER BY k", groupBy: {window: {fixed: {length: 10s}}}}
    - {name: shorts, sink: {topic: {name: shorts}}}
    - name: long
      udf: {sql: "SELECT window_start AS at, SUM(total) AS total FROM input", groupBy: {window: {fixed: {length: 1m}}}}
    - {name: longs, sink: {topic: {name: longs}}}
  edges:
    - {from: in, to: copy}
    - {from: in, to: share}
    - {from: share, to: shares}
    - {from: share, to: short}
    - {from: short, to: shorts}
    - {from: short, to: long}
    - {from: long, to: longs}
`

// model works out treeManifest an event at a time. Its times are seconds.
type model struct {
	input     []string
	clock     int64
	watermark int64
	short     map[int64]map[string]int
	long      map[int64]int
	topics    map[string][]string
	dead      map[string]string // from a payload to a word of its reason
}

func newModel() *model {
	return &model{
		clock: -100, watermark: -1 << 40,
		short: map[int64]map[string]int{}, long: map[int64]int{}, topics: map[string][]string{}, dead: map[string]string{},
	}
}

func date(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

func floorTo(seconds, length int64) int64 { return seconds - (seconds%length+length)%length }

func (m *model) emit(topic, format string, args ...any) {
	m.topics[topic] = append(m.topics[topic], fmt.Sprintf(format, args...))
}

func (m *model) draw(t *rapid.T) {
	m.clock += rapid.Int64Range(0, 6).Draw(t, "tick")
	key, n := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "k"), rapid.IntRange(0, 13).Draw(t, "n")
	at := m.clock - rapid.Int64Range(0, 30).Draw(t, "delay")
	payload := fmt.Sprintf(`{"id":%d,"k":%q,"n":%d,"at":%q}`, len(m.input), key, n, date(at))
	switch rapid.IntRange(0, 20).Draw(t, "flaw") {
	case 10:
		payload = payload[:len(payload)-1]
		m.dead[payload] = "JSON"
	case 11:
		payload = strings.Replace(payload, `"n":`, `"n":[],"was":`, 1)
		m.dead[payload] = `"n"`
	default:
		m.process(payload, key, n, at)
	}
	m.input = append(m.input, payload)
}

func (m *model) process(payload, key string, n int, at int64) {
	m.emit("copies", "%s", payload)
	switch start := floorTo(at, 10); {
	case n == 7:
	case n == 0:
		m.dead[payload] = "zero"
	case start+10 <= m.watermark:
		m.emit("shares", `{"k":%q,"share":%d}`, key, 60%n)
		m.dead[payload] = "late"
	default:
		m.emit("shares", `{"k":%q,"share":%d}`, key, 60%n)
		if m.short[start] == nil {
			m.short[start] = map[string]int{}
		}
		m.short[start][key] += 60 % n
	}
	m.watermark = max(m.watermark, at-15)
	for _, start := range slices.Sorted(maps.Keys(m.short)) {
		if start+10 <= m.watermark {
			for _, key := range slices.Sorted(maps.Keys(m.short[start])) {
				m.emit("shorts", `{"k":%q,"at":%q,"total":%d}`, key, date(start), m.short[start][key])
				m.long[floorTo(start, 60)] += m.short[start][key]
			}
			delete(m.short, start)
		}
	}
	for _, start := range slices.Sorted(maps.Keys(m.long)) {
		if start+60 <= m.watermark {
			m.emit("longs", `{"at":%q,"total":%d}`, date(start), m.long[start])
			delete(m.long, start)
		}
	}
}

func (m *model) verify(n *node) {
	n.produce(m.input...)
	for _, topic := range []string{"copies", "shares", "shorts", "longs"} {
		n.expect(topic, m.topics[topic]...)
	}
	letters, unseen := n.consume("pipeline-p-dead-letters"), maps.Clone(m.dead)
	for _, text := range letters {
		var letter struct{ Reason, Payload string }
		n.check(json.Unmarshal([]byte(text), &letter))
		if word, ok := unseen[letter.Payload]; !ok || !strings.Contains(letter.Reason, word) {
			n.t.Fatalf("a letter that is unexpected, repeated or not about %q: %s", word, text)
		}
		delete(unseen, letter.Payload)
	}
	status := n.status()
	if len(unseen) > 0 || status.Read != uint64(len(m.input)) || status.OpenWindows != len(m.short)+len(m.long) || status.DeadLetters.Count != uint64(len(letters)) {
		n.t.Fatalf("letters missing: %q; %d events gave the status %+v", unseen, len(m.input), status)
	}
}

// produceWhile lets the pipeline work on the input until it is done, or a fault that is planned has come about.
func (m *model) produceWhile(n *node, planned func() bool) {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if n.tryProduce(ctx, m.input) == nil {
			_ = n.pipelines.CatchUp(ctx, named("longs"))
		}
	}()
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for {
		select {
		case <-done:
			return
		case <-poll.C:
			if planned() {
				cancel()
			}
		}
	}
}

func TestEveryResultArrivesExactlyOnceWhateverFails(t *testing.T) {
	for _, shards := range []int{1, 4} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) { survive(t, shards) })
		})
	}
}

func survive(t *rapid.T, shards int) {
	n, m := startNode(t, rapid.Uint64().Draw(t, "disk seed"), shards), newModel()
	n.check(n.apply(treeManifest, false))
	for range rapid.IntRange(1, 6).Draw(t, "rounds") {
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			m.draw(t)
		}
		after := rapid.IntRange(0, 14).Draw(t, "calls before the fault")
		switch rapid.SampledFrom([]string{"power cut", "kill", "failed sync", "stop", "none"}).Draw(t, "fault") {
		case "power cut":
			n.fs.CutAfter(after)
			m.produceWhile(n, n.fs.Down)
			n.boot(n.fs.PowerCut())
		case "kill":
			n.fs.CutAfter(after)
			m.produceWhile(n, n.fs.Down)
			n.boot(n.fs.Kill())
		case "failed sync":
			var syncs atomic.Int32
			n.fs.Inject(func(op storetest.Op, _ string) error {
				if op == storetest.OpSync && int(syncs.Add(1)) == 1+after/2 {
					return syscall.EIO
				}
				return nil
			})
			m.produceWhile(n, func() bool { return false })
			n.fs.Inject(nil)
		case "stop":
			n.produce(m.input...)
			n.boot(n.fs)
		case "none":
			m.verify(n)
		}
	}
	m.verify(n)
}
