package sql_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"weir/internal/format"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/table/segment"
	"weir/internal/vector"
)

const flightsDir = "../../../shared/data/flights/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func flightColumns() (columns spec.Columns) {
	for name := range strings.FieldsSeq("year month day dep_delay arr_delay flight air_time distance") {
		columns = append(columns, spec.Column{Name: name, Type: spec.Int})
	}
	for name := range strings.FieldsSeq("carrier tailnum origin dest") {
		columns = append(columns, spec.Column{Name: name, Type: spec.String})
	}
	return append(columns, spec.Column{Name: "time_hour", Type: spec.Timestamp})
}

// readFlights returns one year of flights, with flat strings.
func readFlights(b *testing.B) *vector.Batch {
	file, err := os.Open(flightsDir + "flights.jsonl.gz")
	if err != nil {
		b.Skip("the flights data is absent:", err)
	}
	defer file.Close()
	decoder := format.NewJSONDecoder(flightColumns(), nil)
	for lines := bufio.NewScanner(must(gzip.NewReader(file))); lines.Scan(); {
		if err := decoder.Append(lines.Bytes()); err != nil {
			b.Fatal(err)
		}
	}
	return decoder.Batch()
}

// segments is a catalog of one table, held as a table's segments are.
type segments struct {
	columns []segment.Column
	readers []*segment.Reader
}

func (s *segments) Open(context.Context, sql.TableName) (sql.Source, error) { return s, nil }
func (s *segments) Columns() spec.Columns                                   { return flightColumns() }
func (s *segments) Close()                                                  {}

func (s *segments) Splits(_ context.Context, scan sql.Scan) (splits []sql.Split, _ error) {
	for _, r := range s.readers {
		splits = r.Splits(splits, s.columns, scan)
	}
	return splits, nil
}

// thirtyYears repeats the flights, each time a year later, in segments of three years.
func thirtyYears(b *testing.B) *segments {
	const microsInYear = 365 * 86400e6
	flights, cache, s := readFlights(b), segment.NewCache(1<<30), new(segments)
	for i, column := range flightColumns() {
		s.columns = append(s.columns, segment.Column{ID: uint32(i), Type: column.Type})
	}
	years, times := flights.Columns[0].Ints, flights.Columns[len(s.columns)-1].Ints
	for range 10 {
		builder := segment.NewBuilder(s.columns, segment.Limits{Rows: 1 << 20, Weight: 1 << 40, StripeRows: 1 << 15}, cache)
		b.Cleanup(builder.Close)
		for range 3 {
			for from := 0; from < flights.Len; from += vector.BatchSize {
				builder.Append(flights, from, min(from+vector.BatchSize, flights.Len))
			}
			for i := range years {
				years[i]++
				times[i] += microsInYear
			}
		}
		s.readers = append(s.readers, builder.Reader())
	}
	return s
}

// otherShapes are kinds of query that the ten of the flights lack.
var otherShapes = [][2]string{
	{"latest", "SELECT * FROM flights ORDER BY time_hour DESC LIMIT 10"},
	{"case", "SELECT CASE WHEN dep_delay > 15 THEN 'late' ELSE 'on time' END, COUNT(*) FROM flights GROUP BY 1"},
	{"filtered", "SELECT carrier, COUNT(*) FILTER (WHERE dep_delay > 15), AVG(arr_delay) FROM flights GROUP BY 1"},
	{"months", "SELECT DATE_TRUNC('month', time_hour), STDDEV(arr_delay) FROM flights GROUP BY 1"},
	{"either", "SELECT COUNT(*) FROM flights WHERE arr_delay > dep_delay OR flight IN (1, 11, 111) OR tailnum LIKE '%9%'"},
	{"flat", "SELECT origin || dest, COUNT(*) FROM flights GROUP BY 1"},
	{"flat-many", "SELECT tailnum || year || month AS k, COUNT(*) AS n FROM flights GROUP BY k ORDER BY n DESC LIMIT 5"},
	{"unique", "SELECT time_hour, carrier, flight, COUNT(*) AS n FROM flights GROUP BY 1, 2, 3 ORDER BY n DESC LIMIT 5"},
	{"distinct", "SELECT COUNT(DISTINCT CAST(time_hour AS LONG) + flight) FROM flights"},
	{"distinct-by-many", "SELECT time_hour, COUNT(DISTINCT tailnum) AS n FROM flights GROUP BY 1 ORDER BY n DESC LIMIT 3"},
	{"distinct-few", "SELECT COUNT(*), COUNT(DISTINCT tailnum), COUNT(DISTINCT dest) FROM flights"},
	{"one-day", "SELECT * FROM flights WHERE time_hour::DATE = '2020-03-01'"},
	{"sort", "SELECT tailnum, arr_delay FROM flights WHERE month = 1 ORDER BY tailnum, arr_delay"},
	{"stream", "SELECT * FROM flights WHERE dep_delay > 0"},
	{"few", "SELECT carrier, COUNT(*), SUM(distance) FROM flights WHERE dest = 'ABQ' AND dep_delay > 10 GROUP BY carrier"},
}

func BenchmarkQueries(b *testing.B) {
	table := thirtyYears(b)
	var queries [][2]string
	for query := range strings.Lines(string(must(os.ReadFile(flightsDir + "queries.sql")))) {
		queries = append(queries, [2]string{fmt.Sprint("q", len(queries)+1), query})
	}
	for _, query := range append(queries, otherShapes...) {
		run := func(b *testing.B) {
			if err := must(sql.Query(b.Context(), table, query[1])).Each(b.Context(), func(*vector.Batch) error { return nil }); err != nil {
				b.Fatal(err)
			}
		}
		b.Run(query[0], func(b *testing.B) {
			for run(b); b.Loop(); {
				run(b)
			}
		})
	}
}

// eachBatch times do on batches such as a pipeline reads.
func eachBatch(b *testing.B, flights *vector.Batch, do func(in *vector.Batch) error) {
	var in vector.Batch
	for b.Loop() {
		for from := 0; from < flights.Len; from += 1000 {
			in.View(flights, from, min(from+1000, flights.Len))
			if err := do(&in); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*flights.Len), "ns/row")
}

func BenchmarkSteps(b *testing.B) {
	flights := readFlights(b)
	b.Run("map", func(b *testing.B) {
		step := must(sql.CompileStep("SELECT carrier, flight, distance * 1.609 FROM input WHERE dep_delay > 15", flightColumns(), false))
		eachBatch(b, flights, func(in *vector.Batch) error {
			_, _, err := step.Map(in, nil)
			return err
		})
	})
	for _, window := range [][2]string{
		{"window", "SELECT origin, window_start, COUNT(*) FROM input WHERE dep_delay > 15 GROUP BY origin"},
		{"window-of-all", "SELECT dest, COUNT(*), AVG(arr_delay) FROM input GROUP BY dest"},
	} {
		b.Run(window[0], func(b *testing.B) {
			step := must(sql.CompileStep(window[1], flightColumns(), true))
			eachBatch(b, flights, func(in *vector.Batch) error {
				w := step.NewWindow()
				defer w.Result(0, 1)
				return w.Add(in, nil)
			})
		})
	}
}
