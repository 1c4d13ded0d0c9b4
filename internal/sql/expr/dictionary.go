package expr

import (
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// soleTextColumn returns a STRING column if e is made of it, constants and strict calls, and of nothing else.
// Such an expression is null just where the column is, and elsewhere a function of the column's code.
func soleTextColumn(e *Expr) (column *Expr) {
	const mostWorthTrying = 64 // keeps the search from being quadratic in a deep tree
	if e.op == opColumn && e.Type == spec.String {
		return e
	}
	if e.op != opCall && e.op != opRetype || e.lenient || e.Size() > mostWorthTrying {
		return nil
	}
	for _, arg := range e.args {
		if arg.isValue() {
			continue
		}
		found := soleTextColumn(arg)
		if found == nil || column != nil && found.column != column.column {
			return nil
		}
		column = found
	}
	return column
}

// dictionaryEvaluator evaluates an expression of one column once for each value in the column's dictionary.
type dictionaryEvaluator struct {
	byRow  Evaluator
	column columnEvaluator

	dict    *vector.Dictionary
	results vector.Vector      // by code
	derived *vector.Dictionary // results, if they are text
	spent   int                // rows evaluated one by one since results last grew
	failed  bool               // a value fails, which is an error only if a selected row has it

	values vector.Batch
	out    vector.Vector
	meter  memory.Meter
}

func newDictionaryEvaluator(e, column *Expr, account *memory.Account) *dictionaryEvaluator {
	var byRow func(e *Expr) Evaluator
	byRow = func(e *Expr) Evaluator { return newRowEvaluator(e, byRow, account) }
	return &dictionaryEvaluator{
		byRow:   byRow(e),
		column:  columnEvaluator{column: column.column, notNull: column.notNull},
		results: vector.Vector{Type: e.Type},
		meter:   account.Meter(),
	}
}

func (d *dictionaryEvaluator) Eval(b *vector.Batch, sel vector.Selection) (*vector.Vector, error) {
	if !d.ready(b.Columns[d.column.column].Dict, sel.Count(b.Len)) {
		return d.byRow.Eval(b, sel)
	}
	in, err := d.column.Eval(b, sel)
	if err != nil {
		return nil, err
	}
	if d.results.Type == spec.String {
		d.out = vector.Vector{Type: spec.String, Nulls: in.Nulls, Dict: d.derived, Codes: in.Codes}
		return &d.out, nil
	}
	prepare(&d.out, d.results.Type, len(in.Codes))
	d.out.Nulls.Or(in.Nulls)
	lookUp(d.out.Ints, d.results.Ints, in.Codes)
	lookUp(d.out.Floats, d.results.Floats, in.Codes)
	return &d.out, nil
}

func lookUp[T number](out, results []T, codes []uint32) {
	for i := range out {
		out[i] = results[codes[i]]
	}
}

// ready reports whether results covers dict. It does the work once rows have cost a fair part as much,
// so that a few rows never pay for a large dictionary.
func (d *dictionaryEvaluator) ready(dict *vector.Dictionary, rows int) bool {
	const valuesPerRow = 8
	if dict == nil {
		return false
	}
	if dict != d.dict {
		d.dict, d.spent, d.failed = dict, 0, false
		d.results, d.derived = vector.Vector{Type: d.results.Type}, vector.NewDictionary(vector.Strings{})
	}
	values := dict.Values()
	missing := values.Len() - d.results.Len()
	if missing == 0 {
		return true
	}
	if d.spent += rows; d.failed || d.spent < missing/valuesPerRow {
		return false
	}
	d.spent, d.failed = 0, d.extend(values) != nil
	return !d.failed
}

func (d *dictionaryEvaluator) extend(values *vector.Strings) error {
	all, part := vector.Vector{Type: spec.String, Text: *values}, vector.Vector{}
	d.values.Columns = vector.Resized(d.values.Columns, d.column.column+1)
	d.values.Columns[d.column.column] = &part
	for from := d.results.Len(); from < all.Len(); from += d.values.Len {
		d.values.Len = min(vector.BatchSize, all.Len()-from)
		part.View(&all, from, from+d.values.Len)
		results, err := d.byRow.Eval(&d.values, nil)
		if err != nil {
			return err
		}
		d.results.AppendFrom(results, nil)
		if err := d.meter.Set(d.results.Size()); err != nil {
			d.results = vector.Vector{Type: d.results.Type}
			d.meter.Release()
			return err
		}
	}
	d.derived.Grow(d.results.Text)
	return nil
}
