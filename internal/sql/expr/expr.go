// Package expr owns typed expressions: their types and coercions, the registry of functions and operators,
// and their evaluation over batches, as values or as filters.
package expr

import (
	"bytes"
	"slices"

	"weir/internal/spec"
	"weir/internal/vector"
)

type op uint8

const (
	opColumn   op = iota
	opConstant    // value
	opRetype      // the argument's values under a wider type
	opCall        // kernel, over all the arguments
	opAnd
	opOr
	opCase     // condition, result, ..., else
	opCoalesce // arguments, each evaluated only where those before it are null
)

// Expr is a typed expression. It does not change once built, so goroutines share it.
type Expr struct {
	Type spec.Type
	At   int // where the query's text has it, for errors

	op      op
	args    []*Expr
	column  int
	notNull bool           // the column has no null in the rows that it is evaluated on
	value   *vector.Vector // a constant's one row, or the list of an IN
	name    string         // with the fields above, identifies a call
	kernel  kernel
	lenient bool // the kernel handles nulls itself; otherwise the result is null exactly where an argument is
	// rising is the call as a function of its one TIMESTAMP argument, if a later time never gives a smaller result.
	rising func(micros int64) int64
	below  int // the nodes under this one
}

// Error is a failure to evaluate an expression.
type Error struct {
	At  int
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Column refers to a column of the batches that the expression is evaluated on.
func Column(at, index int, t spec.Type) *Expr {
	return &Expr{op: opColumn, At: at, column: index, Type: t}
}

// Int returns a constant of a type that is held as an integer.
func Int(t spec.Type, x int64) *Expr { return constant(&vector.Vector{Type: t, Ints: []int64{x}}) }

// Float returns a DOUBLE constant.
func Float(x float64) *Expr { return constant(&vector.Vector{Type: spec.Double, Floats: []float64{x}}) }

// Bool returns TRUE or FALSE.
func Bool(x bool) *Expr { return Int(spec.Boolean, int64(bit(x))) }

// String returns a STRING constant.
func String(s string) *Expr {
	v := &vector.Vector{Type: spec.String}
	v.AppendString([]byte(s))
	return constant(v)
}

// Null returns the null of a type.
func Null(t spec.Type) *Expr {
	v := &vector.Vector{Type: t}
	v.AppendNull()
	return constant(v)
}

func constant(v *vector.Vector) *Expr { return &Expr{op: opConstant, Type: v.Type, value: v} }

// Size returns the number of nodes to evaluate. A part that is used twice counts twice.
func (e *Expr) Size() int { return 1 + e.below }

// ColumnIndex returns the column that e is, if it is a bare column.
func (e *Expr) ColumnIndex() (int, bool) { return e.column, e.op == opColumn }

// isValue reports whether e is a constant other than null.
func (e *Expr) isValue() bool { return e.op == opConstant && !e.value.IsNull(0) }

func (e *Expr) isNull() bool { return e.op == opConstant && e.value.IsNull(0) }

// Equal reports whether two expressions are the same, wherever they stand in the query.
func (e *Expr) Equal(other *Expr) bool {
	return e == other || e.op == other.op && e.Type == other.Type && e.below == other.below && e.column == other.column &&
		e.name == other.name && sameValues(e.value, other.value) && slices.EqualFunc(e.args, other.args, (*Expr).Equal)
}

func sameValues(a, b *vector.Vector) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Nulls, b.Nulls) && slices.Equal(a.Ints, b.Ints) && slices.Equal(a.Floats, b.Floats) &&
		slices.Equal(a.Text.Offsets, b.Text.Offsets) && bytes.Equal(a.Text.Data, b.Text.Data)
}

// Rewrite returns e with parts replaced, from the top down. Replace returns a part's substitute, which has
// the same type, or nil to look inside it.
func (e *Expr) Rewrite(replace func(*Expr) *Expr) *Expr {
	if substitute := replace(e); substitute != nil {
		return substitute
	}
	if len(e.args) == 0 {
		return e
	}
	copied := *e
	copied.args = make([]*Expr, len(e.args))
	for i, arg := range e.args {
		copied.args[i] = arg.Rewrite(replace)
	}
	return copied.counted()
}

// EachColumn calls visit with the index of every column reference.
func (e *Expr) EachColumn(visit func(index int)) {
	if e.op == opColumn {
		visit(e.column)
	}
	for _, arg := range e.args {
		arg.EachColumn(visit)
	}
}

func (e *Expr) counted() *Expr {
	e.below = 0
	for _, arg := range e.args {
		e.below += arg.Size()
	}
	return e
}

// folded finishes a new node. If all its arguments are constants it becomes one too, unless it fails:
// the failure then waits for a row that reaches it.
func (e *Expr) folded() *Expr {
	const longestFolded = 1 << 10 // work on longer text must be charged to the query, and be cancellable
	if slices.ContainsFunc(e.args, func(arg *Expr) bool { return arg.op != opConstant || len(arg.value.Text.Data) > longestFolded }) {
		return e.counted()
	}
	result, err := NewEvaluator(e, nil).Eval(&vector.Batch{Len: 1}, nil)
	switch {
	case err != nil, len(result.Text.Data) > longestFolded:
		return e.counted()
	case result.IsNull(0):
		return Null(e.Type)
	}
	value := &vector.Vector{Type: e.Type}
	value.AppendFrom(result, nil)
	return constant(value)
}

func bit(x bool) uint64 {
	if x {
		return 1
	}
	return 0
}
