// Package format owns the passage between text and columns: JSON messages, and files of JSON lines or CSV.
package format

import (
	"errors"
	"fmt"

	"weir/internal/fault"
	"weir/internal/format/cell"
	"weir/internal/format/jsontext"
	"weir/internal/format/padded"
	"weir/internal/spec"
	"weir/internal/vector"
)

// MaxRecordSize is the most bytes in one JSON object, line or CSV row.
const MaxRecordSize = 16 << 20

// JSONDecoder turns JSON objects into the rows of a batch. One goroutine uses it.
type JSONDecoder struct {
	columns spec.Columns
	batch   *vector.Batch
	targets []target
	scanner *jsontext.Scanner
	text    []byte
	scratch []byte
	// file is set when the objects come from a file, where no key may be dropped and strings have more spellings.
	file *cell.Reader
}

// target is a used column. The scanner's slot 2*i has the value whose key is the exact name of target i, and the
// slot after it one whose key is only like it. The last slot takes all other keys.
type target struct {
	column int
	vector *vector.Vector
}

// NewJSONDecoder returns a decoder that fills the used columns, or all if used is nil.
func NewJSONDecoder(columns spec.Columns, used []int) *JSONDecoder {
	d := &JSONDecoder{columns: columns, batch: vector.NewBatch(columns, used)}
	for i, v := range d.batch.Columns {
		if v != nil {
			d.targets = append(d.targets, target{column: i, vector: v})
		}
	}
	d.scanner = jsontext.NewScanner(2*len(d.targets)+1, d.slotOf)
	return d
}

func (d *JSONDecoder) slotOf(key []byte) (int, error) {
	column := columnFor(d.columns, string(key))
	for i, t := range d.targets {
		switch {
		case t.column != column:
		case d.columns[column].Name == string(key):
			return 2 * i, nil
		default:
			return 2*i + 1, nil
		}
	}
	if d.file != nil {
		return 0, unknownColumn(string(key), d.columns)
	}
	return 2 * len(d.targets), nil
}

// Batch returns the rows appended since the last Reset. It is always the same batch.
func (d *JSONDecoder) Batch() *vector.Batch { return d.batch }

// Reset empties the batch.
func (d *JSONDecoder) Reset() { d.batch.Reset() }

// Append adds one JSON object as a row, or returns why it cannot (fault.Invalid) and adds nothing.
// It checks the whole text but converts only the used columns. A missing key is NULL.
func (d *JSONDecoder) Append(payload []byte) error {
	if len(payload) > MaxRecordSize {
		return fault.Invalid.Errorf("the JSON has %d bytes, and the limit is %d", len(payload), MaxRecordSize)
	}
	text := padded.Pad(append(d.text[:0], payload...))
	d.text = text
	end, err := d.scanner.Object(text, 0)
	if err == nil && end < len(payload) {
		if end = jsontext.SkipSpace(text, end); end < len(payload) {
			err = jsontext.Expected(text, end, "nothing after the object")
		}
	}
	if err == nil {
		return d.appendScanned(text)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntaxError](err); ok {
		return fault.Invalid.Errorf("not a JSON object: at byte %d, %w", syntax.Offset+1, err)
	}
	return err
}

// appendScanned adds the object that the scanner last found in text.
func (d *JSONDecoder) appendScanned(text []byte) error {
	values := d.scanner.Values
	for i, t := range d.targets {
		span := values[2*i]
		if span.End == 0 {
			span = values[2*i+1]
		}
		if err := d.appendValue(t.vector, span.In(text)); err != nil {
			for _, done := range d.targets[:i] {
				done.vector.Truncate(d.batch.Len)
			}
			return d.misfit(t, span.In(text), err)
		}
	}
	d.batch.Len++
	return nil
}

func (d *JSONDecoder) appendValue(v *vector.Vector, value []byte) error {
	switch {
	case jsontext.IsNull(value):
		v.AppendNull()
	case value[0] == '"':
		return d.appendString(v, value)
	case v.Type == spec.String:
		v.AppendString(value)
	case v.Type == spec.Timestamp:
		return cell.AppendEpochMillis(v, value)
	case v.Type == spec.Boolean:
		return appendBoolean(v, value)
	default:
		return cell.AppendNumber(v, value)
	}
	return nil
}

func (d *JSONDecoder) appendString(v *vector.Vector, quoted []byte) error {
	switch v.Type {
	case spec.String:
		v.Text.Data = jsontext.AppendUnquoted(v.Text.Data, quoted)
		v.Text.End()
		return nil
	case spec.Timestamp:
		if micros, ok := vector.TryTimestamp(quoted[1 : len(quoted)-1]); ok {
			v.AppendInt(micros)
			return nil
		}
	}
	d.scratch = jsontext.AppendUnquoted(d.scratch[:0], quoted)
	switch {
	case d.file != nil:
		return d.file.Append(v, d.scratch)
	case v.Type == spec.Boolean:
		return appendBoolean(v, d.scratch)
	case v.Type != spec.Timestamp:
		return cell.AppendNumber(v, d.scratch)
	}
	micros, ok := vector.TryTimestamp(d.scratch)
	if !ok {
		return cell.ErrNotTime
	}
	v.AppendInt(micros)
	return nil
}

func appendBoolean(v *vector.Vector, text []byte) error {
	switch string(text) {
	case "false":
		v.AppendInt(0)
	case "true":
		v.AppendInt(1)
	default:
		return cell.ErrNotBoolean
	}
	return nil
}

func (d *JSONDecoder) misfit(t target, value []byte, reason error) error {
	if value[0] == '"' {
		value = jsontext.AppendUnquoted(nil, value)
	}
	return misfit(d.columns[t.column], value, reason)
}

// misfit is the error for a value that its column cannot hold. The reason completes a sentence about the value.
func misfit(column spec.Column, value []byte, reason error) error {
	return fault.Invalid.Errorf("column %q is %s, but %s %w", column.Name, column.Type, cell.Show(value), reason)
}

func unknownColumn(name string, columns spec.Columns) error {
	hint := fault.Suggest(name, columns.Names())
	if hint == "" {
		hint = "; take it out of the file, or load into a new table"
	}
	return fmt.Errorf("the table has no column %s%s", cell.Show([]byte(name)), hint)
}
