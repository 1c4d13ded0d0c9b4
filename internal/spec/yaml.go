package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"weir/internal/fault"
)

// Limits on the YAML of one request.
const (
	// MaxManifestBytes bounds the size of all its files together.
	MaxManifestBytes = 1 << 20

	maxDepth  = 32
	maxValues = 250_000 // counted with every alias expanded
	maxErrors = 20
)

// File is the text of a manifest or a configuration file, in YAML or JSON.
type File struct {
	Name string
	Text []byte
}

// LineError is an error at a place in a file.
type LineError struct {
	File string
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// DecodeFile fills the struct that target points to from a file of one document, as strictly as a manifest is read.
// Fields go by their JSON tags, and those without omitempty or omitzero are required.
func DecodeFile(file File, target any) error {
	d := newDecoder()
	for i, root := range d.documents(file) {
		if i > 0 {
			d.failf(root.Line, "", "a second document starts here; the file takes one")
			break
		}
		d.decode(entry{line: root.Line, value: root}, "", reflect.ValueOf(target).Elem())
	}
	return d.err()
}

// documents parses a file and returns the roots of those documents that are not empty and are within the limits.
func (d *decoder) documents(file File) []*yaml.Node {
	d.file = file.Name
	if d.bytesLeft -= len(file.Text); d.bytesLeft < 0 {
		d.fail(1, "", fault.TooLarge.Errorf("the files come to more than %d KiB; apply fewer at once", MaxManifestBytes>>10))
		return nil
	}
	loader, err := yaml.NewLoader(bytes.NewReader(asYAML(file.Text)), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	var roots []*yaml.Node
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		root := document.Content[0]
		if !d.spend(root, 0) {
			d.fail(root.Line, "", fault.TooLarge.Errorf(
				"with its aliases expanded, the YAML has more than %d values, %d KiB or %d levels",
				maxValues, MaxManifestBytes>>10, maxDepth))
			return nil
		}
		roots = append(roots, root)
	}
	if !errors.Is(err, io.EOF) {
		d.failSyntax(file, err)
	}
	return roots
}

var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`)

// asYAML rewrites the one escape of JSON that YAML lacks: a character written as two UTF-16 surrogates.
func asYAML(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return surrogatePair.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		_ = json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) // it is part of valid JSON
		return bytes.Trim(strconv.AppendQuoteToASCII(nil, character), `"`)
	})
}

// spend charges a tree to the request's limits, and reports whether it fits. An alias costs what it stands for.
func (d *decoder) spend(node *yaml.Node, depth int) bool {
	node = resolve(node)
	d.valuesLeft--
	d.textLeft -= len(node.Value)
	if d.valuesLeft < 0 || d.textLeft < 0 || depth > maxDepth {
		return false
	}
	for _, child := range node.Content {
		if !d.spend(child, depth+1) {
			return false
		}
	}
	return true
}

func (d *decoder) failSyntax(file File, err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.failf(1, "", "not valid YAML: %v", err)
		return
	}
	line, message := syntax.Mark.Line, syntax.Message
	if line == 0 { // bytes that are not text are known only by their offset
		line = 1 + bytes.Count(file.Text[:min(syntax.Mark.Index, len(file.Text))], []byte("\n"))
	}
	if start := syntax.ContextMark.Line; start != 0 && start != line {
		message += fmt.Sprintf(" (%s that starts at line %d)", syntax.ContextMsg, start)
	}
	// Quoting the line shows what the eye cannot see, such as a tab or a no-break space.
	if lines := bytes.Split(file.Text, []byte("\n")); line <= len(lines) && len(lines[line-1]) > 0 {
		message += fmt.Sprintf(", in %.80q", bytes.TrimRight(lines[line-1], "\r"))
		if bytes.HasPrefix(bytes.TrimLeft(lines[line-1], " "), []byte("\t")) {
			message += "; indent with spaces, not tabs"
		}
	}
	d.failf(line, "", "not valid YAML: %s", message)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// describe says what a node is, for an error.
func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a map"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "nothing"
	}
	return fmt.Sprintf("%.40q", node.Value)
}
