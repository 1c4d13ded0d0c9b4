package cli

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"weir/internal/cli/client"
	"weir/internal/cli/discover"
	"weir/internal/cli/render"
	"weir/internal/gateway/api"
	"weir/internal/sample"
	"weir/internal/spec"
)

//go:embed demo.yaml
var demoManifests []byte

const (
	demoInterval = time.Millisecond // between flights
	demoHistory  = 5 * time.Second  // sent at once, so that there are closed windows from the start
	demoQuery    = `SELECT origin, SUM(late) AS late, MAX(worst) AS worst_delay, MAX(window_start) AS latest_window
FROM delays GROUP BY origin ORDER BY origin`
	demoIntroduction = `Weir is running on a temporary directory, which goes when you press Ctrl-C.

  HTTP API  %s%s/openapi.json
  Pulsar    %s

A thousand generated flights a second go into the topic "flights". The pipeline "delays"
counts the late ones in one-second windows, and the table "delays" keeps its results.

Try these in another terminal (if another server is running, first: export WEIR_DATA_DIR=%s)

  %[5]s describe pipeline delays
  %[5]s consume delays --from latest
  %[5]s sql "SELECT carrier, AVG(dep_delay) AS delay FROM flights GROUP BY carrier ORDER BY delay DESC"

%s

`
)

func (a *app) demoCommand() *cobra.Command {
	var duration time.Duration
	command := &cobra.Command{
		Use:     "demo",
		Short:   "Run a throwaway server with live sample data",
		Long:    "Run a server on a temporary directory, stream generated flights through a windowed pipeline into a table, and show a live query.",
		Example: "  weir demo",
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			// A closed terminal or pipe must not leave the directory behind either.
			ctx, stop := untilSignal(command.Context(), syscall.SIGHUP)
			defer stop()
			signal.Ignore(syscall.SIGPIPE)
			return a.demo(ctx, duration)
		},
	}
	command.Flags().DurationVar(&duration, "duration", 0, "stop after this long (default: at Ctrl-C)")
	return command
}

func (a *app) demo(ctx context.Context, duration time.Duration) (err error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	config := a.serverConfig(settings{DataDir: dir, HTTP: []string{a.defaultHTTP}, Pulsar: []string{a.defaultPulsar}, LogLevel: slog.LevelWarn})
	config.AnyPortIfBusy = true
	return runServer(ctx, config, func(address discover.Address) error {
		fmt.Fprintf(a.out, demoIntroduction, address.HTTP, api.Prefix, address.Pulsar, dir, invocation(), demoQuery)
		err := a.runDemo(ctx, dir, duration)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // a signal is how a demo ends
		}
		return err
	})
}

// invocation is how the user can run this program again.
func invocation() string {
	if strings.Contains(os.Args[0], "/go-build") {
		return "go run ./cmd/weir"
	}
	return os.Args[0]
}

func (a *app) runDemo(ctx context.Context, dir string, duration time.Duration) error {
	c, err := discover.Search{DataDir: dir}.Connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Apply(ctx, client.ApplyOptions{}, spec.File{Name: "demo.yaml", Text: demoManifests}); err != nil {
		return err
	}
	flights := &demoFlights{source: sample.NewFlights(1), next: time.Now().Add(-demoHistory)}
	topic := spec.DefaultNamespace.Name("flights")
	if _, err := c.Produce(ctx, topic, flights.untilNow); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := c.Produce(ctx, topic, flights.forever)
		return err
	})
	group.Go(func() error { return a.showDemo(ctx, c, duration) })
	if err := group.Wait(); !errors.Is(err, errDemoOver) {
		return err
	}
	return nil
}

var errDemoOver = errors.New("the demo is over")

// demoFlights dates each flight with the moment at which it is due.
type demoFlights struct {
	source *sample.Flights
	next   time.Time
	record []byte
}

func (f *demoFlights) untilNow(yield func([]byte) error) error {
	for now := time.Now(); f.next.Before(now); f.next = f.next.Add(demoInterval) {
		f.record = f.source.AppendJSON(f.record[:0], f.next)
		if err := yield(f.record); err != nil {
			return err
		}
	}
	return nil
}

func (f *demoFlights) forever(yield func([]byte) error) error {
	const pause = 50 * time.Millisecond
	for ; ; time.Sleep(pause) {
		if err := f.untilNow(yield); err != nil {
			return err
		}
	}
}

// showDemo prints the query's result every second: over the last one on a terminal, and else below it.
func (a *app) showDemo(ctx context.Context, c *client.Client, duration time.Duration) error {
	var over <-chan time.Time
	if duration > 0 {
		over = time.After(duration)
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for between := ""; ; {
		var result bytes.Buffer
		if err := demoResult(ctx, c, &result); err != nil {
			return err
		}
		fmt.Fprint(a.out, between, &result)
		if err := a.out.Flush(); err != nil {
			return err
		}
		if between = "\n"; isTerminal(os.Stdout) {
			between = fmt.Sprintf("\x1b[%dA\x1b[J", bytes.Count(result.Bytes(), []byte("\n"))) // up, and erase
		}
		select {
		case <-tick.C:
		case <-over:
			return errDemoOver
		case <-ctx.Done():
			return errDemoOver
		}
	}
}

func demoResult(ctx context.Context, c *client.Client, out *bytes.Buffer) error {
	rows, err := c.SQL(ctx, spec.DefaultNamespace, api.Query{SQL: demoQuery, Wait: true})
	if err != nil {
		return err
	}
	defer rows.Close()
	return render.Table(out, rows.Columns, rows)
}
