package expr

import (
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// soleTextColumn returns a STRING column if e depends on it and on no other. It is strict if e is null just
// where the column is.
func soleTextColumn(e *Expr) (column *Expr, strict bool) {
	const mostWorthTrying = 64 // keeps the search from being quadratic in a deep tree
	if e.op == opColumn && e.Type == spec.String {
		return e, true
	}
	if e.Size() > mostWorthTrying {
		return nil, false
	}
	strict = e.op == opRetype || e.op == opCall && !e.lenient
	for _, arg := range e.args {
		if arg.op == opConstant {
			strict = strict && arg.isValue()
			continue
		}
		found, argIsStrict := soleTextColumn(arg)
		if found == nil || column != nil && found.column != column.column {
			return nil, false
		}
		column, strict = found, strict && argIsStrict
	}
	return column, strict
}

// dictionaryEvaluator evaluates an expression of one column once for each value in the column's dictionary.
type dictionaryEvaluator struct {
	byRow  Evaluator
	column columnEvaluator
	// ofNull is 1 if the expression is not strict, and else 0. Results then begin with that of a null.
	ofNull int

	dict    *vector.Dictionary
	results vector.Vector      // by code
	derived *vector.Dictionary // results, if they are text
	spent   int                // rows evaluated one by one since results last grew
	failed  bool               // a value fails, which is an error only if a selected row has it

	values vector.Batch
	out    vector.Vector
	meter  memory.Meter
}

func newDictionaryEvaluator(e, column *Expr, strict bool, account *memory.Account) *dictionaryEvaluator {
	var byRow func(e *Expr) Evaluator
	byRow = func(e *Expr) Evaluator { return newRowEvaluator(e, byRow, account) }
	return &dictionaryEvaluator{
		byRow:   byRow(e),
		column:  columnEvaluator{column: column.column, notNull: column.notNull},
		ofNull:  int(bit(!strict)),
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
	if d.ofNull > 0 {
		return d.withNulls(in), nil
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

// withNulls returns the text that an expression that is not strict gives.
func (d *dictionaryEvaluator) withNulls(in *vector.Vector) *vector.Vector {
	codes := vector.Resized(d.out.Codes, len(in.Codes))
	for i, code := range in.Codes {
		codes[i] = code + 1
	}
	for i := range in.Nulls.All() {
		codes[i] = 0
	}
	d.out = vector.Vector{Type: spec.String, Nulls: d.out.Nulls[:0], Dict: d.derived, Codes: codes}
	for i := 0; i < len(codes) && len(d.results.Nulls) > 0; i++ {
		if d.results.IsNull(int(codes[i])) {
			d.out.Nulls.Set(i)
		}
	}
	return &d.out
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
	missing := d.ofNull + values.Len() - d.results.Len()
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
	for from := d.results.Len() - d.ofNull; from < all.Len(); from += d.values.Len {
		if from < 0 {
			part = *Null(spec.String).value
		} else {
			part.View(&all, from, min(from+vector.BatchSize, all.Len()))
		}
		d.values.Len = part.Len()
		results, err := d.byRow.Eval(&d.values, nil)
		if err != nil {
			return err
		}
		if err := d.meter.Set(d.results.Size() + results.FlatSize(nil)); err != nil {
			d.results = vector.Vector{Type: d.results.Type}
			d.meter.Release()
			return err
		}
		d.results.AppendFrom(results, nil)
	}
	d.derived.Grow(d.results.Text)
	return nil
}
