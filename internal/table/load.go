package table

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/vector"
)

// MaxLoadID is the most bytes in the ID of a load.
const MaxLoadID = 256

// The phases of a load, after its files have arrived. Each counts their bytes.
const (
	PhaseInfer = "inferring types"
	PhaseLoad  = "loading"
)

// Load is a request to add the rows of some files to a table.
type Load struct {
	// ID makes the load safe to repeat: a table takes each ID once. Without one, the rows are always added.
	ID      string
	Files   iter.Seq2[LoadFile, error]
	Options format.Options
	// Progress, if set, is called from any goroutine, one call at a time.
	Progress func(phase string, done, total int64)
}

// LoadFile is one file of a load. Its body is read to the end before the next file is asked for.
type LoadFile struct {
	Name string
	Body io.Reader
}

// LoadResult says what a load did.
type LoadResult struct {
	Columns spec.Columns
	// Rows is how many the load added, the first time that it was done.
	Rows int64
	// Created says that the table was made, with columns inferred from the files.
	Created bool
	// Repeated says that the table had taken this ID before, so nothing was added.
	Repeated bool
}

var errRepeated = errors.New("the load has been done before")

// Load adds all the rows of some files to a table, or none. A missing table is created.
// After fault.Unavailable the rows may have been added; repeating the load with its ID settles that.
func (s *Service) Load(ctx context.Context, name spec.Name, load Load) (LoadResult, error) {
	if err := name.Validate(); err != nil {
		return LoadResult{}, err
	}
	if err := load.Options.Validate(); err != nil {
		return LoadResult{}, err
	}
	if len(load.ID) > MaxLoadID {
		return LoadResult{}, fault.TooLarge.Errorf("the id of a load is at most %d bytes", MaxLoadID)
	}
	if t := s.running(name); t != nil {
		if result, err := t.earlierLoad(ctx, load.ID); err != nil || result.Repeated {
			return result, cmp.Or(err, skip(load.Files))
		}
	}
	files, err := s.newSpool()
	if err != nil {
		return LoadResult{}, err
	}
	defer func() {
		if err := files.remove(); err != nil {
			s.config.Logger.Warn("cannot remove the files of a load; the next start will", "error", err)
		}
	}()
	if err := files.fill(ctx, load.Files); err != nil {
		return LoadResult{}, err
	}
	result, err := s.loadSpooled(ctx, name, load, files)
	if err == nil && !result.Repeated {
		s.metrics.rowsLoaded.Add(float64(result.Rows))
	}
	return result, err
}

// skip reads an upload to its end, as its sender may not listen before that.
func skip(files iter.Seq2[LoadFile, error]) error {
	for file, err := range files {
		if err == nil {
			_, err = io.Copy(io.Discard, file.Body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) loadSpooled(ctx context.Context, name spec.Name, load Load, files *spool) (LoadResult, error) {
	t, err := s.find(ctx, name)
	if errors.Is(err, fault.NotFound) {
		result, createErr := s.create(ctx, name, load, files)
		if !errors.Is(createErr, errDeclaredMeanwhile) {
			return result, createErr
		}
		t, err = s.find(ctx, name)
	}
	if err != nil {
		return LoadResult{}, err
	}
	ctx, release := t.bind(ctx)
	defer release()
	result, err := t.load(ctx, load, files)
	if err != nil && ctx.Err() != nil && fault.KindOf(err) == "" {
		err = context.Cause(ctx)
	}
	return result, err
}

func (t *table) load(ctx context.Context, load Load, files *spool) (LoadResult, error) {
	layout := t.current().head.schema
	if len(layout.Columns) == 0 {
		return LoadResult{}, t.notSetUp()
	}
	added, err := t.writeFiles(ctx, load, files, layout)
	if err != nil {
		return LoadResult{}, err
	}
	err = t.commit(ctx, added, func(c *change) error {
		if found, err := t.read(ctx, t.loadKey(load.ID), new(loadInfo)); err != nil || found {
			return cmp.Or(err, errRepeated)
		}
		if c.head.Time != layout.Time || !slices.Equal(c.head.Columns, layout.Columns) {
			return fault.Conflict.Errorf("the columns of table %s changed during the load; nothing was added, so load again", t.name.Local)
		}
		t.recordLoad(c, load.ID)
		return nil
	})
	switch {
	case errors.Is(err, errRepeated):
		return t.earlierLoad(ctx, load.ID)
	case err != nil:
		return LoadResult{}, err
	}
	return LoadResult{Columns: layout.declared(), Rows: totalRows(added)}, nil
}

// earlierLoad returns a Repeated result if the table has taken a load of this ID, and else the zero one.
func (t *table) earlierLoad(ctx context.Context, id string) (LoadResult, error) {
	var earlier loadInfo
	if found, err := t.read(ctx, t.loadKey(id), &earlier); err != nil || !found {
		return LoadResult{}, err
	}
	// Its commit may have only just been stored, so wait until queries see its rows.
	if err := t.committing.enter(ctx); err != nil {
		return LoadResult{}, err
	}
	defer t.committing.leave()
	return LoadResult{Columns: t.current().head.declared(), Rows: earlier.Rows, Repeated: true}, t.resolve(ctx)
}

func (t *table) recordLoad(c *change, id string) {
	if id != "" {
		put(&c.record, t.loadKey(id), loadInfo{Rows: totalRows(c.added)})
	}
}

// writeFiles stores the files' rows as segments, holding one in memory at a time.
func (t *table) writeFiles(ctx context.Context, load Load, files *spool, layout schema) (written []*part, err error) {
	rows := t.service.newBuilder(layout)
	flush := func() error {
		added, err := t.writePart(ctx, rows, layout)
		written, rows = append(written, added...), t.service.newBuilder(layout)
		return err
	}
	add := func(batch *vector.Batch) error {
		for from := 0; from < batch.Len; {
			end, fills := rows.Room(batch, from)
			rows.Append(batch, from, end)
			if from = end; fills {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for _, file := range files.inputs(PhaseLoad, load.Progress) {
		if err = readFile(ctx, file, layout, load.Options, add); err != nil {
			break
		}
	}
	if err == nil {
		err = flush()
	}
	if err != nil {
		t.discard(ctx, written)
		return nil, err
	}
	return written, nil
}

// readFile yields a file's rows, and fails at the first that has no time.
func readFile(ctx context.Context, file format.Input, layout schema, options format.Options, yield func(*vector.Batch) error) error {
	timeColumn, rowsBefore := layout.timeColumn(), int64(0)
	return format.Read(ctx, file, layout.declared(), options, func(batch *vector.Batch) error {
		if timeColumn >= 0 && len(batch.Columns[timeColumn].Nulls) > 0 {
			for row := range batch.Len {
				if batch.Columns[timeColumn].IsNull(row) {
					return fault.Invalid.Errorf("%s, row %d: %w", file.Name, rowsBefore+int64(row)+1, missingTime(layout.Time))
				}
			}
		}
		rowsBefore += int64(batch.Len)
		return yield(batch)
	})
}
