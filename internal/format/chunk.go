package format

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"

	"weir/internal/format/padded"
	"weir/internal/vector"
)

// chunk is a run of whole records.
type chunk struct {
	file  string
	text  []byte // padded
	line  int    // the number of its first line
	index int
	last  bool
}

func (c *chunk) lineAt(offset int) int { return c.line + countLineEnds(c.text[:offset]) }

func (c *chunk) errorf(offset int, format string, args ...any) error {
	return lineError(c.file, c.lineAt(offset), format, args...)
}

// chunker cuts a file's text into chunks.
type chunker struct {
	file     string
	source   io.Reader
	size     int    // of a chunk, unless one record is longer
	pending  []byte // read, and in no chunk yet
	line     int    // the number of pending's first line
	lastLine int    // where to stop, or 0
	ended    bool   // nothing follows pending
	count    int
}

// fill reads until n bytes are pending or the file ends.
func (k *chunker) fill(n int) error {
	const firstRead = 16 << 10 // small files stay cheap
	for len(k.pending) < n && !k.ended {
		k.pending = slices.Grow(k.pending, min(n-len(k.pending), max(len(k.pending), firstRead)))
		read, err := k.source.Read(k.pending[len(k.pending):min(n, cap(k.pending))])
		k.pending = k.pending[:len(k.pending)+read]
		if k.ended = errors.Is(err, io.EOF); err != nil && !k.ended {
			return readError(k.file, err)
		}
	}
	return nil
}

// head returns the whole lines that are pending.
func (k *chunker) head() []byte {
	if k.ended {
		return k.pending
	}
	return k.pending[:wholeLines(k.pending)]
}

// skip drops n pending bytes.
func (k *chunker) skip(n int) {
	k.line += countLineEnds(k.pending[:n])
	k.pending = k.pending[n:]
}

// skipTo drops what comes before a line.
func (k *chunker) skipTo(line int) error {
	for k.line < line && (!k.ended || len(k.pending) > 0) {
		if len(k.head()) > 0 {
			k.skip(lineLength(k.pending))
		} else if err := k.readMore(); err != nil {
			return err
		}
	}
	return k.fill(sampleSize)
}

// readMore is for when no whole record is pending.
func (k *chunker) readMore() error {
	if len(k.pending) > MaxRecordSize {
		k.skip(len(k.pending) - len(bytes.TrimLeft(k.pending, jsonSpace)))
		return lineError(k.file, k.line, "what starts here does not end within %d MiB, the limit for a row; look for an unclosed quote or bracket",
			MaxRecordSize>>20)
	}
	return k.fill(min(2*len(k.pending)+k.size, MaxRecordSize+1))
}

// next fills c with the next chunk. Given text that starts with a record, cut returns the length of its whole records.
func (k *chunker) next(c *chunk, cut func(text []byte) int) error {
	if err := k.fill(k.size); err != nil {
		return err
	}
	n := len(k.pending)
	for !k.ended {
		if n = cut(k.pending); n > 0 {
			break
		}
		if err := k.readMore(); err != nil {
			return err
		}
		n = len(k.pending)
	}
	// The chunk takes the buffer, and its old one takes the rest.
	text := k.pending[:n]
	k.pending = append(c.text[:0], k.pending[n:]...)
	*c = chunk{file: k.file, line: k.line, index: k.count, last: k.ended}
	k.count++
	if k.line += countLineEnds(text); k.lastLine != 0 && k.line > k.lastLine {
		n = 0
		for range k.lastLine - c.line + 1 {
			n += lineLength(text[n:])
		}
		text, c.last = text[:n], true
	}
	c.text = padded.Pad(text)
	return nil
}

// parser reads chunks of one file, one at a time and in ascending order. It may yield batches, and reuse each
// once yield returns.
type parser interface {
	parse(c *chunk, yield func(*vector.Batch) error) error
}

// lane is a parser with its chunk, and the means to hand its batches to the goroutine that wants them.
type lane struct {
	parser  parser
	chunk   chunk
	batches chan *vector.Batch // closed once the chunk is done
	replies chan error
	err     error
}

// parseAll spreads a file's chunks over a few parsers. It calls yield on the caller's goroutine and in file order,
// and returns the error that comes first in the file.
func (k *chunker) parseAll(ctx context.Context, cut func([]byte) int, newParser func() parser, yield func(*vector.Batch) error) error {
	const mostCores = 8 // one goroutine that reads and cuts can feed no more
	lanes := min(runtime.GOMAXPROCS(0), mostCores) + 2
	free, busy := make(chan *lane, lanes), make(chan *lane, lanes)
	for range lanes {
		free <- &lane{replies: make(chan error)}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var readErr error
	go func() {
		defer close(busy)
		for last := false; !last; {
			l := <-free
			if ctx.Err() != nil {
				return
			}
			if readErr = k.next(&l.chunk, cut); readErr != nil {
				return
			}
			if l.parser == nil {
				l.parser = newParser()
			}
			last, l.batches = l.chunk.last, make(chan *vector.Batch)
			go l.run()
			busy <- l
		}
	}()
	for l := range busy {
		for batch := range l.batches {
			if ctx.Err() == nil {
				if err := yield(batch); err != nil {
					stop(err)
				}
			}
			l.replies <- ctx.Err()
		}
		if l.err != nil {
			stop(l.err)
		}
		free <- l
	}
	return cmp.Or(context.Cause(ctx), readErr)
}

func (l *lane) run() {
	defer close(l.batches)
	l.err = l.parser.parse(&l.chunk, func(batch *vector.Batch) error {
		l.batches <- batch
		return <-l.replies
	})
}

// batchRows returns how many rows of the given width go in a batch, so that wide rows take no more memory.
func batchRows(columns int) int {
	const mostValues = 256 << 10
	return max(1, mostValues/max(columns, 8))
}
