package log_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

func TestNamesSpreadOverShardsAndStayThere(t *testing.T) {
	m := (&machine{t: t, fs: storetest.NewMemFS(1), count: 4}).start()
	defer m.abandon()
	placement := func() (indexes []int) {
		for i := range 400 {
			indexes = append(indexes, slices.Index(m.shards.All(), m.shards.For(spec.DefaultNamespace.Name(fmt.Sprint("topic-", i)))))
		}
		return indexes
	}
	before, counts := placement(), make([]int, 4)
	for _, index := range before {
		counts[index]++
	}
	if slices.Min(counts) < 70 {
		t.Fatalf("names are spread as %v", counts)
	}
	m.count = 0
	if m.restart(); !slices.Equal(placement(), before) {
		t.Fatal("names moved at a restart")
	}
	m.must(m.stop())
	m.count = 2
	m.wantKind(m.tryStart(), fault.Invalid)
}

func TestBadRecordsAreRefusedWhole(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		dropped, huge := m.NewID(), make([]byte, log.MaxValueSize+1)
		m.commit(func(r *log.Record) { r.Drop(dropped) })
		m.restart()
		for name, test := range map[string]struct {
			build func(*log.Record)
			want  fault.Kind
		}{
			"own key":      {func(r *log.Record) { r.Put("\x00h", nil) }, fault.Invalid},
			"every prefix": {func(r *log.Record) { r.DeletePrefix("") }, fault.Invalid},
			"long key":     {func(r *log.Record) { r.Delete(strings.Repeat("k", log.MaxKeySize+1)) }, fault.TooLarge},
			"long value":   {func(r *log.Record) { r.Put("k", huge) }, fault.TooLarge},
			"dropped log":  {func(r *log.Record) { r.Append(dropped, nil, 1) }, fault.Invalid},
			"drop, append": {func(r *log.Record) { id := m.NewID(); r.Drop(id); r.Append(id, nil, 1) }, fault.Invalid},
			"long record": {func(r *log.Record) {
				for range log.MaxRecordSize / log.MaxValueSize {
					r.Append(1, huge, 1)
				}
			}, fault.TooLarge},
		} {
			err := m.try(func(r *log.Record) { r.Put("before", nil); test.build(r) })
			if !errors.Is(err, test.want) || m.has("before") {
				t.Errorf("%s: got error %v, want %v and no effect", name, err, test.want)
			}
		}
	})
}

func TestNotify(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		watched, other := m.NewID(), m.NewID()
		wake, second := make(chan struct{}, 1), make(chan struct{}, 1)
		stop := m.Notify(watched, wake)
		m.Notify(watched, second)
		expect := func(after string, wake chan struct{}, want int) {
			t.Helper()
			if len(wake) != want {
				t.Fatalf("after %s there are %d wake-ups, want %d", after, len(wake), want)
			}
			for range want {
				<-wake
			}
		}
		m.must(m.tryAppend(1, 10, other))
		expect("an append to another log", wake, 0)
		m.must(m.tryAppend(3, 10, watched))
		expect("an append", wake, 1)
		expect("an append", second, 1)
		stop()
		stop()
		m.commit(func(r *log.Record) { r.Drop(watched) })
		expect("stopping", wake, 0)
		expect("a drop", second, 1)
		m.must(m.stop())
		expect("closing", second, 1)
	})
}

func TestTimeNeverFalls(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		var clock atomic.Int64
		m.tune = func(c *log.Config) { c.Now = func() time.Time { return time.UnixMilli(clock.Load()) } }
		id := m.NewID()
		for offset, now := range []int64{5000, 4000, 6000} {
			m.restart()
			clock.Store(now)
			m.must(m.tryAppend(1, 10, id))
			entries, err := m.Read(ctx, id, uint64(offset), 1, new(log.ReadBuffer))
			if m.must(err); entries[0].Time != max(now, 5000) {
				t.Fatalf("with the clock at %d an entry has time %d", now, entries[0].Time)
			}
		}
	})
}

func (m *machine) failCalls(op storetest.Op, pathPart string, err error) {
	m.fs.Inject(func(called storetest.Op, path string) error {
		if called == op && strings.Contains(path, pathPart) {
			return err
		}
		return nil
	})
}

