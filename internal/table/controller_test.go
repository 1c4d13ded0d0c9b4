package table

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

var widerColumns = append(slices.Clone(eventColumns), spec.Column{Name: "extra", Type: spec.Int})

func TestBadDeclarationsNameTheirField(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct {
		declared     spec.Table
		path, phrase string
	}{
		{spec.Table{}, "spec.columns", "must list its columns"},
		{fedBy("bare", nil), "spec.columns", `topic "bare" has no columns`},
		{fedBy("", eventColumns), "spec.from.topic", ""},
		{fedBy("other/team/topic", eventColumns), "spec.from.topic", ""},
		{fedBy("table-events-dead-letters", eventColumns), "spec.from.topic", "its own dead letters"},
		{spec.Table{Columns: timedColumns, Time: "notes"}, "spec.time", `did you mean "note"`},
		{spec.Table{Columns: timedColumns, Time: "id"}, "spec.time", "must be a TIMESTAMP"},
	} {
		err := n.apply(false, tableResource(c.declared))
		expectError(t, err, fault.Invalid, c.phrase)
		if field, ok := errors.AsType[*spec.FieldError](err); !ok || field.Path != c.path {
			t.Errorf("%v does not blame %s", err, c.path)
		}
	}
	n.declare(spec.Table{Columns: eventColumns})
	_, err := n.tables.Source(n.ctx, named("evnts"))
	expectError(t, err, fault.NotFound, `did you mean "events"`)
}

func TestColumnsFollowTheTopic(t *testing.T) {
	n := newNode(t)
	n.must(n.apply(false, tableResource(fedBy("in", nil)), topicResource("in", eventColumns)))
	n.ingest("in", records(1, 2)...)
	n.must(n.apply(false, topicResource("in", widerColumns)))
	n.ingest("in", records(2, 3)...)
	n.expectRows([]string{"1 n1 NULL", "2 n2 -2"})
	expectError(t, n.apply(false, topicResource("in", eventColumns)), fault.Conflict, `dropping column "extra"`, "2 rows")
}

func TestAnAddedColumnStaysNullInOlderRows(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(1, 2)...)

	// The catalog has the new column and the table does not, when the power fails.
	n.failSegmentWrites(syscall.EIO)
	expectError(t, n.apply(false, tableResource(fedBy("in", widerColumns))), nil)
	n.expectRows([]string{"1 n1"})
	n.cutPower()
	n.ingest("in", records(2, 3)...)
	for range 2 {
		n.expectRows([]string{"1 n1 NULL", "2 n2 -2"})
		n.cutPower()
	}
}

func TestDroppingOrRetypingAColumnNeedsConsent(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", widerColumns))
	n.declare(fedBy("in", eventColumns)) // there are no values to lose yet
	n.declare(fedBy("in", widerColumns))
	n.ingest("in", records(1, 3)...)
	n.declare(fedBy("in", spec.Columns{widerColumns[2], widerColumns[0], widerColumns[1]}))
	n.expectRows([]string{"-1 1 n1", "-2 2 n2"})

	changed := tableResource(fedBy("in", spec.Columns{widerColumns[0], {Name: "extra", Type: spec.Double}}))
	expectError(t, n.apply(false, changed), fault.Conflict, `"extra" from INT to DOUBLE`, `dropping column "note"`, "2 rows", "--delete-data")
	before := n.status().Bytes
	n.must(n.apply(true, changed))
	n.expectRows([]string{"1 NULL", "2 NULL"})
	n.eventually("the dropped values leave the disk", func() bool { return n.status().Bytes < before && len(n.segmentFiles()) == 1 })
	n.must(n.apply(true, tableResource(fedBy("in", eventColumns))))
	n.expectRows([]string{"1 NULL", "2 NULL"})
}

