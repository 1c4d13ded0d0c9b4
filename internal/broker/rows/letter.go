package rows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"weir/internal/broker"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/sql"
)

// Together these keep a letter under message.MaxSize.
const (
	letterPartSize = 2 << 20 // JSON spells a byte of text with two at most
	longestReason  = 1 << 10
	// largestEnvelope bounds the key and properties, which every part repeats.
	largestEnvelope = 64 << 10
)

// letter is the JSON of a dead letter.
type letter struct {
	Reason   string  `json:"reason"`
	Vertex   string  `json:"vertex,omitempty"`
	Topic    string  `json:"topic,omitempty"`
	Position *uint64 `json:"position,omitempty"`
	Index    *int    `json:"index,omitempty"`
	Part     int     `json:"part,omitempty"`
	Parts    int     `json:"parts,omitempty"`
	Payload  *string `json:"payload,omitempty"`
	Binary   []byte  `json:"payloadBase64,omitempty"`
}

var letterColumns = spec.Columns{
	{Name: "reason", Type: spec.String},
	{Name: "vertex", Type: spec.String},
	{Name: "topic", Type: spec.String},
	{Name: "position", Type: spec.Long},
	{Name: "index", Type: spec.Int},
	{Name: "part", Type: spec.Int},
	{Name: "parts", Type: spec.Int},
	{Name: "payload", Type: spec.String},
	{Name: "payloadBase64", Type: spec.String},
}

// Letters yields the dead letter of a message from a topic, in parts if it is large. It keeps the message's key and
// properties. A message that a vertex made itself has no topic, and so no position.
func Letters(topic, vertex string, rejected *broker.Message, reason error, yield func(*message.Message)) {
	head, envelope := letter{Reason: oneLine(reason), Vertex: vertex, Topic: topic}, &rejected.Message
	if size := envelope.Size() - len(envelope.Payload); size > largestEnvelope {
		head.Reason += fmt.Sprintf(" (its key and properties, of %d bytes, are too large for a dead letter)", size)
		envelope = &message.Message{EventTime: envelope.EventTime}
	}
	if topic != "" {
		head.Position, head.Index = &rejected.Position, &rejected.Index
	}
	parts := max(1, (len(rejected.Payload)+letterPartSize-1)/letterPartSize)
	for i := range parts {
		body, part := head, rejected.Payload[i*letterPartSize:min((i+1)*letterPartSize, len(rejected.Payload))]
		if parts > 1 {
			body.Part, body.Parts = i+1, parts
		}
		if isText(part) {
			body.Payload = new(string(part))
		} else {
			body.Binary = part
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(&body) // strings and numbers always encode
		yield(new(envelope.WithPayload(bytes.TrimSuffix(text.Bytes(), []byte("\n")))))
	}
}

func isText(p []byte) bool {
	return utf8.Valid(p) && !slices.ContainsFunc(p, func(c byte) bool { return c < ' ' && c != '\t' && c != '\n' && c != '\r' })
}

// oneLine cuts a long reason in the middle, since it starts with where the fault is and ends with what it is.
func oneLine(reason error) string {
	text := reason.Error()
	if placed, ok := errors.AsType[*sql.Error](reason); ok {
		text = strings.TrimSuffix(text, "\n"+placed.Excerpt)
	}
	if len(text) > longestReason {
		text = strings.ToValidUTF8(text[:longestReason/2]+"..."+text[len(text)-longestReason/2:], "")
	}
	return strings.ReplaceAll(text, "\n", " ")
}
