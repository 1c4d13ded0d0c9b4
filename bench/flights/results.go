package flights

import (
	"bufio"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"time"
)

// result is a row of either pipeline's output, with the other's fields left zero.
type result struct {
	carrier string
	flight  int
	metres  int64

	origin      string
	windowStart int64
	late        int
}

// Results sums up a pipeline's output, whatever its order: equal Results mean the same rows, each as many times.
type Results struct {
	Count int
	sum   uint64
}

var seed = maphash.MakeSeed()

func (r *Results) add(row result) {
	r.Count++
	r.sum += maphash.Comparable(seed, row)
}

func (f flight) isLate() bool { return f.DepDelay > 15 }

// Filtered is the carrier, flight and distance in km of each flight that left over 15 minutes late.
func (s *Set) Filtered() (results Results) {
	for i := range s.Rows {
		if f := &s.year[i%len(s.year)]; f.isLate() {
			results.add(result{carrier: f.Carrier, flight: f.Flight, metres: int64(f.Distance) * 1609})
		}
	}
	return results
}

// Windowed is the count of those flights for each origin and day.
func (s *Set) Windowed() (results Results) {
	counts := map[result]int{}
	for i := range s.Rows {
		if f := s.row(i); f.isLate() {
			counts[result{origin: f.Origin, windowStart: f.TimeHour.Truncate(24 * time.Hour).Unix()}]++
		}
	}
	for row, count := range counts {
		row.late = count
		results.add(row)
	}
	return results
}

// Read adds JSON lines, each either {carrier, flight, km} or {origin, window_start, late}.
func (r *Results) Read(source io.Reader) error {
	lines := bufio.NewScanner(source)
	for lines.Scan() {
		row := struct {
			Carrier, Origin string
			Flight, Late    int
			Km              float64
			WindowStart     time.Time `json:"window_start"`
		}{WindowStart: time.Unix(0, 0)}
		if err := json.Unmarshal(lines.Bytes(), &row); err != nil {
			return fmt.Errorf("result %s: %w", lines.Bytes(), err)
		}
		r.add(result{row.Carrier, row.Flight, int64(math.Round(row.Km * 1000)), row.Origin, row.WindowStart.Unix(), row.Late})
	}
	return lines.Err()
}

// Check fails unless the results are those wanted.
func (r *Results) Check(want Results) error {
	switch {
	case r.Count != want.Count:
		return fmt.Errorf("there are %d results in place of %d", r.Count, want.Count)
	case r.sum != want.sum:
		return fmt.Errorf("some of the %d results are wrong", r.Count)
	}
	return nil
}
