package spec

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"weir/internal/fault"
)

// Unbuilt is a struct of which the design has fields that do nothing yet. They are refused by name.
type Unbuilt interface {
	UnbuiltFields() []string
}

// decoder fills Go values from YAML nodes. It goes on after an error, so that one run reports them all.
type decoder struct {
	file   string
	lines  map[string]int // by the path of each field of the present document
	errors []error

	bytesLeft, textLeft, valuesLeft int
}

func newDecoder() *decoder {
	return &decoder{lines: map[string]int{}, bytesLeft: MaxManifestBytes, textLeft: MaxManifestBytes, valuesLeft: maxValues}
}

func (d *decoder) fail(line int, path string, err error) {
	if path != "" {
		err = &FieldError{Path: path, Err: err}
	}
	d.errors = append(d.errors, &LineError{File: d.file, Line: line, Err: err})
}

func (d *decoder) failf(line int, path, format string, args ...any) {
	d.fail(line, path, fault.Invalid.Errorf(format, args...))
}

func (d *decoder) err() error {
	if more := len(d.errors) - maxErrors; more > 0 {
		return fmt.Errorf("%w\nand %d more", errors.Join(d.errors[:maxErrors]...), more)
	}
	return errors.Join(d.errors...)
}

// entry is a value and where it is named: by its key in a map, or by its place in a list.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (d *decoder) decode(e entry, path string, target reflect.Value) {
	d.lines[path] = e.line
	switch typed := target.Addr().Interface().(type) {
	case *entry:
		*typed = e
	case *Columns:
		*typed = d.columns(e, path)
	case encoding.TextUnmarshaler:
		d.scalar(e, path, func(text string) error { return typed.UnmarshalText([]byte(text)) })
	case *string:
		d.scalar(e, path, func(text string) error { *typed = text; return nil })
	case *int:
		d.scalar(e, path, parseInto(typed, "a whole number", strconv.Atoi))
	case *bool:
		d.scalar(e, path, parseInto(typed, "true or false", strconv.ParseBool))
	default:
		d.composite(e, path, target)
	}
}

func (d *decoder) composite(e entry, path string, target reflect.Value) {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decode(e, path, target.Elem())
	case reflect.Slice:
		d.list(e, path, target)
	default:
		d.fields(e, path, target)
	}
}

func parseInto[T any](target *T, expected string, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		if *target, err = parse(text); err != nil {
			return fault.Invalid.Errorf("expected %s, found %.40q", expected, text)
		}
		return nil
	}
}

// scalar hands over a value as it was written, so that no, 1 and 0x10 stay text where text is wanted.
func (d *decoder) scalar(e entry, path string, set func(text string) error) {
	if !d.expect(e, path, yaml.ScalarNode, "a single value") {
		return
	}
	if err := set(e.value.Value); err != nil {
		d.fail(e.line, path, err)
	}
}

func (d *decoder) expect(e entry, path string, kind yaml.Kind, what string) bool {
	if e.value.Kind != kind || isNull(e.value) {
		d.failf(e.line, path, "expected %s, found %s", what, describe(e.value))
		return false
	}
	return true
}

// list also takes one bare value for a list of text.
func (d *decoder) list(e entry, path string, target reflect.Value) {
	items := []*yaml.Node{e.value}
	if e.value.Kind != yaml.ScalarNode || target.Type().Elem().Kind() != reflect.String {
		if !d.expect(e, path, yaml.SequenceNode, "a list") {
			return
		}
		items = e.value.Content
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(entry{line: item.Line, value: resolve(item)}, fmt.Sprintf("%s[%d]", path, i), target.Index(i))
	}
}

func (d *decoder) columns(e entry, path string) Columns {
	if !d.expect(e, path, yaml.MappingNode, "a map of names to types, like {origin: STRING}") {
		return nil
	}
	var columns Columns
	for _, column := range d.entries(e.value, path) {
		at := join(path, column.key)
		d.lines[at] = column.line
		switch {
		case column.key == "":
			d.failf(column.line, path, "a column has no name")
		case d.expect(column, at, yaml.ScalarNode, "a type such as STRING, after a colon and a space"):
			kind, ok := ParseType(column.value.Value)
			if !ok {
				d.fail(column.line, at, unknownType(column.value.Value))
			}
			columns = append(columns, Column{Name: column.key, Type: kind})
		}
	}
	return columns
}

// fields fills a struct. A field whose value is null counts as left out.
func (d *decoder) fields(e entry, path string, target reflect.Value) {
	if !d.expect(e, path, yaml.MappingNode, "a map") {
		return
	}
	names, missing := fieldNames(target.Type())
	misnamed := false
	for _, field := range d.entries(e.value, path) {
		i := slices.Index(names, field.key)
		if i < 0 {
			d.fail(field.line, path, unknownField(field, e.value, target, names))
			misnamed = true
		} else if !isNull(field.value) {
			d.decode(field, join(path, field.key), target.Field(i))
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == field.key })
		}
	}
	if misnamed { // it is likely to be the missing one
		return
	}
	for _, name := range missing {
		d.failf(e.line, path, "the field %q is missing", name)
	}
}

func fieldNames(structType reflect.Type) (all, required []string) {
	for field := range structType.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		all = append(all, name)
		if options == "" {
			required = append(required, name)
		}
	}
	return all, required
}

func unknownField(field entry, parent *yaml.Node, target reflect.Value, names []string) error {
	if later, ok := reflect.TypeAssert[Unbuilt](target); ok && slices.Contains(later.UnbuiltFields(), field.key) {
		return fault.Invalid.Errorf("the field %q is not supported yet; leave it out", field.key)
	}
	hint := fault.Suggest(field.key, names)
	switch {
	case hint != "":
	case parent.Style&yaml.FlowStyle != 0 && isNull(field.value):
		hint = "; inside { }, put a space after each colon and quotes around a value that has a comma"
	default:
		hint = "; the fields here are " + strings.Join(names, ", ")
	}
	return fault.Invalid.Errorf("unknown field %.40q%s", field.key, hint)
}

// entries lists a map in order, followed by what it takes from others with the merge key.
func (d *decoder) entries(mapping *yaml.Node, path string) []entry {
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolve(pair[0])
		e := entry{key: key.Value, line: pair[0].Line, value: resolve(pair[1])}
		switch first, repeated := seen[e.key]; {
		case key.Kind != yaml.ScalarNode:
			d.failf(e.line, path, "expected a name, found %s", describe(key))
		case repeated:
			d.failf(e.line, path, "%.40q is given twice; the first is at line %d", e.key, first)
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.merge(e, path)...)
		default:
			own, seen[e.key] = append(own, e), e.line
		}
	}
	for _, e := range merged {
		if _, overridden := seen[e.key]; !overridden {
			own, seen[e.key] = append(own, e), e.line
		}
	}
	return own
}

func (d *decoder) merge(e entry, path string) (merged []entry) {
	sources := []*yaml.Node{e.value}
	if e.value.Kind == yaml.SequenceNode {
		sources = e.value.Content
	}
	for _, source := range sources {
		if e.value = resolve(source); d.expect(e, path, yaml.MappingNode, "a map to merge") {
			merged = append(merged, d.entries(e.value, path)...)
		}
	}
	return merged
}

func join(path, field string) string {
	if path == "" {
		return field
	}
	return path + "." + field
}
