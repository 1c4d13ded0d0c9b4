//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"weir/bench/launch"
)

const pythonClientVersion = "3.13.0"

// patience bounds each test, so that a client that waits for ever fails it.
const patience = 45 * time.Second

// Set by TestMain.
var weirBinary, python string

func TestMain(m *testing.M) {
	if err := installAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func installAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "weir-interop-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if weirBinary, err = launch.BuildWeir(context.Background(), dir); err != nil {
		return err
	}
	if python, err = launch.Python(context.Background(), "pulsar-client", pythonClientVersion); err != nil {
		return err
	}
	m.Run()
	return nil
}

// server is a test's own `weir serve`. Its methods fail the test on any error.
type server struct {
	*launch.Weir
	t   *testing.T
	ctx context.Context
	dir string
}

// serve also makes the test parallel.
func serve(t *testing.T) *server {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	s := &server{t: t, ctx: ctx, dir: t.TempDir()}
	t.Cleanup(cancel)
	s.start()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the server's log:\n%s", s.Log())
		}
		s.Kill()
	})
	return s
}

// start keeps the Pulsar port of the previous server, where its clients will look.
func (s *server) start() {
	s.t.Helper()
	var flags []string
	if s.Weir != nil {
		flags = []string{"--pulsar", s.PulsarAddress}
	}
	// The server outlives the test's context, for clients to be closed against it.
	weir, err := launch.StartWeir(context.WithoutCancel(s.ctx), weirBinary, s.dir, flags...)
	s.must(err)
	s.Weir = weir
}

func (s *server) restart() {
	s.t.Helper()
	s.must(s.Stop())
	s.start()
}

func (s *server) crash() {
	s.t.Helper()
	s.Kill()
	s.start()
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// cli runs weir with lines as its input, and returns the lines of its output.
func (s *server) cli(input []string, args ...string) []string {
	s.t.Helper()
	command := s.Command(s.ctx, args...)
	command.Stdin = strings.NewReader(strings.Join(input, "\n"))
	output, err := launch.Output(command)
	s.must(err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// expectStored checks that `weir consume` and a table both find events 0 to count-1 in a topic.
func (s *server) expectStored(topic string, count int) {
	s.t.Helper()
	expectEqual(s.t, "weir consume "+topic, s.cli(nil, "consume", topic, "--from", "earliest"), events(0, count))
	s.must(s.Apply(s.ctx, fmt.Sprintf(
		"{apiVersion: weir.dev/v1, kind: Table, metadata: {name: %s}, spec: {from: {topic: %[1]s}, columns: {n: LONG}}}", topic)))
	var table struct{ Count, Sum int }
	rows := s.cli(nil, "sql", "-o", "json", `SELECT COUNT(*) AS "count", SUM(n) AS "sum" FROM `+topic)
	s.must(json.Unmarshal([]byte(rows[0]), &table))
	if table.Count != count || table.Sum != count*(count-1)/2 {
		s.t.Errorf("table %s has %+v of %d events", topic, table, count)
	}
}

// event is the payload that every client sends as message n. The padding gives compression something to do.
func event(n int) string { return fmt.Sprintf(`{"n":%d,"padding":"%s"}`, n, strings.Repeat("x", n%50)) }

func events(from, to int) (payloads []string) {
	for n := from; n < to; n++ {
		payloads = append(payloads, event(n))
	}
	return payloads
}

func expectEqual(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: message %d is %s, want %s", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d messages, want %d", what, len(got), len(want))
	}
}
