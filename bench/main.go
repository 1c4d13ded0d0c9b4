// Command bench runs the same workloads on Weir and on its peers, checks their results, and prints the ratios.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"weir/bench/flights"
)

// The systems that can be run.
const (
	weirSystem   = "weir"
	relaySystem  = "relay"
	pulsarSystem = "pulsar"
	flinkSystem  = "flink"
	pinotSystem  = "pinot"
	duckDBSystem = "duckdb"
)

var allSystems = []string{weirSystem, relaySystem, pulsarSystem, flinkSystem, pinotSystem, duckDBSystem}

// A group is workloads that share their servers and data.
type group struct {
	name      string
	workloads []string
	peers     []string
	run       func(*run, context.Context) error
}

var groups = []group{
	{"broker", []string{"small", "queue", "latency", "bulk", "many-topics", "go-client"}, []string{pulsarSystem}, (*run).broker},
	{"pipeline", []string{"filter", "window"}, []string{flinkSystem}, (*run).pipeline},
	{"table", []string{"scan"}, []string{pinotSystem, duckDBSystem}, (*run).table},
	{"server", []string{"visible", "start"}, nil, (*run).server},
}

// run is one invocation: what was asked for and what has been measured.
type run struct {
	workloads  []string
	systems    []string
	scale      float64
	rounds     int
	roundTime  time.Duration
	binary     string
	flightFile string
	profileDir string
	dir        string

	flights func() (*flights.Set, error) // read once, when first needed
	report  report
}

func main() {
	log.SetFlags(log.Ltime)
	r, err := parseArguments()
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		if os.Getenv(isolatedVariable) == "" {
			err = r.prepareAndIsolate(ctx)
		} else {
			err = r.measure(ctx)
		}
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseArguments() (*run, error) {
	r := &run{}
	only := flag.String("only", strings.Join(allSystems, ","), "the `systems` to run; --only weir needs no peer")
	flag.Float64Var(&r.scale, "scale", 1, "the share of the full data to use")
	flag.IntVar(&r.rounds, "rounds", 3, "timed rounds, of which the best counts")
	flag.DurationVar(&r.roundTime, "time", 3*time.Second, "the length of a round that is not of a fixed size")
	flag.StringVar(&r.binary, "weir", "", "an existing weir `binary` (default: build one)")
	flag.StringVar(&r.flightFile, "flights", "", "a `file` of a year's flights as JSON lines, gzipped or not (default: generate them)")
	flag.StringVar(&r.profileDir, "profile", "", "a `directory` for CPU profiles of Weir's timed rounds")
	flag.StringVar(&r.dir, "dir", "", "a `directory` on the disk to test, for temporary data (default: the user's cache)")
	flag.Usage = usage
	flag.Parse()

	if r.scale <= 0 || r.rounds < 1 || r.roundTime <= 0 {
		return nil, errors.New("--scale, --rounds and --time must be above zero")
	}
	r.systems = strings.Split(*only, ",")
	for _, system := range r.systems {
		if !slices.Contains(allSystems, system) {
			return nil, fmt.Errorf("--only takes some of %s, not %q", strings.Join(allSystems, ","), system)
		}
	}
	r.flights = sync.OnceValues(func() (*flights.Set, error) { return flights.Open(r.flightFile, r.scale) })
	var err error
	r.workloads, err = selectWorkloads(flag.Args())
	return r, err
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [workload or group...]")
	for _, g := range groups {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", g.name+":", strings.Join(g.workloads, " "))
	}
	flag.PrintDefaults()
}

// selectWorkloads expands groups. No names means everything.
func selectWorkloads(names []string) ([]string, error) {
	var selected, known []string
	for _, g := range groups {
		known = append(append(known, g.name), g.workloads...)
		for _, workload := range g.workloads {
			if len(names) == 0 || slices.Contains(names, g.name) || slices.Contains(names, workload) {
				selected = append(selected, workload)
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s (flags go first)", name, strings.Join(known, ", "))
		}
	}
	return selected, nil
}

func (r *run) wants(workload string) bool { return slices.Contains(r.workloads, workload) }
func (r *run) uses(system string) bool    { return slices.Contains(r.systems, system) }

// measure runs each group, going on after one fails, and prints the report.
func (r *run) measure(ctx context.Context) error {
	if err := r.enterIsolation(ctx); err != nil {
		return err
	}
	var failures []error
	for _, g := range groups {
		if !slices.ContainsFunc(g.workloads, r.wants) {
			continue
		}
		if err := g.run(r, ctx); err != nil {
			log.Printf("%s failed: %v", g.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", g.name, err))
		}
	}
	fmt.Printf("%s\n\n", r.conditions())
	r.report.print(os.Stdout)
	return errors.Join(failures...)
}
