package spec

// Topic declares a durable, ordered log of messages.
type Topic struct {
	// Columns says how SQL reads the messages' JSON.
	Columns Columns `json:"columns,omitempty"`
	// Retention is how long a message is kept once nothing needs it.
	Retention *Duration `json:"retention,omitempty"`
}
