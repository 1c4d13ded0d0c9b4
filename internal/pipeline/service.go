// Package pipeline runs graphs of SQL steps from a topic to topics, exactly once.
//
// A machine (no I/O) turns chunks of input into results. A stage commits those to the pipeline's own log, in one
// record with the open windows and the input position. Delivery copies that log to each topic, which stores its
// position in that log with the data. After any failure the runner starts again from what is stored.
package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// Config is what the service stands on.
type Config struct {
	Shards  *log.Shards
	Broker  *broker.Broker
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Service is the catalog's controller for pipelines.
type Service struct {
	config  Config
	metrics metrics
	limits  limits

	mu      sync.Mutex
	runners map[spec.Name]*runner
}

// Open returns a service that runs nothing until the catalog reconciles its pipelines.
func Open(config Config) *Service {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	return &Service{config: config, metrics: newMetrics(config.Metrics), limits: defaultLimits(), runners: map[spec.Name]*runner{}}
}

// Close stops every pipeline. Close the catalog first.
func (s *Service) Close() {
	for _, r := range s.running() {
		s.stop(r.resource.Name)
	}
}

func (s *Service) running() []*runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.runners))
}

func (s *Service) runner(name spec.Name) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runners[name]
}

func (s *Service) stop(name spec.Name) {
	s.mu.Lock()
	r := s.runners[name]
	delete(s.runners, name)
	s.mu.Unlock()
	if r != nil {
		r.stop()
	}
}

// Reconcile starts a pipeline from its last commit, unless it is running as it is, on its source's present columns.
func (s *Service) Reconcile(ctx context.Context, resource *spec.Resource) error {
	if r := s.runner(resource.Name); r != nil && r.resource.UID == resource.UID && r.resource.Version == resource.Version {
		if columns, err := s.columnsNow(ctx, r.sourceName()); err != nil || slices.Equal(columns, r.columns) {
			return err
		}
	}
	s.stop(resource.Name)
	source, err := checkGraph(resource.Spec.(*spec.Pipeline))
	if err != nil {
		return err
	}
	r := &runner{
		service:     s,
		resource:    resource,
		source:      source,
		checkpoints: newCheckpoints(s.config.Shards, resource),
		deadLetters: rows.NewDeadLetters(s.config.Broker, resource),
		metrics:     s.metrics.of(resource.Name),
	}
	if err := r.start(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runners[resource.Name] = r
	return nil
}

// Remove stops a pipeline and discards its state. Its topics stay, dead letters included.
func (s *Service) Remove(ctx context.Context, resource *spec.Resource) error {
	s.stop(resource.Name)
	s.metrics.forget(resource.Name)
	source, err := checkGraph(resource.Spec.(*spec.Pipeline))
	if err != nil {
		return err
	}
	topic, err := s.config.Broker.Topic(ctx, resource.Name.Namespace.Name(source.Source.Topic.Name))
	if err == nil {
		err = topic.Release(ctx, holder(resource))
	}
	if err != nil && !errors.Is(err, fault.NotFound) {
		return err
	}
	return newCheckpoints(s.config.Shards, resource).discard(ctx)
}

// outputs lists every topic that a pipeline writes.
func outputs(resource *spec.Resource, source *vertex) []spec.Name {
	names := []spec.Name{rows.DeadLetterTopic(resource)}
	for _, topic := range source.sinkTopics() {
		names = append(names, resource.Name.Namespace.Name(topic))
	}
	return names
}

// CatchUp returns once the pipelines upstream of a topic have delivered the results of what their sources hold now.
func (s *Service) CatchUp(ctx context.Context, topic spec.Name) error {
	return catchUp(ctx, topic, s.running())
}

// catchUp takes each runner out of the list as it visits it, so that a loop of pipelines ends.
func catchUp(ctx context.Context, topic spec.Name, unvisited []*runner) error {
	for i, r := range unvisited {
		if r == nil || !slices.Contains(outputs(r.resource, r.source), topic) {
			continue
		}
		unvisited[i] = nil
		if err := catchUp(ctx, r.sourceName(), unvisited); err != nil {
			return err
		}
		if err := r.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}
