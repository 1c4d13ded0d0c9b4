// Package spec holds the types of Weir's manifests and reads them, with the line of every field.
package spec

import "time"

// Kind is a type of resource.
type Kind string

// The kinds of resource.
const (
	KindTopic    Kind = "Topic"
	KindPipeline Kind = "Pipeline"
	KindTable    Kind = "Table"
)

// Resource is one thing that someone declared.
type Resource struct {
	Kind Kind
	Name Name
	// UID tells this resource from any earlier or later one of the same name.
	UID string
	// Version rises by one with each change.
	Version uint64
	Created time.Time
	// Spec is a *Topic, a *Pipeline or a *Table.
	Spec any
}

// Duration is a length of time written like 90s, 24h or 7d.
type Duration time.Duration

// FieldError blames a field of a spec, so that the error can be shown with its line.
type FieldError struct {
	// Path leads from the manifest's root: spec.vertices[1].udf.sql.
	Path string
	Err  error
}

func (e *FieldError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }
