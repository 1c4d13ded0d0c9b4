package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

func sealingAtOnce(n *node) { n.config.SealAge = time.Millisecond }

func TestRowsAreQueryableBeforeTheyAreSealed(t *testing.T) {
	n := newNode(t)
	n.produce("in", records(0, 20)...)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(20, 250)...)
	n.expectRows(idsAndNotes(0, 250))
	if s := n.status(); s.Rows != 250 || s.UnsealedRows != 50 || s.Segments != 2 || s.Bytes == 0 || s.Backlog != 0 || s.Error != "" {
		t.Errorf("status is %+v", s)
	}
	n.cutPower()
	n.expectRows(idsAndNotes(0, 250))
}

func TestRowsAreSealedByWeightAndByAge(t *testing.T) {
	n := newNode(t, func(n *node) { n.config.Segments.Weight = 1000 })
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", fmt.Sprintf(`{"note":%q}`, strings.Repeat("x", 1000)))
	n.eventually("a heavy row is sealed", func() bool { return n.status().Segments == 1 })

	n = newNode(t, sealingAtOnce)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(0, 1)...)
	n.eventually("an old row is sealed", func() bool { return n.status().Segments == 1 })
}

func TestRetentionGetsOnlyWhatIsSealed(t *testing.T) {
	n := newNode(t)
	topic := &spec.Resource{Kind: spec.KindTopic, Name: named("in"), Spec: &spec.Topic{Retention: new(spec.Duration(time.Millisecond))}}
	n.must(n.apply(false, topic, tableResource(fedBy("in", eventColumns))))
	n.ingest("in", records(0, 130)...)
	n.eventually("the sealed entries are trimmed", func() bool {
		n.must(n.broker.Sweep(n.ctx))
		bounds, err := n.topic("in").Bounds(n.ctx)
		n.must(err)
		return bounds.Start == 10
	})
	n.cutPower()
	n.expectRows(idsAndNotes(0, 130))
}

func TestBadRecordsBecomeDeadLetters(t *testing.T) {
	n := newNode(t)
	n.declare(spec.Table{From: &spec.TableSource{Topic: "in"}, Columns: timedColumns, Time: "AT"})
	n.ingest("in", `{"id":1,"at":"2024-05-01T00:00:00Z"}`, `{"id":2}`, `not JSON`, `{"id":"four","at":0}`, `{"id":5,"at":"2023-01-02"}`)
	for range 2 {
		n.expectRows([]string{"1 NULL 2024-05-01T00:00:00Z", "5 NULL 2023-01-02T00:00:00Z"})
		letters := n.deadLetters()
		if len(letters) != 3 || !strings.Contains(letters[0], "time column") || !strings.Contains(letters[1], "not JSON") {
			t.Fatalf("dead letters are %q", letters)
		}
		s := n.status()
		if s.DeadLetters.Count != 3 || s.DeadLetters.LastReason == "" || s.Earliest.Year() != 2023 || s.Latest.Year() != 2024 {
			t.Fatalf("status is %+v", s)
		}
		n.cutPower()
	}
}

func TestATableThatCannotSealAnswersPausesAndResumes(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	n.failSegmentWrites(syscall.ENOSPC)
	n.produce("in", records(0, 5)...)
	n.produce("in", records(5, 500)...)
	expectError(t, n.tables.CatchUp(n.ctx, events), fault.Full, "behind its topic")
	for range 2 {
		n.expectRows(idsAndNotes(0, 105)) // up to the entry that fills the tail
		n.eventually("the status shows the error", func() bool { return n.status().Error != "" })
		if s := n.status(); s.Backlog != 395 {
			t.Fatalf("status is %+v", s)
		}
		after := n.fs.PowerCut()
		n.stop()
		n.fs = after
		n.failSegmentWrites(syscall.ENOSPC)
		n.must(n.start())
	}
	n.fs.Inject(nil)
	n.eventually("it recovers unaided", func() bool { s := n.status(); return s.Rows == 500 && s.Error == "" })
	n.expectRows(idsAndNotes(0, 500))
}

