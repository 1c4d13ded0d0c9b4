package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/spec"
	"weir/internal/sql/aggregate"
	"weir/internal/vector"
)

// Window is the groups of a windowed step over the rows of one window.
type Window struct {
	step  *Step
	table *aggregate.Table
}

// NewWindow returns a window with no rows. The step must be windowed.
func (s *Step) NewWindow() *Window {
	return &Window{step: s, table: aggregate.NewTable(&s.plan.grouping.Plan, nil)}
}

// RestoreWindow returns the window that AppendState stored, for a step with the same keys and aggregates.
func (s *Step) RestoreWindow(state []byte) (*Window, error) {
	table, err := aggregate.Restore(&s.plan.grouping.Plan, state)
	if err != nil {
		return nil, err
	}
	return &Window{step: s, table: table}, nil
}

// AppendState appends all that the window holds.
func (w *Window) AppendState(dst []byte) []byte { return w.table.AppendState(dst) }

// Groups returns the number of groups, which is 0 until a row passes WHERE.
func (w *Window) Groups() int { return w.table.Groups() }

// Size returns about how many bytes of memory the window takes.
func (w *Window) Size() int {
	const perWindow, perColumn = 384, 128 // even with no groups
	plan := &w.step.plan.grouping.Plan
	return perWindow + perColumn*(len(plan.Keys)+len(plan.Calls)) + w.table.Size()
}

// Add takes in the selected rows: all of them or, if an expression fails, none.
func (w *Window) Add(in *vector.Batch, sel vector.Selection) error {
	inputs, _, err := w.step.evaluate(in, sel)
	if err != nil {
		return err
	}
	return guarded(func() error { return w.table.Add(inputs) })
}

// Result returns the rows of the window from start to end, in microseconds. Without ORDER BY, groups come in the
// order of their first rows. A group whose result fails is left out and reported. The window does not change.
// The batch is read-only, and valid until the next call on the step or any of its windows.
func (w *Window) Result(start, end int64) (out *vector.Batch, failed []error) {
	r := windowReader{step: w.step, groups: w.table.NewReader(), bounds: [2]int64{start, end}}
	groups := w.step.count(1, w.Groups())
	out, err := r.read(groups)
	if err != nil {
		var good vector.Selection
		good, failed = r.sift(groups)
		out, err = r.read(append(vector.Selection{}, good...))
	}
	if err == nil {
		out, err = w.step.finish(out)
	}
	if err != nil {
		return vector.NewBatch(w.step.Output(), nil), append(failed, err)
	}
	return out, failed
}

type windowReader struct {
	step   *Step
	groups *aggregate.Reader
	bounds [2]int64
}

// read returns the outputs of those groups that pass HAVING.
func (r windowReader) read(groups vector.Selection) (out *vector.Batch, err error) {
	err = r.step.guarded(func() error {
		results, err := r.groups.Read(groups)
		if err != nil {
			return err
		}
		b := &vector.Batch{Len: results.Len, Columns: slices.Clip(results.Columns)}
		for _, bound := range r.bounds {
			b.Columns = append(b.Columns, &vector.Vector{Type: spec.Timestamp, Ints: slices.Repeat([]int64{bound}, b.Len)})
		}
		sel, err := r.step.having.Select(b, nil)
		if err == nil {
			out, err = r.step.perGroup.Eval(b, sel)
		}
		return err
	})
	return out, err
}

// sift tries the groups one by one.
func (r windowReader) sift(groups vector.Selection) (good vector.Selection, failed []error) {
	for group := range slices.Chunk(groups, 1) {
		if _, err := r.read(group); err != nil {
			failed = append(failed, fmt.Errorf("group (%s): %w", describeKeys(r.groups.Keys(group)), err))
		} else {
			good = append(good, group[0])
		}
	}
	return good, failed
}

func describeKeys(keys []*vector.Vector) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		if values[i] = "NULL"; !key.IsNull(0) {
			values[i] = string(vector.AppendText(nil, key, 0))
		}
	}
	return strings.Join(values, ", ")
}

// finish applies DISTINCT, ORDER BY, OFFSET and LIMIT to a window's outputs.
func (s *Step) finish(outputs *vector.Batch) (*vector.Batch, error) {
	p := s.plan
	if !p.distinct && p.order == nil && p.offset == 0 && p.limit == noLimit {
		return outputs, nil
	}
	out := vector.NewBatch(p.columns, nil)
	if p.limit == 0 {
		return out, nil
	}
	rows := relation{splits: []Split{batchSplit(outputs)}, exprs: referencesTo(p.outputs)}
	return out, s.guarded(func() error {
		return (&execution{threads: 1}).finish(context.Background(), p, rows, func(b *vector.Batch) error {
			out.AppendFrom(b, nil)
			return nil
		})
	})
}
