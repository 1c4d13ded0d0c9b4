package sql

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/vector"
)

func mustCompile(t testing.TB, text string, windowed bool) (*Step, *vector.Batch) {
	t.Helper()
	step, err := CompileStep(text, trips.columns, windowed)
	if err != nil {
		t.Fatal(err)
	}
	return step, newScrambler(trips.columns, 0).batch(trips.rows, step.Reads())
}

// resultOf shows the window of 31 January 2013.
func resultOf(w *Window) string {
	out, failed := w.Result(micros("2013-01-31 00:00:00"), micros("2013-02-01 00:00:00"))
	text := (&testTable{w.step.Output(), rowsOf(out)}).String()
	for _, err := range failed {
		first, _, _ := strings.Cut(err.Error(), ";")
		text += "\n" + first
	}
	return text
}

func TestWindowResults(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT origin, window_start, COUNT(*) AS late FROM input WHERE delay > 15 GROUP BY origin": `
origin:STRING | window_start:TIMESTAMP | late:LONG
'JFK' | 2013-01-31T00:00:00Z | 1
NULL | 2013-01-31T00:00:00Z | 1
'LGA' | 2013-01-31T00:00:00Z | 1`,
		"SELECT DAY(window_end) AS d, MAX(id) FROM input GROUP BY window_start, d HAVING window_end > MIN(departed) ORDER BY window_start": `
d:LONG | MAX(id):INT
1 | 7`,
		"SELECT COUNT(*) FROM input WHERE id < 0": `
COUNT(*):LONG`,
		"SELECT origin FROM input GROUP BY origin ORDER BY COUNT(*) DESC LIMIT 2": `
origin:STRING
'JFK'
'LGA'`,
		"SELECT origin, SUM(miles) AS m, 1 / (MAX(id) - 5) AS r FROM input GROUP BY origin": `
origin:STRING | m:LONG | r:LONG
'LGA' | 1524 | 1
'EWR' | 1400 | -1
group (JFK): line 1, column 16: integer overflow: the result does not fit a LONG
group (NULL): line 1, column 35: division by zero`,
		"SELECT SUM(miles) AS m FROM input": `
m:LONG
group (): line 1, column 8: integer overflow: the result does not fit a LONG`,
	} {
		step, in := mustCompile(t, query, true)
		w := step.NewWindow()
		if err := w.Add(in, nil); err != nil {
			t.Fatal(err)
		}
		if got := resultOf(w); got != want[1:] {
			t.Errorf("%s\ngot:\n%s\nwant:%s", query, got, want)
		}
	}
}

// The output of one windowed step may be the input of the next.
func TestAWindowsBoundsHideColumnsOfTheSameName(t *testing.T) {
	columns := slices.Clone(trips.columns)
	columns[7].Name = "window_start"
	step, err := CompileStep("SELECT window_start, MAX(window_start) AS latest FROM input WHERE window_start < '2013-01-01'", columns, true)
	if err != nil {
		t.Fatal(err)
	}
	w := step.NewWindow()
	if err := w.Add(newScrambler(columns, 0).batch(trips.rows, step.Reads()), nil); err != nil {
		t.Fatal(err)
	}
	if got := resultOf(w); !strings.HasSuffix(got, "\n2013-01-31T00:00:00Z | 2012-02-29T12:00:00Z") {
		t.Error(got)
	}
}

func TestAFailedAddLeavesTheWindowAsItWas(t *testing.T) {
	step, in := mustCompile(t, "SELECT origin, COUNT(*), SUM(100 / delay) FROM input GROUP BY origin", true)
	w := step.NewWindow()
	if err := w.Add(in, vector.Selection{0}); err != nil {
		t.Fatal(err)
	}
	before := w.AppendState(nil)
	if err := w.Add(in, nil); !errors.Is(err, fault.Invalid) || !bytes.Equal(w.AppendState(nil), before) {
		t.Errorf("got %v and\n%s", err, resultOf(w))
	}
}

func TestStepsThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		query    string
		windowed bool
		want     string
	}{
		{"SELECT 1", false, "reads FROM input"},
		{"SELECT id FROM trips", false, "reads FROM input"},
		{"SELECT COUNT(*) FROM input", false, "COUNT needs a window"},
		{"SELECT DISTINCT id FROM input", false, "DISTINCT needs a window"},
		{"SELECT id FROM input GROUP BY id", false, "GROUP BY needs a window"},
		{"SELECT 1 FROM input HAVING TRUE", false, "HAVING needs a window"},
		{"SELECT id FROM input ORDER BY id", false, "ORDER BY needs a window"},
		{"SELECT id FROM input LIMIT 1", false, "LIMIT needs a window"},
		{"SELECT id FROM input OFFSET 1", false, "OFFSET needs a window"},
		{"SELECT window_start FROM input", false, "only a step with groupBy"},
		{"SELECT NOW() FROM input", false, "would differ when events are replayed"},
		{"SELECT *, id FROM input", false, `two columns named "id"`},
		{"SELECT id FROM input", true, "add it to GROUP BY"},
		{"SELECT COUNT(*) FROM input WHERE departed > window_start", true, "cannot be used in WHERE"},
		{"SELECT COUNT(*) FROM input GROUP BY departed > window_start", true, "cannot mix"},
		{"SELECT windowstart FROM input", true, `did you mean "window_start"`},
	} {
		if _, err := CompileStep(c.query, trips.columns, c.windowed); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.query, err, c.want)
		}
	}
}

func TestStepsDoNotAllocateForEachBatch(t *testing.T) {
	step, in := mustCompile(t, "SELECT origin || note, CASE WHEN late THEN fare * 2 END, DAY(departed) FROM input WHERE delay > 0 OR id IN (2, 3)", false)
	allocations := testing.AllocsPerRun(10, func() {
		if _, _, err := step.Map(in, nil); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("Map allocates %v times", allocations)
	}
}

const everyState = `SELECT origin, fare, COUNT(*), SUM(delay), AVG(load), MIN(id), MAX(fare), MAX(note), STDDEV(delay), COUNT(DISTINCT note)
	FROM input WHERE id IN (2, 4, 6) GROUP BY origin, fare`

func storedWindow(t testing.TB) *Window {
	step, in := mustCompile(t, everyState, true)
	w := step.NewWindow()
	if err := w.Add(in, nil); err != nil {
		t.Fatal(err)
	}
	return w
}

// States are on users' disks, so the bytes of each version must stay readable.
func TestTheStoredStateDoesNotChange(t *testing.T) {
	w := storedWindow(t)
	stored, err := os.ReadFile("testdata/state-v1.bin")
	if got := w.AppendState(nil); err != nil || !bytes.Equal(got, stored) {
		t.Fatalf("the state is now %x (%v)", got, err)
	}
	if restored, err := w.step.RestoreWindow(stored); err != nil || resultOf(restored) != resultOf(w) {
		t.Fatal(err)
	}
}

func TestABadStateIsRefused(t *testing.T) {
	w := storedWindow(t)
	state := w.AppendState(nil)
	for i := range state {
		flipped := slices.Clone(state)
		flipped[i] ^= 4
		for _, bad := range [][]byte{flipped, state[:i]} {
			if _, err := w.step.RestoreWindow(bad); !errors.Is(err, fault.Damaged) {
				t.Fatalf("at byte %d: %v", i, err)
			}
		}
	}
	other, _ := mustCompile(t, strings.Replace(everyState, "MIN", "MAX", 1), true)
	if _, err := other.RestoreWindow(state); !errors.Is(err, fault.Invalid) {
		t.Errorf("the state of another query: %v", err)
	}
}

// The checksum is made good, so that the fuzzer reaches what lies behind it.
func FuzzRestoreWindow(f *testing.F) {
	w := storedWindow(f)
	state := w.AppendState(nil)
	_, in := mustCompile(f, everyState, true)
	f.Add(state[:len(state)-store.ChecksumSize])
	f.Fuzz(func(t *testing.T, unsealed []byte) {
		restored, err := w.step.RestoreWindow(store.AppendChecksum(slices.Clone(unsealed), 0))
		if err != nil {
			return
		}
		if err := restored.Add(in, nil); err != nil {
			t.Fatal(err)
		}
		again, err := w.step.RestoreWindow(restored.AppendState(nil))
		if got := resultOf(restored); err != nil || got != resultOf(again) || strings.Contains(got, "internal error in") {
			t.Fatal(got, err)
		}
	})
}
