package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// tree turns a value's JSON into YAML's nodes, which keep the order of its fields and the digits of its numbers.
func tree(value any) (*yaml.Node, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readNode(decoder)
}

func readNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	switch token := token.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}, nil
	case string:
		return textNode(token), nil
	case json.Delim:
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}, nil
	}
	for decoder.More() {
		child, err := readNode(decoder)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = decoder.Token()
	return node, err
}

// textNode quotes all but the plainest text, so that it reads back the same and has no raw control characters.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if Lines(text) != text || strings.Contains(text, "\t") || strings.TrimLeft(text, " \n") != text || text == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// YAML writes a value's JSON as one YAML document.
func YAML(out io.Writer, value any) error {
	root, err := tree(value)
	if err != nil {
		return err
	}
	text, err := dump(root)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func dump(node *yaml.Node) ([]byte, error) {
	return yaml.Dump(node, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// IndentedJSON writes one value for people and programs to read.
func IndentedJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
