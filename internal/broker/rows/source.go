package rows

import (
	"context"

	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// Splits are few enough to cost little to start, and many enough to keep the cores evenly busy.
const (
	splitBytes = 8 << 20
	mostSplits = 256
)

// NewSource lets SQL read what a topic holds now.
func NewSource(ctx context.Context, topic *broker.Topic) (sql.Source, error) {
	columns := topic.Columns()
	if len(columns) == 0 {
		return nil, fault.Invalid.Errorf("topic %q has no columns; declare them in its manifest, under spec.columns", topic.Name().Local)
	}
	bounds, err := topic.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	return &source{topic: topic, columns: columns, from: bounds.Start, to: bounds.End, entryBytes: bounds.Bytes / max(bounds.End, 1)}, nil
}

type source struct {
	topic      *broker.Topic
	columns    spec.Columns
	from, to   broker.Position
	entryBytes uint64 // on average
}

func (s *source) Columns() spec.Columns { return s.columns }
func (s *source) Close()                {}

func (s *source) Splits(_ context.Context, scan sql.Scan) ([]sql.Split, error) {
	var splits []sql.Split
	used := append([]int{}, scan.Columns...) // never nil, which would mean all
	step := 1 + max(splitBytes/(s.entryBytes+1), (s.to-s.from)/mostSplits)
	for from := s.from; from < s.to; from += step {
		splits = append(splits, &split{source: s, used: used, from: from, to: min(from+step, s.to)})
	}
	return splits, nil
}

type split struct {
	source   *source
	used     []int
	from, to broker.Position
}

func (s *split) Scan(ctx context.Context, yield func(*vector.Batch) error) error {
	chunk := newChunker(s.source.topic, s.source.columns, s.used)
	for next := s.from; next < s.to; {
		if err := chunk.fetch(ctx, next, s.to); err != nil {
			return err
		}
		switch chunk.decode(); {
		case chunk.From == chunk.To:
			return fault.NotFound.Errorf("topic %q was deleted during the query", s.source.topic.Name().Local)
		case len(chunk.Rejected) > 0:
			// Leaving it out would make the answer silently short.
			first := chunk.Rejected[0]
			return fault.Invalid.Errorf("message %d of entry %d in topic %q is not a row: %w; a table fed by the topic sets such messages aside",
				first.Message.Index, first.Message.Position, s.source.topic.Name().Local, first.Reason)
		}
		if err := yield(chunk.Batch); err != nil {
			return err
		}
		next = chunk.To
	}
	return nil
}
