package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/sample"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run's faults")
	seeds     = flag.Uint64("seeds", 1, "how many seeds to run each test with")
)

const (
	example      = "../examples/flights"
	realFlights  = "../../shared/data/flights/flights.jsonl.gz"
	closingEvent = `{"origin":"JFK","dep_delay":0,"time_hour":"2014-02-01T00:00:00Z"}` + "\n"
	delaysQuery  = "SELECT origin, window_start, late FROM delays"
	lettersTopic = "pipeline-delays-dead-letters"
)

// job is the input of the main job, and what must come of it.
type job struct {
	input []byte   // JSON lines, ending with closingEvent
	rows  []string // of delaysQuery, sorted
	dead  []string // the lines that become dead letters, sorted
}

// newJob works the results out in plain Go.
func newJob(input []byte) *job {
	const day = 24 * time.Hour
	j := &job{input: append(input, closingEvent...)}
	late := map[string]int{}
	var watermark time.Time
	for line := range bytes.Lines(j.input) {
		var flight struct {
			Origin string    `json:"origin"`
			Delay  int       `json:"dep_delay"`
			Time   time.Time `json:"time_hour"`
		}
		err := json.Unmarshal(line, &flight)
		start := flight.Time.Truncate(day)
		if err != nil || !start.Add(day).After(watermark) {
			j.dead = append(j.dead, strings.TrimSpace(string(line)))
			continue
		}
		if flight.Delay > 15 {
			late[flight.Origin+","+start.Format(time.RFC3339)]++
		}
		if moved := flight.Time.Add(-day); moved.After(watermark) {
			watermark = moved
		}
	}
	for group, count := range late {
		j.rows = append(j.rows, fmt.Sprint(group, ",", count))
	}
	slices.Sort(j.rows)
	slices.Sort(j.dead)
	return j
}

// generatedJob is a year of flights, enough to seal several segments, with a few that are late or are not flights.
func generatedJob(*testing.T) *job {
	const count = 120_000
	flights, random := sample.NewFlights(1), rand.New(rand.NewPCG(1, 1))
	var input []byte
	for i := range count {
		at := time.Date(2013, 1, 1, i*365*24/count-random.IntN(23), 0, 0, 0, time.UTC)
		switch i % 5000 {
		case 1000:
			input = fmt.Appendf(input, "line %d is not JSON", i)
		case 2000:
			input = fmt.Appendf(input, `{"origin":"JFK","dep_delay":"line %d","time_hour":%q}`, i, at.Format(time.RFC3339))
		case 3000:
			input = flights.AppendJSON(input, at.AddDate(0, 0, -5))
		default:
			input = flights.AppendJSON(input, at)
		}
		input = append(input, '\n')
	}
	return newJob(input)
}

func realJob(t *testing.T) *job {
	file, err := os.Open(realFlights)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the real flights are not at %s; %s/README.md says where they come from", realFlights, example)
	}
	check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(t, err)
	input, err := io.ReadAll(unzipped)
	check(t, err)
	return newJob(input)
}

// eachCase runs a test on both inputs, with one shard and with four, for each seed.
func eachCase(t *testing.T, test func(t *testing.T, j *job, shards int, random *rand.Rand)) {
	for name, load := range map[string]func(*testing.T) *job{"generated": generatedJob, "real": realJob} {
		t.Run(name, func(t *testing.T) {
			j := load(t)
			for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
				for _, shards := range []int{1, 4} {
					t.Run(fmt.Sprintf("shards=%d/seed=%d", shards, seed), func(t *testing.T) {
						t.Parallel()
						test(t, j, shards, rand.New(rand.NewPCG(seed, uint64(shards))))
					})
				}
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// witness sees a table again and again, and demands that it only ever gains rows, all of them right.
type witness struct {
	t    *testing.T
	job  *job
	seen []string
}

func (w *witness) see(rows []string) {
	w.t.Helper()
	slices.Sort(rows)
	for i, row := range rows {
		if _, right := slices.BinarySearch(w.job.rows, row); !right || i > 0 && rows[i-1] == row {
			w.t.Fatalf("the row %s is wrong or repeated", row)
		}
	}
	for _, row := range w.seen {
		if _, kept := slices.BinarySearch(rows, row); !kept {
			w.t.Fatalf("the row %s was there, and has gone", row)
		}
	}
	w.seen = rows
}

// seeTheEnd takes the table's rows, the source topic's messages and the dead letters, once all input is acknowledged.
func (w *witness) seeTheEnd(rows []string, topic, letters []byte) {
	w.t.Helper()
	if w.see(rows); len(rows) != len(w.job.rows) {
		w.t.Errorf("the table has %d rows of %d", len(rows), len(w.job.rows))
	}
	if !bytes.Equal(topic, w.job.input) {
		w.t.Errorf("the topic's %d bytes are not the %d that were produced", len(topic), len(w.job.input))
	}
	var dead []string
	for line := range bytes.Lines(letters) {
		var letter struct{ Reason, Payload string }
		if err := json.Unmarshal(line, &letter); err != nil || letter.Reason == "" {
			w.t.Fatalf("a dead letter with no reason: %s", line)
		}
		dead = append(dead, letter.Payload)
	}
	if slices.Sort(dead); !slices.Equal(dead, w.job.dead) {
		w.t.Errorf("the %d dead letters are not the %d expected", len(dead), len(w.job.dead))
	}
}
