// Package spec holds the types of Weir's manifests and reads them, with the line of every field.
package spec

import (
	"encoding/json"
	"strings"
	"time"

	"weir/internal/fault"
)

// APIVersion is the apiVersion of Weir's own manifests.
const APIVersion = "weir.dev/v1"

// Kind is a type of resource.
type Kind string

// The kinds of resource.
const (
	KindTopic    Kind = "Topic"
	KindPipeline Kind = "Pipeline"
	KindTable    Kind = "Table"
)

// Kinds lists the kinds of resource in the order in which data flows through them.
func Kinds() []Kind { return []Kind{KindTopic, KindPipeline, KindTable} }

// ParseKind reads a kind in any case, singular or plural.
func ParseKind(text string) (Kind, error) {
	singular := strings.TrimSuffix(strings.ToLower(text), "s")
	var known []string
	for _, kind := range Kinds() {
		if singular == kind.Lower() {
			return kind, nil
		}
		known = append(known, string(kind))
	}
	kinds := strings.Join(known, ", ")
	if singular == "job" || singular == "link" || singular == "function" {
		return "", fault.Invalid.Errorf("the kind %s is not supported yet; the kinds are %s", text, kinds)
	}
	return "", fault.Invalid.Errorf("%.40q is not one of the kinds (%s)%s", text, kinds, fault.Suggest(text, known))
}

// Lower is the kind as a sentence has it: "topic".
func (k Kind) Lower() string { return strings.ToLower(string(k)) }

// newSpec returns the empty spec of a kind, or nil if the kind is unknown.
func (k Kind) newSpec() any {
	switch k {
	case KindTopic:
		return new(Topic)
	case KindPipeline:
		return new(Pipeline)
	case KindTable:
		return new(Table)
	}
	return nil
}

// Resource is one thing that someone declared. Its JSON is its manifest.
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

// Metadata is the part of a manifest that names a resource. The server sets UID, Version and Created.
type Metadata struct {
	Name      string    `json:"name"`
	Namespace Namespace `json:"namespace"`
	UID       string    `json:"uid,omitempty"`
	Version   uint64    `json:"version,omitempty"`
	Created   time.Time `json:"created,omitzero"`
}

// Metadata returns the resource's name and identity as its manifest has them.
func (r Resource) Metadata() Metadata {
	return Metadata{Name: r.Name.Local, Namespace: r.Name.Namespace, UID: r.UID, Version: r.Version, Created: r.Created}
}

type resourceJSON[Spec any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       Kind     `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

// MarshalJSON writes the resource as a manifest.
func (r Resource) MarshalJSON() ([]byte, error) {
	return json.Marshal(resourceJSON[any]{APIVersion: APIVersion, Kind: r.Kind, Metadata: r.Metadata(), Spec: r.Spec})
}

// UnmarshalJSON reads what MarshalJSON writes. It is not for users' manifests, which need their checks.
func (r *Resource) UnmarshalJSON(data []byte) error {
	var stored resourceJSON[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	typed := stored.Kind.newSpec()
	if stored.APIVersion != APIVersion || typed == nil {
		return fault.Invalid.Errorf("this version of Weir does not know the kind %q of %q; upgrade it",
			stored.Kind, stored.APIVersion)
	}
	meta := stored.Metadata
	*r = Resource{
		Kind: stored.Kind, Name: meta.Namespace.Name(meta.Name),
		UID: meta.UID, Version: meta.Version, Created: meta.Created, Spec: typed,
	}
	return json.Unmarshal(stored.Spec, typed)
}

// FieldError blames a field of a spec, so that the error can be shown with its line.
type FieldError struct {
	// Path leads from the manifest's root: spec.vertices[1].udf.sql.
	Path string
	Err  error
}

func (e *FieldError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }
