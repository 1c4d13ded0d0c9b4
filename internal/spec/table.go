package spec

// Table declares columnar rows, fed by a topic, by loaded files, or by both.
type Table struct {
	From *TableSource `json:"from,omitempty"`
	// Columns defaults to those of the topic.
	Columns Columns `json:"columns,omitempty"`
	// Time names the TIMESTAMP column that says when a row happened.
	Time string `json:"time,omitempty"`
}

// TableSource is the stream that feeds a table.
type TableSource struct {
	Topic string `json:"topic"`
}
