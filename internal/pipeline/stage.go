package pipeline

import (
	"context"
	"time"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/log"
)

// stage feeds a machine from its topic. Each commit is one record that holds the results, the open windows and the
// position in the input that they come from, so no failure can part them.
type stage struct {
	*runner
	topic   *broker.Topic
	machine *machine
	pace    pace

	committed head
	unclaimed []string        // keys of the windows of steps that have since been changed
	trimmed   uint64          // the start of the own log
	held      broker.Position // where the topic keeps its messages from
	heldAt    time.Time
}

// loadHead reads the last commit, or makes the first, at the earliest message.
func (s *stage) loadHead(ctx context.Context) (err error) {
	var found bool
	if s.committed, found, err = s.checkpoints.loadHead(ctx); err != nil {
		return err
	}
	if found && s.committed.source != s.topic.ID() {
		return fault.Conflict.Errorf("topic %q is not the one that the pipeline was reading; delete the pipeline and apply it again", s.topic.Name().Local)
	} else if found {
		return nil
	}
	if err := s.hold(ctx); err != nil {
		return err
	}
	bounds, err := s.topic.Bounds(ctx)
	if err != nil {
		return err
	}
	s.committed = head{own: s.checkpoints.shard.NewID(), source: s.topic.ID(), position: bounds.Start, watermark: noTime}
	var record log.Record
	record.Put(s.checkpoints.headKey(), s.committed.encode())
	return s.checkpoints.shard.Commit(ctx, &record)
}

func (s *stage) run(ctx context.Context) error {
	reader := rows.NewReader(s.topic, s.committed.position, s.machine.columns, s.machine.used)
	defer reader.Close()
	for {
		// Back pressure: while a sink lags, the input waits in its topic.
		now, err := s.progress.await(ctx, func(now *standing) bool { return now.paused != nil || now.undeliveredBytes < mostUndelivered })
		if err != nil {
			return err
		}
		if now.paused != nil {
			s.service.config.Logger.Warn("pipeline is paused", "pipeline", s.resource.Name, "error", now.paused)
			return nil // delivery goes on
		}
		chunk, err := reader.Read(ctx)
		if err != nil {
			return err
		}
		inputWaits := chunk.To > chunk.From
		now = s.process(chunk)
		switch due := s.pace.due(s.machine.outbox, inputWaits); {
		case now.paused != nil: // nothing past the limit is committed, so a restart loads no more than that
		case !s.unsaved(now):
			err = reader.Wait(ctx)
		case !time.Now().Before(due):
			err = s.commit(ctx, now)
		case !inputWaits:
			waitUntil(ctx, due, reader)
		}
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// waitUntil leaves any failure for the next read to report.
func waitUntil(ctx context.Context, deadline time.Time, reader *rows.Reader) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	_ = reader.Wait(ctx)
}

func (s *stage) process(chunk *rows.Chunk) (after standing) {
	read := len(chunk.Messages) + len(chunk.Rejected)
	s.metrics.read.Add(float64(read))
	s.progress.update(func(now *standing) {
		s.machine.process(chunk, time.Now())
		now.head.position, now.head.watermark = chunk.To, s.machine.watermark.time
		now.head.read += uint64(read)
		if now.uncommitted = uint64(s.machine.outbox.results + s.machine.outbox.letters); now.uncommitted == 0 {
			now.settled = chunk.To
		}
		now.advancing = now.advancing || now.head == s.committed
		if read > 0 { // windows that were stored under a higher limit get the chance to close
			now.paused = s.service.limits.checkWindows(s.machine.windowed)
		}
		after = *now
	})
	return after
}

// unsaved reports whether a commit has anything to do. While there is nothing, an idle pipeline writes nothing.
func (s *stage) unsaved(now standing) bool {
	return now.head.position > s.held || now.logged > s.trimmed || len(s.unclaimed) > 0
}

func (s *stage) commit(ctx context.Context, now standing) error {
	outbox, next := s.machine.outbox, now.head
	results, letters := outbox.results, outbox.letters
	next.written += uint64(results)
	var record log.Record
	entries, size := outbox.drain(&record, next.own)
	for _, key := range s.unclaimed {
		record.Delete(key)
	}
	stateSize := s.checkpoints.saveWindows(&record, s.machine.windowed)
	if limit := s.service.limits.checkCommit(int64(size), int64(stateSize)); limit != nil {
		s.progress.update(func(now *standing) { now.paused = limit })
		return nil //nolint:nilerr // an error would be retried, and a pause is not
	}
	record.Put(s.checkpoints.headKey(), next.encode())
	if now.delivered > s.trimmed {
		record.Trim(next.own, now.delivered)
	}
	advances := next != s.committed || entries > 0
	if !advances {
		record.Essential() // it only lets go of things
	}
	if err := s.checkpoints.shard.Commit(ctx, &record); err != nil {
		return err
	}
	s.committed, s.trimmed, s.unclaimed = next, now.delivered, nil
	s.pace = pace{lastCommit: time.Now(), lastStateSize: stateSize}
	s.metrics.written.Add(float64(results))
	s.metrics.deadLetters.Add(float64(letters))
	s.progress.update(func(now *standing) {
		now.head, now.settled, now.uncommitted = next, next.position, 0
		now.advancing = now.advancing || advances
		now.logged += entries
		now.undelivered += uint64(results + letters)
		now.undeliveredBytes += size
	})
	if next.position == s.held || time.Since(s.heldAt) < quietCommitPause {
		return nil
	}
	return s.hold(ctx)
}

// hold lets the topic's retention have what is committed. It follows the commit and promises nothing itself.
func (s *stage) hold(ctx context.Context) error {
	s.held, s.heldAt = s.committed.position, time.Now()
	return s.topic.Hold(ctx, holder(s.resource), s.held)
}
