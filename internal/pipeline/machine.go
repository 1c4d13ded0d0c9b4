package pipeline

import (
	"fmt"
	"slices"
	"time"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// machine is a pipeline's vertices, fused: chunks of its source go in and messages for topics come out.
// It does no I/O, and what comes out does not depend on how the input was cut into chunks.
type machine struct {
	columns    spec.Columns // of the source
	used       []int
	timeColumn int // -1 if messages are dated by their metadata
	watermark  watermark
	first      operators
	windowed   []*windowStep
	outbox     *outbox
	input      flow
}

// operator is a vertex at work.
type operator interface {
	push(in *flow)
	// advance says that the watermark has reached a time, and every row before that has been pushed.
	advance(watermark int64)
}

type operators []operator

func (o operators) push(in *flow) {
	for _, next := range o {
		next.push(in)
	}
}

func (o operators) advance(watermark int64) {
	for _, next := range o {
		next.advance(watermark)
	}
}

// compile checks a pipeline against its source's columns and builds its machine.
func compile(resource *spec.Resource, source *vertex, columns spec.Columns) (*machine, error) {
	m := &machine{columns: columns, used: []int{}, timeColumn: -1, outbox: newOutbox(resource, source.Source.Topic.Name)}
	m.watermark = newWatermark(resource.Spec.(*spec.Pipeline).Watermark)
	if name := source.Source.Topic.EventTime; name != "" {
		path := source.path + ".source.topic.eventTime"
		if m.timeColumn = columns.Index(name); m.timeColumn < 0 {
			return nil, blame(path, "topic %q declares no column %q%s", source.Source.Topic.Name, name, fault.Suggest(name, columns.Names()))
		}
		if kind := columns[m.timeColumn].Type; kind != spec.Timestamp {
			return nil, blame(path, "column %q is %s, and the event time must be a TIMESTAMP", name, kind)
		}
		m.used = append(m.used, m.timeColumn)
	}
	var err error
	if m.first, err = m.compileAfter(source, columns); err != nil {
		return nil, err
	}
	slices.Sort(m.used)
	m.used = slices.Compact(m.used)
	return m, nil
}

// compileAfter builds the operators that take a vertex's rows, which have the given columns.
func (m *machine) compileAfter(from *vertex, columns spec.Columns) (operators, error) {
	next := make(operators, len(from.next))
	for i, v := range from.next {
		var err error
		switch at := (station{vertex: v.Name, input: columns, outbox: m.outbox}); {
		case v.Sink != nil:
			next[i] = newSink(at, v)
		case len(columns) == 0:
			topic, path := from.topic()
			err = blame(path, "topic %q has no columns for the SQL of vertex %q; declare them in a Topic manifest, under spec.columns", topic, v.Name)
		default:
			next[i], err = m.compileStep(at, v)
		}
		if err != nil {
			return nil, err
		}
	}
	return next, nil
}

func (m *machine) compileStep(at station, v *vertex) (operator, error) {
	query, err := sql.CompileStep(v.UDF.SQL, at.input, v.UDF.GroupBy != nil)
	if err != nil {
		return nil, &spec.FieldError{Path: v.path + ".udf.sql", Err: fmt.Errorf("vertex %q: %w", v.Name, err)}
	}
	if v.input.Source != nil {
		m.used = append(m.used, query.Reads()...)
	}
	base := step{station: at, query: query}
	if base.next, err = m.compileAfter(v, query.Output()); err != nil {
		return nil, err
	}
	if v.UDF.GroupBy == nil {
		return &mapStep{step: base}, nil
	}
	windowed, err := newWindowStep(base, v)
	if err != nil {
		return nil, err
	}
	m.windowed = append(m.windowed, windowed)
	return windowed, nil
}

// process takes a chunk through every vertex.
func (m *machine) process(chunk *rows.Chunk, now time.Time) {
	m.outbox.now = now
	for i := range chunk.Rejected {
		m.outbox.reject("", &chunk.Rejected[i].Message, chunk.Rejected[i].Reason)
	}
	m.input.batch, m.input.messages, m.input.stamps = chunk.Batch, chunk.Messages, m.input.stamps[:0]
	for row := range chunk.Messages {
		eventTime := m.eventTime(chunk.Batch, &chunk.Messages[row], row)
		m.input.stamps = append(m.input.stamps, stamp{time: eventTime, watermark: m.watermark.time, origin: int32(row)})
		m.watermark.observe(eventTime, chunk.Messages[row].Arrived*microsPerMilli)
	}
	if len(chunk.Messages) > 0 {
		m.first.push(&m.input)
	}
	m.first.advance(m.watermark.time)
}

func (m *machine) eventTime(batch *vector.Batch, message *broker.Message, row int) int64 {
	if m.timeColumn >= 0 {
		if column := batch.Columns[m.timeColumn]; !column.IsNull(row) {
			return column.Ints[row]
		}
		return noTime
	}
	millis := message.EventTime
	if millis == 0 {
		millis = message.PublishTime
	}
	if millis < 0 || millis > vector.MaxTimestamp/microsPerMilli {
		return noTime
	}
	return millis * microsPerMilli
}
