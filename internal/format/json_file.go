package format

import (
	"bytes"
	"errors"
	"fmt"

	"weir/internal/format/cell"
	"weir/internal/format/jsontext"
	"weir/internal/format/padded"
	"weir/internal/spec"
	"weir/internal/vector"
)

const jsonSpace = " \t\r\n"

// jsonLayout reads objects that follow one another, on a line each or not, or that make up one array.
// Every chunk but the first starts just after an object.
type jsonLayout struct {
	array bool
}

func readJSONLayout(k *chunker) *jsonLayout {
	rest, array := bytes.CutPrefix(bytes.TrimLeft(k.pending, jsonSpace), []byte("["))
	k.skip(len(k.pending) - len(rest))
	return &jsonLayout{array: array}
}

func (l *jsonLayout) finish() error { return nil }

func (l *jsonLayout) cut(text []byte) int {
	// Inside a value, "}" and "{" on different lines always have a comma between them.
	for rest := text; !l.array; {
		open := bytes.LastIndexByte(rest, '{')
		if open < 0 {
			break
		}
		rest = bytes.TrimRight(text[:open], jsonSpace)
		if bytes.HasSuffix(rest, []byte("}")) && bytes.ContainsAny(text[len(rest):open], "\r\n") {
			return len(rest)
		}
	}
	return lastObjectEnd(text)
}

// lastObjectEnd follows brackets and strings to the end of the last whole object at the outermost level.
func lastObjectEnd(text []byte) (end int) {
	for i, depth := 0, 0; i < len(text) && depth >= 0; i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				end = i + 1
			}
		}
	}
	return end
}

// each scans the objects of a chunk, and calls visit with the offset of each.
func (l *jsonLayout) each(c *chunk, scanner *jsontext.Scanner, visit func(start int) error) error {
	for i, first := 0, c.index == 0; ; first = false {
		start, more, err := l.nextObject(c, i, first)
		if more {
			i, err = scanner.Object(c.text, start)
		}
		if err != nil {
			return jsonError(c, start, err)
		}
		if !more {
			return nil
		}
		if err := visit(start); err != nil {
			return err
		}
	}
}

// nextObject passes what lies between two objects, and tells whether the chunk has another.
func (l *jsonLayout) nextObject(c *chunk, i int, first bool) (start int, more bool, err error) {
	text, end := c.text, padded.Len(c.text)
	switch i = jsontext.SkipSpace(text, i); {
	case !l.array || i == end && !c.last:
		return i, i < end, nil
	case text[i] == ']':
		if i = jsontext.SkipSpace(text, i+1); i < end {
			err = jsontext.Expected(text, i, "nothing after the array")
		}
		return i, false, err
	case first:
		return i, true, nil
	case text[i] == ',':
		return jsontext.SkipSpace(text, i+1), true, nil
	default:
		return i, false, jsontext.Expected(text, i, "',' or ']'")
	}
}

func jsonError(c *chunk, start int, err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntaxError](err)
	switch {
	case !ok:
		return c.errorf(start, "%w", err)
	case c.lineAt(start) != c.lineAt(syntax.Offset):
		return c.errorf(syntax.Offset, "invalid JSON in the object that starts on line %d: %w", c.lineAt(start), err)
	}
	rest := c.text[syntax.Offset:padded.Len(c.text)]
	if rest = bytes.TrimSpace(rest[:lineLength(rest)]); len(rest) == 0 {
		return c.errorf(syntax.Offset, "invalid JSON at the end of the line: %w", err)
	}
	return c.errorf(syntax.Offset, "invalid JSON at %s: %w", cell.Show(rest), err)
}

type jsonLoader struct {
	*jsonLayout
	*JSONDecoder
}

func (l *jsonLayout) loaders(columns spec.Columns, cells *cell.Reader) (func() parser, error) {
	return func() parser {
		decoder := NewJSONDecoder(columns, nil)
		decoder.file, decoder.scanner.AllowNaN = cells, true
		return jsonLoader{l, decoder}
	}, nil
}

func (l jsonLoader) parse(c *chunk, yield func(*vector.Batch) error) error {
	flush := func() error {
		defer l.Reset()
		return yield(l.batch)
	}
	most := batchRows(len(l.columns))
	err := l.each(c, l.scanner, func(start int) error {
		for i, column := range l.columns {
			if l.scanner.Values[2*i+1].End != 0 && l.scanner.Values[2*i].End != 0 {
				return c.errorf(start, "two keys both match column %q", column.Name)
			}
		}
		if err := l.appendScanned(c.text); err != nil {
			return c.errorf(start, "%w", err)
		}
		if l.batch.Len < most {
			return nil
		}
		return flush()
	})
	if err != nil || l.batch.Len == 0 {
		return err
	}
	return flush()
}

type jsonProfiler struct {
	*jsonLayout
	scanner *jsontext.Scanner
	slots   map[string]int
	keys    []*field         // by slot
	alike   map[string][]int // slots by their folded keys
	groups  []string         // where alike has more than one
	chunk   int
	scratch []byte
}

func (l *jsonLayout) newProfiler() profiler {
	p := &jsonProfiler{jsonLayout: l, slots: map[string]int{}, alike: map[string][]int{}}
	p.scanner = jsontext.NewScanner(0, p.slotOf)
	p.scanner.AllowNaN = true
	return p
}

func (p *jsonProfiler) fields() []*field { return p.keys }

func (p *jsonProfiler) slotOf(key []byte) (int, error) {
	slot, known := p.slots[string(key)]
	switch {
	case known:
		return slot, nil
	case len(key) == 0:
		return 0, errors.New("a key is empty, and a column needs a name")
	case len(key) > maxNameSize:
		return 0, longName(key)
	case len(p.keys) == MaxColumns:
		return 0, fmt.Errorf("the objects have more than %d different keys, the limit for columns", MaxColumns)
	}
	name, folded := string(key), foldName(string(key))
	p.slots[name] = len(p.keys)
	if p.alike[folded] = append(p.alike[folded], len(p.keys)); len(p.alike[folded]) == 2 {
		p.groups = append(p.groups, folded)
	}
	p.keys = append(p.keys, &field{name: name, chunk: p.chunk})
	return p.slots[name], nil
}

func (p *jsonProfiler) parse(c *chunk, _ func(*vector.Batch) error) error {
	p.chunk = c.index
	return p.each(c, p.scanner, func(start int) error {
		line := func() int { return c.lineAt(start) }
		for slot, span := range p.scanner.Values {
			switch value, key := span.In(c.text), p.keys[slot]; {
			case jsontext.IsNull(value) || key.IsText():
			case value[0] == '"':
				p.scratch = jsontext.AppendUnquoted(p.scratch[:0], value)
				key.AddJSONString(p.scratch, line)
			default:
				key.AddJSONLiteral(value, line)
			}
		}
		p.markKeysApart()
		return nil
	})
}

func (p *jsonProfiler) markKeysApart() {
	for _, group := range p.groups {
		present := 0
		for _, slot := range p.alike[group] {
			if p.scanner.Values[slot].End != 0 {
				present++
				p.keys[slot].apart = p.keys[slot].apart || present > 1
			}
		}
	}
}
