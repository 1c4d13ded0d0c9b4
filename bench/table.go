package main

import (
	"context"
	_ "embed" // for the queries
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/bench/flights"
	"weir/bench/launch"
)

//go:embed queries.sql
var queryFile string

var queries = strings.Split(strings.TrimSuffix(queryFile, ";\n"), ";\n")

// tableFiles is the number of CSV files, and so of Pinot's segments.
const tableFiles = 10

// A querier returns rows as encoding/json decodes them.
type querier func(ctx context.Context, sql string) ([][]any, error)

// scan is the table workload, run on one system after another.
type scan struct {
	*run
	set   *flights.Set
	files []string
	// The first system's answers, which the others must match.
	answers    [][][]any
	answeredBy string
}

func (r *run) table(ctx context.Context) error {
	set, err := r.flights()
	if err != nil {
		return err
	}
	return r.inScratch(func(input string) (err error) {
		s := &scan{run: r, set: set}
		s.files, err = writeParts(input, "csv", tableFiles, func(w io.Writer, part int) error { return set.WriteCSV(w, part, tableFiles) })
		if err == nil {
			err = r.withWeir(ctx, func(weir *launch.Weir) error { return s.onWeir(ctx, weir) })
		}
		if err == nil && r.uses(duckDBSystem) {
			err = r.inScratch(func(dir string) error { return s.onDuckDB(ctx, dir) })
		}
		if err == nil && r.uses(pinotSystem) {
			err = r.inScratch(func(dir string) error { return s.onPinot(ctx, dir) })
		}
		return err
	})
}

func (s *scan) onWeir(ctx context.Context, weir *launch.Weir) error {
	start := time.Now()
	var loadTime time.Duration
	err := s.profiled(ctx, weir, "load", func() error {
		_, err := launch.Output(weir.Command(ctx, append([]string{"load", "flights"}, s.files...)...))
		loadTime = time.Since(start)
		return err
	})
	if err != nil {
		return err
	}
	if err := s.profiled(ctx, weir, "scan", func() error { return s.timeQueries(ctx, weirSystem, weir.Query) }); err != nil {
		return err
	}
	return s.reportLoad(weirSystem, loadTime, weir.DataDir)
}

func (s *scan) onDuckDB(ctx context.Context, dir string) (err error) {
	duckDB, err := launch.StartDuckDB(ctx, filepath.Join(dir, "flights.duckdb"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, duckDB.Close()) }()
	start := time.Now()
	load := fmt.Sprintf("CREATE TABLE flights AS FROM read_csv(['%s'])", strings.Join(s.files, "', '"))
	for _, statement := range []string{load, "CHECKPOINT"} {
		if _, err := duckDB.Query(ctx, statement); err != nil {
			return err
		}
	}
	loadTime := time.Since(start)
	if err := s.timeQueries(ctx, duckDBSystem, duckDB.Query); err != nil {
		return err
	}
	return s.reportLoad(duckDBSystem, loadTime, dir)
}

func (s *scan) onPinot(ctx context.Context, dir string) error {
	pinot, err := launch.StartPinot(ctx, dir)
	if err != nil {
		return err
	}
	defer pinot.Kill()
	var fields []launch.PinotField
	for _, column := range flights.Columns {
		fields = append(fields, launch.PinotField{Name: column.Name, DataType: column.Type})
	}
	if err := pinot.CreateTable(ctx, "flights", fields, []string{"origin", "carrier", "dest", "tailnum"}); err != nil {
		return err
	}
	start := time.Now()
	if err := s.loadPinot(ctx, pinot); err != nil {
		return err
	}
	loadTime := time.Since(start)
	if err := s.timeQueries(ctx, pinotSystem, pinot.Query); err != nil {
		return err
	}
	return s.reportLoad(pinotSystem, loadTime, pinot.SegmentDir)
}

