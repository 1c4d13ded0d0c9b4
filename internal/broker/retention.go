package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

const (
	// DefaultRetention is how long a topic keeps a message that nothing needs, unless it says otherwise.
	DefaultRetention = spec.Duration(7 * 24 * time.Hour)
	sweepInterval    = time.Minute
)

// Hold makes retention keep everything from a position on, until it is moved or released.
// The holder is a kind and a name, like "pipeline delays".
func (t *Topic) Hold(ctx context.Context, holder string, from Position) error {
	if err := checkLabel("holder", holder); err != nil {
		return err
	}
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	if err != nil {
		return err
	}
	key, from := t.prefix+holdKeys+holder, max(from, bounds.Start)
	if held, err := t.shard.getWords(ctx, key, 1); err != nil || held != nil && held[0] == from {
		return err
	}
	var record log.Record
	record.Essential()
	record.Put(key, encodeWords(from))
	return t.commit(&record)
}

// Release ends a hold. It is no error if that, or the topic, is gone already.
func (t *Topic) Release(ctx context.Context, holder string) error {
	key := t.prefix + holdKeys + holder
	if held, err := t.shard.getWords(ctx, key, 1); err != nil || held == nil {
		return err
	}
	return t.deleteKey(key)
}

func (t *Topic) holds(ctx context.Context) ([]row, error) {
	return t.shard.scanWords(ctx, t.prefix+holdKeys, 1)
}

func (t *Topic) checkUnheld(ctx context.Context, leaving func(holder string) bool) error {
	holds, err := t.holds(ctx)
	var staying []string
	for _, hold := range holds {
		if !leaving(hold.name) {
			staying = append(staying, hold.name)
		}
	}
	if err != nil || len(staying) == 0 {
		return err
	}
	return fault.Conflict.Errorf("the topic %q is read by %s; delete what reads it first",
		t.name.Local, strings.Join(staying, " and "))
}

// retentionUnder is the topic's retention if it has this manifest, which may be nil.
func (d *descriptor) retentionUnder(declared *spec.Topic) spec.Duration {
	switch {
	case declared != nil && declared.Retention != nil:
		return *declared.Retention
	case d.Defaults.Retention != nil:
		return *d.Defaults.Retention
	}
	return DefaultRetention
}

func (t *Topic) retention() spec.Duration {
	d := t.descriptor.Load()
	return d.retentionUnder(d.Declared)
}

// firstWithin returns the position of the first entry that is no older than a retention.
func (t *Topic) firstWithin(ctx context.Context, retention spec.Duration, bounds log.Bounds) (Position, error) {
	if retention == spec.Forever || bounds.Start == bounds.End {
		return bounds.Start, nil
	}
	position, err := t.shard.OffsetAt(ctx, t.id, t.broker.now().Add(-time.Duration(retention)).UnixMilli())
	return max(position, bounds.Start), err
}

// firstNeeded returns the lowest position, up to limit, that a hold or a subscription needs.
func (t *Topic) firstNeeded(ctx context.Context, limit Position) (Position, error) {
	// A stored cursor is where its subscription restarts; a loaded one is lower if it has just been moved back.
	for _, s := range t.loadedSubscriptions() {
		limit = min(limit, s.floor())
	}
	for _, keys := range []string{holdKeys, subscriptionKeys} {
		rows, err := t.shard.scanWords(ctx, t.prefix+keys, 1)
		if err != nil {
			return 0, err
		}
		for _, r := range rows {
			limit = min(limit, r.words[0])
		}
	}
	return limit, nil
}

// trim drops the entries that are past the retention and that nothing needs.
func (t *Topic) trim(ctx context.Context) error {
	t.admin.Lock()
	defer t.admin.Unlock()
	bounds, err := t.Bounds(ctx)
	if err != nil {
		return err
	}
	keep, err := t.firstWithin(ctx, t.retention(), bounds)
	if err != nil || keep == bounds.Start {
		return err
	}
	if keep, err = t.firstNeeded(ctx, keep); err != nil || keep <= bounds.Start {
		return err
	}
	var record log.Record
	record.Essential()
	record.Trim(t.id, keep)
	return t.commit(&record)
}

// Sweep applies every topic's retention and forgets expired writers. The broker does this by itself every minute.
func (b *Broker) Sweep(ctx context.Context) error {
	names, err := b.names(ctx, topicPrefix)
	failures := []error{err}
	for i := 0; i < len(names) && ctx.Err() == nil; i++ {
		t, err := b.Topic(ctx, names[i])
		if err == nil {
			err = errors.Join(t.trim(ctx), t.expireWriters(ctx))
		}
		if ignoreNotFound(err) != nil {
			failures = append(failures, fmt.Errorf("topic %s: %w", names[i], err))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

func (b *Broker) sweepRegularly(ctx context.Context) {
	const restPerWork = 100 // keeps the sweep to a hundredth of a core, however many topics there are
	for pause := sweepInterval; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		start := time.Now()
		if err := b.Sweep(ctx); err != nil && ctx.Err() == nil {
			b.logger.Warn("retention could not be applied", "error", err)
		}
		pause = min(max(sweepInterval, restPerWork*time.Since(start)), time.Hour)
	}
}
