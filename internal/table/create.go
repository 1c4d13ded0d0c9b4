package table

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/spec"
)

// A load that creates a table writes to two places: the shard and the catalog. It first commits the whole manifest,
// marked as staged, and then declares the table, which adopts the manifest. So a crash leaves either a full table,
// or a staged manifest that nothing refers to and that the next start erases.

// unstageTimeout bounds the clean-up after a client that has gone, in case the shard is down.
const unstageTimeout = 5 * time.Second

var errDeclaredMeanwhile = fault.Conflict.Errorf("the table was created by someone else during the load")

func (s *Service) create(ctx context.Context, name spec.Name, load Load, files *spool) (LoadResult, error) {
	columns, err := format.Infer(ctx, files.inputs(PhaseInfer, load.Progress), load.Options)
	if err != nil {
		return LoadResult{}, err
	}
	draft := s.newTable(name, head{schema: schema{}.evolve(columns, "")})
	defer draft.close(errClosed)
	added, err := draft.writeFiles(ctx, load, files, draft.head.schema)
	if err != nil {
		return LoadResult{}, err
	}
	if err := s.creating.enter(ctx); err != nil {
		draft.discard(ctx, added)
		return LoadResult{}, err
	}
	defer s.creating.leave()
	if err := s.stage(ctx, draft, added, load.ID); err != nil {
		return LoadResult{}, err
	}
	err = s.declare(ctx, name, columns)
	if t := s.running(name); err == nil || t != nil && t.adopted == draft.current().head.Staged {
		return LoadResult{Columns: columns, Rows: totalRows(added), Created: true}, nil
	}
	declared := s.config.Catalog.Find(spec.KindTable, name) != nil
	if declared && errors.Is(err, errDeclaredMeanwhile) {
		return LoadResult{}, err
	}
	if !declared && (refused(err) || errors.Is(err, fault.Conflict) || errors.Is(err, ctx.Err())) {
		s.unstage(ctx, name)
		return LoadResult{}, err
	}
	return LoadResult{}, fault.Unavailable.Errorf("table %s may or may not have been created and loaded: %w", name.Local, err)
}

// stage commits the manifest of a table that is not declared. It takes over the added parts.
func (s *Service) stage(ctx context.Context, draft *table, added []*part, loadID string) error {
	if err := s.opening.enter(ctx); err != nil {
		draft.discard(ctx, added)
		return err
	}
	defer s.opening.leave()
	return draft.commit(ctx, added, func(c *change) error {
		if s.config.Catalog.Find(spec.KindTable, draft.name) != nil {
			return errDeclaredMeanwhile
		}
		if err := draft.eraseStaged(ctx); err != nil {
			return err
		}
		if earlier, err := draft.readHead(ctx); err != nil {
			return err
		} else if earlier.Version > 0 {
			return fault.Unavailable.Errorf("an earlier table %s is still being deleted; try again", draft.name.Local)
		}
		c.head.Staged = rand.Text()
		c.record.Put(draft.stagedKey(), nil)
		draft.recordLoad(c, loadID)
		return nil
	})
}

func (s *Service) declare(ctx context.Context, name spec.Name, columns spec.Columns) error {
	resource := &spec.Resource{Kind: spec.KindTable, Name: name, Spec: &spec.Table{Columns: columns}}
	_, err := s.config.Catalog.ApplyIf(ctx, []*spec.Resource{resource}, false, func(plan catalog.Applied) error {
		if plan.Outcome != catalog.Created {
			return errDeclaredMeanwhile
		}
		return nil
	})
	return err
}

// unstage erases a staged manifest that no table has been declared for.
func (s *Service) unstage(ctx context.Context, name spec.Name) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unstageTimeout)
	defer cancel()
	err := s.opening.enter(ctx)
	if err == nil {
		defer s.opening.leave()
		if s.config.Catalog.Find(spec.KindTable, name) == nil {
			err = s.manifest(name).eraseStaged(ctx)
		}
	}
	if err != nil {
		s.config.Logger.Warn("cannot discard the rows of a failed load; the next start will", "table", name.String(), "error", err)
	}
}

// adopt makes a staged manifest that of a declared table, if the table is what its load declares, and else erases it.
func (s *Service) adopt(ctx context.Context, staged *table, resource *spec.Resource) (*table, error) {
	declared := resource.Spec.(*spec.Table)
	if declared.From != nil || declared.Time != "" || !slices.Equal(declared.Columns, staged.head.declared()) {
		staged.close(errClosed)
		return s.newTable(resource.Name, head{}), staged.erase(ctx)
	}
	staged.adopted = staged.head.Staged
	if err := staged.commit(ctx, nil, func(c *change) error {
		c.head.Staged = ""
		c.record.Delete(staged.stagedKey())
		c.record.Essential()
		return nil
	}); err != nil {
		staged.close(errClosed)
		return nil, err
	}
	return staged, nil
}

func (m manifest) eraseStaged(ctx context.Context) error {
	if h, err := m.readHead(ctx); err != nil || h.Staged == "" {
		return err
	}
	return m.erase(ctx)
}

func (s *Service) discardInterruptedLoads(ctx context.Context) error {
	for _, shard := range s.config.Shards.All() {
		if err := shard.Scan(ctx, stagedPrefix, func(key string, _ []byte) bool {
			if name, err := spec.ParseName(key[len(stagedPrefix):], spec.DefaultNamespace); err == nil {
				s.unstage(ctx, name)
			}
			return true
		}); err != nil {
			return err
		}
	}
	return nil
}
