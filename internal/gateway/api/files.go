package api

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"mime"
	"net/http"
	"strings"

	"weir/internal/fault"
	"weir/internal/table"
)

const multipartType = "multipart/form-data"

func mediaTypeOf(header string) string {
	mediaType, _, _ := mime.ParseMediaType(header) // one that does not parse is none that is looked for
	return mediaType
}

// filesOf yields each part of a multipart request as it arrives, or else the whole body under the given name.
func filesOf(r *http.Request, name string) iter.Seq2[table.LoadFile, error] {
	return func(yield func(table.LoadFile, error) bool) {
		if mediaTypeOf(r.Header.Get("Content-Type")) != multipartType {
			yield(table.LoadFile{Name: name, Body: upload{r.Body}}, nil)
			return
		}
		// The multipart reader takes a body that ends in a part's header for a complete one, unless the end is an error.
		r.Body = io.NopCloser(io.MultiReader(r.Body, strings.NewReader("\r\n"), unexpectedEnd{}))
		parts, err := r.MultipartReader()
		for err == nil {
			part, nextErr := parts.NextPart()
			if err = nextErr; err != nil {
				break
			}
			// The name is only for messages, where its directory helps; Part.FileName would drop that.
			_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			if !yield(table.LoadFile{Name: cmp.Or(disposition["filename"], part.FormName()), Body: upload{part}}, nil) {
				return
			}
		}
		if err != io.EOF { //nolint:errorlint // a wrapped EOF is a body that was cut short
			yield(table.LoadFile{}, badBody(err))
		}
	}
}

type unexpectedEnd struct{}

func (unexpectedEnd) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

// upload is a request's body, whose errors are the caller's and not the server's.
type upload struct{ io.Reader }

func (u upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a reader ends with io.EOF itself
		err = badBody(err)
	}
	return n, err
}

func badBody(err error) error {
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fault.TooLarge.Errorf("the request is larger than the limit of %d KiB", limit.Limit>>10)
	}
	// The cause is not wrapped: a reader further up must not see an EOF in it.
	return fault.Invalid.Errorf("the request's body is malformed or cut short: %s", err.Error())
}
