// Package api serves /api/v1, Weir's own HTTP API, and declares what its requests and answers look like.
package api

import (
	"encoding/json"

	"weir/internal/spec"
)

// Prefix starts the path of every operation.
const Prefix = "/api/v1"

// Collection is the part of a path that names the resources of a kind.
func Collection(kind spec.Kind) string { return "/" + kind.Lower() + "s" }

// Resource is a manifest as the server has it, with the state of what it declares.
type Resource struct {
	APIVersion string          `json:"apiVersion"`
	Kind       spec.Kind       `json:"kind"`
	Metadata   spec.Metadata   `json:"metadata"`
	Spec       json.RawMessage `json:"spec" doc:"As in a manifest of this kind"`
	Status     json.RawMessage `json:"status" doc:"Differs by kind"`
}

// ResourceList is the resources of one kind in a namespace, by name.
type ResourceList struct {
	Resources []Resource `json:"resources" nullable:"false"`
}

// Ref names a resource.
type Ref struct {
	Kind spec.Kind `json:"kind" enum:"Topic,Pipeline,Table"`
	Name string    `json:"name" doc:"NAME or TENANT/NAMESPACE/NAME"`
}

// Applied is what applying did to one resource.
type Applied struct {
	Ref
	Outcome string `json:"outcome" enum:"created,configured,unchanged"`
}

// ApplyResult has an item for each manifest.
type ApplyResult struct {
	Resources []Applied `json:"resources" nullable:"false"`
}

// DeleteRequest names resources that go together or not at all.
type DeleteRequest struct {
	Resources []Ref `json:"resources" minItems:"1" nullable:"false"`
}

// ProduceResult is the answer once all the messages of a request are durable.
type ProduceResult struct {
	Written  uint64 `json:"written" doc:"Messages that this request added"`
	Repeated uint64 `json:"repeated" doc:"Messages passed over because the writer had sent them before"`
	Created  bool   `json:"created" doc:"Whether this request created the topic"`
}

// LoadResult is the answer once all the rows of a load are in the table.
type LoadResult struct {
	Columns  []spec.Column `json:"columns" nullable:"false"`
	Rows     int64         `json:"rows"`
	Created  bool          `json:"created" doc:"Whether the table was created, with types inferred from the files"`
	Repeated bool          `json:"repeated" doc:"Whether a load of this id had been done before, so that nothing was added"`
}

// Progress is how far one phase of a load has come.
type Progress struct {
	Phase string `json:"phase"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// LoadEvent is one line of the answer to a load that asks for progress. The last has the result or the error.
type LoadEvent struct {
	Progress *Progress   `json:"progress,omitempty"`
	Result   *LoadResult `json:"result,omitempty"`
	Error    *Problem    `json:"error,omitempty"`
}

// Query is a request to run SQL.
type Query struct {
	SQL  string `json:"sql"`
	Wait bool   `json:"wait,omitempty" doc:"First let pipelines and tables catch up with what was acknowledged before"`
}

// QueryResult is the answer to a Query. The server writes it a row at a time, each on its own line.
type QueryResult struct {
	Columns []spec.Column `json:"columns" nullable:"false"`
	Rows    [][]any       `json:"rows" nullable:"false"`
	Stats   QueryStats    `json:"stats"`
}

// QueryStats says what a query cost, and whether it saw everything that it was asked to wait for.
type QueryStats struct {
	Rows        int64    `json:"rows"`
	RowsScanned int64    `json:"rowsScanned"`
	ElapsedMs   float64  `json:"elapsedMs"`
	Behind      []string `json:"behind,omitempty" doc:"With wait: each table or topic that did not catch up, and why"`
}
