package pipeline

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/format"
)

func manyGroups(i int) string  { return event(fmt.Sprint("key ", i), 1, 0) }
func manyWindows(i int) string { return event("a", 1, 60*int64(i)) }

func events(count int, nth func(int) string) (all []string) {
	for i := range count {
		all = append(all, nth(i))
	}
	return all
}

var patientManifest = edit(countManifest, "spec:\n  vertices", "spec:\n  watermark: {maxDelay: 1000h}\n  vertices")

func (n *node) restartWith(l limits) {
	n.limits = l
	n.boot(n.fs.Kill())
	n.status()
}

func (n *node) expectPause(says ...string) {
	n.t.Helper()
	err := n.pipelines.CatchUp(n.ctx, named("counts"))
	status := n.status()
	for _, text := range says {
		if !errors.Is(err, fault.Unavailable) || status.Phase != "Paused" || !strings.Contains(status.Error, text) {
			n.t.Fatalf("catching up gave %v, and the phase is %s with %q; wanted a pause with %q", err, status.Phase, status.Error, text)
		}
	}
}

func TestAPipelinePausesAtALimitAndGoesOnWithMoreRoom(t *testing.T) {
	const count, ample = 3000, 1 << 30
	for name, c := range map[string]struct {
		limits limits
		nth    func(int) string
		says   []string
	}{
		"groups":  {limits{32 << 10, ample}, manyGroups, []string{`vertex "count"`, "1 open window", "32 KiB", "more memory"}},
		"windows": {limits{32 << 10, ample}, manyWindows, []string{`vertex "count"`, "open windows", "32 KiB", "maxDelay"}},
		"commit":  {limits{ample, 16 << 10}, manyGroups, []string{"one commit", "16 KiB", "fewer groups"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, 1, 1)
			n.check(n.apply(patientManifest, false))
			n.restartWith(c.limits)
			input := append(events(count, c.nth), "a dead letter, which forces a commit")
			n.produce(input...)
			n.expectPause(c.says...)
			n.produce(append(input, event("closes all", 0, 2000*3600))...)
			n.expectPause(c.says...)
			if c.limits.commit < ample {
				n.restartWith(c.limits)
				n.expectPause(c.says...)
			}
			n.restartWith(limits{ample, ample})
			results := n.consume("counts")
			if status := n.status(); len(results) != count || strings.Count(strings.Join(results, ""), `"n":1}`) != count || status.Phase != "Running" {
				t.Errorf("%d results of %d, in the phase %s", len(results), count, status.Phase)
			}
		})
	}
}

func TestAPauseOutlastsARestartAndEndsWithAShorterDelay(t *testing.T) {
	n := startNode(t, 1, 1)
	n.check(n.apply(patientManifest, false))
	n.restartWith(limits{32 << 10, 1 << 30})
	n.produce(events(1000, manyWindows)...)
	n.expectPause("maxDelay")
	n.restartWith(n.limits)
	n.expectPause("maxDelay")
	n.check(n.apply(countManifest, false))
	if results := n.consume("counts"); len(results) != 998 {
		t.Errorf("%d results", len(results))
	}
}

func TestTheSizeOfWindowsIsNearWhatTheyTakeOfTheHeap(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for name, nth := range map[string]func(int) string{"groups": manyGroups, "windows": manyWindows} {
		n := startNode(t, 1, 1)
		n.check(n.apply(patientManifest, false))
		r := n.pipelines.runner(named("p"))
		r.stop()
		m, decoder := r.progress.machine, format.NewJSONDecoder(r.columns, nil)
		before := heap()
		for i := range 50_000 {
			decoder.Reset()
			n.check(decoder.Append([]byte(nth(i))))
			m.process(&rows.Chunk{Batch: decoder.Batch(), Messages: make([]broker.Message, 1)}, time.Time{})
		}
		if taken, counted := heap()-before, m.windowed[0].size; counted < taken*2/3 || counted > taken*2 {
			t.Errorf("many %s take %d bytes and count as %d", name, taken, counted)
		}
		if m.first.advance((10000 * time.Hour).Microseconds()); m.windowed[0].size != 0 {
			t.Errorf("with none open, windows count as %d bytes", m.windowed[0].size)
		}
	}
}