func TestRowsComeBackOnAFullDiskUpToTheFirstLetterThatCannotBeStored(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", slices.Concat(records(0, 5), []string{"bad"}, records(5, 29))...)
	n.must(n.tables.Close())
	n.produce("in", slices.Concat(records(29, 39), []string{strings.Repeat("bad", 100_000)}, records(39, 50))...)
	after := n.fs.PowerCut()
	after.SetCapacity(after.Used())
	n.restart(after)
	n.expectRows(idsAndNotes(0, 39))
	expectError(t, n.tables.CatchUp(n.ctx, events), fault.Full)

	n.fs.SetCapacity(0)
	n.eventually("it recovers unaided", func() bool { s := n.status(); return s.Rows == 50 && s.Error == "" })
	if letters := n.deadLetters(); len(letters) != 2 {
		t.Errorf("there are %d dead letters, want 2", len(letters))
	}
}

func TestAFailingSealByAgeDoesNotStopTheReading(t *testing.T) {
	n := newNode(t, sealingAtOnce)
	n.declare(fedBy("in", eventColumns))
	n.failSegmentWrites(syscall.EIO)
	n.ingest("in", records(0, 10)...)
	n.eventually("the status shows the error", func() bool { return strings.Contains(n.status().Error, "sealing") })
	n.ingest("in", records(10, 20)...)
	n.fs.Inject(nil)
	n.eventually("it recovers unaided", func() bool { s := n.status(); return s.UnsealedRows == 0 && s.Error == "" })
	n.expectRows(idsAndNotes(0, 20))
}

func TestACommitInDoubtCountsOnce(t *testing.T) {
	for seed := range uint64(8) {
		n := newNode(t, func(n *node) { n.fs = storetest.NewMemFS(seed) })
		n.declare(fedBy("in", eventColumns))
		var segmentWritten, failed atomic.Bool
		n.fs.Inject(func(op storetest.Op, path string) error {
			if isSegment(path) {
				segmentWritten.Store(true)
			} else if op == storetest.OpSync && strings.Contains(path, "journal") && segmentWritten.Load() && !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		n.produce("in", records(0, 150)...)
		n.eventually("the table catches up", func() bool { return n.tables.CatchUp(n.ctx, events) == nil })
		if !failed.Load() {
			t.Fatal("no commit failed")
		}
		n.expectRows(idsAndNotes(0, 150))
		n.cutPower()
		n.expectRows(idsAndNotes(0, 150))
	}
}

func TestADamagedSegmentIsNamedAndStopsNothingElse(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	_, err := n.load("", csv(0, 10))
	n.must(err)
	path := n.segmentFiles()[0]
	n.must(n.fs.Corrupt(path, n.fs.Files("data")[path]-1))
	_, err = n.query()
	expectError(t, err, fault.Damaged, path)
	n.must(n.fs.Remove(path))
	n.restart(n.fs.Kill())
	_, err = n.query()
	expectError(t, err, fault.Damaged, path, "missing")

	for from := 10; from < 40; from += 10 {
		_, err := n.load("", csv(from, from+10))
		n.must(err)
	}
	n.eventually("the others are merged", func() bool { return n.status().Segments == 2 })
	n.ingest("in", records(40, 50)...)
	if s := n.status(); s.Rows != 50 || !strings.Contains(s.Error, path) {
		t.Errorf("status is %+v", s)
	}
	n.must(n.delete(spec.KindTable, "events", true))
}

func TestAQueryKeepsItsVersion(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(0, 130)...)
	source, err := n.tables.Source(n.ctx, events)
	n.must(err)
	n.ingest("in", records(130, 300)...)
	n.must(n.delete(spec.KindTable, "events", true))
	n.eventually("only the pinned segment is left", func() bool { return len(n.segmentFiles()) == 1 })
	if rows, err := scanAll(n.ctx, source); err != nil || !slices.Equal(rows, idsAndNotes(0, 130)) {
		t.Errorf("the query read %d rows, want 130; error %v", len(rows), err)
	}
	source.Close()
	n.eventually("no segment is left", func() bool { return len(n.segmentFiles()) == 0 })
	if _, err := n.query(); !errors.Is(err, fault.NotFound) || n.tables.cache.Stats().Bytes != 0 {
		t.Errorf("a deleted table gives %v and has %d bytes cached", err, n.tables.cache.Stats().Bytes)
	}
}

func TestAnIdleTableWritesNothing(t *testing.T) {
	n := newNode(t, sealingAtOnce)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(0, 10)...)
	n.eventually("the rows are sealed", func() bool { return n.status().UnsealedRows == 0 })
	version := n.tables.running(events).current().head.Version
	n.cutPower()
	n.declare(fedBy("in", eventColumns))
	n.expectRows(idsAndNotes(0, 10))
	if now := n.tables.running(events).current().head.Version; now != version {
		t.Errorf("the manifest went from version %d to %d", version, now)
	}
}
