package spec

// UnbuiltFields lists what a table cannot have yet.
func (Table) UnbuiltFields() []string { return []string{"primaryKey", "indexes", "retention"} }

// UnbuiltFields lists the connectors that cannot feed a table yet.
func (TableSource) UnbuiltFields() []string { return []string{"kafka", "pulsar", "kinesis"} }

// UnbuiltFields lists the parts of Numaflow's pipeline that are not read yet.
func (Pipeline) UnbuiltFields() []string {
	return []string{"limits", "lifecycle", "templates", "sideInputs", "interStepBufferServiceName"}
}

// UnbuiltFields lists the parts of Numaflow's watermark that are not read yet.
func (Watermark) UnbuiltFields() []string { return []string{"idleSource", "disabled"} }

// UnbuiltFields lists the parts of Numaflow's vertex that are not read yet.
func (Vertex) UnbuiltFields() []string {
	return []string{"scale", "partitions", "limits", "sideInputs", "containerTemplate"}
}

// UnbuiltFields lists the parts of Numaflow's edge that are not read yet.
func (Edge) UnbuiltFields() []string { return []string{"conditions", "onFull"} }

// UnbuiltFields lists the sources that do not exist yet.
func (Source) UnbuiltFields() []string {
	return []string{"generator", "http", "kafka", "pulsar", "nats", "jetstream", "sqs", "udsource", "transformer"}
}

// UnbuiltFields lists the steps that do not exist yet.
func (UDF) UnbuiltFields() []string { return []string{"container", "command", "files"} }

// UnbuiltFields lists the parts of Numaflow's groupBy that are not read yet.
func (GroupBy) UnbuiltFields() []string { return []string{"keyed", "allowedLateness", "storage"} }

// UnbuiltFields lists the windows that do not exist yet.
func (Window) UnbuiltFields() []string { return []string{"sliding", "session", "accumulator"} }

// UnbuiltFields lists the sinks that do not exist yet.
func (Sink) UnbuiltFields() []string {
	return []string{"log", "blackhole", "kafka", "pulsar", "sqs", "udsink", "fallback", "retryStrategy"}
}
