// Package flights is the data of the pipeline and table workloads: a year of flights, repeated with each copy
// a year earlier and the oldest first. It also works out, in plain Go, the results that the workloads must give.
package flights

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"weir/internal/sample"
)

// The full data set has as many rows as 30 copies of the real year.
const (
	yearRows = 336_776
	fullRows = 30 * yearRows
)

// yearLength leaves out leap days, each of which would put the flights around it a day further out of order.
const yearLength = 365 * 24 * time.Hour

// Column is a field of a flight, with its type in Weir, which Pinot spells the same way.
type Column struct{ Name, Type string }

// Columns lists a flight's fields in order.
var Columns = []Column{
	{"year", "INT"}, {"month", "INT"}, {"day", "INT"}, {"dep_time", "INT"}, {"sched_dep_time", "INT"}, {"dep_delay", "INT"},
	{"arr_time", "INT"}, {"sched_arr_time", "INT"}, {"arr_delay", "INT"}, {"carrier", "STRING"}, {"flight", "INT"},
	{"tailnum", "STRING"}, {"origin", "STRING"}, {"dest", "STRING"}, {"air_time", "INT"}, {"distance", "INT"},
	{"hour", "INT"}, {"minute", "INT"}, {"time_hour", "TIMESTAMP"},
}

// flight keeps the text between its first and last fields, the two that differ from copy to copy.
type flight struct {
	Year     int       `json:"year"`
	DepDelay int       `json:"dep_delay"` // 0 if null
	Carrier  string    `json:"carrier"`
	Flight   int       `json:"flight"`
	Origin   string    `json:"origin"`
	Distance int       `json:"distance"`
	TimeHour time.Time `json:"time_hour"`

	json, csv []byte
}

// Set is the data. Only one year of it is held in memory.
type Set struct {
	year []flight
	// Rows is the number of flights in all the copies together.
	Rows int
}

// Open reads the year from a file of JSON lines, or generates it if path is empty. Scale 1 gives 10.1 million rows.
func Open(path string, scale float64) (*Set, error) {
	s := &Set{Rows: int(math.Ceil(fullRows * scale))}
	if path == "" {
		return s, s.generate()
	}
	if err := s.read(path); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// generate spreads flights evenly over 2013, each dated up to 20 hours before its turn.
func (s *Set) generate() error {
	const step = yearLength / yearRows
	flights, start := sample.NewFlights(1), time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range min(s.Rows, yearRows) {
		at := start.Add(time.Duration(i)*step - time.Duration(i%21)*time.Hour).Truncate(time.Hour)
		if err := s.add(flights.AppendJSON(nil, at)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var source io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if source, err = gzip.NewReader(file); err != nil {
			return err
		}
	}
	lines := bufio.NewScanner(source)
	for len(s.year) < s.Rows && lines.Scan() {
		if err := s.add(bytes.Clone(lines.Bytes())); err != nil {
			return fmt.Errorf("line %d: %w", len(s.year)+1, err)
		}
	}
	if lines.Err() == nil && len(s.year) == 0 {
		return io.ErrUnexpectedEOF
	}
	return lines.Err()
}

// add takes a line as nycflights13 has them: the fields in order, no spaces, and no comma or quote inside a value.
func (s *Set) add(line []byte) error {
	var f flight
	if err := json.Unmarshal(line, &f); err != nil {
		return err
	}
	fields := bytes.Split(bytes.Trim(line, "{}"), []byte(","))
	if len(fields) != len(Columns) {
		return fmt.Errorf("a flight has %d fields, not %d", len(Columns), len(fields))
	}
	for i, field := range fields {
		name, value, _ := bytes.Cut(field, []byte(":"))
		if string(bytes.Trim(name, `"`)) != Columns[i].Name {
			return fmt.Errorf("field %d of a flight is %q, not %s", i+1, Columns[i].Name, name)
		}
		if i > 0 && i < len(fields)-1 {
			f.csv = append(append(f.csv, ','), bytes.Trim(bytes.TrimPrefix(value, []byte("null")), `"`)...)
		}
	}
	f.json = line[bytes.IndexByte(line, ','):bytes.LastIndexByte(line, ',')]
	s.year = append(s.year, f)
	return nil
}

// row returns a flight of the whole set.
func (s *Set) row(i int) flight {
	f := s.year[i%len(s.year)]
	earlier := (s.Rows-1)/len(s.year) - i/len(s.year)
	f.Year, f.TimeHour = f.Year-earlier, f.TimeHour.UTC().Add(-time.Duration(earlier)*yearLength)
	return f
}

// WriteJSON writes every step-th flight, from the first-th on, as JSON lines.
func (s *Set) WriteJSON(w io.Writer, first, step int) error {
	out := bufio.NewWriterSize(w, 1<<20)
	for i := first; i < s.Rows; i += step {
		f := s.row(i)
		line := strconv.AppendInt(append(out.AvailableBuffer(), `{"year":`...), int64(f.Year), 10)
		line = f.TimeHour.AppendFormat(append(append(line, f.json...), `,"time_hour":"`...), time.RFC3339)
		if _, err := out.Write(append(line, "\"}\n"...)); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WriteCSV writes one of several equal runs of the flights, under a header. A null is an empty field.
func (s *Set) WriteCSV(w io.Writer, part, parts int) error {
	out := bufio.NewWriterSize(w, 1<<20)
	names := make([]string, len(Columns))
	for i, column := range Columns {
		names[i] = column.Name
	}
	fmt.Fprintln(out, strings.Join(names, ","))
	for i := s.Rows * part / parts; i < s.Rows*(part+1)/parts; i++ {
		f := s.row(i)
		line := append(strconv.AppendInt(out.AvailableBuffer(), int64(f.Year), 10), f.csv...)
		if _, err := out.Write(append(f.TimeHour.AppendFormat(append(line, ','), time.DateTime), '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}
