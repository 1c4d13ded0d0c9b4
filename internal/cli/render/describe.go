package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"weir/internal/gateway/api"
)

const indentStep = "  "

// Describe writes a resource for people to read: its spec as YAML, and its status, whatever the fields, as labels
// with values and as tables.
func Describe(out io.Writer, resource api.Resource) error {
	var text bytes.Buffer
	meta := resource.Metadata
	fmt.Fprintf(&text, "%s %s\n", resource.Kind, meta.Namespace.Name(meta.Name))
	if meta.Version == 0 {
		fmt.Fprintln(&text, "Created by writing to it; it has no manifest")
	} else {
		fmt.Fprintf(&text, "Version %d, created %s\n", meta.Version, meta.Created.UTC().Format(time.RFC3339))
	}
	var declared bytes.Buffer
	if err := YAML(&declared, resource.Spec); err != nil {
		return err
	}
	if declared.String() != "{}\n" {
		fmt.Fprint(&text, "\nSpec:\n")
		for line := range strings.Lines(declared.String()) {
			fmt.Fprint(&text, indentStep, line)
		}
	}
	status, err := tree(resource.Status)
	if err != nil {
		return err
	}
	fmt.Fprint(&text, "\nStatus:\n")
	writeFields(&text, indentStep, status)
	_, err = io.WriteString(out, Lines(text.String()))
	return err
}

// StatusField returns the text of the field of a status that a path such as deadLetters.count leads to, or "".
func StatusField(status json.RawMessage, path string) string {
	node, err := tree(status)
	if err != nil {
		return ""
	}
	for key := range strings.SplitSeq(path, ".") {
		if node = field(node, key); node == nil {
			return ""
		}
	}
	return inline(path, node)
}

func field(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if mapping.Kind == yaml.MappingNode && pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

// writeFields writes the plain fields, aligned, and then a section for each of the others.
func writeFields(out *bytes.Buffer, indent string, mapping *yaml.Node) {
	plain := &Grid{Out: out, Indent: indent}
	var sections [][]*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if key, value := pair[0].Value, pair[1]; isFlat(value) && !strings.Contains(value.Value, "\n") {
			_ = plain.Add(label(key)+":", cmp.Or(inline(key, value), "none")) // a Buffer does not fail
		} else {
			sections = append(sections, pair)
		}
	}
	_ = plain.Flush()
	for _, pair := range sections {
		fmt.Fprintf(out, "%s%s:\n", indent, label(pair[0].Value))
		switch value := pair[1]; {
		case value.Kind == yaml.MappingNode && pair[0].Value == "columns":
			writeColumns(out, indent+indentStep, value)
		case value.Kind == yaml.MappingNode:
			writeFields(out, indent+indentStep, value)
		case value.Kind == yaml.SequenceNode:
			writeList(out, indent+indentStep, value.Content)
		default:
			for line := range strings.SplitSeq(value.Value, "\n") {
				fmt.Fprintf(out, "%s%s\n", indent+indentStep, line)
			}
		}
	}
}

// writeColumns writes the one map whose keys are the user's own, and so are not made into labels.
func writeColumns(out *bytes.Buffer, indent string, mapping *yaml.Node) {
	grid := &Grid{Out: out, Indent: indent}
	for pair := range slices.Chunk(mapping.Content, 2) {
		_ = grid.Add(pair[0].Value, pair[1].Value)
	}
	_ = grid.Flush()
}

// writeList writes a table, unless the items have too much in them for a row each.
func writeList(out *bytes.Buffer, indent string, items []*yaml.Node) {
	var keys, header []string
	for _, item := range items {
		if slices.ContainsFunc(item.Content, func(value *yaml.Node) bool { return !isFlat(value) }) {
			writeBlocks(out, indent, items)
			return
		}
		for pair := range slices.Chunk(item.Content, 2) {
			if key := pair[0].Value; !slices.Contains(keys, key) {
				keys, header = append(keys, key), append(header, strings.ToUpper(label(key)))
			}
		}
	}
	grid := &Grid{Out: out, Indent: indent}
	_ = grid.Add(header...)
	for _, item := range items {
		row := make([]string, len(keys))
		for i, key := range keys {
			if value := field(item, key); value != nil {
				row[i] = inline(key, value)
			}
		}
		_ = grid.Add(row...)
	}
	_ = grid.Flush()
}

func writeBlocks(out *bytes.Buffer, indent string, items []*yaml.Node) {
	for _, item := range items {
		start := out.Len()
		if writeFields(out, indent+indentStep, item); out.Len() > start {
			out.Bytes()[start+len(indent)] = '-'
		}
	}
}

// isFlat reports whether a value fits beside its label: it is empty, or has no map anywhere in it.
func isFlat(value *yaml.Node) bool {
	if value.Kind == yaml.MappingNode {
		return len(value.Content) == 0
	}
	return !slices.ContainsFunc(value.Content, func(item *yaml.Node) bool { return !isFlat(item) })
}

func inline(key string, value *yaml.Node) string {
	if value.Kind != yaml.ScalarNode {
		items := make([]string, len(value.Content))
		for i, item := range value.Content {
			items[i] = inline(key, item)
		}
		return strings.Join(items, ", ")
	}
	if value.Tag == "!!null" {
		return ""
	}
	if size, err := strconv.ParseUint(value.Value, 10, 64); err == nil && strings.Contains(strings.ToLower(key), "bytes") {
		return humanize.IBytes(size)
	}
	return value.Value
}

// label turns openWindows into "Open windows".
func label(key string) string {
	var words []rune
	var previous rune
	for i, c := range key {
		switch {
		case i == 0:
			words = append(words, unicode.ToUpper(c))
		case unicode.IsUpper(c) && unicode.IsLower(previous):
			words = append(words, ' ', unicode.ToLower(c))
		default:
			words = append(words, unicode.ToLower(c))
		}
		previous = c
	}
	return string(words)
}
