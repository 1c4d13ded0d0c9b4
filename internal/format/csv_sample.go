package format

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"weir/internal/format/cell"
	"weir/internal/format/padded"
	"weir/internal/spec"
)

// sampleRow is one of the first rows of a CSV file that is not empty.
type sampleRow struct {
	cells      [][]byte // nil if err is set
	err        error
	line       int
	text       []byte // as written, without its line end
	start, end int    // offsets in the head of the file
	afterBlank bool
}

func (r sampleRow) filled() (n int) {
	for _, c := range r.cells {
		if len(c) > 0 {
			n++
		}
	}
	return n
}

// sampleRows are the rows from which a file's layout is found.
type sampleRows []sampleRow

func takeSample(k *chunker, d dialect) (rows sampleRows) {
	const mostRows = 200
	head := k.head()
	text := padded.Pad(slices.Clone(head))
	row := sampleRow{line: k.line}
	for row.start < len(head) && len(rows) < mostRows && (k.lastLine == 0 || row.line <= k.lastLine) {
		var fields []padded.Span
		if fields, row.end, row.err = d.row(nil, text, row.start); row.err != nil {
			row.end = row.start + lineLength(head[row.start:])
		}
		if errors.Is(row.err, errUnclosedQuote) && len(rows) > 0 {
			break // it may close after the sample
		}
		for _, f := range fields {
			row.cells = append(row.cells, f.In(text))
		}
		row.text = bytes.TrimRight(head[row.start:row.end], "\r\n")
		blank := row.err == nil && allEmpty(fields)
		if !blank {
			rows = append(rows, row)
		}
		row = sampleRow{line: row.line + countLineEnds(head[row.start:row.end]), start: row.end, afterBlank: blank}
	}
	return rows
}

// longestRun returns the longest run of rows with the same number of fields, which is at least two.
// Of equal runs it returns the last, as titles come first.
func (rows sampleRows) longestRun() (run sampleRows) {
	start := 0
	for i, row := range rows {
		if len(row.cells) != len(rows[start].cells) {
			start = i
		}
		if len(row.cells) > 1 && i+1-start >= len(run) {
			run = rows[start : i+1]
		}
	}
	return run
}

// findSeparator picks the separator that cuts the longest run of rows into the same number of fields.
func findSeparator(k *chunker, headerKnown bool) (byte, error) {
	candidates := []byte(",;\t|")
	if extension(k.file) == ".tsv" {
		candidates = []byte("\t,;|")
	}
	best, rival, bestRun := candidates[0], byte(0), sampleRows(nil)
	for _, separator := range candidates {
		rows := takeSample(k, dialect{separator})
		run := rows.longestRun()
		// A few separators further down do not make a table of a single column of text.
		if len(run) == 0 || len(rows[0].cells) < 2 && (headerKnown || len(run) < 2 || 2*len(run) < len(rows) && run[len(run)-1].line < rows[len(rows)-1].line) {
			continue
		}
		if len(run) > len(bestRun) {
			best, rival, bestRun = separator, 0, run
		} else if len(run) == len(bestRun) && best != '\t' {
			rival = separator
		}
	}
	if rival != 0 {
		return 0, lineError(k.file, bestRun[0].line, "both %s and %s could separate the fields of %s; say which with --separator",
			showSeparator(best), showSeparator(rival), cell.Show(bestRun[0].text))
	}
	return best, nil
}

func showSeparator(c byte) string {
	if c == '\t' {
		return "tab"
	}
	return strconv.QuoteRune(rune(c))
}

// titles returns how many rows stand above the header: those that fill at most half of the table's columns.
func (rows sampleRows) titles() int {
	run := rows.longestRun()
	if len(run) == 0 {
		return 0
	}
	used := 0
	for column := range run[0].cells {
		if slices.ContainsFunc(run, func(r sampleRow) bool { return len(r.cells[column]) > 0 }) {
			used++
		}
	}
	return max(0, slices.IndexFunc(rows, func(r sampleRow) bool {
		comment := bytes.HasPrefix(r.text, []byte("#")) && len(r.cells) != len(run[0].cells)
		unnamedIndex := r.err == nil && len(r.cells[0]) == 0 && r.filled() == used-1
		return !comment && (r.err != nil || 2*r.filled() > used || unnamedIndex)
	}))
}

// contrast looks at the columns in which all rows below the first hold numbers, times or booleans.
// It counts those where the first row has a value of the same kind, and those where it has text.
func (rows sampleRows) contrast() (typed, alike, text int) {
	noLine := func() int { return 0 }
	for column, top := range rows[0].cells {
		var above, below cell.Profile
		above.Add(top, noLine)
		for _, row := range rows[1:] {
			if len(row.cells) >= len(rows[0].cells) && !bytes.Equal(row.text, rows[0].text) {
				below.Add(row.cells[column], noLine)
			}
		}
		kind := below.Kind(cell.Spelling{})
		if kind == spec.Null || kind == spec.String {
			continue
		}
		typed++
		if above.IsText() {
			text++
		} else if above.Kind(cell.Spelling{}) != spec.Null {
			alike++
		}
	}
	return typed, alike, text
}

// findHeader returns the index of the row with the columns' names.
func (rows sampleRows) findHeader(file string) (int, error) {
	i := rows.titles()
	header := rows[i]
	switch _, alike, text := rows[i:].contrast(); {
	case alike > 0 && text == 0:
		return 0, lineError(file, header.line, "%s looks like data, not like the columns' names; say --header-line none "+
			"if the file has no header, or give the header's line, as in --header-line %d", cell.Show(header.text), rows[0].line)
	case i > 0 && text == 0 && !header.afterBlank && !bytes.HasPrefix(rows[i-1].text, []byte("#")):
		return 0, lineError(file, rows[i-1].line, "%s may be a title or the header; say --header-line %d or --header-line %d",
			cell.Show(rows[i-1].text), header.line, rows[i-1].line)
	}
	return i, nil
}

// checkFirstRows refuses a second header, a rule or a row of units under the header, which would turn every column into
// text. The header is the first of rows.
func (rows sampleRows) checkFirstRows(file string) error {
	const rowsSearched, rowsToTrustOneColumn = 20, 10
	for i := 1; i < min(len(rows), rowsSearched); i++ {
		row := rows[i]
		if i > 1 && !row.afterBlank || bytes.Equal(row.text, rows[0].text) {
			continue
		}
		typed, alike, text := rows[i:].contrast()
		if i == 1 && len(row.cells) > 1 && len(bytes.Trim(bytes.Join(row.cells, nil), "-=")) == 0 {
			return lineError(file, row.line, "%s looks like a rule under the header; say --data-lines %d- to leave it out, "+
				"or --data-lines %d- to load it", cell.Show(row.text), row.line+1, row.line)
		}
		if alike == 0 && text > 0 && (typed > 1 || row.afterBlank || len(rows) > rowsToTrustOneColumn) {
			return lineError(file, row.line, "%s has text above columns of numbers or times; say --header-line %d if it is the header, "+
				"--data-lines %d- to leave it out, or --data-lines %d- to load it", cell.Show(row.text), row.line, row.line+1, rows[1].line)
		}
	}
	return nil
}
