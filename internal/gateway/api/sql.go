package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

type sqlInput struct {
	InNamespace
	Body Query
}

func (g *gateway) addSQLRoute() {
	route(g, huma.Operation{
		OperationID: "sql", Method: http.MethodPost, Path: "/sql", Summary: "Run a query",
		Responses: map[string]*huma.Response{"200": {
			Description: "The result. If the query fails once rows have been sent, the JSON is left unclosed and the connection is cut",
			Content:     map[string]*huma.MediaType{jsonType: schemaOf[QueryResult](g)},
		}},
	}, rule{access.Inspect, spec.KindTable}, func(c *call, in *sqlInput) (*huma.StreamResponse, error) {
		q := &query{call: c, Query: in.Body}
		return c.streamed(jsonType, q.run, func(dst []byte, reason *Problem) []byte {
			return append(appendJSON(append(dst, "\n],\"error\":"...), reason), '\n')
		}), nil
	})
}

// query is one run of a Query, and the sql.Catalog of its caller.
type query struct {
	*call
	Query
	stats QueryStats
}

func (q *query) run(s *stream) error {
	start := time.Now()
	result, err := sql.Query(q.ctx, q, q.SQL)
	if err != nil {
		return err
	}
	defer result.Close()
	s.pending = appendJSON(append(s.pending, `{"columns":`...), []spec.Column(result.Columns))
	s.pending = append(s.pending, `,"rows":[`...)
	if err := result.Each(q.ctx, func(batch *vector.Batch) error { return q.send(s, batch) }); err != nil {
		return err
	}
	q.stats.RowsScanned = result.Stats.RowsScanned
	q.stats.ElapsedMs = float64(time.Since(start).Microseconds()) / 1000
	s.pending = append(appendJSON(append(s.pending, "\n],\"stats\":"...), q.stats), "}\n"...)
	return nil
}

func (q *query) send(s *stream, batch *vector.Batch) error {
	for row := range batch.Len {
		line := s.pending
		if q.stats.Rows++; q.stats.Rows > 1 {
			line = append(line, ',')
		}
		line = append(line, '\n', '[')
		for _, column := range batch.Columns {
			line = append(format.AppendJSONValue(line, column, row), ',')
		}
		line[len(line)-1] = ']'
		s.pending = line
		if err := s.spill(); err != nil {
			return err
		}
	}
	return nil
}

// Open takes a bare name for the table if there is one, and else for the topic.
func (q *query) Open(ctx context.Context, written sql.TableName) (sql.Source, error) {
	name, err := spec.ParseName(written.Name, q.name.Namespace)
	if err != nil {
		return nil, err
	}
	if written.Qualifier != "" {
		return q.openTopic(ctx, name, "topic", spec.KindTopic)
	}
	// This comes first, or the kind that a refusal names would tell whether there is such a table.
	if err := q.authorize(access.Inspect, spec.KindTable, name); err != nil {
		return nil, err
	}
	resource := q.Catalog.Find(spec.KindTable, name)
	if resource == nil {
		return q.openTopic(ctx, name, "table or topic", spec.KindTable, spec.KindTopic)
	}
	if err := q.authorize(access.Read, spec.KindTable, name); err != nil {
		return nil, err
	}
	q.waitFor(spec.KindTable, name, func(ctx context.Context) error { return q.catchUpTable(ctx, resource) })
	return q.Tables.Source(ctx, name)
}

func (q *query) openTopic(ctx context.Context, name spec.Name, sought string, alike ...spec.Kind) (sql.Source, error) {
	if err := q.authorize(access.Read, spec.KindTopic, name); err != nil {
		return nil, err
	}
	q.waitFor(spec.KindTopic, name, func(ctx context.Context) error { return q.catchUpTopic(ctx, name) })
	topic, err := q.Broker.Topic(ctx, name)
	if errors.Is(err, fault.NotFound) {
		return nil, q.notFound(sought, name, alike...)
	} else if err != nil {
		return nil, err
	}
	return rows.NewSource(ctx, topic)
}

func (q *query) waitFor(kind spec.Kind, name spec.Name, wait func(context.Context) error) {
	if !q.Wait {
		return
	}
	if err := q.catchUp(wait); err != nil {
		q.stats.Behind = append(q.stats.Behind, fmt.Sprintf("%s %s: %v", kind.Lower(), name, err))
	}
}
