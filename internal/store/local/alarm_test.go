package local

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/fault"
	"weir/internal/store"
)

// console is the log and the metrics, as an operator sees them.
type console struct {
	mu       sync.Mutex
	text     strings.Builder
	registry *prometheus.Registry
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

// watch returns options for one start, which report to the console.
func (c *console) watch(options Options) Options {
	c.registry = prometheus.NewRegistry()
	options.Logger, options.Metrics = slog.New(slog.NewTextHandler(c, nil)), c.registry
	return options
}

func (c *console) count(words string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Count(c.text.String(), words)
}

func (c *console) gauge(t *testing.T, name string) int64 {
	families, err := c.registry.Gather()
	check(t, err)
	for _, family := range families {
		if family.GetName() == "weir_store_"+name {
			return int64(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	t.Fatalf("there is no metric %s", name)
	return 0
}

func TestAFullDiskAndItsEndAreReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c console
		options := c.watch(SmallOptions())
		options.RecheckAfter = time.Second
		m := startMachine(t, 1, options)
		defer m.mustStop()
		expect := func(fills, ends int) {
			t.Helper()
			if c.count("disk is full") != fills || c.count("room again") != ends || c.gauge(t, "disk_full") != int64(fills-ends) {
				t.Fatalf("want %d fills and %d ends; the metric is %d, and the log:\n%s", fills, ends, c.gauge(t, "disk_full"), &c.text)
			}
		}
		expect(0, 0)
		for round, room := range []int64{0, 100_000} { // with some room, each refusal looks like a new fill
			m.fs.SetCapacity(m.fs.Used() + room)
			for range 20 {
				if err := m.putBlob(200_000, store.Ordinary); fault.KindOf(err) != fault.Full {
					t.Fatalf("got %v", err)
				}
				time.Sleep(300 * time.Millisecond)
			}
			check(t, m.putBlob(200_000, store.Essential))
			if held := c.gauge(t, "reserve_bytes"); held >= options.Reserve {
				t.Fatalf("the reserve is said to hold %d bytes", held)
			}
			expect(round+1, round)
			m.fs.SetCapacity(0)
			time.Sleep(3 * time.Second) // with no write to find the room
			expect(round+1, round+1)
			if held := c.gauge(t, "reserve_bytes"); held != options.Reserve {
				t.Fatalf("the reserve is back to %d bytes only", held)
			}
		}
	})
}

func TestWhatRecoveryGetsOverIsNamed(t *testing.T) {
	m := filled(t)
	paths, end := m.journalFiles(), m.core().last.End
	m.crash(kill)
	for path, offset := range map[string]int64{paths[len(paths)-1]: end - 100, shardDir + "/head": 20, "data/kv/head": store.BlockSize + 20, "data/layout": -1} {
		onCopy(m, func(m *machine) {
			if offset < 0 {
				check(t, m.fs.Remove(path))
			} else {
				check(t, m.fs.Corrupt(path, offset))
			}
			if strings.HasSuffix(path, fileSuffix) { // it cannot be told from a write that a crash cut short
				m.frames = m.frames[:len(m.frames)-2]
			}
			var c console
			m.options = c.watch(m.options)
			check(t, m.start())
			if m.mustStop(); c.count("level=WARN") != 1 || c.count("path="+path) != 1 {
				t.Fatalf("after harm to %s, the log is:\n%s", path, &c.text)
			}
		})
	}
}
