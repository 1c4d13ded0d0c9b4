package api

import (
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/table"
)

const (
	eventsType       = "application/x-ndjson"
	progressInterval = 100 * time.Millisecond
)

type loadInput struct {
	OnResource
	ID       string `query:"id" doc:"A table takes each id once, so that a load can be sent again safely"`
	Progress bool   `query:"progress" doc:"Answer with a line of JSON for each step, and last the result or the error"`
	FileName string `query:"filename" default:"upload" doc:"Names a body that is not multipart, in errors; its ending can tell the format"`
	format.Options
}

func (g *gateway) addLoadRoute() {
	route(g, huma.Operation{
		OperationID: "load", Method: http.MethodPost, Path: Collection(spec.KindTable) + "/{name}/loads",
		Summary: "Add the rows of files to a table, all or none; a missing table is created from them",
		RequestBody: &huma.RequestBody{
			Description: "JSON lines or CSV, gzipped or not, or several such files",
			Content:     rawContent("application/octet-stream", multipartType),
		},
		Responses: map[string]*huma.Response{"200": {
			Description: "The rows are durable",
			Content:     map[string]*huma.MediaType{jsonType: schemaOf[LoadResult](g), eventsType: schemaOf[LoadEvent](g)},
		}},
	}, rule{access.Write, spec.KindTable}, (*call).load)
}

func (c *call) load(in *loadInput) (*huma.StreamResponse, error) {
	load := table.Load{ID: in.ID, Files: filesOf(c.request, in.FileName), Options: in.Options}
	err := load.Options.Validate()
	if err == nil && c.Catalog.Find(spec.KindTable, c.name) == nil {
		err = c.authorize(access.Create, spec.KindTable, c.name)
	}
	if err != nil {
		return nil, err
	}
	if in.Progress {
		return c.streamed(eventsType, func(s *stream) error { return c.loadWithProgress(s, load) },
			func(dst []byte, reason *Problem) []byte { return appendLine(dst, LoadEvent{Error: reason}) }), nil
	}
	return c.streamed(jsonType, func(s *stream) error {
		result, err := c.runLoad(load)
		s.pending = appendLine(s.pending, result)
		return err
	}, nil), nil
}

func (c *call) runLoad(load table.Load) (*LoadResult, error) {
	result, err := c.Tables.Load(c.ctx, c.name, load)
	return &LoadResult{Columns: result.Columns, Rows: result.Rows, Created: result.Created, Repeated: result.Repeated}, err
}

// loadWithProgress says nothing until the files are in: an answer that began sooner would end the request's body.
func (c *call) loadWithProgress(s *stream, load table.Load) error {
	var mu sync.Mutex
	var next time.Time // zero until the files are in
	files := load.Files
	load.Files = func(yield func(table.LoadFile, error) bool) {
		files(yield)
		mu.Lock()
		defer mu.Unlock()
		next = time.Now()
	}
	load.Progress = func(phase string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); !next.IsZero() && !now.Before(next) {
			next = now.Add(progressInterval)
			s.pending = appendLine(s.pending, LoadEvent{Progress: &Progress{Phase: phase, Done: done, Total: total}})
			_ = s.flush() // if the caller has gone, the context ends the load
		}
	}
	result, err := c.runLoad(load)
	if err == nil {
		s.pending = appendLine(s.pending, LoadEvent{Result: result})
	}
	return err
}

func appendLine(dst []byte, value any) []byte { return append(appendJSON(dst, value), '\n') }
