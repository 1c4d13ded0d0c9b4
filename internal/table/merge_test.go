package table

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/spec"
	"weir/internal/store/storetest"
	"weir/internal/table/segment"
)

func TestMergesKeepSegmentsFewAndRewritesBounded(t *testing.T) {
	limits := segment.Limits{Rows: 1 << 20, Weight: 1 << 40}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		spread := rapid.IntRange(0, 20).Draw(t, "log of the largest seal")
		var parts []*part
		var added, rewritten int64
		for range 300 {
			rows := 1 + random.Int64N(1<<random.IntN(spread+1))
			parts, added = append(parts, &part{segmentInfo: segmentInfo{Rows: rows}}), added+rows
			for run := planMerge(parts, limits, 0); run != nil; run = planMerge(parts, limits, 0) {
				merged, at := &part{segmentInfo: segmentInfo{Rows: totalRows(run)}}, slices.Index(parts, run[0])
				if rewritten += merged.Rows; merged.Rows > int64(limits.Rows) {
					t.Fatalf("a merge makes %d rows", merged.Rows)
				}
				parts = slices.Replace(parts, at, at+len(run), merged)
			}
		}
		if most := float64(added) * math.Log(float64(added)) / math.Log(mergeGrowth); float64(rewritten) > most {
			t.Fatalf("%d rows were rewritten for %d added", rewritten, added)
		}
		if most := 60 + 6*added/int64(limits.Rows); int64(len(parts)) > most {
			t.Fatalf("%d rows are in %d segments", added, len(parts))
		}
	})
}

func TestSmallSegmentsAreMergedInOrder(t *testing.T) {
	n := newNode(t)
	n.declare(spec.Table{Columns: eventColumns})
	for from := 0; from < 180; from += 4 {
		_, err := n.load("", csv(from, from+4))
		n.must(err)
		n.expectRows(idsAndNotes(0, from+4))
	}
	n.eventually("few segments are left", func() bool { s := n.status(); return s.Segments <= 9 && len(n.segmentFiles()) == s.Segments })
	n.cutPower()
	n.expectRows(idsAndNotes(0, 180))
}

func TestAMergeWaitsForRoom(t *testing.T) {
	n := newNode(t)
	n.declare(spec.Table{Columns: eventColumns})
	created := make(chan struct{}, 3)
	n.fs.Inject(func(op storetest.Op, path string) error {
		if op == storetest.OpRename && isSegment(path) {
			select {
			case created <- struct{}{}:
			default:
				return syscall.ENOSPC
			}
		}
		return nil
	})
	for from := 0; from < 30; from += 10 {
		_, err := n.load("", csv(from, from+10))
		n.must(err)
	}
	n.eventually("the status shows the error", func() bool { return strings.Contains(n.status().Error, "merging") })
	n.expectRows(idsAndNotes(0, 30))
	n.fs.Inject(nil)
	n.eventually("it recovers unaided", func() bool { s := n.status(); return s.Segments == 1 && s.Error == "" })
	n.expectRows(idsAndNotes(0, 30))
}
