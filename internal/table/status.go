package table

import (
	"cmp"
	"context"
	"math"
	"time"

	"weir/internal/broker/rows"
	"weir/internal/spec"
	"weir/internal/table/segment"
)

// Status is what `weir describe table` shows.
type Status struct {
	// Columns are those in force, which may come from the topic.
	Columns spec.Columns `json:"columns"`
	// Rows includes the unsealed ones.
	Rows         int64 `json:"rows"`
	UnsealedRows int64 `json:"unsealedRows"`
	Segments     int   `json:"segments"`
	// Bytes is the stored size of the segments.
	Bytes int64 `json:"bytes"`
	// Earliest and Latest are the range of the time column.
	Earliest *time.Time `json:"earliest,omitempty"`
	Latest   *time.Time `json:"latest,omitempty"`
	// Backlog counts the topic's messages that are not read yet.
	Backlog     uint64                `json:"backlog"`
	DeadLetters rows.DeadLetterStatus `json:"deadLetters"`
	// Error is what is going wrong, if anything.
	Error string `json:"error,omitempty"`
}

// Status reports on a table, as a Status. What cannot be found out shows in its Error.
func (s *Service) Status(ctx context.Context, resource *spec.Resource) (any, error) {
	t, err := s.find(ctx, resource.Name)
	if err != nil {
		return nil, err
	}
	var status Status
	if err := t.describe(ctx, &status); err != nil {
		status.Error = err.Error()
	}
	return status, ctx.Err()
}

func (t *table) describe(ctx context.Context, status *Status) error {
	recoveryErr := t.awaitRecovery(ctx)
	pinned, err := t.snapshot()
	if err != nil {
		return err
	}
	defer pinned.Close()
	status.Columns, status.Segments = pinned.Columns(), len(pinned.parts)
	status.UnsealedRows = int64(pinned.tail.Rows())
	status.Rows = totalRows(pinned.parts) + status.UnsealedRows
	for _, p := range pinned.parts {
		status.Bytes += p.Bytes
	}
	var backlogErr, lettersErr, timeErr error
	status.Earliest, status.Latest, timeErr = pinned.timeRange(ctx)
	if err := t.service.config.Shards.Ready(); err != nil {
		return err // the rest would wait for the shard
	}
	status.Backlog, backlogErr = t.backlog(ctx)
	status.DeadLetters, lettersErr = t.feed.letters.Status(ctx)
	return cmp.Or(t.problem(), recoveryErr, backlogErr, lettersErr, timeErr)
}

// problem returns the most pressing failure of the table's background work.
func (t *table) problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := cmp.Or(t.problems[:]...)
	for _, p := range t.parts {
		err = cmp.Or(err, p.damage)
	}
	return err
}

func (t *table) backlog(ctx context.Context) (uint64, error) {
	t.mu.Lock()
	from, position := t.head.Input, t.position
	t.mu.Unlock()
	if from.Topic == "" {
		return 0, nil
	}
	topic, err := t.topic(ctx, from)
	if err != nil {
		return 0, err
	}
	return topic.MessagesFrom(ctx, position)
}

func (s *snapshot) timeRange(ctx context.Context) (earliest, latest *time.Time, err error) {
	at := s.head.timeColumn()
	if at < 0 {
		return nil, nil, nil
	}
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	err = s.eachReader(ctx, func(r *segment.Reader) {
		low, high := r.Bounds(s.head.Columns[at].Column)
		least, greatest = min(least, low), max(greatest, high)
	})
	if err != nil || least > greatest {
		return nil, nil, err
	}
	return new(time.UnixMicro(least).UTC()), new(time.UnixMicro(greatest).UTC()), nil
}
