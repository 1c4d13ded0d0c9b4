package pipeline

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/spec"
)

// runner keeps one version of a pipeline going. Whatever fails, it starts again from the last commit.
type runner struct {
	service     *Service
	resource    *spec.Resource
	source      *vertex
	columns     spec.Columns // of the source, at the start
	checkpoints checkpoints
	deadLetters *rows.DeadLetters
	metrics     pipelineMetrics
	progress    progress

	life   context.Context
	cancel context.CancelFunc
	done   chan struct{}
}

func holder(resource *spec.Resource) string { return "pipeline " + resource.Name.Local }

func (r *runner) topicName(local string) spec.Name { return r.resource.Name.Namespace.Name(local) }
func (r *runner) sourceName() spec.Name            { return r.topicName(r.source.Source.Topic.Name) }

// start returns once the pipeline's topics exist and its input is held.
func (r *runner) start(ctx context.Context) error {
	first, err := r.load(ctx)
	if err != nil {
		return err
	}
	r.columns = first.machine.columns
	r.life, r.cancel = context.WithCancel(context.Background())
	r.done = make(chan struct{})
	go r.supervise(r.life, first)
	return nil
}

func (r *runner) stop() {
	r.cancel()
	<-r.done
}

func (r *runner) supervise(ctx context.Context, current *stage) {
	defer close(r.done)
	var backoff fault.Backoff
	for err := r.run(ctx, current); ctx.Err() == nil; {
		if r.report(err) {
			backoff = fault.Backoff{}
		}
		if backoff.Wait(ctx) != nil {
			return
		}
		if current, err = r.load(ctx); err == nil {
			err = r.run(ctx, current)
		}
	}
}

// report shows a failure in the status, and tells whether the pipeline was healthy until then.
func (r *runner) report(err error) (wasHealthy bool) {
	r.metrics.restarts.Inc()
	r.progress.update(func(s *standing) { wasHealthy, s.err, s.advancing = s.err == nil, err, false })
	if wasHealthy {
		r.service.config.Logger.Warn("pipeline is retrying", "pipeline", r.resource.Name, "error", err)
	}
	return wasHealthy
}

func (r *runner) run(ctx context.Context, current *stage) error {
	group, ctx := errgroup.WithContext(ctx)
	own := current.committed.own
	group.Go(func() error { return current.run(ctx) })
	group.Go(func() error { return r.deliver(ctx, own) })
	return group.Wait()
}

// load rebuilds the pipeline from its last commit. On a full disk it works for any pipeline that has run before.
func (r *runner) load(ctx context.Context) (*stage, error) {
	topic, err := r.service.config.Broker.EnsureTopic(ctx, r.sourceName(), broker.TopicOptions{})
	if err != nil {
		return nil, err
	}
	s := &stage{runner: r, topic: topic, pace: pace{lastCommit: time.Now()}}
	if s.machine, err = compile(r.resource, r.source, topic.Columns()); err != nil {
		return nil, err
	}
	if err := s.loadHead(ctx); err != nil {
		return nil, err
	}
	s.machine.watermark.time = s.committed.watermark
	if s.unclaimed, err = r.checkpoints.loadWindows(ctx, s.machine.windowed); err != nil {
		return nil, err
	}
	for _, sink := range r.source.sinkTopics() {
		if _, err := r.destination(ctx, sink); err != nil {
			return nil, err
		}
	}
	loaded, err := r.measureOwnLog(ctx, s.committed.own)
	if err != nil {
		return nil, err
	}
	s.trimmed = loaded.delivered
	r.progress.update(func(now *standing) {
		loaded.machine, loaded.head, loaded.settled, loaded.err = s.machine, s.committed, s.committed.position, now.err
		*now = loaded
	})
	return s, nil
}

// catchUp returns once the results of what the source holds now are in their topics.
func (r *runner) catchUp(ctx context.Context) error {
	topic, err := r.service.config.Broker.Topic(ctx, r.sourceName())
	if err != nil {
		return err
	}
	bounds, err := topic.Bounds(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	settled, err := r.progress.await(ctx, func(s *standing) bool { return s.settled >= bounds.End || s.paused != nil })
	if err == nil {
		_, err = r.progress.await(ctx, func(s *standing) bool { return s.delivered >= settled.logged })
	}
	if err == nil && settled.paused != nil {
		return fault.Unavailable.Errorf("pipeline %q is paused: %w", r.resource.Name.Local, settled.paused)
	}
	if err != nil && r.life.Err() != nil {
		return fault.Unavailable.Errorf("pipeline %q was changed or stopped before it caught up; try again", r.resource.Name.Local)
	}
	return err
}