// loadPinot builds a segment on each core, and returns once all the rows can be queried.
func (s *scan) loadPinot(ctx context.Context, pinot *launch.Pinot) error {
	var loaders errgroup.Group
	loaders.SetLimit(runtime.NumCPU())
	for _, file := range s.files {
		loaders.Go(func() error { return pinot.Ingest(ctx, "flights", file) })
		// Pinot names an upload's working directory after the millisecond in which it began.
		time.Sleep(500 * time.Millisecond)
	}
	if err := loaders.Wait(); err != nil {
		return err
	}
	return pinot.Await(ctx, 100*time.Millisecond, func() error {
		return expectCount(ctx, pinot.Query, "SELECT COUNT(*) FROM flights", s.set.Rows)
	})
}

func (s *scan) reportLoad(system string, loadTime time.Duration, dir string) error {
	s.report.add(system, measure{workload: "scan", name: "loading from CSV", unit: "s", peer: pinotSystem}, loadTime.Seconds())
	size, err := launch.DiskUsage(dir)
	s.report.add(system, measure{workload: "scan", name: "size on disk", unit: "MB", peer: pinotSystem}, megabytes(size))
	return err
}

// timeQueries goes through the queries twice for each round and four times more to warm up. Each one's best time counts.
func (s *scan) timeQueries(ctx context.Context, system string, query querier) error {
	const warmUpPasses = 4
	if err := expectCount(ctx, query, queries[0], s.set.Filtered().Count); err != nil {
		return fmt.Errorf("%s: %w", system, err)
	}
	best := slices.Repeat([]time.Duration{math.MaxInt64}, len(queries))
	for range warmUpPasses + 2*s.rounds {
		for i, sql := range queries {
			start := time.Now()
			rows, err := query(ctx, sql)
			best[i] = min(best[i], time.Since(start))
			if err == nil {
				err = s.check(system, i, rows)
			}
			if err != nil {
				return fmt.Errorf("query %d on %s: %w", i+1, system, err)
			}
		}
	}
	mean := 1.0
	for i, elapsed := range best {
		mean *= math.Pow(milliseconds(elapsed), 1/float64(len(best)))
		s.report.add(system, measure{workload: "scan", name: fmt.Sprint("query ", i+1), unit: "ms", peer: pinotSystem}, milliseconds(elapsed))
	}
	s.report.add(system, measure{workload: "scan", name: "geometric mean of ten queries", unit: "ms", peer: pinotSystem, times: 3}, mean)
	return nil
}

func (s *scan) check(system string, query int, rows [][]any) error {
	if query == len(s.answers) {
		s.answers, s.answeredBy = append(s.answers, rows), system
	}
	if !sameRows(rows, s.answers[query]) {
		return fmt.Errorf("the answer is\n%v\nbut %s answered\n%v", rows, s.answeredBy, s.answers[query])
	}
	return nil
}

// sameRows allows for the rounding of sums that are added up in different orders.
func sameRows(a, b [][]any) bool {
	return slices.EqualFunc(a, b, func(a, b []any) bool {
		return slices.EqualFunc(a, b, func(a, b any) bool {
			x, _ := a.(float64)
			y, _ := b.(float64)
			return a == b || math.Abs(x-y) < 1e-10*math.Abs(x)
		})
	})
}

// count runs a query whose answer is one number.
func count(ctx context.Context, query querier, sql string) (int, error) {
	rows, err := query(ctx, sql)
	if err != nil {
		return 0, err
	}
	if len(rows) == 1 && len(rows[0]) == 1 {
		if n, ok := rows[0][0].(float64); ok {
			return int(n), nil
		}
	}
	return 0, fmt.Errorf("%s gave %v", sql, rows)
}

func expectCount(ctx context.Context, query querier, sql string, want int) error {
	got, err := count(ctx, query, sql)
	if err == nil && got != want {
		err = fmt.Errorf("%s gave %d in place of %d", sql, got, want)
	}
	return err
}
