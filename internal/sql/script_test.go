package sql

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func micros(text string) int64 {
	t, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return t.UnixMicro()
}

var trips = &testTable{
	columns: spec.Columns{
		{Name: "id", Type: spec.Int}, {Name: "origin", Type: spec.String}, {Name: "delay", Type: spec.Int},
		{Name: "miles", Type: spec.Long}, {Name: "fare", Type: spec.Double}, {Name: "load", Type: spec.Float},
		{Name: "late", Type: spec.Boolean}, {Name: "departed", Type: spec.Timestamp}, {Name: "Note", Type: spec.String},
	},
	rows: []row{
		{int64(1), "JFK", int64(20), int64(1089), 120.5, float64(float32(0.1)), true, micros("2013-01-31 05:15:00"), "12"},
		{int64(2), "LGA", int64(-4), int64(762), 89.25, 0.5, false, micros("2013-01-31 23:59:59"), "Zürich"},
		{int64(3), "JFK", int64(0), int64(2475), nil, 0.75, false, micros("2013-02-01 00:00:00"), ""},
		{int64(4), "EWR", nil, int64(1400), 210.0, nil, nil, nil, nil},
		{int64(5), nil, int64(45), nil, -15.75, 1.0, true, micros("1969-12-31 23:30:30"), "50%_off"},
		{int64(6), "LGA", int64(20), int64(762), 89.25, 0.5, true, micros("2012-02-29 12:00:00"), " 7 "},
		{int64(7), "JFK", int64(-4), int64(9223372036854775000), 0.0, 0.25, false, micros("2013-12-29 08:00:00"), "ZÜRICH"},
	},
}

// script is a file of cases, each a query on lines that start with "> ", its expected output, and a blank line.
// Lines that start with "#" before the query are comments.
type script struct {
	path  string
	cases []scriptCase
}

type scriptCase struct{ head, query, want string }

func readScripts(t testing.TB) (scripts []script) {
	paths, _ := filepath.Glob("testdata/*.txt")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		s := script{path: path}
		for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			var c scriptCase
			for line := range strings.Lines(block + "\n") {
				if query, ok := strings.CutPrefix(line, "> "); ok {
					c.head, c.query = c.head+line, c.query+query
				} else if strings.HasPrefix(line, "#") {
					c.head += line
				} else {
					c.want += line
				}
			}
			c.query, c.want = strings.TrimSpace(c.query), strings.TrimSuffix(c.want, "\n")
			s.cases = append(s.cases, c)
		}
		scripts = append(scripts, s)
	}
	if len(scripts) == 0 {
		t.Fatal("testdata has no scripts")
	}
	return scripts
}

func TestScripts(t *testing.T) {
	for _, s := range readScripts(t) {
		t.Run(filepath.Base(s.path), func(t *testing.T) {
			var rewritten []string
			for _, c := range s.cases {
				if *update {
					c.want = outputOf(t, c.query, 0)
					rewritten = append(rewritten, c.head+c.want+"\n")
				}
				for seed := range uint64(8) {
					if got := outputOf(t, c.query, seed); got != c.want {
						t.Errorf("seed %d: %s\ngot:\n%s\nwant:\n%s", seed, c.query, got, c.want)
						break
					}
				}
			}
			if *update {
				if err := os.WriteFile(s.path, []byte(strings.Join(rewritten, "\n")), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func outputOf(t *testing.T, query string, seed uint64) string {
	out, err := runQuery(t.Context(), newEngine(1+int(seed%3)), sources{"trips": scrambled{trips, seed}}, query)
	if err == nil {
		return out.String()
	}
	if _, ok := errors.AsType[*Error](err); !ok || !errors.Is(err, fault.Invalid) {
		t.Errorf("%s: the error has no place or kind: %v", query, err)
	}
	return "error: " + err.Error()
}
