package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize/english"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
)

// Check refuses a pipeline that cannot run, and a change that would discard its work without consent.
func (s *Service) Check(ctx context.Context, change catalog.Change) error {
	if change.New == nil {
		return s.checkDelete(change)
	}
	source, err := checkGraph(change.New.Spec.(*spec.Pipeline))
	if err != nil {
		return err
	}
	topic, path := source.topic()
	if feedsItself(change.New, source) {
		return blame(path, "the pipeline's results would come back to topic %q, and go round without end", topic)
	}
	columns, err := s.config.Broker.ColumnsIn(ctx, change.After, change.New.Name.Namespace.Name(topic))
	if err != nil {
		return err
	}
	next, err := compile(change.New, source, columns)
	if err != nil && len(columns) == 0 {
		return cmp.Or(s.checkSourceExists(ctx, change, source), err)
	}
	if err != nil || change.Old == nil {
		return err
	}
	oldSource, err := checkGraph(change.Old.Spec.(*spec.Pipeline))
	if err != nil {
		return err
	}
	if old, _ := oldSource.topic(); old != topic {
		return blame(path, "the pipeline reads topic %q and cannot change to another; delete it and apply it again", old)
	}
	if change.DeleteData {
		return nil
	}
	return s.checkWindowsSurvive(ctx, change.Old, oldSource, next)
}

// checkSourceExists is for a pipeline that needs columns, which a topic created on demand would lack.
func (s *Service) checkSourceExists(ctx context.Context, change catalog.Change, source *vertex) error {
	namespace := change.New.Name.Namespace
	names, err := s.config.Broker.TopicNames(ctx, namespace)
	for _, declared := range change.After.All(spec.KindTopic) {
		names = append(names, declared.Name)
	}
	var known []string
	for _, name := range names {
		if name.Namespace == namespace {
			known = append(known, name.Local)
		}
	}
	topic, path := source.topic()
	if err != nil || slices.Contains(known, topic) {
		return err
	}
	return blame(path, "there is no topic %q, and the pipeline needs its columns from a Topic manifest%s", topic, fault.Suggest(topic, known))
}

func (s *Service) columnsNow(ctx context.Context, name spec.Name) (spec.Columns, error) {
	topic, err := s.config.Broker.Topic(ctx, name)
	if errors.Is(err, fault.NotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return topic.Columns(), nil
}

// feedsItself reports whether a pipeline writes its own source, or its dead letters do. Longer loops may well end.
func feedsItself(resource *spec.Resource, source *vertex) bool {
	topic, _ := source.topic()
	return slices.Contains(outputs(resource, source), resource.Name.Namespace.Name(topic))
}

// checkWindowsSurvive refuses a change to a step that has open windows.
func (s *Service) checkWindowsSurvive(ctx context.Context, old *spec.Resource, source *vertex, next *machine) error {
	columns, err := s.columnsNow(ctx, old.Name.Namespace.Name(source.Source.Topic.Name))
	if err != nil {
		return err
	}
	current, err := compile(old, source, columns)
	if err != nil {
		return nil //nolint:nilerr // a version that cannot run has no windows to lose
	}
	for _, step := range current.windowed {
		if slices.ContainsFunc(next.windowed, func(s *windowStep) bool { return s.fingerprint == step.fingerprint }) {
			continue
		}
		// The change goes on from the last commit, where a window that has just closed is still open.
		stored, err := newCheckpoints(s.config.Shards, old).hasWindows(ctx, step.fingerprint)
		if err != nil {
			return err
		}
		if stored || slices.Contains(s.work(old).windows, step.vertex) {
			return fault.Conflict.Errorf("this changes vertex %q or the columns that it reads, which discards its open windows, "+
				"so their results would lack the events read so far; to go ahead, add --delete-data", step.vertex)
		}
	}
	return nil
}

func (s *Service) checkDelete(change catalog.Change) error {
	work := s.work(change.Old)
	switch {
	case change.DeleteData:
		return nil
	case !work.known:
		return fault.Conflict.Errorf("the pipeline is not running, and may hold open windows or undelivered results; to discard them, add --delete-data")
	case len(work.windows) > 0 || work.undelivered > 0:
		return fault.Conflict.Errorf("this discards %s and %s; to go ahead, add --delete-data",
			english.Plural(work.windowCount, "open window", ""), english.Plural(int(work.undelivered), "undelivered result", ""))
	}
	return nil
}

// work is what a pipeline holds that exists nowhere else.
type work struct {
	known       bool
	windows     []string // the vertices that have open ones
	windowCount int
	undelivered uint64
}

func (s *Service) work(resource *spec.Resource) (w work) {
	r := s.runner(resource.Name)
	if r == nil {
		return w
	}
	r.progress.inspect(func(now *standing) {
		w.known, w.undelivered = true, now.undelivered+now.uncommitted
		for _, step := range now.machine.windowed {
			if step.open.Len() > 0 {
				w.windows, w.windowCount = append(w.windows, step.vertex), w.windowCount+step.open.Len()
			}
		}
	})
	return w
}
