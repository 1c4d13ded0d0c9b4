package log_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/store/storetest"
)

// meter restarts the machine with metrics, and returns a way to read its counters.
func (m *machine) meter() (counter func(name string) float64) {
	var registry *prometheus.Registry
	m.tune = func(c *log.Config) {
		registry = prometheus.NewRegistry()
		c.Metrics = registry
	}
	m.restart()
	return func(name string) float64 {
		families, err := registry.Gather()
		m.must(err)
		for _, family := range families {
			if family.GetName() == "weir_log_"+name+"_total" {
				return family.GetMetric()[0].GetCounter().GetValue()
			}
		}
		m.t.Fatalf("there is no counter %s", name)
		return 0
	}
}

func (m *machine) newLogs(count int) (logs []log.ID) {
	for range count {
		logs = append(logs, m.NewID())
	}
	return logs
}

func TestDiskLevelsOffUnderTrimming(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		const keptEntries, entrySize = 200, 500
		counter, logs, forever := m.meter(), m.newLogs(3), m.NewID()
		base := m.fs.Used()
		for round := range 1000 {
			m.must(m.tryAppend(8, entrySize, logs...))
			m.must(m.tryAppend(1, 20, forever)) // a little of every segment stays
			m.commit(func(r *log.Record) {
				for _, id := range logs {
					r.Trim(id, uint64(max(8*round-keptEntries, 0)))
				}
			})
			time.Sleep(5 * time.Millisecond)
			if used := m.fs.Used() - base; used > 1<<20 {
				t.Fatalf("after %d bytes, of which %d are kept, %d are in use", round*3*8*entrySize, 3*keptEntries*entrySize, used)
			}
		}
		settle()
		if segments, size := m.files(".segment"); size > 2*3*keptEntries*entrySize || len(segments) > 50 {
			t.Errorf("%d segments take %d bytes", len(segments), size)
		}
		if merged, sealed := counter("merged_bytes"), counter("sealed_bytes"); merged == 0 || merged > sealed {
			t.Errorf("merging wrote %.0f bytes for %.0f sealed", merged, sealed)
		}
		if m.check(forever).End != 1000 {
			t.Error("entries that were never trimmed are gone")
		}
	})
}

func TestMergeBringsEachLogTogetherOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		const rounds = 200
		counter, logs := m.meter(), m.newLogs(40)
		for range rounds {
			m.must(m.tryAppend(1, 200, logs...))
		}
		settle()
		if merged, sealed := counter("merged_bytes"), counter("sealed_bytes"); merged < sealed/2 || merged > 1.2*sealed {
			t.Errorf("merging wrote %.0f bytes for %.0f sealed", merged, sealed)
		}
		var reads int
		for next := uint64(0); next < rounds; reads++ {
			entries, err := m.Read(ctx, logs[7], next, 1<<20, new(log.ReadBuffer))
			m.must(err)
			next += uint64(len(entries))
		}
		if seals := counter("seals"); float64(reads) > seals/3 {
			t.Errorf("a log that went into %.0f segments takes %d reads", seals, reads)
		}
		for _, id := range logs {
			m.check(id)
		}
	})
}

func TestSmallSegmentsDoNotPileUp(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id := m.NewID()
		for range 100 {
			m.must(m.tryAppend(1, 50, id))
			m.restart()
			settle()
		}
		segments, _ := m.files(".segment")
		if runs, _ := m.files(".run"); len(segments) > 16 || len(runs) > 8 || m.check(id).End != 100 {
			t.Errorf("100 small checkpoints left %d segments and %d runs", len(segments), len(runs))
		}
	})
}

func TestDeletedPrefixFreesItsRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		for i := range uint64(300) {
			m.commit(func(r *log.Record) { r.Put("window/"+string(payload(0, i, 8)), payload(1, i, 2000)) })
		}
		m.commit(func(r *log.Record) { r.DeletePrefix("window/") })
		m.restart()
		settle()
		if _, size := m.files(".run"); size > 1000 {
			t.Errorf("runs still take %d bytes", size)
		}
	})
}

func TestIdleLogsCostOnlyStateBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		logs := m.newLogs(5000)
		for i := 0; i < len(logs); i += 100 {
			m.must(m.tryAppend(1, 10, logs[i:i+100]...))
		}
		m.quiesce()
		var reads atomic.Int64
		m.wrap = countReads(&reads)
		m.restart()
		m.check(logs[1234])
		if _, size := m.files(".run"); size > 100*int64(len(logs)) || reads.Load() > 10_000 {
			t.Errorf("%d logs take %d bytes of state, and starting and reading one read %d", len(logs), size, reads.Load())
		}
		m.commit(func(r *log.Record) {
			for _, id := range logs {
				r.Drop(id)
			}
		})
		settle()
		if segments, _ := m.files(".segment"); len(segments) > 0 {
			t.Errorf("dropping every log left %d segments", len(segments))
		}
	})
}

func TestBlobsLiveAsLongAsTheyAreKeptOrPinned(t *testing.T) {
	inBubble(t, func(_ *testing.T, m *machine) {
		kept, pinned, orphan := m.NewBlobName("test"), m.NewBlobName("test"), m.NewBlobName("test")
		for _, name := range []string{kept, pinned, orphan} {
			m.must(putBlob(m.Shard, name))
		}
		read := func(name string) error {
			settle()
			return m.Blobs().ReadAt(ctx, name, make([]byte, 1), 0)
		}
		m.commit(func(r *log.Record) { r.KeepBlob(kept); r.KeepBlob(pinned) })
		release := m.PinBlob(pinned)
		m.commit(func(r *log.Record) { r.DropBlob(pinned) })
		m.must(read(pinned))
		release()
		m.wantKind(read(pinned), fault.NotFound)

		m.failCalls(storetest.OpSync, "journal", fault.Unavailable)
		m.wantKind(m.tryAppend(1, 1, m.NewID()), fault.Unavailable)
		m.fs.Inject(nil)
		m.must(read(orphan)) // a new epoch of the same process may still keep it

		m.restart()
		m.wantKind(read(orphan), fault.NotFound)
		m.must(read(kept))
	})
}
