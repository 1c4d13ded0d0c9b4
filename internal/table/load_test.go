package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store/storetest"
)

func csv(from, to int) io.Reader {
	return lines(append([]string{"id,note"}, strings.Split(strings.ReplaceAll(strings.Join(idsAndNotes(from, to), "\n"), " ", ","), "\n")...))
}

func (n *node) expectNoLeftovers(segments int) {
	n.t.Helper()
	if left := n.fs.Files("scratch"); len(left) > 0 {
		n.t.Fatalf("scratch files are left: %v", left)
	}
	n.eventually(fmt.Sprint(segments, " segment files are left"), func() bool { return len(n.segmentFiles()) == segments })
}

func TestLoadCreatesATableAndTakesEachIDOnce(t *testing.T) {
	n := newNode(t)
	progress := map[string][2]int64{}
	result, err := n.tables.Load(n.ctx, events, Load{
		ID: "first", Files: files(csv(0, 130), csv(130, 250)),
		Progress: func(phase string, done, total int64) { progress[phase] = [2]int64{done, total} },
	})
	if err != nil || !result.Created || result.Repeated || result.Rows != 250 || len(result.Columns) != 2 {
		t.Fatalf("result is %+v, %v", result, err)
	}
	for _, phase := range []string{PhaseInfer, PhaseLoad} {
		if last := progress[phase]; last[0] == 0 || last[0] != last[1] {
			t.Errorf("%s ended at %v", phase, last)
		}
	}
	n.cutPower()
	if result, err = n.load("first", csv(0, 250)); err != nil || result.Created || !result.Repeated || result.Rows != 250 {
		t.Fatalf("result is %+v, %v", result, err)
	}
	for range 2 {
		if result, err = n.load("", csv(250, 260)); err != nil || result.Created || result.Repeated || result.Rows != 10 {
			t.Fatalf("result is %+v, %v", result, err)
		}
	}
	n.expectRows(idsAndNotes(0, 260), idsAndNotes(250, 260))
	n.expectNoLeftovers(5)
}

func TestAFailedLoadLeavesNothing(t *testing.T) {
	dropped := errors.New("the connection dropped")
	for name, attempt := range map[string]func(n *node){
		"a dropped upload": func(n *node) {
			_, err := n.load("id", csv(0, 250), io.MultiReader(csv(0, 5), iotest.ErrReader(dropped)))
			expectError(n.t, err, dropped, "file2")
		},
		"a bad line": func(n *node) {
			_, err := n.load("id", csv(0, 250), lines([]string{`{"id":1}`, `{"id":2}`, `{"id":`}))
			expectError(n.t, err, fault.Invalid, "file2", "line 3")
		},
		"no files": func(n *node) {
			_, err := n.load("id")
			expectError(n.t, err, fault.Invalid)
		},
		"no room for the third segment": func(n *node) {
			created := 0
			n.fs.Inject(func(op storetest.Op, path string) error {
				if op == storetest.OpRename && isSegment(path) {
					if created++; created >= 3 {
						return syscall.ENOSPC
					}
				}
				return nil
			})
			_, err := n.load("id", csv(0, 250))
			expectError(n.t, err, fault.Full)
		},
	} {
		for _, exists := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", table exists: ", exists), func(t *testing.T) {
				n := newNode(t)
				if exists {
					n.declare(spec.Table{Columns: eventColumns})
				}
				attempt(n)
				n.fs.Inject(nil)
				if rows, err := n.query(); len(rows) > 0 || exists == errors.Is(err, fault.NotFound) {
					t.Fatalf("the table has %d rows; error %v", len(rows), err)
				}
				n.expectNoLeftovers(0)
				_, err := n.load("id", csv(0, 3))
				n.must(err)
				n.expectRows(idsAndNotes(0, 3))
			})
		}
	}
}

func TestALoadNeedsTheTimeOfEveryRow(t *testing.T) {
	n := newNode(t)
	n.declare(spec.Table{Columns: timedColumns, Time: "at"})
	_, err := n.load("", lines(append(slices.Repeat([]string{`{"at":0}`}, 150), `{"id":1}`)))
	expectError(t, err, fault.Invalid, "file1, row 151", "time column")
	n.expectNoLeftovers(0)
}

func TestALoadThatCreatesIsAllOrNothingAtEveryCrash(t *testing.T) {
	for cut, finished := 0, false; !finished; cut++ {
		t.Run(fmt.Sprint("after ", cut), func(t *testing.T) {
			finished = true // also if this fails
			n := newNode(t, func(n *node) { n.fs = storetest.NewMemFS(uint64(cut)) })
			n.fs.CutAfter(cut)
			loadErr := n.untilDown(func() error {
				_, err := n.load("id", csv(0, 150))
				return err
			})
			if cut%2 == 0 {
				n.cutPower()
			} else {
				n.restart(n.fs.Kill())
			}
			if _, err := n.query(); errors.Is(err, fault.NotFound) && loadErr != nil {
				n.expectNoLeftovers(0)
			} else {
				n.expectRows(idsAndNotes(0, 150))
			}
			_, err := n.load("id", csv(0, 150))
			n.must(err)
			n.expectRows(idsAndNotes(0, 150))
			n.expectNoLeftovers(2)
			finished = loadErr == nil
		})
	}
}

func TestLoadsRacingToCreateATableAllCountOnce(t *testing.T) {
	n := newNode(t)
	var loads sync.WaitGroup
	for i := range 6 {
		loads.Go(func() {
			if _, err := n.load(fmt.Sprint(i/2), csv(0, 100)); err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	n.expectRows(idsAndNotes(0, 100), idsAndNotes(0, 100), idsAndNotes(0, 100))
	n.expectNoLeftovers(3)
}

// loadMeanwhile runs something in the middle of a load.
func (n *node) loadMeanwhile(meanwhile func() error) error {
	var once sync.Once
	_, err := n.tables.Load(n.ctx, events, Load{Files: files(csv(0, 150)), Progress: func(phase string, _, _ int64) {
		if phase == PhaseLoad {
			once.Do(func() {
				if err := meanwhile(); err != nil {
					n.t.Error(err)
				}
			})
		}
	}})
	return err
}

func TestALoadRespectsWhatHappensMeanwhile(t *testing.T) {
	n := newNode(t)
	n.must(n.loadMeanwhile(func() error { return n.apply(false, tableResource(fedBy("in", eventColumns))) }))
	n.ingest("in", records(150, 160)...)
	n.expectRows(idsAndNotes(0, 160))

	err := n.loadMeanwhile(func() error { return n.apply(false, tableResource(fedBy("in", widerColumns))) })
	expectError(t, err, fault.Conflict, "changed during the load")
	n.expectNoLeftovers(3)

	n.must(n.apply(true, tableResource(spec.Table{Columns: eventColumns})))
	expectError(t, n.loadMeanwhile(func() error { return n.delete(spec.KindTable, "events", true) }), fault.NotFound, "deleted")
	n.expectNoLeftovers(0)
}
