package format

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"weir/internal/fault"
	"weir/internal/format/cell"
	"weir/internal/spec"
	"weir/internal/vector"
)

const (
	// MaxColumns is the most columns in a file.
	MaxColumns = 4096
	// sampleSize is how much of a file's start is searched for its layout, and the usual size of a chunk.
	sampleSize = 512 << 10
)

// layout is what a format has learned from the start of a file, and how it reads the rest.
type layout interface {
	// cut returns the length of the whole records that text starts with.
	cut(text []byte) int
	newProfiler() profiler
	// loaders returns a maker of parsers that yield batches of the given columns.
	loaders(columns spec.Columns, cells *cell.Reader) (func() parser, error)
	// finish reports a fault that shows only once every chunk is parsed.
	finish() error
}

// file is an open input, at its first record.
type file struct {
	io.Closer
	chunks    *chunker
	layout    layout
	given     cell.Spelling
	separator byte // 0 for JSON
}

func openFile(in Input, s settings) (*file, error) {
	text, err := openText(in)
	if err != nil {
		return nil, err
	}
	f := &file{Closer: text, given: s.spelling}
	f.chunks = &chunker{file: in.Name, source: text, size: sampleSize, line: 1, lastLine: s.lastLine}
	if err := f.readLayout(s); err != nil {
		_ = text.Close()
		return nil, err
	}
	return f, nil
}

func (f *file) readLayout(s settings) error {
	if s.format == linesFormat {
		return fault.Invalid.Errorf("--format lines is for messages; a table is loaded from json or csv")
	}
	if err := f.chunks.fill(sampleSize); err != nil {
		return err
	}
	s.format = cmp.Or(s.format, formatOfName(f.chunks.file), formatOfText(f.chunks.pending))
	if s.format == jsonFormat {
		f.layout, f.given.Decimal = readJSONLayout(f.chunks), '.'
		return s.checkFits(f.chunks.file)
	}
	csv, err := readCSVLayout(f.chunks, s)
	if err == nil {
		f.layout, f.separator = csv, csv.separator
	}
	return err
}

func formatOfText(head []byte) fileFormat {
	head, array := bytes.CutPrefix(bytes.TrimSpace(head), []byte("["))
	if head = bytes.TrimSpace(head); bytes.HasPrefix(head, []byte("{")) || array && string(head) == "]" {
		return jsonFormat
	}
	return csvFormat
}

func (f *file) parse(ctx context.Context, newParser func() parser, yield func(*vector.Batch) error) error {
	if err := f.chunks.parseAll(ctx, f.layout.cut, newParser, yield); err != nil {
		return err
	}
	return f.layout.finish()
}

// Read yields a file's rows in order, on the caller's goroutine, as batches of the given columns that are valid
// during the call. It matches by name: a column that the file lacks is NULL, and one that only the file has is an
// error. After an error, the rows yielded so far are to be discarded.
func Read(ctx context.Context, in Input, columns spec.Columns, opts Options, yield func(*vector.Batch) error) error {
	s, err := opts.parse()
	if err != nil {
		return err
	}
	return read(ctx, in, columns, s, yield)
}

func read(ctx context.Context, in Input, columns spec.Columns, s settings, yield func(*vector.Batch) error) error {
	f, err := openFile(in, s)
	if err != nil {
		return err
	}
	defer f.Close()
	settle := sync.OnceValues(func() (cell.Spelling, error) {
		found, err := surveyFile(ctx, in, s)
		if err != nil {
			return cell.Spelling{}, surveyError{err}
		}
		spelling, err := found.settle(columns)
		if err != nil {
			return cell.Spelling{}, surveyError{err}
		}
		return spelling, nil
	})
	newLoader, err := f.layout.loaders(columns, &cell.Reader{Given: f.given, Separator: f.separator, Survey: settle})
	if err != nil {
		return err
	}
	err = f.parse(ctx, newLoader, yield)
	if failed, ok := errors.AsType[surveyError](err); ok {
		return failed.error
	}
	return err
}

// surveyError is about the file, not about the value that happened to ask for the survey.
type surveyError struct{ error }
