package spec

// Pipeline declares a graph of sources, steps and sinks.
type Pipeline struct {
	Watermark *Watermark `json:"watermark,omitempty"`
	Vertices  []Vertex   `json:"vertices"`
	Edges     []Edge     `json:"edges"`
}

// Watermark says how far out of order events may arrive.
type Watermark struct {
	MaxDelay *Duration `json:"maxDelay,omitempty"`
}

// Vertex is exactly one of a source, a step and a sink.
type Vertex struct {
	Name   string  `json:"name"`
	Source *Source `json:"source,omitempty"`
	UDF    *UDF    `json:"udf,omitempty"`
	Sink   *Sink   `json:"sink,omitempty"`
}

// Edge carries the results of one vertex to another.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Source is where a pipeline's events come from.
type Source struct {
	Topic *TopicSource `json:"topic,omitempty"`
}

// TopicSource reads a topic from its earliest message.
type TopicSource struct {
	Name string `json:"name"`
	// EventTime names the TIMESTAMP column that dates an event.
	EventTime string `json:"eventTime,omitempty"`
}

// UDF is a processing step.
type UDF struct {
	SQL     string   `json:"sql,omitempty"`
	GroupBy *GroupBy `json:"groupBy,omitempty"`
}

// GroupBy makes a step aggregate over windows of event time.
type GroupBy struct {
	Window Window `json:"window"`
}

// Window is the shape of a step's windows.
type Window struct {
	Fixed *FixedWindow `json:"fixed,omitempty"`
}

// FixedWindow cuts time into back-to-back windows, counted from 1970 in UTC.
type FixedWindow struct {
	Length Duration `json:"length"`
}

// Sink is where a pipeline's results go.
type Sink struct {
	Topic *TopicSink `json:"topic,omitempty"`
}

// TopicSink writes each result to a topic, which it creates if need be.
type TopicSink struct {
	Name string `json:"name"`
}
