package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/bench/launch"
)

var binary string // set by TestMain

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "weir-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = launch.BuildWeir(context.Background(), dir); err == nil {
		m.Run()
	}
	return err
}

// site is the real binary on a real disk. Its server takes a new port at each start, which the CLI must find.
type site struct {
	t      *testing.T
	dir    string
	shards int
	server *launch.Weir
}

func startSite(t *testing.T, shards int) *site {
	s := &site{t: t, dir: t.TempDir(), shards: shards}
	s.start()
	t.Cleanup(func() { s.server.Kill() })
	s.run(nil, "apply", "-f", example)
	return s
}

func (s *site) start() {
	server, err := launch.StartWeir(s.t.Context(), binary, s.dir, "--shards", strconv.Itoa(s.shards))
	check(s.t, err)
	s.server = server
}

func (s *site) command(stdin io.Reader, args ...string) *exec.Cmd {
	command := exec.CommandContext(s.t.Context(), binary, args...)
	command.Stdin, command.Env = stdin, []string{"HOME=" + s.dir, "WEIR_DATA_DIR=" + filepath.Join(s.dir, "data")}
	return command
}

func (s *site) run(stdin []byte, args ...string) []byte {
	s.t.Helper()
	output, err := launch.Output(s.command(bytes.NewReader(stdin), args...))
	check(s.t, err)
	return output
}

func (s *site) query(sql string) []string {
	s.t.Helper()
	return strings.Fields(string(s.run(nil, "sql", "-o", "csv", sql)))[1:]
}

func TestTheMainJobOnTheRealFlights(t *testing.T) {
	j, s := realJob(t), startSite(t, 1)
	s.run(bytes.TrimSuffix(j.input, []byte(closingEvent)), "produce", "flights")
	s.run([]byte(closingEvent), "produce", "flights")
	sums := s.query("SELECT origin, SUM(late) FROM delays GROUP BY origin")
	if slices.Sort(sums); !slices.Equal(sums, []string{"EWR,28942", "JFK,22650", "LGA,19182"}) {
		t.Errorf("the sums are %v", sums)
	}
	if count := s.query("SELECT COUNT(*) FROM delays"); count[0] != "1098" {
		t.Errorf("there are %s rows", count[0])
	}
}

func TestKillsChangeNoFigure(t *testing.T) {
	const kills = 20
	eachCase(t, func(t *testing.T, j *job, shards int, random *rand.Rand) {
		s, w := startSite(t, shards), witness{t: t, job: j}
		input, feed := io.Pipe()
		produced := make(chan error, 1)
		go func() {
			_, err := launch.Output(s.command(input, "produce", "flights"))
			input.CloseWithError(fmt.Errorf("produce ended early: %w", err))
			produced <- err
		}()
		for piece := range slices.Chunk(j.input, len(j.input)/kills+1) {
			_, err := feed.Write(piece)
			check(t, err)
			s.killWithin(random, 30*time.Millisecond)
			if random.IntN(3) == 0 {
				s.killWhileStarting(random)
			}
			s.start()
			if random.IntN(2) == 0 {
				w.see(s.query(delaysQuery))
			}
		}
		check(t, feed.Close())
		check(t, <-produced)
		s.server.Kill()
		s.start()
		s.seeTheEnd(&w)
		check(t, s.server.Stop())
		s.start()
		s.seeTheEnd(&w)
	})
}

// killWithin kills the server at a seeded moment. The pause is the fault's schedule; nothing depends on its length.
func (s *site) killWithin(random *rand.Rand, span time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(span))))
	s.server.Kill()
}

func (s *site) killWhileStarting(random *rand.Rand) {
	serve := s.command(nil, "serve", "--http", "127.0.0.1:0", "--pulsar", "")
	check(s.t, serve.Start())
	time.Sleep(time.Duration(random.Int64N(int64(s.server.StartTime))))
	check(s.t, serve.Process.Kill())
	_ = serve.Wait() // reports the kill
}

func (s *site) seeTheEnd(w *witness) {
	s.t.Helper()
	rows := s.query(delaysQuery)
	var letters []byte
	if bytes.Contains(s.run(nil, "get", "topics"), []byte(lettersTopic)) {
		letters = s.run(nil, "consume", lettersTopic, "--from", "earliest")
	}
	w.seeTheEnd(rows, s.run(nil, "consume", "flights", "--from", "earliest"), letters)
}
