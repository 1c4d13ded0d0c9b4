package rows

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"weir/internal/broker"
	"weir/internal/message"
	"weir/internal/spec"
)

// letterPartSize keeps a letter under message.MaxSize even if JSON spells each byte with six.
const letterPartSize = 768 << 10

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
	head := letter{Reason: reason.Error(), Vertex: vertex, Topic: topic}
	if topic != "" {
		head.Position, head.Index = &rejected.Position, &rejected.Index
	}
	parts := max(1, (len(rejected.Payload)+letterPartSize-1)/letterPartSize)
	for i := range parts {
		body, part := head, rejected.Payload[i*letterPartSize:min((i+1)*letterPartSize, len(rejected.Payload))]
		if parts > 1 {
			body.Part, body.Parts = i+1, parts
		}
		if utf8.Valid(part) {
			body.Payload = new(string(part))
		} else {
			body.Binary = part
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(&body) // strings and numbers always encode
		envelope := rejected.Message
		envelope.Payload = bytes.TrimSuffix(text.Bytes(), []byte("\n"))
		yield(&envelope)
	}
}
