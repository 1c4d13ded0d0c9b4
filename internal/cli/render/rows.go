package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"weir/internal/format"
	"weir/internal/spec"
)

// Rows is a query's result, with each value as JSON.
type Rows interface {
	Next() bool
	Cells() []json.RawMessage
	Err() error
}

// Table writes a result for people to read.
func Table(out io.Writer, columns spec.Columns, rows Rows) error {
	grid := &Grid{Out: out, Ruled: true}
	for _, column := range columns {
		grid.AlignRight = append(grid.AlignRight, spec.Int <= column.Type && column.Type <= spec.Double)
	}
	err := grid.Add(columns.Names()...)
	for err == nil && rows.Next() {
		texts := make([]string, len(columns))
		for i, cell := range rows.Cells() {
			if texts[i] = string(cellText(cell)); isNull(cell) {
				texts[i] = "NULL"
			}
		}
		err = grid.Add(texts...)
	}
	if err != nil {
		return err
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return grid.Flush()
}

// JSON writes an object for each row, a line each.
func JSON(out io.Writer, columns spec.Columns, rows Rows) error {
	keys := make([][]byte, len(columns))
	for i, name := range distinctNames(columns.Names()) {
		keys[i] = append(format.AppendJSONString([]byte{','}, []byte(name)), ':')
	}
	var line []byte
	for rows.Next() {
		line = line[:0]
		for i, cell := range rows.Cells() {
			line = append(append(line, keys[i]...), cell...)
		}
		line[0] = '{'
		line = append(line, "}\n"...)
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return rows.Err()
}

// distinctNames numbers the repeats of a name (a, a_2), since a reader of JSON would keep only one of their values.
func distinctNames(names []string) []string {
	taken, repeats := map[string]bool{}, map[string]int{}
	for _, name := range names {
		taken[name] = true
	}
	for i, name := range names {
		if repeats[name]++; repeats[name] == 1 {
			continue
		}
		for n := repeats[name]; taken[names[i]]; n++ {
			names[i] = fmt.Sprintf("%s_%d", name, n)
		}
		taken[names[i]] = true
	}
	return names
}

// CSV writes RFC 4180 with a header. NULL is an empty field and empty text is "".
type CSV struct {
	// Verbatim leaves alone the text that a spreadsheet would run as a formula. Otherwise it gains a leading '.
	Verbatim bool
	// Guarded counts the fields that gained one.
	Guarded int
}

func (c *CSV) Write(out io.Writer, columns spec.Columns, rows Rows) error {
	var line []byte
	for _, column := range columns {
		line = append(c.appendText(line, []byte(column.Name)), ',')
	}
	for {
		line[len(line)-1] = '\n'
		if _, err := out.Write(line); err != nil {
			return err
		}
		if !rows.Next() {
			return rows.Err()
		}
		line = line[:0]
		for i, cell := range rows.Cells() {
			switch {
			case isNull(cell):
			case columns[i].Type == spec.String:
				line = c.appendText(line, cellText(cell))
			default:
				line = append(line, cellText(cell)...)
			}
			line = append(line, ',')
		}
	}
}

func (c *CSV) appendText(dst, text []byte) []byte {
	if !c.Verbatim && isFormula(text) {
		c.Guarded++
		text = append([]byte{'\''}, text...)
	}
	// Semicolons and tabs separate fields in some spreadsheets.
	if len(text) > 0 && !bytes.ContainsAny(text, ",\"\r\n;\t") {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}

func isFormula(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n")
	if len(text) < 2 || !bytes.ContainsAny(text[:1], "=+-@") {
		return false
	}
	_, err := strconv.ParseFloat(string(text), 64)
	return err != nil
}
