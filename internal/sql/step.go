package sql

import (
	"slices"

	"weir/internal/spec"
	"weir/internal/sql/expr"
	"weir/internal/sql/syntax"
	"weir/internal/vector"
)

// Step is the SQL of a pipeline's vertex: a query over "input". One goroutine uses a Step and its windows.
type Step struct {
	text string
	plan *plan

	where  *expr.Filter
	perRow *expr.Projection // the outputs, or in a windowed step what the grouping takes

	having   *expr.Filter
	perGroup *expr.Projection
	all      vector.Selection // 0, 1, 2, ...
}

// CompileStep checks a step against the columns of its input. A windowed step groups; any other maps rows to rows.
func CompileStep(text string, input spec.Columns, windowed bool) (*Step, error) {
	s := &Step{text: text}
	if err := s.guarded(func() error { return s.compile(input, windowed) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Step) guarded(f func() error) error { return locate(s.text, guarded(f)) }

func (s *Step) compile(input spec.Columns, windowed bool) error {
	query, err := syntax.Parse(s.text)
	if err != nil {
		return err
	}
	if err := checkStep(query, windowed); err != nil {
		return err
	}
	b := &binder{from: query.From, input: input, step: true, windowed: windowed}
	if s.plan, err = b.plan(query); err != nil {
		return err
	}
	names := b.itemNames()
	for i, it := range b.items {
		if slices.Contains(names[:i], it.name) {
			return errorAt(it.value.At, "the step has two columns named %q; rename one with AS", it.name)
		}
	}

	s.where, s.perRow = expr.NewFilter(s.plan.where, nil), expr.NewProjection(s.plan.outputs, nil)
	if windowed {
		s.having, s.perGroup = expr.NewFilter(s.plan.having, nil), s.perRow
		s.perRow = expr.NewProjection(s.plan.grouping.inputs, nil)
	}
	return nil
}

func checkStep(query *syntax.Select, windowed bool) error {
	switch from := query.From; {
	case from == nil:
		return errorAt(query.Pos(), "a pipeline step reads FROM input")
	case from.Qualifier != "" || !sameName(from.Name, "input"):
		return errorAt(from.Pos(), "a pipeline step reads FROM input, which is what its edges bring")
	case windowed:
		return nil
	case query.Distinct:
		return needsWindow(query.Pos(), "DISTINCT")
	case query.GroupBy != nil:
		return needsWindow(query.GroupBy[0].Pos(), "GROUP BY")
	case query.Having != nil:
		return needsWindow(query.Having.Pos(), "HAVING")
	case query.OrderBy != nil:
		return needsWindow(query.OrderBy[0].Expr.Pos(), "ORDER BY")
	case query.Limit != nil:
		return needsWindow(query.Limit.Pos(), "LIMIT")
	case query.Offset != nil:
		return needsWindow(query.Offset.Pos(), "OFFSET")
	default:
		return nil
	}
}

func needsWindow(at int, what string) error {
	return errorAt(at, "%s needs a window, since a stream has no end; give the vertex a groupBy with a window", what)
}

// Reads returns the columns of the input that the step uses, in ascending order. It is never nil.
func (s *Step) Reads() []int { return append([]int{}, s.plan.scan.Columns...) }

// Output returns the columns that the step makes. No two have the same name.
func (s *Step) Output() spec.Columns { return s.plan.columns }

// Map applies a step that is not windowed to the selected rows. Row i of out comes from row rows[i] of in.
// Both are read-only, and valid until the next call and as long as in and sel.
func (s *Step) Map(in *vector.Batch, sel vector.Selection) (out *vector.Batch, rows vector.Selection, err error) {
	if out, rows, err = s.evaluate(in, sel); err == nil && rows == nil {
		rows = s.count(0, in.Len)
	}
	return out, rows, err
}

// evaluate applies WHERE and the expressions of each row.
func (s *Step) evaluate(in *vector.Batch, sel vector.Selection) (out *vector.Batch, rows vector.Selection, err error) {
	err = s.guarded(func() (err error) {
		if rows, err = s.where.Select(in, sel); err == nil {
			out, err = s.perRow.Eval(in, rows)
		}
		return err
	})
	return out, rows, err
}

// count returns the n numbers that start at first. The result is not nil.
func (s *Step) count(first, n int) vector.Selection {
	for len(s.all) <= first+n {
		s.all = append(s.all, int32(len(s.all)))
	}
	return s.all[first : first+n : first+n]
}