func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id, wake := m.NewID(), make(chan struct{}, 1)
		m.fill(10_000, id)
		m.Notify(id, wake)
		var chain log.Chain
		m.failCalls(storetest.OpSync, "journal", syscall.EIO)
		m.wantKind(m.try(func(r *log.Record) { r.Put("doubtful", nil); r.Chain(&chain) }), fault.Unavailable)
		m.wantKind(m.try(func(r *log.Record) { r.Put("during", nil) }), fault.Unavailable)
		m.wantKind(m.shards.Ready(), fault.Unavailable)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _, err := m.Get(brief, "doubtful")
		m.wantKind(err, context.DeadlineExceeded)
		if _, err := m.Bounds(ctx, id); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), syscall.EIO.Error()) {
			t.Fatalf("a read on a dead disk ended with error %v", err)
		}

		m.fs.Inject(nil)
		applied := m.has("doubtful")
		m.must(m.shards.Ready())
		<-wake
		m.wantKind(m.try(func(r *log.Record) { r.Put("chained", nil); r.Chain(&chain) }), fault.Unavailable)
		m.fill(10_000, id)
		want := m.check(id)
		m.crash((*storetest.MemFS).PowerCut)
		if m.start(); m.has("doubtful") != applied || m.has("during") || m.has("chained") || m.check(id) != want {
			t.Fatal("a power cut changed what the replay had settled")
		}
	})
}

func TestClosingOnADeadDiskDoesNotWait(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.fill(100_000, m.NewID())
		began := time.Now() // the bubble's clock moves only if something sleeps
		if m.crash((*storetest.MemFS).PowerCut); time.Since(began) > 0 {
			t.Fatalf("closing slept for %v", time.Since(began))
		}
	})
}

func TestStaleOwnerIsFenced(t *testing.T) {
	inBubble(t, func(t *testing.T, stale *machine) {
		id := stale.NewID()
		stale.fill(100_000, id)
		settle()
		shards, err := log.Open(ctx, logtest.Config(stale.stores, 1))
		stale.must(err)
		defer shards.Close()
		owner := &machine{t: t, Shard: shards.All()[0]}
		stale.wantKind(stale.try(func(r *log.Record) { r.Put("stale", nil) }), fault.Unavailable)
		stale.wantKind(stale.shards.Ready(), fault.Unavailable)
		_, err = stale.Bounds(ctx, id)
		stale.wantKind(err, fault.Unavailable)
		stale.must(stale.shards.Close())
		owner.fill(100_000, id)
		if owner.has("stale") || owner.check(id).Bytes != 200_000 {
			t.Fatal("the stale owner changed the shard")
		}
	})
}

func TestStaleOwnerCannotCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id := m.NewID()
		m.fill(4000, id)
		shards, err := log.Open(ctx, logtest.Config(m.stores, 1))
		m.must(err)
		(&machine{t: t, Shard: shards.All()[0]}).fill(100_000, id)
		m.must(shards.Close())
		m.wantKind(m.stop(), fault.Unavailable)
		if m.start().check(id).Bytes != 104_000 {
			t.Fatal("the stale owner's checkpoint lost entries")
		}
	})
}

func TestWritersWaitForSealing(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id, sealing := m.NewID(), make(chan struct{})
		m.fs.Inject(func(op storetest.Op, path string) error {
			if op == storetest.OpCreate && strings.Contains(path, "blobs") {
				<-sealing
			}
			return nil
		})
		var writer sync.WaitGroup
		writer.Go(func() { m.fill(400_000, id) })
		synctest.Wait()
		if held := m.check(id).Bytes; held == 0 || held > 3*uint64(logtest.Config(nil, 1).SealBytes) {
			t.Errorf("%d bytes are waiting to be sealed", held)
		}
		m.commit(func(r *log.Record) { r.Put("acknowledgement", nil); r.Essential() })
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var r log.Record
		r.Put("impatient", nil)
		m.wantKind(m.Commit(brief, &r), context.DeadlineExceeded)
		close(sealing)
		if writer.Wait(); m.check(id).Bytes != 400_000 || m.has("impatient") {
			t.Fatal("the wrong records went through")
		}
	})
}

