package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	"weir/internal/message"
)

// A document is JSON whose records are not its lines: an array of objects, or objects that are indented or that
// share a line. It is read as it arrives, where the chunks of a load would wait for more.

// recording keeps what is read from it, up to the size of a record, so that it can be read again.
type recording struct {
	source io.Reader
	seen   []byte
	err    error // the source's, which it might not give a second time
}

func (r *recording) Read(p []byte) (n int, err error) {
	if r.err != nil || len(r.seen) > MaxRecordSize {
		return 0, io.EOF
	}
	n, r.err = r.source.Read(p)
	r.seen = append(r.seen, p[:n]...)
	return n, nil
}

// replay returns the whole of the source.
func (r *recording) replay() io.Reader {
	rest := r.source
	if r.err != nil {
		rest = failing{r.err}
	}
	return io.MultiReader(bytes.NewReader(r.seen), rest)
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// after returns the first byte from an offset on that is not one of those to skip, or 0 if there is none.
func (r *recording) after(offset int, skip string) byte {
	for more := make([]byte, 512); ; offset++ {
		for offset == len(r.seen) {
			if _, err := r.Read(more); err != nil {
				return 0
			}
		}
		if c := r.seen[offset]; strings.IndexByte(skip, c) < 0 {
			return c
		}
	}
}

// indentedStart is how an indented object starts, and a line that was cut short does not.
var indentedStart = regexp.MustCompile(`^\s*\{\s*\n\s+"`)

// startsDocument reads no further than the first line, unless that leaves a bracket open.
func startsDocument(r *recording) bool {
	switch r.after(0, jsonSpace) {
	case '[':
		next := r.after(bytes.IndexByte(r.seen, '[')+1, jsonSpace)
		return next == '{' || next == ']'
	case '{':
		var first json.RawMessage
		decoder := json.NewDecoder(io.MultiReader(bytes.NewReader(r.seen), r))
		if decoder.Decode(&first) != nil {
			return indentedStart.Match(r.seen)
		}
		return bytes.Contains(first, []byte("\n")) || r.after(int(decoder.InputOffset()), " \t\r") == '{'
	default:
		return false
	}
}

// documents reads values that follow one another. Each is a record, except an array, whose items are.
type documents struct {
	name    string
	text    io.Reader
	decoder *json.Decoder
	read    int64 // bytes given to the decoder
	lines   int   // line ends among them
	raw     json.RawMessage
	record  bytes.Buffer
}

func documentRecords(name string, text io.Reader, yield func([]byte) error) error {
	d := &documents{name: name, text: text}
	d.decoder = json.NewDecoder(d)
	for d.decoder.More() {
		next := d.item
		if d.peek() == '[' {
			next = d.array
		}
		if err := next(yield); err != nil {
			return err
		}
	}
	if _, err := d.decoder.Token(); !errors.Is(err, io.EOF) {
		return d.explain(err)
	}
	return nil
}

// peek returns the byte that the decoder's More has found.
func (d *documents) peek() byte {
	var next [1]byte
	_, _ = d.decoder.Buffered().Read(next[:])
	return next[0]
}

func (d *documents) array(yield func([]byte) error) error {
	_, _ = d.decoder.Token() // the bracket that has been seen
	for d.decoder.More() {
		if err := d.item(yield); err != nil {
			return err
		}
	}
	if _, err := d.decoder.Token(); err != nil {
		return d.explain(err)
	}
	return nil
}

// item yields a value without its white space, so that it is a line to whoever consumes it.
func (d *documents) item(yield func([]byte) error) error {
	d.record.Reset()
	err := d.decoder.Decode(&d.raw)
	if err == nil {
		err = json.Compact(&d.record, d.raw)
	}
	switch {
	case err != nil:
		return d.explain(err)
	case d.record.Len() > message.MaxSize:
		return recordTooLarge(d.name, d.line()-bytes.Count(d.raw, []byte("\n")))
	default:
		return yield(d.record.Bytes())
	}
}

var errEndlessRecord = errors.New("the record does not end")

// sourceError keeps a failure to read apart from the decoder's own errors, some of which are the same.
type sourceError struct{ error }

func (d *documents) Read(p []byte) (int, error) {
	if d.read-d.decoder.InputOffset() > MaxRecordSize {
		return 0, errEndlessRecord
	}
	n, err := d.text.Read(p)
	d.read += int64(n)
	d.lines += bytes.Count(p[:n], []byte("\n"))
	if err != nil && err != io.EOF {
		err = sourceError{err}
	}
	return n, err
}

// line returns the number of the line that the decoder has come to.
func (d *documents) line() int {
	ahead, _ := io.ReadAll(d.decoder.Buffered())
	return 1 + d.lines - bytes.Count(ahead, []byte("\n"))
}

func (d *documents) explain(err error) error {
	if failed, ok := errors.AsType[sourceError](err); ok {
		return readError(d.name, failed.error)
	}
	if errors.Is(err, errEndlessRecord) {
		return recordTooLarge(d.name, d.line())
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	d.decoder.More() // passes the space before the record
	return lineError(d.name, d.line(), "invalid JSON in the record that starts here: %w; correct it, "+
		"or to send each line as it is, say --format lines", err)
}
