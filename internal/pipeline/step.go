package pipeline

import (
	"weir/internal/broker"
	"weir/internal/format"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// flow is rows on their way from one vertex to the next. It is valid during one push.
type flow struct {
	batch    *vector.Batch
	stamps   []stamp          // one per row
	messages []broker.Message // that stamps' origins point into
}

// stamp is what travels beside a row.
type stamp struct {
	time      int64 // of the event
	watermark int64 // as it stood when the event was read
	origin    int32 // the message that the row comes from, or fromWindow
}

const fromWindow = -1

// station is what every vertex after the source has.
type station struct {
	vertex string
	input  spec.Columns
	outbox *outbox
}

// reject makes a dead letter of the message that a row comes from or, if it comes from a window, of the row.
func (s *station) reject(in *flow, row int, reason error) {
	if origin := in.stamps[row].origin; origin != fromWindow {
		s.outbox.reject(s.vertex, &in.messages[origin], reason)
		return
	}
	s.outbox.rejectResult(s.vertex, format.NewJSONEncoder(s.input).AppendRow(nil, in.batch, row), reason)
}

// step is what all SQL vertices share.
type step struct {
	station
	query *sql.Step
	next  operators
}

// isolate calls try on some rows, and on halves of them for as long as it fails,
// so that only the rows that fail alone become dead letters. A try that fails must have no effect.
func (s *step) isolate(in *flow, rows vector.Selection, try func(vector.Selection) error) {
	err := try(rows)
	if err == nil {
		return
	}
	if rows == nil {
		for row := range in.batch.Len {
			rows = append(rows, int32(row))
		}
	}
	if len(rows) == 1 {
		s.reject(in, int(rows[0]), err)
		return
	}
	s.isolate(in, rows[:len(rows)/2], try)
	s.isolate(in, rows[len(rows)/2:], try)
}

// mapStep is a SQL vertex with no window: each row gives one row or none.
type mapStep struct {
	step
	output flow
}

func (s *mapStep) push(in *flow) {
	s.isolate(in, nil, func(rows vector.Selection) error {
		batch, kept, err := s.query.Map(in.batch, rows)
		if err == nil && batch.Len > 0 {
			s.output = flow{batch: batch, stamps: vector.Gather(s.output.stamps[:0], in.stamps, kept), messages: in.messages}
			s.next.push(&s.output)
		}
		return err
	})
}

func (s *mapStep) advance(watermark int64) { s.next.advance(watermark) }

// sink turns rows into JSON messages for a topic. Straight after the source it copies the messages instead.
type sink struct {
	station
	topic   string
	encoder *format.JSONEncoder // nil when copying
	result  message.Message
}

func newSink(at station, v *vertex) *sink {
	s := &sink{station: at, topic: v.Sink.Topic.Name}
	if v.input.Source == nil {
		s.encoder = format.NewJSONEncoder(at.input)
	}
	return s
}

func (s *sink) push(in *flow) {
	batches := s.outbox.batchesFor(s.topic)
	for row := range in.stamps {
		if err := s.outbox.add(batches, s.resultOf(in, row)); err != nil {
			s.reject(in, row, err)
		}
	}
}

func (s *sink) resultOf(in *flow, row int) *message.Message {
	if s.encoder == nil {
		return &in.messages[row].Message
	}
	// The event time, key and properties go along, so that what reads the topic can window, route and trace by them.
	stamp, payload := &in.stamps[row], s.result.Payload[:0]
	if stamp.origin == fromWindow {
		s.result = message.Message{}
	} else {
		s.result = in.messages[stamp.origin].Message
	}
	s.result.Payload, s.result.EventTime = s.encoder.AppendRow(payload, in.batch, row), max(stamp.time/microsPerMilli, 0)
	return &s.result
}

func (s *sink) advance(int64) {}
