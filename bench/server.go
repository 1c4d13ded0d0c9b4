package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"weir/bench/launch"
	"weir/bench/traffic"
	"weir/internal/sample"
)

// server runs the workloads that have no peer.
func (r *run) server(ctx context.Context) (err error) {
	if r.wants("visible") {
		err = r.withWeir(ctx, func(weir *launch.Weir) error {
			return r.profiled(ctx, weir, "visible", func() error { return r.visible(ctx, weir) })
		})
	}
	if err == nil && r.wants("start") && r.uses(weirSystem) {
		err = r.start(ctx)
	}
	return err
}

const visibleRate = 10_000

// visible measures each event from its sending until the end of the first query that counts it.
// All the rounds' time is one run, and every event of it counts.
func (r *run) visible(ctx context.Context, weir *launch.Weir) error {
	if err := weir.Apply(ctx, flightsTopic("live")+manifest("Table", "live", "{from: {topic: live}, time: time_hour}")); err != nil {
		return err
	}
	events := max(1, int(visibleRate*r.roundTime.Seconds())) * r.rounds
	sent, seen := make([]time.Time, events), make([]time.Time, events)
	sides, ctx := errgroup.WithContext(ctx)
	sides.Go(func() error { return sendFlights(ctx, weir.PulsarAddress, "live", sent) })
	sides.Go(func() error { return watchTable(ctx, weir, "live", seen) })
	if err := sides.Wait(); err != nil {
		return err
	}
	delays := make([]time.Duration, events)
	for i := range delays {
		delays[i] = seen[i].Sub(sent[i])
	}
	r.report.add(weirSystem, measure{workload: "visible", name: "p99, produce to SQL", unit: "ms", under: 20}, percentile(delays, 0.99))
	r.report.add(weirSystem, measure{workload: "visible", name: "p50, produce to SQL", unit: "ms"}, percentile(delays, 0.5))
	return nil
}

// sendFlights sends an event for each element of sent through the Go client, and notes when.
func sendFlights(ctx context.Context, address, topic string, sent []time.Time) error {
	client, err := traffic.Connect(address)
	if err != nil {
		return err
	}
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, BatchingMaxPublishDelay: time.Millisecond})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	flights, start := sample.NewFlights(1), time.Now()
	for i := 0; i < len(sent) && ctx.Err() == nil; i++ {
		traffic.Pace(start, int64(i), visibleRate)
		sent[i] = time.Now()
		event := &pulsar.ProducerMessage{Payload: flights.AppendJSON(nil, sent[i])}
		producer.SendAsync(ctx, event, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err != nil {
				fail(err)
			}
		})
	}
	if err := producer.FlushWithCtx(ctx); err != nil {
		fail(err)
	}
	return context.Cause(ctx)
}

// watchTable queries until the table has a row for each element of seen, and notes when each was first counted.
func watchTable(ctx context.Context, weir *launch.Weir, table string, seen []time.Time) error {
	var rows int
	var failure error
	// The condition makes each query read the rows, not only their number.
	sql := "SELECT COUNT(*) FROM " + table + " WHERE distance > 0"
	err := weir.Await(ctx, time.Millisecond, func() error {
		before := rows
		if rows, failure = count(ctx, weir.Query, sql); failure == nil && (rows < before || rows > len(seen)) {
			failure = fmt.Errorf("the table went from %d rows to %d, of %d sent", before, rows, len(seen))
		}
		if failure != nil {
			return nil //nolint:nilerr // Ends the wait.
		}
		for i, now := before, time.Now(); i < rows; i++ {
			seen[i] = now
		}
		if rows < len(seen) {
			return fmt.Errorf("the table has %d rows of %d", rows, len(seen))
		}
		return nil
	})
	return cmp.Or(err, failure)
}

// The targets for starting and idling.
const (
	startMilliseconds = 200
	idleMegabytes     = 30
)

// start measures starts on empty directories, then on one that holds a round of bulk traffic. The slowest counts.
func (r *run) start(ctx context.Context) error {
	var times []time.Duration
	for round := range r.rounds {
		err := r.withWeir(ctx, func(weir *launch.Weir) error {
			if times = append(times, weir.StartTime); round > 0 {
				return nil
			}
			return r.reportIdle(weir, measure{workload: "start", name: "idle memory", unit: "MB", under: idleMegabytes})
		})
		if err != nil {
			return err
		}
	}
	r.reportStart("to ready, empty", startMilliseconds, times)
	return r.inScratch(func(dir string) error { return r.restarts(ctx, dir) })
}

func (r *run) restarts(ctx context.Context, dir string) error {
	weir, err := launch.StartWeir(ctx, r.binary, dir)
	if err != nil {
		return err
	}
	defer func() { weir.Kill() }()
	if err := drive(ctx, weir.PulsarAddress, bulk.name, bulk.shape, r.limit(bulk)); err != nil {
		return err
	}
	var times []time.Duration
	// The first start follows a kill, with the journal as the load left it.
	weir.Kill()
	for round := range 1 + r.rounds {
		if round > 0 {
			if err := weir.Stop(); err != nil {
				return err
			}
		}
		next, err := launch.StartWeir(ctx, r.binary, dir)
		if err != nil {
			return err
		}
		weir, times = next, append(times, next.StartTime)
	}
	with := "with " + formatFigure(bulk.bytes*r.scale/1e9, "GB")
	r.reportStart("to ready, "+with, startMilliseconds, times[1:])
	r.reportStart("to ready, "+with+", after SIGKILL", 0, times[:1])
	return r.reportIdle(weir, measure{workload: "start", name: "idle memory, " + with, unit: "MB"})
}

func (r *run) reportStart(name string, target float64, times []time.Duration) {
	r.report.add(weirSystem, measure{workload: "start", name: name, unit: "ms", under: target}, milliseconds(slices.Max(times)))
}

// reportIdle reports resident memory after a round's time of doing nothing.
func (r *run) reportIdle(weir *launch.Weir, m measure) error {
	time.Sleep(r.roundTime)
	usage, err := weir.Usage()
	if err == nil {
		r.report.add(weirSystem, m, megabytes(usage.Resident))
	}
	return err
}
