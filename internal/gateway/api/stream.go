package api

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"weir/internal/fault"
)

// streamChunk is how much of an answer gathers before it is sent.
const streamChunk = 128 << 10

// stream is an answer that is sent as it is made. Its status is decided only when the first of it leaves.
type stream struct {
	pending     []byte
	w           http.ResponseWriter
	contentType string
	started     bool
}

// streamed answers with what fill writes. If fill fails once some has left, lastWords may add the reason, and then
// the connection is cut with no final chunk, so that no HTTP client can take the answer for a complete one.
func (c *call) streamed(contentType string, fill func(*stream) error, lastWords func(dst []byte, reason *Problem) []byte) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		_, w := humago.Unwrap(ctx)
		s := &stream{w: w, contentType: contentType}
		err := fill(s)
		switch {
		case err == nil:
			_ = s.write() // fails only if the caller has gone
		case !s.started:
			WriteProblem(w, c.problem(err))
		default:
			s.pending = lastWords(s.pending, c.problem(err))
			_ = s.flush()
			panic(http.ErrAbortHandler)
		}
	}}
}

// spill sends what has gathered, if that is enough.
func (s *stream) spill() error {
	if len(s.pending) < streamChunk {
		return nil
	}
	return s.write()
}

// flush sends what has gathered at once.
func (s *stream) flush() error {
	if err := s.write(); err != nil {
		return err
	}
	return callerGone(http.NewResponseController(s.w).Flush())
}

func (s *stream) write() error {
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", s.contentType)
	}
	_, err := s.w.Write(s.pending)
	s.pending = s.pending[:0]
	return callerGone(err)
}

// callerGone gives a network error its kind, so that it is not taken for a fault of the server's.
func callerGone(err error) error {
	if err == nil || fault.KindOf(err) != "" {
		return err
	}
	return fault.Unavailable.Errorf("the connection broke: %w", err)
}
