package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// Outcome is what Apply does to a resource.
type Outcome string

// The outcomes. To declare a resource that exists undeclared is to configure it.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
)

// Applied is a resource as it is stored, and how it came to be so.
type Applied struct {
	Resource *spec.Resource
	Outcome  Outcome
}

// Apply creates or updates resources, of which it reads only Kind, Name and Spec. It checks all before it writes any,
// and returns once they are reconciled, with a result for each in the order given. A refusal is a *ResourceError.
func (c *Catalog) Apply(ctx context.Context, resources []*spec.Resource, deleteData bool) ([]Applied, error) {
	return c.ApplyIf(ctx, resources, deleteData, func(Applied) error { return nil })
}

// ApplyIf is Apply, but first shows permit what would become of each resource, and changes nothing if it objects.
// What permit is shown cannot go out of date, so a caller who may only create never alters.
func (c *Catalog) ApplyIf(ctx context.Context, resources []*spec.Resource, deleteData bool, permit func(Applied) error) ([]Applied, error) {
	refs := make([]Ref, len(resources))
	for i, resource := range resources {
		refs[i] = refOf(resource)
		if err := resource.Name.Validate(); err != nil {
			return nil, refs[i].blame(err)
		}
	}
	r, err := c.begin(ctx, refs, deleteData)
	if err != nil {
		return nil, err
	}
	defer c.endTurn()
	results := make([]Applied, len(resources))
	for i, resource := range resources {
		if results[i], err = r.planApply(ctx, resource); err == nil {
			err = permit(results[i])
		}
		if err != nil {
			return nil, refs[i].blame(err)
		}
	}
	if err := r.carryOut(ctx, r.ordered(), store.Ordinary, "it is stored but not yet in effect, and Weir keeps trying: %w"); err != nil {
		return nil, err
	}
	return results, nil
}

func (r *request) planApply(ctx context.Context, wanted *spec.Resource) (Applied, error) {
	ref := refOf(wanted)
	stored, old, err := r.current(ctx, ref)
	if err != nil {
		return Applied{}, err
	}
	if stored.Deleting {
		return Applied{}, fault.Conflict.Errorf("an earlier one of that name is still being deleted; try again later")
	}
	next, err := copyResource(wanted)
	if err != nil {
		return Applied{}, err
	}
	outcome := Created
	next.UID, next.Version, next.Created = strings.ToLower(rand.Text()), 1, time.Now().UTC().Truncate(time.Millisecond)
	switch {
	case stored.Resource != nil && sameSpec(old, next):
		next, outcome = old, Unchanged
	case old != nil:
		outcome = Configured
		next.UID, next.Version, next.Created = cmp.Or(old.UID, next.UID), old.Version+1, cmp.Or(old.Created, next.Created)
	}
	r.steps[ref] = step{old: old, next: next, revision: stored.revision}
	return Applied{Resource: next, Outcome: outcome}, nil
}

// current returns a resource's key, and the resource, declared or not, if it exists.
func (r *request) current(ctx context.Context, ref Ref) (entry, *spec.Resource, error) {
	stored := r.catalog.mirror.get(ref)
	if stored.Resource != nil {
		return stored, stored.live(), nil
	}
	resource, err := r.catalog.lookUp(ctx, ref)
	return stored, resource, err
}

// copyResource goes through JSON, so that what is checked is what will be read back.
func copyResource(resource *spec.Resource) (*spec.Resource, error) {
	data, err := json.Marshal(resource)
	if err != nil {
		return nil, err
	}
	var copied spec.Resource
	return &copied, json.Unmarshal(data, &copied)
}

func sameSpec(a, b *spec.Resource) bool {
	first, firstErr := json.Marshal(a.Spec)
	second, secondErr := json.Marshal(b.Spec)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// Delete removes resources, declared or not, with their data. It checks all before it deletes any, and works on
// a full disk. A refusal is a *ResourceError.
func (c *Catalog) Delete(ctx context.Context, refs []Ref, deleteData bool) error {
	// One whose removal is unfinished counts as existing, even if this request's first act finishes it.
	deleting := map[Ref]bool{}
	for _, ref := range refs {
		deleting[ref] = c.mirror.get(ref).Deleting
	}
	r, err := c.begin(ctx, refs, deleteData)
	if err != nil {
		return err
	}
	defer c.endTurn()
	for _, ref := range refs {
		stored, old, err := r.current(ctx, ref)
		if err != nil {
			return ref.blame(err)
		}
		if old == nil && !stored.Deleting && !deleting[ref] {
			return ref.blame(fault.NotFound.Errorf("it does not exist%s", c.suggest(ctx, ref)))
		}
		r.steps[ref] = step{old: old, revision: stored.revision}
	}
	order := r.ordered()
	slices.Reverse(order)
	return r.carryOut(ctx, order, store.Essential, "it is deleted but its data is not yet gone, and Weir keeps trying: %w")
}
