package format

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"weir/internal/fault"
	"weir/internal/format/cell"
	"weir/internal/format/padded"
	"weir/internal/spec"
	"weir/internal/vector"
)

// csvGrid holds a run of rows, so that they can be converted a column at a time.
type csvGrid struct {
	*csvLayout
	cells []padded.Span // row after row, each as wide as the header
}

// each fills the grid with a chunk's rows, at most the given number at a time, and calls visit for each filling.
func (g *csvGrid) each(c *chunk, mostRows int, visit func() error) error {
	if err := checkUTF8(c); err != nil {
		return err
	}
	for i := 0; i < padded.Len(c.text); {
		var rowErr error
		if i, rowErr = g.fill(c, i, mostRows); len(g.cells) > 0 {
			g.noteLastRow(c, g.cells[len(g.cells)-len(g.names):])
			if err := visit(); err != nil {
				return err
			}
		}
		if rowErr != nil {
			return c.errorf(i, "%w", rowErr)
		}
	}
	return nil
}

// fill reads rows from offset i and returns the offset of the next, which is the row at fault if there is an error.
func (g *csvGrid) fill(c *chunk, i, mostRows int) (int, error) {
	width := len(g.names)
	g.cells = g.cells[:0]
	for i < padded.Len(c.text) && len(g.cells) < mostRows*max(width, 1) {
		before := len(g.cells)
		cells, next, err := g.row(g.cells, c.text, i)
		if err != nil {
			return i, err
		}
		// In a file of one column, writers spell a null as "" to tell it from a blank line.
		if row := cells[before:]; (!allEmpty(row) || width == 1 && c.text[i] == '"') && !g.isHeader(row, c.text) {
			if err := g.checkWidth(row, c.text); err != nil {
				return i, err
			}
			for len(cells) < before+width {
				cells = append(cells, padded.Span{})
			}
			g.cells = cells[:before+width]
		}
		i = next
	}
	return i, nil
}

func checkUTF8(c *chunk) error {
	if utf8.Valid(c.text) {
		return nil
	}
	text := c.text[:padded.Len(c.text)]
	for i := 0; ; {
		line := text[i : i+lineLength(text[i:])]
		if !utf8.Valid(line) {
			return c.errorf(i, "%w", notUTF8(bytes.TrimSpace(line)))
		}
		i += len(line)
	}
}

type csvProfiler struct {
	csvGrid
	profiles []cell.Profile
}

func (l *csvLayout) newProfiler() profiler {
	return &csvProfiler{csvGrid: csvGrid{csvLayout: l}, profiles: make([]cell.Profile, len(l.names))}
}

func (p *csvProfiler) parse(c *chunk, _ func(*vector.Batch) error) error {
	width := len(p.names)
	return p.each(c, gridRows(batchRows(width)), func() error {
		at := 0
		line := func() int { return c.lineAt(int(p.cells[at].Start)) }
		for column := range p.profiles {
			profile := &p.profiles[column]
			for at = column; at < len(p.cells) && !profile.IsText(); at += width {
				profile.Add(p.cells[at].In(c.text), line)
			}
		}
		return nil
	})
}

func (p *csvProfiler) fields() (fields []*field) {
	seen := map[string]bool{}
	for i, profile := range p.profiles {
		if !p.isSpare(i) || !profile.Empty() {
			name := p.name(i)
			fields = append(fields, &field{Profile: profile, name: name, apart: seen[foldName(name)]})
			seen[foldName(name)] = true
		}
	}
	return fields
}

type csvLoader struct {
	csvGrid
	columns spec.Columns
	targets []int // each field's column, or -1 for a spare field that must stay empty
	reader  *cell.Reader
	batch   *vector.Batch
}

func (l *csvLayout) loaders(columns spec.Columns, reader *cell.Reader) (func() parser, error) {
	targets, err := l.match(columns)
	return func() parser {
		return &csvLoader{csvGrid: csvGrid{csvLayout: l}, columns: columns, targets: targets, reader: reader, batch: vector.NewBatch(columns, nil)}
	}, err
}

// match finds each field's column: by name, or by position if the file has no header.
func (l *csvLayout) match(columns spec.Columns) ([]int, error) {
	targets := make([]int, len(l.names))
	for i := range targets {
		column := columnFor(columns, l.name(i))
		switch earlier := slices.Index(targets[:i], column); {
		case l.headerLine == noHeader && len(targets) != len(columns):
			return nil, fault.Invalid.Errorf("%s has %d fields and the table has %d columns; with no header they must match one for one",
				l.file, len(targets), len(columns))
		case l.headerLine == noHeader:
			column = i
		case column < 0 && !l.isSpare(i):
			return nil, lineError(l.file, l.headerLine, "%w", unknownColumn(l.name(i), columns))
		case column >= 0 && earlier >= 0:
			return nil, lineError(l.file, l.headerLine, "%q and %q both match column %q", l.name(earlier), l.name(i), columns[column].Name)
		}
		targets[i] = column
	}
	return targets, nil
}

func (l *csvLoader) parse(c *chunk, yield func(*vector.Batch) error) error {
	most := batchRows(max(len(l.names), len(l.columns)))
	l.batch.Reset()
	err := l.each(c, gridRows(most), func() error {
		if err := l.convert(c); err != nil || l.batch.Len < most {
			return err
		}
		defer l.batch.Reset()
		return yield(l.batch)
	})
	if err != nil || l.batch.Len == 0 {
		return err
	}
	return yield(l.batch)
}

// gridRows keeps a grid in the processor's cache while each of its columns is walked.
func gridRows(batchRows int) int { return batchRows/32 + 1 }

// convert adds the grid to the batch. Of several values that do not fit, it reports the first in the file.
func (l *csvLoader) convert(c *chunk) (err error) {
	l.batch.Len += len(l.cells) / len(l.names)
	cells := l.cells
	for field := range l.targets {
		if at, reason := l.convertField(c.text, cells, field); reason != nil {
			cells, err = cells[:at], c.errorf(int(cells[at].Start), "%w", reason)
		}
	}
	for _, v := range l.batch.Columns {
		for range l.batch.Len - v.Len() {
			v.AppendNull()
		}
	}
	return err
}

// convertField converts one column of cells, and returns the index of the cell that fails.
func (l *csvLoader) convertField(text []byte, cells []padded.Span, field int) (int, error) {
	width, column := len(l.names), l.targets[field]
	if column < 0 {
		for at := field; at < len(cells); at += width {
			if value := cells[at].In(text); len(value) > 0 {
				return at, fmt.Errorf("field %d holds %s, but has no name in the header", field+1, cell.Show(value))
			}
		}
		return 0, nil
	}
	v := l.batch.Columns[column]
	for at := field; at < len(cells); at += width {
		switch value := cells[at].In(text); {
		case len(value) == 0:
			v.AppendNull()
		case v.Type == spec.String:
			v.AppendString(value)
		default:
			if err := l.reader.Append(v, value); err != nil {
				return at, misfit(l.columns[column], value, err)
			}
		}
	}
	return 0, nil
}
