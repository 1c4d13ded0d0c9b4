package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"weir/bench/flights"
	"weir/bench/launch"
)

type pipelineWorkload struct {
	name     string
	results  func(*flights.Set) flights.Results
	weirStep string
	// Flink's query, and the columns of its sink.
	flinkQuery, flinkColumns string
}

var pipelineWorkloads = []pipelineWorkload{
	{
		name: "filter", results: (*flights.Set).Filtered,
		weirStep:     `{sql: "SELECT carrier, flight, distance * 1.609 AS km FROM input WHERE dep_delay > 15"}`,
		flinkQuery:   "SELECT carrier, flight, distance * 1.609E0 FROM flights WHERE dep_delay > 15",
		flinkColumns: "carrier STRING, flight INT, km DOUBLE",
	},
	{
		name: "window", results: (*flights.Set).Windowed,
		weirStep: `{sql: "SELECT origin, window_start, COUNT(*) AS late FROM input WHERE dep_delay > 15 GROUP BY origin",
    groupBy: {window: {fixed: {length: 24h}}}}`,
		flinkQuery: `SELECT origin, window_start, COUNT(*) FROM TUMBLE(TABLE flights, DESCRIPTOR(time_hour), INTERVAL '1' DAY)
			WHERE dep_delay > 15 GROUP BY origin, window_start, window_end`,
		flinkColumns: "origin STRING, window_start TIMESTAMP_LTZ(3), late BIGINT",
	},
}

const weirPipeline = `
  watermark: {maxDelay: 24h}
  vertices:
  - {name: in, source: {topic: {name: flights, eventTime: time_hour}}}
  - {name: step, udf: %s}
  - {name: out, sink: {topic: {name: %s}}}
  edges: [{from: in, to: step}, {from: step, to: out}]`

// lastEvent closes Weir's remaining windows, as the end of its files does for Flink.
const lastEvent = `{"origin":"JFK","dep_delay":0,"time_hour":"2020-01-01T00:00:00Z"}`

// Flink is told only of the columns that the queries use.
const (
	flinkFiles  = `WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')`
	flinkSource = `CREATE TABLE flights (dep_delay INT, carrier STRING, flight INT, origin STRING, distance INT,
		time_hour TIMESTAMP_LTZ(3), WATERMARK FOR time_hour AS time_hour - INTERVAL '1' DAY) ` + flinkFiles
)

func (r *run) pipeline(ctx context.Context) error {
	set, err := r.flights()
	if err != nil {
		return err
	}
	workloads := slices.DeleteFunc(slices.Clone(pipelineWorkloads), func(w pipelineWorkload) bool { return !r.wants(w.name) })
	err = r.withWeir(ctx, func(weir *launch.Weir) error { return r.pipelinesOnWeir(ctx, weir, set, workloads) })
	if err == nil && r.uses(flinkSystem) {
		err = r.inScratch(func(dir string) error { return r.pipelinesOnFlink(ctx, dir, set, workloads) })
	}
	return err
}

func (r *run) reportPipeline(system, workload string, set *flights.Set, times []time.Duration) {
	m := measure{workload: workload, name: "events a second", higherIsBetter: true, peer: flinkSystem, times: 3}
	r.report.add(system, m, float64(set.Rows)/slices.Min(times).Seconds())
}

