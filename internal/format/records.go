package format

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"

	"weir/internal/fault"
	"weir/internal/vector"
)

// Records yields the messages that a file stands for, each valid during the call.
//
// CSV, known by its name or by opts, is typed as by Infer and gives a JSON object for each row. Anything else is
// opened once and gives each line that is not blank, unchecked, without its line end, as soon as it arrives.
func Records(ctx context.Context, in Input, opts Options, yield func(record []byte) error) error {
	s, err := opts.parse()
	if err != nil {
		return err
	}
	if s.format = cmp.Or(s.format, formatOfName(in.Name)); s.format == csvFormat {
		return csvRecords(ctx, in, s, yield)
	}
	if s.spelling.Order != 0 {
		return fault.Invalid.Errorf("--date-order has no effect on lines that are sent as they are; if %s is CSV, add --format csv", in.Name)
	}
	if err := s.checkFits(in.Name); err != nil {
		return err
	}
	return lineRecords(ctx, in, yield)
}

func csvRecords(ctx context.Context, in Input, s settings, yield func([]byte) error) error {
	columns, err := infer(ctx, []Input{in}, s)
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

func lineRecords(ctx context.Context, in Input, yield func([]byte) error) error {
	text, err := openText(in)
	if err != nil {
		return err
	}
	defer text.Close()
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), MaxRecordSize+len("\r\n"))
	// After a failed read, what is left over is a piece of a line and no record.
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	number := 1
	for ; lines.Scan(); number++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if line := lines.Bytes(); len(bytes.TrimSpace(line)) > 0 {
			if err := yield(line); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return lineError(in.Name, number, "the line is longer than %d MiB, the limit", MaxRecordSize>>20)
	case err != nil:
		return readError(in.Name, err)
	default:
		return nil
	}
}
