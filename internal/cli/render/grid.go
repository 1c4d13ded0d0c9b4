package render

import (
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// gridSample is how many rows settle the widths of the columns; later rows are written as they come.
	gridSample = 1000
	// widestPadding keeps one long cell from widening every row. Such a cell is still written whole.
	widestPadding = 80
	gutter        = "  "
)

// Grid writes rows of text in aligned columns.
type Grid struct {
	Out    io.Writer
	Indent string
	// AlignRight says which columns hold numbers.
	AlignRight []bool
	// Ruled puts a line under the first row.
	Ruled bool

	held   [][]string
	widths []int
	fixed  bool
	line   []byte
}

// Add adds a row, and keeps the slice.
func (g *Grid) Add(cells ...string) error {
	for i := range cells {
		cells[i] = Line(cells[i])
	}
	if g.fixed {
		return g.write(cells)
	}
	for i, cell := range cells {
		if i == len(g.widths) {
			g.widths = append(g.widths, 0)
		}
		g.widths[i] = max(g.widths[i], min(width(cell), widestPadding))
	}
	if g.held = append(g.held, cells); len(g.held) > gridSample {
		return g.Flush()
	}
	return nil
}

// Flush writes the rows that were held back to be measured.
func (g *Grid) Flush() error {
	rows := g.held
	if g.Ruled && len(rows) > 0 {
		rule := make([]string, len(g.widths))
		for i, width := range g.widths {
			rule[i] = strings.Repeat("-", width)
		}
		rows = append([][]string{rows[0], rule}, rows[1:]...)
	}
	g.held, g.fixed = nil, true
	for _, row := range rows {
		if err := g.write(row); err != nil {
			return err
		}
	}
	return nil
}

func (g *Grid) write(cells []string) error {
	g.line = append(g.line[:0], g.Indent...)
	owed := 0 // spaces are written only when something follows them
	for i, cell := range cells {
		padding := max(0, g.widths[i]-width(cell))
		if i < len(g.AlignRight) && g.AlignRight[i] {
			owed, padding = owed+padding, 0
		}
		if cell != "" {
			g.line, owed = append(append(g.line, strings.Repeat(" ", owed)...), cell...), 0
		}
		owed += padding + len(gutter)
	}
	g.line = append(g.line, '\n')
	_, err := g.Out.Write(g.line)
	return err
}

func width(text string) int {
	if strings.ContainsFunc(text, func(c rune) bool { return c > '~' }) {
		return uniseg.StringWidth(text)
	}
	return len(text)
}