func (r *run) pipelinesOnWeir(ctx context.Context, weir *launch.Weir, set *flights.Set, workloads []pipelineWorkload) error {
	if err := fillTopic(ctx, weir, set); err != nil {
		return err
	}
	for _, w := range workloads {
		want, times := w.results(set), make([]time.Duration, r.rounds)
		if err := weir.ResetPeak(); err != nil {
			return err
		}
		err := r.profiled(ctx, weir, w.name, func() (err error) {
			for i := 0; i < r.rounds && err == nil; i++ {
				times[i], err = timePipeline(ctx, weir, fmt.Sprint(w.name, "-", i), w.weirStep, want.Count)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s on weir: %w", w.name, err)
		}
		usage, err := weir.Usage()
		if err != nil {
			return err
		}
		if err := checkTopic(ctx, weir, w.name+"-0", want); err != nil {
			return fmt.Errorf("%s on weir: %w", w.name, err)
		}
		r.reportPipeline(weirSystem, w.name, set, times)
		r.report.add(weirSystem, measure{workload: w.name, name: "peak memory", unit: "MB"}, megabytes(usage.PeakResident))
	}
	return nil
}

// fillTopic writes the flights to a topic of that name with `weir produce`.
func fillTopic(ctx context.Context, weir *launch.Weir, set *flights.Set) error {
	if err := weir.Apply(ctx, flightsTopic("flights")); err != nil {
		return err
	}
	lines, writer := io.Pipe()
	defer lines.Close()
	go func() { writer.CloseWithError(set.WriteJSON(writer, 0, 1)) }()
	produce := weir.Command(ctx, "produce", "flights")
	produce.Stdin = io.MultiReader(lines, strings.NewReader(lastEvent))
	_, err := launch.Output(produce)
	return err
}

// timePipeline times a new pipeline, from `weir apply` until all its results are durable in the topic of its name.
func timePipeline(ctx context.Context, weir *launch.Weir, name, step string, results int) (time.Duration, error) {
	start := time.Now()
	if err := weir.Apply(ctx, manifest("Pipeline", name, fmt.Sprintf(weirPipeline, step, name))); err != nil {
		return 0, err
	}
	var status struct{ Read, Written, Backlog, Undelivered int }
	err := weir.Await(ctx, 10*time.Millisecond, func() error {
		err := weir.Status(ctx, "pipelines/"+name, &status)
		if err == nil && (status.Read == 0 || status.Backlog > 0 || status.Undelivered > 0) {
			err = fmt.Errorf("the pipeline is at %+v", status)
		}
		return err
	})
	if err == nil && status.Written != results {
		err = fmt.Errorf("it wrote %d results in place of %d", status.Written, results)
	}
	return time.Since(start), err
}

func checkTopic(ctx context.Context, weir *launch.Weir, topic string, want flights.Results) error {
	lines, err := launch.Output(weir.Command(ctx, "consume", topic, "--from", "earliest", "--count", fmt.Sprint(want.Count)))
	if err != nil {
		return err
	}
	var got flights.Results
	if err := got.Read(bytes.NewReader(lines)); err != nil {
		return err
	}
	return got.Check(want)
}

// pipelinesOnFlink has each workload's first round write files, to be checked. The others discard their results.
func (r *run) pipelinesOnFlink(ctx context.Context, dir string, set *flights.Set, workloads []pipelineWorkload) error {
	// Flink takes files in any order, so each reader gets just one: every n-th flight, oldest first.
	readers, input := runtime.NumCPU(), filepath.Join(dir, "input")
	_, err := writeParts(input, "jsonl", readers, func(w io.Writer, part int) error { return set.WriteJSON(w, part, readers) })
	if err != nil {
		return err
	}
	statements := []string{fmt.Sprintf(flinkSource, input)}
	for _, w := range workloads {
		connector := fmt.Sprintf(flinkFiles, filepath.Join(dir, w.name))
		for round := range r.rounds {
			sink := fmt.Sprint(w.name, "_", round)
			statements = append(statements,
				fmt.Sprintf("CREATE TABLE %s (%s) %s", sink, w.flinkColumns, connector), "INSERT INTO "+sink+" "+w.flinkQuery)
			connector = "WITH ('connector' = 'blackhole')"
		}
	}
	times, err := launch.RunFlink(ctx, dir, readers, statements)
	if err != nil {
		return err
	}
	for i, w := range workloads {
		if err := checkFiles(filepath.Join(dir, w.name), w.results(set)); err != nil {
			return fmt.Errorf("%s on flink: %w", w.name, err)
		}
		r.reportPipeline(flinkSystem, w.name, set, times[i*r.rounds:][:r.rounds])
	}
	return nil
}

// checkFiles checks the files that Flink has committed.
func checkFiles(dir string, want flights.Results) error {
	names, err := fs.Glob(os.DirFS(dir), "part-*")
	if err != nil {
		return err
	}
	var got flights.Results
	for _, name := range names {
		lines, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := got.Read(bytes.NewReader(lines)); err != nil {
			return err
		}
	}
	return got.Check(want)
}