func TestChangingTheTopicLosesAndRepeatsNothing(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("a", eventColumns))
	n.produce("b", records(350, 360)...)
	n.produce("a", records(0, 350)...)
	n.declare(fedBy("b", eventColumns))
	n.produce("a", records(360, 370)...)
	n.must(n.tables.CatchUp(n.ctx, events))
	n.expectRows(idsAndNotes(0, 360))
	expectError(t, n.delete(spec.KindTopic, "b", true), fault.Conflict, "table events")

	n.declare(fedBy("a", eventColumns))
	n.must(n.delete(spec.KindTopic, "b", true))
	n.declare(fedBy("b", eventColumns)) // a new topic, whose positions start again
	n.ingest("b", records(370, 375)...)
	n.declare(spec.Table{Columns: eventColumns})
	n.must(n.delete(spec.KindTopic, "a", true))
	n.must(n.delete(spec.KindTopic, "b", true))
	n.cutPower()
	n.expectRows(idsAndNotes(0, 375))
}

func TestDeletingNeedsConsentAndWorksOnAFullDisk(t *testing.T) {
	n := newNode(t)
	n.declare(fedBy("in", eventColumns))
	n.must(n.delete(spec.KindTable, "events", false))
	n.declare(fedBy("in", eventColumns))
	n.ingest("in", records(0, 1234)...)
	n.cutPower()
	expectError(t, n.delete(spec.KindTable, "events", false), fault.Conflict, "1,234 rows", "--delete-data")

	n.fs.SetCapacity(n.fs.Used())
	_, err := n.load("", csv(0, 1000))
	expectError(t, err, fault.Full)
	n.must(n.delete(spec.KindTable, "events", true))
	n.eventually("its segments are gone", func() bool { return len(n.segmentFiles()) == 0 })
	n.must(n.delete(spec.KindTopic, "in", true))

	n.fs.SetCapacity(0)
	n.declare(fedBy("in", eventColumns))
	n.expectRows()
}

func TestATableAndItsTopicGoInOneRequest(t *testing.T) {
	n := newNode(t)
	n.must(n.apply(false, tableResource(fedBy("in", nil)), topicResource("in", eventColumns)))
	n.ingest("in", records(0, 150)...)
	n.must(n.catalog.Delete(n.ctx, []catalog.Ref{{Kind: spec.KindTopic, Name: named("in")}, {Kind: spec.KindTable, Name: events}}, true))
	n.must(n.tables.config.Shards.For(events).Scan(n.ctx, "t/", func(key string, _ []byte) bool {
		t.Errorf("key %q is left", key)
		return true
	}))
}

func TestANewerManifestIsRefused(t *testing.T) {
	_, err := manifest{name: events}.decodeHead([]byte(`{"format":2,"columns":"anything"}`))
	expectError(t, err, fault.Invalid, "newer Weir")
}

func FuzzHead(f *testing.F) {
	f.Add(`{"format":1,"version":3,"columns":[{"id":0,"type":"TIMESTAMP","name":"at"}],"time":"at","nextColumn":1}`)
	f.Fuzz(func(t *testing.T, value string) {
		h, err := manifest{name: events}.decodeHead([]byte(value))
		if err != nil && !strings.Contains(err.Error(), events.String()) {
			t.Fatalf("%v does not name the table", err)
		}
		if next := h.evolve(h.declared(), h.Time); err == nil && !next.is(h.declared(), h.Time) {
			t.Fatalf("%+v does not evolve into itself", h)
		}
	})
}

func TestATableThatCannotBeSetUpSaysSoAndIsRetried(t *testing.T) {
	n := newNode(t)
	n.fs.Inject(func(op storetest.Op, path string) error {
		if op.Changes() && strings.Contains(path, "journal") {
			return syscall.EIO
		}
		return nil
	})
	impatient, cancel := context.WithCancel(n.ctx)
	go func() {
		defer cancel()
		for n.tables.config.Shards.Ready() == nil && impatient.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	_, err := n.catalog.Apply(impatient, []*spec.Resource{tableResource(spec.Table{Columns: eventColumns})}, false)
	expectError(t, err, fault.Unavailable)
	_, err = n.query()
	expectError(t, err, fault.Unavailable, "not set up yet")
	if s := n.status(); s.Error == "" {
		t.Errorf("status is %+v", s)
	}
	n.fs.Inject(nil)
	n.eventually("it is set up", func() bool { _, err := n.query(); return err == nil })
}