func TestWritersFailWhileSealingFails(t *testing.T) {
	for cause, want := range map[syscall.Errno]fault.Kind{syscall.ENOSPC: fault.Full, syscall.EIO: fault.Unavailable} {
		inBubble(t, func(_ *testing.T, m *machine) {
			id := m.NewID()
			m.failCalls(storetest.OpCreate, "blobs", cause)
			m.wantKind(m.appendUntilRefused(id), want)
			for range 20 {
				m.commit(func(r *log.Record) { r.Put("acknowledgement", nil); r.Essential() })
			}
			m.check(id)
			m.fs.Inject(nil)
			settle()
			m.fill(100_000, id)
			m.check(id)
		})
	}
}

func (m *machine) appendUntilRefused(logs ...log.ID) error {
	for range 10_000 {
		if err := m.tryAppend(8, 500, logs...); err != nil {
			return err
		}
	}
	return nil
}

func TestFullDisk(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		logs := []log.ID{m.NewID(), m.NewID(), m.NewID(), m.NewID()} // each segment has some of each
		m.fs.SetCapacity(3 << 20)
		m.wantKind(m.appendUntilRefused(logs...), fault.Full)
		m.fs.SetCapacity(m.fs.Used())
		for i := range 1000 { // many times what the reserve holds, had the journal not been trimmed
			m.commit(func(r *log.Record) { r.Put("cursor", fmt.Append(nil, i)); r.Essential() })
			time.Sleep(time.Millisecond)
		}
		m.crash((*storetest.MemFS).PowerCut)
		m.start().check(logs[1])
		m.wantKind(m.appendUntilRefused(logs...), fault.Full)

		m.commit(func(r *log.Record) { r.Drop(logs[0]); r.Essential() })
		settle()
		m.fill(200_000, logs[1:]...)
		for _, id := range logs[1:] {
			if m.check(id).Bytes < 400_000 {
				t.Fatal("the disk was not put to use")
			}
		}
	})
}

func TestRecoveryReadsNoMoreAsDataGrows(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		var reads atomic.Int64
		logs := []log.ID{m.NewID(), m.NewID()}
		readsToRecover := func(total int) int64 {
			for i := range total / 40_000 {
				m.fill(40_000, logs...)
				m.commit(func(r *log.Record) { r.Put(fmt.Sprint(total, "/", i), payload(0, uint64(i), 4000)) })
			}
			settle()
			m.crash((*storetest.MemFS).Kill)
			reads.Store(0)
			m.wrap = countReads(&reads)
			m.start()
			return reads.Load()
		}
		for _, total := range []int{200_000, 8_000_000} {
			if read := readsToRecover(total); read > 2*int64(logtest.Config(nil, 1).SealBytes) {
				t.Errorf("with %d bytes kept, recovery read %d", total, read)
			}
		}
	})
}

func TestCleanCloseLeavesNothingToReplayAndIdlenessWritesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id := m.NewID()
		m.fill(10_000, id)
		var reads atomic.Int64
		m.wrap = countReads(&reads)
		if m.restart(); reads.Load() > 200 {
			t.Errorf("a clean start read %d bytes", reads.Load())
		}
		changes := m.fs.Changes()
		if settle(); m.fs.Changes() != changes {
			t.Error("an idle shard wrote")
		}
		closed := m.Shard
		m.must(m.stop())
		m.wantKind(closed.Commit(ctx, new(log.Record)), fault.Unavailable)
	})
}

// TestReadersKeepUpWithSealsAndMerges is for the race detector as much as for its checks.
func TestReadersKeepUpWithSealsAndMerges(t *testing.T) {
	m := &machine{t: t, fs: storetest.NewMemFS(1), count: 1, tune: func(c *log.Config) { c.MergeDelay = time.Microsecond }}
	defer m.start().abandon()
	var all sync.WaitGroup
	for range 6 {
		id := m.NewID()
		var written atomic.Bool
		all.Go(func() {
			defer written.Store(true)
			for i := range uint64(400) {
				if err := errors.Join(m.tryAppend(2, 300, id), m.try(func(r *log.Record) { r.Trim(id, i) })); err != nil {
					t.Error(err)
				}
			}
		})
		all.Go(func() {
			wake := make(chan struct{}, 1)
			defer m.Notify(id, wake)()
			for bounds := (log.Bounds{}); bounds.End < 800 && !written.Load(); {
				var err error
				if bounds, err = m.readAll(id); err != nil && !errors.Is(err, fault.NotFound) {
					t.Error(err)
					return
				}
				if bounds.End < 800 {
					<-wake
				}
			}
		})
	}
	all.Wait()
}
