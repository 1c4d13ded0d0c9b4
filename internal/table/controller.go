package table

import (
	"context"
	"errors"

	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/spec"
)

// Reconcile opens a table and brings its manifest in line with its declaration.
func (s *Service) Reconcile(ctx context.Context, resource *spec.Resource) error {
	if err := s.opening.enter(ctx); err != nil {
		return err
	}
	t, err := s.open(ctx, resource)
	s.opening.leave()
	if err != nil {
		return err
	}
	ctx, release := t.bind(ctx)
	defer release()
	return t.reconcile(ctx, resource)
}

func (t *table) reconcile(ctx context.Context, resource *spec.Resource) error {
	want, err := t.service.resolve(ctx, resource, t.service.config.Catalog)
	if err != nil {
		return err
	}
	var topic *broker.Topic
	if want.topic != "" {
		if topic, err = t.service.config.Broker.EnsureTopic(ctx, t.name.Namespace.Name(want.topic), broker.TopicOptions{}); err != nil {
			return err
		}
	}
	if err := t.feed.control.enter(ctx); err != nil {
		return err
	}
	defer t.feed.control.leave()
	if err := t.settle(ctx); err != nil {
		return err
	}
	if h := t.current().head; h.is(want.columns, want.time) && h.Input.is(topic) {
		return nil
	}
	t.feed.stop()
	defer t.feed.start()
	defer t.feed.closeReader()
	return t.feed.redefine(ctx, want, topic)
}

func (in input) is(topic *broker.Topic) bool {
	if topic == nil {
		return in.Topic == ""
	}
	return in.Topic == topic.Name().Local && in.ID == topic.ID()
}

// redefine seals what was read under the old definition, so that no crash can change it, and commits the new one.
func (f *feed) redefine(ctx context.Context, want definition, topic *broker.Topic) error {
	sameTopic := f.current().head.Input.is(topic)
	if err := f.finish(ctx, !sameTopic); err != nil && !errors.Is(err, errTopicGone) {
		return err
	}
	var from input
	if topic != nil && !sameTopic {
		var err error
		if from, err = f.hold(ctx, topic); err != nil {
			return err
		}
	}
	if err := f.commit(ctx, nil, func(c *change) error {
		c.head.schema, c.freshTail = c.head.evolve(want.columns, want.time), true
		if !sameTopic {
			if left := c.head.Input; left.Topic != "" {
				put(&c.record, f.inputKey(left.ID), left)
			}
			c.head.Input = from
		}
		return nil
	}); err != nil {
		return err
	}
	f.report(reading, nil)
	if err := f.follow(ctx); err != nil {
		return err
	}
	f.upkeep(ctx)
	return nil
}

// finish reads whatever has had an effect under the present definition, or the whole topic if it is to be left, and seals it.
func (f *feed) finish(ctx context.Context, leaving bool) error {
	if err := f.follow(ctx); err != nil || f.source == nil {
		return err
	}
	end := f.lettersTo
	if leaving {
		bounds, err := f.source.Bounds(ctx)
		if err != nil {
			return err
		}
		end = bounds.End
	}
	// Only the feed writes f.recovered, so it reads it without the lock.
	for !f.recovered || f.next < end {
		if _, err := f.step(ctx); err != nil {
			return err
		}
	}
	if f.next == f.base.Input.Position {
		return nil
	}
	return f.seal(ctx)
}

// Remove stops a table, releases its topic and deletes its rows. Its dead letters stay.
func (s *Service) Remove(ctx context.Context, resource *spec.Resource) error {
	if err := s.opening.enter(ctx); err != nil {
		return err
	}
	defer s.opening.leave()
	s.mu.Lock()
	t := s.tables[resource.Name]
	delete(s.tables, resource.Name)
	s.mu.Unlock()
	if t != nil {
		t.close(fault.NotFound.Errorf("table %s has been deleted", resource.Name.Local))
	}
	m := s.manifest(resource.Name)
	h, err := m.readHead(ctx)
	if err != nil {
		return err
	}
	if err := s.release(ctx, m, h.Holds); err != nil {
		return err
	}
	return m.erase(ctx)
}
