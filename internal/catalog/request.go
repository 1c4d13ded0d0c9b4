package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// maxRecordSize leaves room for a key and a tombstone's mark in the smallest value that a KV may take.
const maxRecordSize = 1000 << 10

// request is one Apply or Delete. As a View, it is the catalog once the request is carried out.
type request struct {
	catalog    *Catalog
	deleteData bool
	steps      map[Ref]step
	namespaces map[spec.Namespace]bool
}

// step is what a request does to one resource. If old and next are the same, that is nothing.
type step struct {
	old, next *spec.Resource
	revision  uint64 // of the key that the step was planned against
}

// encode returns the value that a step stores, having made sure that the next start can read it.
func (s step) encode(ref Ref) ([]byte, error) {
	stored := record{Resource: cmp.Or(s.next, s.old), Deleting: s.next == nil}
	value, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	if len(value) > maxRecordSize && !stored.Deleting {
		return nil, fault.TooLarge.Errorf("it takes %d bytes as JSON, and the limit is %d", len(value), maxRecordSize)
	}
	_, err = decodeRecord(store.Item{Key: ref.key(), Value: value})
	return value, err
}

// begin starts a request on a fresh view. Unless it fails, the caller has the turn.
func (c *Catalog) begin(ctx context.Context, refs []Ref, deleteData bool) (*request, error) {
	r := &request{catalog: c, deleteData: deleteData, steps: map[Ref]step{}, namespaces: map[spec.Namespace]bool{}}
	for _, ref := range refs {
		if _, err := c.controller(ref.Kind); err != nil {
			return nil, ref.blame(err)
		}
		if _, twice := r.steps[ref]; twice {
			return nil, ref.blame(fault.Invalid.Errorf("it appears twice in one request; keep one"))
		}
		r.steps[ref], r.namespaces[ref.Name.Namespace] = step{}, true
	}
	if err := c.takeTurn(ctx); err != nil {
		return nil, err
	}
	if err := c.mirror.refresh(ctx); err != nil {
		c.endTurn()
		return nil, err
	}
	if slices.ContainsFunc(refs, func(ref Ref) bool { return c.mirror.get(ref).Deleting }) {
		c.reconcile(ctx, r.touches)
	}
	return r, nil
}

func (r *request) touches(namespace spec.Namespace) bool { return r.namespaces[namespace] }

func (r *request) Find(kind spec.Kind, name spec.Name) *spec.Resource {
	if s, ok := r.steps[Ref{Kind: kind, Name: name}]; ok {
		return s.next
	}
	return r.catalog.Find(kind, name)
}

func (r *request) All(kind spec.Kind) []*spec.Resource {
	resources := slices.DeleteFunc(r.catalog.mirror.resources(kind, everywhere), r.includes)
	for ref, s := range r.steps {
		if ref.Kind == kind && s.next != nil {
			resources = append(resources, s.next)
		}
	}
	return sortByName(resources)
}

func (r *request) includes(resource *spec.Resource) bool {
	_, ok := r.steps[refOf(resource)]
	return ok
}

// ordered returns the request's resources, those that others may depend on first.
func (r *request) ordered() []Ref {
	return slices.SortedFunc(maps.Keys(r.steps), r.catalog.compareRefs)
}

// check asks the controllers about each step, and about the resources that the steps might break.
func (r *request) check(ctx context.Context) error {
	changes := false
	for _, ref := range r.ordered() {
		s := r.steps[ref]
		if s.old == nil && s.next == nil {
			continue
		}
		changes = changes || s.old != s.next
		change := Change{Old: s.old, New: s.next, DeleteData: r.deleteData, After: r}
		if err := r.catalog.controllers[ref.Kind].Check(ctx, change); err != nil {
			return ref.blame(err)
		}
	}
	if !changes {
		return nil
	}
	for _, kind := range r.catalog.kinds {
		for _, bystander := range sortByName(slices.DeleteFunc(r.catalog.mirror.resources(kind, r.touches), r.includes)) {
			if err := r.checkBystander(ctx, bystander); err != nil {
				return refOf(bystander).blame(fmt.Errorf("this request would break it: %w", err))
			}
		}
	}
	return nil
}

// checkBystander lets through a request that leaves a resource as broken as it was, or nothing could be mended.
func (r *request) checkBystander(ctx context.Context, resource *spec.Resource) error {
	controller := r.catalog.controllers[resource.Kind]
	change := Change{Old: resource, New: resource, DeleteData: r.deleteData, After: r}
	after := controller.Check(ctx, change)
	if after == nil || fault.KindOf(after) == fault.Unavailable || ctx.Err() != nil {
		return after
	}
	change.After = r.catalog
	if before := controller.Check(ctx, change); before != nil && before.Error() == after.Error() {
		return nil
	}
	return after
}

// write stores the steps in an order in which each prefix is sound. Once the first is stored, neither the caller's
// leaving nor a full disk stops the rest.
func (r *request) write(ctx context.Context, order []Ref, need store.Need) error {
	values := map[Ref][]byte{}
	for ref, s := range r.steps {
		if s.next == s.old {
			continue
		}
		value, err := s.encode(ref)
		if err != nil {
			return ref.blame(err)
		}
		values[ref] = value
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, ref := range order {
		if value := values[ref]; value != nil {
			if err := r.catalog.mirror.put(r.catalog.lifetime, ref, value, r.steps[ref].revision, need); err != nil {
				return ref.blame(err)
			}
			need = store.Essential
		}
	}
	return nil
}

// carryOut checks, writes and reconciles. The format wraps the error of a step that is stored but not yet in effect.
func (r *request) carryOut(ctx context.Context, order []Ref, need store.Need, unfinished string) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	if err := r.write(ctx, order, need); err != nil {
		return err
	}
	r.catalog.reconcile(ctx, r.touches)
	for _, ref := range order {
		if err := r.catalog.failure(ref); err != nil {
			return ref.blame(fmt.Errorf(unfinished, err))
		}
	}
	return nil
}
