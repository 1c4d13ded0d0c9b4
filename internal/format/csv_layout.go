package format

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"weir/internal/format/cell"
	"weir/internal/format/padded"
)

// csvLayout is the shape of one CSV file.
type csvLayout struct {
	dialect
	file       string
	headerLine int      // noHeader if there is none
	names      []string // "" where the header gives none
	fewest     int      // fields in a row: up to the last that has a name
	usual      int      // fields in the first rows, which may all end in spare separators
	endIsGiven bool

	mu      sync.Mutex
	lastRow struct {
		chunk int
		err   error // set if the row looks like a total
	}
}

// readCSVLayout finds the separator and the header, and leaves k at the first row.
func readCSVLayout(k *chunker, s settings) (*csvLayout, error) {
	l := &csvLayout{dialect: dialect{s.separator}, file: k.file, headerLine: s.headerLine, endIsGiven: s.lastLine != 0}
	l.readSeparatorLine(k)
	top := s.headerLine
	if top == noHeader {
		top = s.firstLine
	}
	if err := k.skipTo(top); err != nil {
		return nil, err
	}
	for len(k.head()) == 0 && !k.ended {
		if err := k.readMore(); err != nil {
			return nil, err
		}
	}
	if err := checkText(k); err != nil {
		return nil, err
	}
	if l.separator == 0 {
		var err error
		if l.separator, err = findSeparator(k, s.headerLine != 0); err != nil {
			return nil, err
		}
	}
	switch rows := takeSample(k, l.dialect); {
	case s.headerLine > 0 && (len(rows) == 0 || rows[0].line != s.headerLine):
		return nil, lineError(k.file, s.headerLine, "--header-line names this line, but there is nothing on it")
	case len(rows) > 0:
		return l, l.readHeader(k, rows, s.firstLine)
	default:
		return l, nil
	}
}

// readSeparatorLine takes a first line such as sep=; which some programs write for spreadsheets.
func (l *csvLayout) readSeparatorLine(k *chunker) {
	length := lineLength(k.pending)
	name, found := bytes.CutPrefix(bytes.Trim(k.pending[:length], "\"\r\n"), []byte("sep="))
	if separator, err := parseSeparator(string(name)); found && err == nil {
		l.separator = cmp.Or(l.separator, separator)
		k.skip(length)
	}
}

// checkText refuses a file that is not text at all, before its layout is puzzled over.
func checkText(k *chunker) error {
	if !isText(k.pending) {
		return lineError(k.file, k.line, notText)
	}
	return nil
}

func (l *csvLayout) readHeader(k *chunker, rows sampleRows, firstLine int) error {
	if l.headerLine == 0 {
		i, err := rows.findHeader(l.file)
		if err != nil {
			return err
		}
		rows = rows[i:]
		l.headerLine = rows[0].line
	}
	header := rows[0]
	if header.err != nil {
		return lineError(l.file, header.line, "%w", header.err)
	}
	l.names = make([]string, len(header.cells))
	l.fewest, l.usual = len(l.names), len(l.names)
	if l.headerLine == noHeader {
		return nil
	}
	if err := l.setNames(header); err != nil {
		return lineError(l.file, header.line, "%w", err)
	}
	if run := rows[1:].longestRun(); len(run) > 0 && len(run) == len(rows)-1 {
		l.usual = len(run[0].cells)
	}
	k.skip(header.end)
	if firstLine == 0 {
		return rows.checkFirstRows(l.file)
	}
	if firstLine < k.line {
		return lineError(l.file, header.line, "this is the header, so --data-lines must start after it, or else say --header-line none")
	}
	return k.skipTo(firstLine)
}

func (l *csvLayout) setNames(header sampleRow) error {
	if !utf8.Valid(header.text) {
		return notUTF8(header.text)
	}
	for i, text := range header.cells {
		name := string(bytes.TrimSpace(text))
		switch {
		case name == "":
			continue
		case len(name) > maxNameSize:
			return longName(text)
		case slices.Contains(l.names, name):
			return fmt.Errorf("two columns are named %q; rename one, or if this is not the header, give its line with --header-line", name)
		}
		l.names[i], l.fewest = name, i+1
	}
	return nil
}

func notUTF8(text []byte) error {
	return fmt.Errorf("%.60q is not UTF-8; save the file as UTF-8", text)
}

// name returns the name of a field's column.
func (l *csvLayout) name(i int) string {
	name := l.names[i]
	if name == "" {
		for name = fmt.Sprint("column", i+1); slices.ContainsFunc(l.names, func(n string) bool { return strings.EqualFold(n, name) }); {
			name += "_"
		}
	}
	return name
}

// isSpare tells whether a field counts as a column only if it holds a value.
func (l *csvLayout) isSpare(i int) bool { return l.names[i] == "" && l.headerLine != noHeader }

// isHeader tells whether a row repeats the header, as in files joined end to end.
func (l *csvLayout) isHeader(row []padded.Span, text []byte) bool {
	if len(row) != len(l.names) || l.fewest < 2 || l.headerLine == noHeader {
		return false
	}
	for i, name := range l.names {
		if string(bytes.TrimPrefix(row[i].In(text), []byte("\uFEFF"))) != name {
			return false
		}
	}
	return true
}

// checkWidth refuses a row whose fields may have slipped into the wrong columns.
func (l *csvLayout) checkWidth(row []padded.Span, text []byte) error {
	width := len(l.names)
	switch {
	case len(row) < l.fewest:
		return fmt.Errorf("the row that starts %s has only %d of the %d fields; complete it, or if it is not data, leave it out with --data-lines",
			cell.Show(row[0].In(text)), len(row), l.fewest)
	case len(row) > width && (len(row) != l.usual || !allEmpty(row[width:])):
		return fmt.Errorf("the row that starts %s has %d fields, not %d; put quotes around a value that holds %s, "+
			"or set the layout with --separator and --header-line", cell.Show(row[0].In(text)), len(row), width, showSeparator(l.separator))
	default:
		return nil
	}
}

// noteLastRow takes the last row of a chunk, so that finish knows the last of the file.
func (l *csvLayout) noteLastRow(c *chunk, row []padded.Span) {
	if l.endIsGiven || len(l.names) < 2 {
		return
	}
	label := row[slices.IndexFunc(row, func(f padded.Span) bool { return f.Start != f.End })]
	var err error
	switch strings.ToLower(strings.TrimSuffix(string(label.In(c.text)), ":")) {
	case "total", "totals", "grand total", "sum":
		line := c.lineAt(int(label.Start))
		err = lineError(l.file, line, "the last row is labelled %s, and a total would count everything twice; "+
			"say --data-lines=-%d to leave it out, or --data-lines=-%d to load it", cell.Show(label.In(c.text)), line-1, line)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.index >= l.lastRow.chunk {
		l.lastRow.chunk, l.lastRow.err = c.index, err
	}
}

func (l *csvLayout) finish() error { return l.lastRow.err }
