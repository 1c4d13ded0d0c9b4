package catalog

import (
	"cmp"
	"context"
	"slices"

	"weir/internal/fault"
	"weir/internal/spec"
)

// keepReconciled follows changes made elsewhere, and repeats what has failed.
func (c *Catalog) keepReconciled() {
	var backoff fault.Backoff
	for {
		select {
		case <-c.mirror.wake:
		case <-c.lifetime.Done():
			return
		}
		if c.takeTurn(c.lifetime) != nil {
			return
		}
		c.reconcile(c.lifetime, everywhere)
		done := len(c.pending) == 0
		c.endTurn() // which wakes this loop again if anything is left
		if done {
			backoff = fault.Backoff{}
		} else if backoff.Wait(c.lifetime) != nil {
			return
		}
	}
}

// rank is a kind's place in the order of registration, or -1.
func (c *Catalog) rank(kind spec.Kind) int { return slices.Index(c.kinds, kind) }

// collectChanges makes pending what has changed, and what may depend on it.
func (c *Catalog) collectChanges() {
	earliest := map[spec.Namespace]int{}
	for ref := range c.mirror.takeChanged() {
		rank := c.rank(ref.Kind)
		if rank < 0 {
			continue
		}
		c.pending[ref] = true
		if other, ok := earliest[ref.Name.Namespace]; !ok || rank < other {
			earliest[ref.Name.Namespace] = rank
		}
	}
	if len(earliest) == 0 {
		return
	}
	for rank, kind := range c.kinds {
		for _, dependant := range c.mirror.resources(kind, func(namespace spec.Namespace) bool {
			changed, ok := earliest[namespace]
			return ok && changed < rank
		}) {
			c.pending[refOf(dependant)] = true
		}
	}
}

// reconcile tries once whatever is pending in some namespaces: first the removals, from the last kind to the first,
// and then the rest, from the first kind to the last.
func (c *Catalog) reconcile(ctx context.Context, within func(spec.Namespace) bool) {
	c.collectChanges()
	var removals, others []Ref
	for ref := range c.pending {
		switch {
		case !within(ref.Name.Namespace):
		case c.mirror.get(ref).Deleting:
			removals = append(removals, ref)
		default:
			others = append(others, ref)
		}
	}
	slices.SortFunc(removals, func(a, b Ref) int { return c.compareRefs(b, a) })
	slices.SortFunc(others, c.compareRefs)
	for _, ref := range removals {
		c.record(ref, c.remove(ctx, ref))
	}
	for _, ref := range others {
		var err error
		if resource := c.mirror.get(ref).live(); resource != nil { // a key that is merely gone orders nothing
			err = c.controllers[ref.Kind].Reconcile(ctx, resource)
		}
		c.record(ref, err)
	}
}

func (c *Catalog) compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(c.rank(a.Kind), c.rank(b.Kind)), compareNames(a.Name, b.Name))
}

// remove carries out a tombstone. Once the data is gone it is not discarded again, as the name may be in new use.
func (c *Catalog) remove(ctx context.Context, ref Ref) error {
	tombstone := c.mirror.get(ref)
	if !tombstone.Deleting {
		return nil
	}
	if c.removed[ref] != tombstone.revision {
		if err := c.controllers[ref.Kind].Remove(ctx, tombstone.Resource); err != nil {
			return err
		}
		c.removed[ref] = tombstone.revision
	}
	return c.mirror.erase(ctx, ref, tombstone.revision)
}

func (c *Catalog) record(ref Ref, err error) {
	if err == nil {
		delete(c.pending, ref)
		delete(c.removed, ref)
		c.failing.Delete(ref)
		return
	}
	c.retries.Inc()
	if before := c.failure(ref); c.lifetime.Err() == nil && (before == nil || before.Error() != err.Error()) {
		c.logger.Warn("cannot carry out a resource yet; will retry", "kind", ref.Kind, "name", ref.Name.String(), "error", err)
	}
	c.failing.Store(ref, err)
}

// failure returns the error of the last attempt to reconcile or remove a resource.
func (c *Catalog) failure(ref Ref) error {
	stored, _ := c.failing.Load(ref)
	err, _ := stored.(error)
	return err
}
