package format

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"weir/internal/fault"
	"weir/internal/message"
	"weir/internal/vector"
)

// Records yields the messages that a file stands for, each valid during the call.
//
// CSV, known by its name or by opts, is typed as by Infer and gives a JSON object for each row. Anything else is
// opened once, and each record is yielded as soon as it has arrived: the objects of an array or of indented JSON,
// or else each line that is not blank, unchecked and without its line end.
func Records(ctx context.Context, in Input, opts Options, yield func(record []byte) error) error {
	s, err := opts.parse()
	if err != nil {
		return err
	}
	if s.format = cmp.Or(s.format, formatOfName(in.Name)); s.format == csvFormat {
		return csvRecords(ctx, in, s, yield)
	}
	if s.spelling.Order != 0 {
		return fault.Invalid.Errorf("--date-order has no effect on records that are sent as they are; if %s is CSV, add --format csv", in.Name)
	}
	if err := s.checkFits(in.Name); err != nil {
		return err
	}
	text, err := openText(in)
	if err != nil {
		return err
	}
	defer text.Close()
	checked := func(record []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return yield(record)
	}
	if s.format == linesFormat {
		return lineRecords(in.Name, text, checked)
	}
	start := &recording{source: text}
	switch {
	case startsDocument(start):
		return documentRecords(in.Name, start.replay(), checked)
	case extension(in.Name) != "" && !isText(start.seen): // in a stream, such a line is just one bad message
		return lineError(in.Name, 1, "%s; --format lines would send its lines all the same", notText)
	default:
		return lineRecords(in.Name, start.replay(), checked)
	}
}

func csvRecords(ctx context.Context, in Input, s settings, yield func([]byte) error) error {
	found, err := surveyFile(ctx, in, s)
	if err != nil {
		return err
	}
	columns, err := infer([]*survey{found})
	if err != nil {
		return err
	}
	encoder := NewJSONEncoder(columns)
	var record []byte
	return read(ctx, in, columns, s, func(batch *vector.Batch) error {
		for row := range batch.Len {
			record = encoder.AppendRow(record[:0], batch, row)
			if err := yield(record); err != nil {
				return err
			}
		}
		return nil
	})
}

func lineRecords(name string, text io.Reader, yield func([]byte) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), message.MaxSize+len("\r\n"))
	// After a failed read, what is left over is a piece of a line and no record.
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	number := 1
	for ; lines.Scan(); number++ {
		switch line := lines.Bytes(); {
		case len(line) > message.MaxSize:
			return recordTooLarge(name, number)
		case len(bytes.TrimSpace(line)) > 0:
			if err := yield(line); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return recordTooLarge(name, number)
	case err != nil:
		return readError(name, err)
	default:
		return nil
	}
}

func recordTooLarge(name string, line int) error {
	return fault.TooLarge.Errorf("%s, line %d: the record is larger than %d MiB, the limit for a message", name, line, message.MaxSize>>20)
}
