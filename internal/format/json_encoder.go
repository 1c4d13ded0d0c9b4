package format

import (
	"weir/internal/format/jsontext"
	"weir/internal/spec"
	"weir/internal/vector"
)

// JSONEncoder writes rows as JSON objects. Any number of goroutines may share it.
type JSONEncoder struct {
	keys [][]byte // what goes before each value, comma and colon included
}

// NewJSONEncoder returns an encoder for batches that have all the given columns.
func NewJSONEncoder(columns spec.Columns) *JSONEncoder {
	e := &JSONEncoder{keys: make([][]byte, len(columns))}
	for i, column := range columns {
		if i > 0 {
			e.keys[i] = []byte{','}
		}
		e.keys[i] = append(AppendJSONString(e.keys[i], []byte(column.Name)), ':')
	}
	return e
}

// AppendRow appends one row as an object with a key for every column.
func (e *JSONEncoder) AppendRow(dst []byte, batch *vector.Batch, row int) []byte {
	dst = append(dst, '{')
	for i, key := range e.keys {
		dst = AppendJSONValue(append(dst, key...), batch.Columns[i], row)
	}
	return append(dst, '}')
}

// AppendJSONValue appends one value. A TIMESTAMP is a string in RFC 3339.
func AppendJSONValue(dst []byte, v *vector.Vector, row int) []byte {
	switch {
	case v.IsNull(row) || v.Type == spec.Null:
		return append(dst, "null"...)
	case v.Type == spec.String:
		return AppendJSONString(dst, v.StringAt(row))
	case v.Type == spec.Timestamp:
		return append(vector.AppendText(append(dst, '"'), v, row), '"')
	default:
		return vector.AppendText(dst, v, row)
	}
}

// AppendJSONString appends text as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func AppendJSONString(dst, text []byte) []byte { return jsontext.AppendQuoted(dst, text) }
