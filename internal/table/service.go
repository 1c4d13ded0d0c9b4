// Package table owns tables: their manifests, the rows that they read from topics and files, and the versions
// that queries pin.
//
// A table's manifest lives in its shard's state and changes one commit at a time. Rows from a topic collect in
// memory, where queries see them at once, until one commit seals them into a segment together with the position
// that they reach. What is not sealed is read from the topic again after a restart.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/store"
	"weir/internal/table/segment"
)

// Config is what a Service needs. Zero sizes and times take their defaults.
type Config struct {
	Shards  *log.Shards
	Broker  *broker.Broker
	Catalog *catalog.Catalog
	FS      store.FS
	// ScratchDir holds the files of running loads. Open empties it.
	ScratchDir string
	// CacheBytes bounds the decompressed blocks kept for all tables together.
	CacheBytes int64
	// Segments says when a segment is full, and so how many unsealed rows a table may hold.
	Segments segment.Limits
	// SealAge is how long a row stays unsealed at most.
	SealAge time.Duration
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

func (c Config) withDefaults() Config {
	c.CacheBytes = cmp.Or(c.CacheBytes, memory.ForCache())
	c.Segments.Rows = cmp.Or(c.Segments.Rows, 1<<20)
	c.Segments.Weight = cmp.Or(c.Segments.Weight, 96<<20)
	c.Segments.StripeRows = cmp.Or(c.Segments.StripeRows, 1<<15)
	c.SealAge = cmp.Or(c.SealAge, time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

// Service runs every table. It is the catalog.Controller for spec.KindTable.
type Service struct {
	config  Config
	cache   *segment.Cache
	metrics *metrics
	merging gate // one merge at a time, so that merges leave the other cores alone
	// creating is held by a load from staging a new table until it is declared or discarded.
	creating gate
	// opening is held while a table's stored state is read, staged or erased.
	opening gate

	mu     sync.Mutex
	tables map[spec.Name]*table
	closed bool
}

var errClosed = fault.Unavailable.Errorf("the server is stopping")

// Open returns a service with no tables yet; the catalog hands them over when it starts.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		config: config.withDefaults(), tables: make(map[spec.Name]*table),
		merging: newGate(), creating: newGate(), opening: newGate(),
	}
	s.cache = segment.NewCache(s.config.CacheBytes)
	s.metrics = newMetrics(config.Metrics, s.cache)
	if config.ScratchDir == "" {
		return nil, errors.New("tables need a scratch directory")
	}
	if err := store.RemoveAll(config.FS, config.ScratchDir); err != nil {
		return nil, fmt.Errorf("removing the files of interrupted loads: %w", err)
	}
	if err := s.discardInterruptedLoads(ctx); err != nil {
		s.config.Logger.Warn("cannot look for the rows of interrupted loads", "error", err)
	}
	return s, nil
}

// Close stops all work. It seals nothing: unsealed rows are still in their topics.
func (s *Service) Close() error {
	s.mu.Lock()
	tables := slices.Collect(maps.Values(s.tables))
	s.closed = true
	s.mu.Unlock()
	for _, t := range tables {
		t.close(errClosed)
	}
	return nil
}

// running returns an open table, or nil.
func (s *Service) running(name spec.Name) *table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[name]
}

// find returns a declared table, opening it if that has failed so far.
func (s *Service) find(ctx context.Context, name spec.Name) (*table, error) {
	if t := s.running(name); t != nil {
		return t, nil
	}
	if s.config.Catalog.Find(spec.KindTable, name) == nil {
		return nil, s.notFound(name)
	}
	if err := s.opening.enter(ctx); err != nil {
		return nil, err
	}
	defer s.opening.leave()
	// The catalog forgets a table before Remove erases it, so what is declared now cannot have been erased.
	resource := s.config.Catalog.Find(spec.KindTable, name)
	if resource == nil {
		return nil, s.notFound(name)
	}
	return s.open(ctx, resource)
}

func (s *Service) notFound(name spec.Name) error {
	var known []string
	for _, resource := range s.config.Catalog.All(spec.KindTable) {
		if resource.Name.Namespace == name.Namespace {
			known = append(known, resource.Name.Local)
		}
	}
	return fault.NotFound.Errorf("there is no table %q in %s%s", name.Local, name.Namespace, fault.Suggest(name.Local, known))
}

// open starts a table as its manifest stands, unless it is running. The caller holds s.opening.
func (s *Service) open(ctx context.Context, resource *spec.Resource) (*table, error) {
	if t := s.running(resource.Name); t != nil {
		return t, nil
	}
	t, err := s.readTable(ctx, resource.Name)
	if err == nil && t.head.Staged != "" {
		t, err = s.adopt(ctx, t, resource)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		t.close(errClosed)
		return nil, errClosed
	}
	s.tables[t.name] = t
	t.feed = newFeed(t, resource)
	t.feed.start()
	t.mergeSoon()
	return t, nil
}

// A gate is a mutex that a caller can give up waiting for.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g gate) leave() { <-g }
