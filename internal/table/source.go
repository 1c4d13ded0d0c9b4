package table

import (
	"context"
	"errors"
	"fmt"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/table/segment"
)

// A snapshot is one version of a table and a prefix of its unsealed rows.
type snapshot struct {
	head  head
	parts []*part
	tail  *segment.Reader
}

// Source pins the table as it is now, or fails with fault.NotFound. After a restart it first waits
// until the rows that were visible before are back.
func (s *Service) Source(ctx context.Context, name spec.Name) (sql.Source, error) {
	t, err := s.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := t.awaitRecovery(ctx); err != nil {
		return nil, err
	}
	pinned, err := t.snapshot()
	if err != nil {
		return nil, err
	}
	return pinned, nil
}

// CatchUp waits until the table has what its topic holds now. It fails at once if the table is stuck.
func (s *Service) CatchUp(ctx context.Context, name spec.Name) error {
	t, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	from := t.current().head.Input
	if from.Topic == "" {
		return nil
	}
	topic, err := t.topic(ctx, from)
	if err != nil {
		return err
	}
	bounds, err := topic.Bounds(ctx)
	if err != nil {
		return err
	}
	return t.await(ctx, func() (bool, error) {
		if t.position >= bounds.End || t.head.Input.ID != from.ID {
			return true, nil
		}
		return false, t.stuck()
	})
}

func (t *table) awaitRecovery(ctx context.Context) error {
	return t.await(ctx, func() (bool, error) {
		switch {
		case len(t.head.Columns) == 0:
			return false, t.notSetUp()
		case t.recovered:
			return true, nil
		default:
			return false, t.stuck()
		}
	})
}

func (t *table) notSetUp() error {
	return fault.Unavailable.Errorf("table %[1]s is not set up yet; `weir describe table %[1]s` says why", t.name.Local)
}

// stuck says why the table is not reading, if it is not. The caller holds t.mu.
func (t *table) stuck() error {
	err := t.problems[reading]
	if err == nil {
		return nil
	}
	if errors.Is(err, fault.NotFound) { // of a position, which must not pass for a missing table
		err = fault.Damaged.Errorf("%s", err.Error())
	}
	return fmt.Errorf("table %s is behind its topic: %w", t.name.Local, err)
}

func (t *table) snapshot() (*snapshot, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := context.Cause(t.ctx); err != nil {
		return nil, err
	}
	retainAll(t.parts)
	return &snapshot{head: t.head, parts: t.parts, tail: t.tail.Reader()}, nil
}

func (s *snapshot) Columns() spec.Columns { return s.head.declared() }

func (s *snapshot) Splits(ctx context.Context, scan sql.Scan) ([]sql.Split, error) {
	var splits []sql.Split
	columns := s.head.stored()
	err := s.eachReader(ctx, func(r *segment.Reader) { splits = r.Splits(splits, columns, scan) })
	return splits, err
}

func (s *snapshot) eachReader(ctx context.Context, yield func(*segment.Reader)) error {
	for _, p := range s.parts {
		r, err := p.segment.Reader(ctx)
		if err != nil {
			return err
		}
		yield(r)
	}
	yield(s.tail)
	return nil
}

func (s *snapshot) Close() {
	releaseAll(s.parts)
	s.parts = nil
}
