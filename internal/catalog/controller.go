// Package catalog keeps versioned resources and tells each kind's service when one changes.
package catalog

import (
	"context"

	"weir/internal/spec"
)

// View finds declared resources. What it returns is shared, and must not be changed.
type View interface {
	// Find returns nil if there is no such resource.
	Find(kind spec.Kind, name spec.Name) *spec.Resource
	// All returns the declared resources of a kind in every namespace, sorted by name.
	All(kind spec.Kind) []*spec.Resource
}

// Change is a proposed creation (Old is nil), update or deletion (New is nil). An undeclared Old has version 0.
type Change struct {
	Old, New *spec.Resource
	// DeleteData is the user's consent to discard stored data.
	DeleteData bool
	// After is the catalog as it will be once the whole request is carried out.
	After View
}

// Controller is the service behind one kind of resource. Check, Reconcile and Remove are called one at a time, with
// a context that lasts only for the call. They may read the catalog, but not change it.
type Controller interface {
	// Check refuses a bad change and has no effect. A change to one resource can break another, so it is also
	// called, with Old equal to New, for the resources of that namespace that the request leaves alone.
	Check(ctx context.Context, change Change) error
	// Reconcile makes a resource so. It is called at start and after each change, and again until it succeeds.
	// It is also called after a change in its namespace to a kind that was registered earlier.
	Reconcile(ctx context.Context, resource *spec.Resource) error
	// Remove stops a deleted resource and discards its data. It is called until it succeeds, across restarts.
	Remove(ctx context.Context, resource *spec.Resource) error
	// Status reports on a resource, as a struct with JSON tags.
	Status(ctx context.Context, resource *spec.Resource) (any, error)
}

// Undeclared is a Controller whose resources can exist with no manifest, as a topic does once it is written to.
type Undeclared interface {
	// FindUndeclared returns nil if there is no such resource.
	FindUndeclared(ctx context.Context, name spec.Name) (*spec.Resource, error)
	ListUndeclared(ctx context.Context, namespace spec.Namespace) ([]*spec.Resource, error)
}
