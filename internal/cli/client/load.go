package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"reflect"
	"strings"

	"weir/internal/format"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// UploadPhase is the phase of a load in which the files are sent. The server names those that follow.
const UploadPhase = "uploading"

// File is the input of a load. It is read again if the load has to be sent again.
type File struct {
	Name string
	Data io.ReaderAt
	Size int64
}

// LoadOptions are the choices of Load.
type LoadOptions struct {
	// ID, if set, makes a later load of the same ID add nothing.
	ID string
	// Format settles what the files leave ambiguous.
	Format format.Options
	// Progress, if set, is called from more than one goroutine.
	Progress func(api.Progress)
}

// Load adds the rows of files to a table, all or none and exactly once, and creates the table if it is missing.
func (c *Client) Load(ctx context.Context, table spec.Name, options LoadOptions, files ...File) (api.LoadResult, error) {
	if options.ID == "" {
		options.ID = rand.Text()
	}
	if options.Progress == nil {
		options.Progress = func(api.Progress) {}
	}
	var result api.LoadResult
	first := true
	err := c.retry(ctx, func() (err error) {
		result, err = c.sendLoad(ctx, table, options, files)
		result.Repeated, first = result.Repeated && first, false // to repeat an attempt of this call is no news
		return err
	})
	return result, err
}

func (c *Client) sendLoad(ctx context.Context, table spec.Name, options LoadOptions, files []File) (api.LoadResult, error) {
	query := inNamespace(table.Namespace)
	query.Set("id", options.ID)
	query.Set("progress", "true")
	for field, value := range reflect.ValueOf(options.Format).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !value.IsZero() {
			query.Set(name, value.String())
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	upload, pipe := io.Pipe()
	form := multipart.NewWriter(pipe)
	uploaded := make(chan struct{})
	go func() {
		defer close(uploaded)
		err := writeFiles(form, files, options.Progress)
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			cancel(err) // a file that cannot be read is no fault of the network's, and is not tried again
		}
		pipe.CloseWithError(err)
	}()
	defer func() {
		cancel(nil)
		upload.Close()
		<-uploaded
	}()
	path := resourcePath(spec.KindTable, table) + "/loads"
	body, err := c.send(ctx, request{http.MethodPost, path, query, contentType(form.FormDataContentType()), upload})
	if err != nil {
		return api.LoadResult{}, err
	}
	defer body.Close()
	return followLoad(json.NewDecoder(body), options.Progress)
}

func followLoad(events *json.Decoder, report func(api.Progress)) (api.LoadResult, error) {
	for {
		var event api.LoadEvent
		switch err := events.Decode(&event); {
		case err != nil:
			return api.LoadResult{}, fmt.Errorf("the load has no result: %w", err)
		case event.Error != nil:
			return api.LoadResult{}, event.Error
		case event.Result != nil:
			return *event.Result, nil
		case event.Progress != nil:
			report(*event.Progress)
		}
	}
}

func writeFiles(form *multipart.Writer, files []File, report func(api.Progress)) error {
	sent := &Meter{api.Progress{Phase: UploadPhase}, report}
	for _, file := range files {
		sent.Total += file.Size
	}
	for _, file := range files {
		if err := writePart(form, file.Name, io.TeeReader(io.NewSectionReader(file.Data, 0, file.Size), sent)); err != nil {
			return err
		}
	}
	if sent.Done < sent.Total {
		return errors.New("a file became shorter while it was being read; nothing was loaded")
	}
	return form.Close()
}

func writePart(form *multipart.Writer, name string, content io.Reader) error {
	const bufferSize = 256 << 10
	part, err := form.CreateFormFile("file", name)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(part, content, make([]byte, bufferSize))
	return err
}

// Meter is a writer that reports how many bytes it has been given.
type Meter struct {
	api.Progress
	Report func(api.Progress)
}

func (w *Meter) Write(p []byte) (int, error) {
	w.Done += int64(len(p))
	w.Report(w.Progress)
	return len(p), nil
}
