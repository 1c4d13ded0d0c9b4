package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"

	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// Rows is the result of a query, read as it arrives. It is complete only if Err is nil once Next has returned false.
type Rows struct {
	Columns []spec.Column
	// Stats is set at the end.
	Stats api.QueryStats

	body  io.Closer
	lines *bufio.Scanner
	cells []json.RawMessage
	ended bool
	err   error
}

var errIncomplete = errors.New("the server's answer is not a complete result")

// SQL runs a query, whose names are those of a namespace. The caller closes the result.
func (c *Client) SQL(ctx context.Context, namespace spec.Namespace, query api.Query) (*Rows, error) {
	r, err := jsonRequest("/sql", inNamespace(namespace), query)
	if err != nil {
		return nil, err
	}
	body, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	rows, err := readRows(body)
	if err != nil {
		body.Close()
	}
	return rows, err
}

// readRows relies on the answer's layout: the columns on the first line, a line for each row, and the rest on the last.
func readRows(body io.ReadCloser) (*Rows, error) {
	rows := &Rows{body: body, lines: bufio.NewScanner(body)}
	rows.lines.Buffer(nil, math.MaxInt)
	if !rows.lines.Scan() {
		return nil, cmp.Or(rows.lines.Err(), errIncomplete)
	}
	var head api.QueryResult
	if err := unmarshalAnswer([]byte(rows.lines.Text()+"]}"), &head); err != nil {
		return nil, cmp.Or(rows.lines.Err(), err)
	}
	rows.Columns = head.Columns
	return rows, nil
}

// Next moves to the next row, and reports whether there is one.
func (r *Rows) Next() bool {
	if r.ended {
		return false
	}
	var line []byte
	if r.lines.Scan() {
		line = r.lines.Bytes()
	}
	if r.cells = splitCells(r.cells[:0], line); len(r.cells) > 0 && len(r.cells) == len(r.Columns) {
		return true
	}
	r.ended, r.err = true, r.finish(line)
	return false
}

// finish reads the last line, which has the stats. After a failure it has the error, and lacks the closing brace.
func (r *Rows) finish(line []byte) error {
	if text, ok := bytes.CutPrefix(line, []byte(`],"error":`)); ok {
		problem := new(api.Problem)
		if json.Unmarshal(text, problem) == nil {
			return problem
		}
	}
	text, ok := bytes.CutPrefix(line, []byte(`],"stats":`))
	if !ok || json.Unmarshal(bytes.TrimSuffix(text, []byte("}")), &r.Stats) != nil || r.lines.Scan() {
		return cmp.Or(r.lines.Err(), errIncomplete)
	}
	return r.lines.Err()
}

// Cells returns the JSON of each of the row's values, valid until Next is called again.
func (r *Rows) Cells() []json.RawMessage { return r.cells }

// Err returns what ended the rows early, if anything did.
func (r *Rows) Err() error { return r.err }

// Close stops the query if it is still running.
func (r *Rows) Close() error { return r.body.Close() }

// splitCells cuts up a JSON array of plain values. It returns nothing if the line is not a whole array.
func splitCells(cells []json.RawMessage, line []byte) []json.RawMessage {
	if len(line) == 0 || line[0] != '[' {
		return nil
	}
	start, quoted := 1, false
	for i := start; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == ',':
			cells, start = append(cells, line[start:i]), i+1
		case c == ']':
			return append(cells, line[start:i])
		}
	}
	return nil
}
