package table

import (
	"context"
	"errors"
	"slices"

	"weir/internal/broker"
	"weir/internal/fault"
)

func (m manifest) holder() string { return "table " + m.name.Local }

// hold starts to hold a topic, and returns where to read it from: where the table left it, if it has read it
// before and retention has not gone past that, or else its earliest message.
func (t *table) hold(ctx context.Context, topic *broker.Topic) (input, error) {
	from := input{Topic: topic.Name().Local, ID: topic.ID()}
	if _, err := t.read(ctx, t.inputKey(from.ID), &from); err != nil {
		return input{}, err
	}
	if err := t.commit(ctx, nil, func(c *change) error {
		if !slices.Contains(c.head.Holds, from.Topic) {
			c.head.Holds = append(slices.Clone(c.head.Holds), from.Topic)
		}
		return nil
	}); err != nil {
		return input{}, err
	}
	if err := topic.Hold(ctx, t.holder(), from.Position); err != nil {
		return input{}, err
	}
	bounds, err := topic.Bounds(ctx)
	from.Position = max(from.Position, bounds.Start)
	return from, err
}

// moveHolds lets retention have what is sealed, and the whole of any topic that the table no longer reads.
func (f *feed) moveHolds(ctx context.Context) error {
	var kept []string
	if f.source != nil {
		kept = []string{f.base.Input.Topic}
		if err := f.source.Hold(ctx, f.holder(), f.base.Input.Position); err != nil {
			return err
		}
	}
	stale := slices.DeleteFunc(slices.Clone(f.current().head.Holds), func(topic string) bool { return slices.Contains(kept, topic) })
	if len(stale) == 0 {
		return nil
	}
	if err := f.service.release(ctx, f.manifest, stale); err != nil {
		return err
	}
	return f.commit(ctx, nil, func(c *change) error {
		c.head.Holds = kept
		c.record.Essential()
		return nil
	})
}

func (s *Service) release(ctx context.Context, m manifest, topics []string) error {
	for _, name := range topics {
		topic, err := s.config.Broker.Topic(ctx, m.name.Namespace.Name(name))
		if err == nil {
			err = topic.Release(ctx, m.holder())
		}
		if err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
	}
	return nil
}
