package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"weir/bench/launch"
	"weir/bench/traffic"
)

type brokerWorkload struct {
	name  string
	shape traffic.Shape
	bytes float64 // of a round, if its size is fixed rather than its length
	times float64 // the target
}

var bulk = brokerWorkload{"bulk", traffic.Shape{Topics: 1, Size: 1024, Batch: 128, InFlight: 64}, 2.5e9, 2}

// The heavy ones come last, so that what they leave to do in the background slows no other.
var brokerWorkloads = []brokerWorkload{
	{"small", traffic.Shape{Topics: 16, Size: 100, InFlight: 2000}, 0, 5},
	{"queue", traffic.Shape{Topics: 1, Size: 100, InFlight: 2000, Shared: true}, 0, 5},
	{"latency", traffic.Shape{Topics: 1, Size: 1024, Batch: 10, InFlight: 1000, Rate: 10_000}, 0, 2},
	bulk,
	{"many-topics", traffic.Shape{Topics: 2000, Size: 1024, Batch: 8, InFlight: 1000}, 0, 0},
}

// brokerServer is a server under test.
type brokerServer struct {
	system  string
	address string
	process *launch.Process // nil for the relay, which runs in this process
	weir    *launch.Weir    // nil for the others
}

func (r *run) broker(ctx context.Context) error {
	err := r.withWeir(ctx, func(weir *launch.Weir) error {
		return r.driveBroker(ctx, brokerServer{weirSystem, weir.PulsarAddress, weir.Process, weir})
	})
	if err == nil && r.uses(relaySystem) {
		err = r.brokerOnRelay(ctx)
	}
	if err == nil && r.uses(pulsarSystem) {
		err = r.inScratch(func(dir string) error { return r.brokerOnPulsar(ctx, dir) })
	}
	return err
}

func (r *run) brokerOnRelay(ctx context.Context) error {
	relay, err := traffic.StartRelay()
	if err != nil {
		return err
	}
	defer relay.Close()
	return r.driveBroker(ctx, brokerServer{system: relaySystem, address: relay.Address()})
}

func (r *run) brokerOnPulsar(ctx context.Context, dir string) error {
	pulsar, err := launch.StartPulsar(ctx, dir)
	if err != nil {
		return err
	}
	defer pulsar.Kill()
	// The JVM takes longer than one workload's warm-up to compile the broker.
	warmUp := traffic.Limit{Time: 4 * r.roundTime, Messages: math.MaxInt32}
	if err := drive(ctx, launch.PulsarAddress, "warm-up", brokerWorkloads[0].shape, warmUp); err != nil {
		return err
	}
	return r.driveBroker(ctx, brokerServer{system: pulsarSystem, address: launch.PulsarAddress, process: pulsar})
}

// drive sends one round that is checked but not timed.
func drive(ctx context.Context, address, prefix string, shape traffic.Shape, limit traffic.Limit) error {
	generator, err := traffic.NewGenerator(ctx, address, prefix, shape)
	if err != nil {
		return err
	}
	defer generator.Close()
	_, err = generator.Round(ctx, limit)
	return err
}

func (r *run) driveBroker(ctx context.Context, server brokerServer) error {
	for _, w := range brokerWorkloads {
		if r.wants(w.name) {
			if err := r.withGenerator(ctx, server, w); err != nil {
				return fmt.Errorf("%s on %s: %w", w.name, server.system, err)
			}
		}
		if r.wants("go-client") && w.times > 0 && server.system != relaySystem {
			if err := r.withGoClient(ctx, server, w); err != nil {
				return fmt.Errorf("%s on %s with the Go client: %w", w.name, server.system, err)
			}
		}
	}
	return nil
}

func (r *run) limit(w brokerWorkload) traffic.Limit {
	if w.bytes > 0 {
		return traffic.Limit{Time: time.Hour, Messages: int64(math.Ceil(w.bytes * r.scale / float64(w.shape.Size)))}
	}
	return traffic.Limit{Time: r.roundTime, Messages: math.MaxInt32}
}

// warmUpLimit is a third of a round.
func (r *run) warmUpLimit(w brokerWorkload) traffic.Limit {
	return traffic.Limit{Time: r.roundTime / 3, Messages: r.limit(w).Messages/3 + 1}
}

func (r *run) withGenerator(ctx context.Context, server brokerServer, w brokerWorkload) error {
	generator, err := traffic.NewGenerator(ctx, server.address, w.name, w.shape)
	if err != nil {
		return err
	}
	defer generator.Close()
	if _, err := generator.Round(ctx, r.warmUpLimit(w)); err != nil {
		return err
	}
	before, err := startCosts(ctx, server)
	if err != nil {
		return err
	}
	results := make([]traffic.Result, r.rounds)
	err = r.profiled(ctx, server.weir, w.name, func() (err error) {
		for i := 0; i < r.rounds && err == nil; i++ {
			results[i], err = generator.Round(ctx, r.limit(w))
		}
		return err
	})
	if err != nil {
		return err
	}
	r.reportSpeed(server.system, w, "", results)
	if server.system == relaySystem {
		return nil
	}
	return r.reportCosts(ctx, server, w, before, total(results).Messages)
}

// withGoClient runs one round, which has no target since the client is the limit.
func (r *run) withGoClient(ctx context.Context, server brokerServer, w brokerWorkload) error {
	client, err := traffic.NewGoClient(ctx, server.address, w.name+"-go", w.shape)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.Round(ctx, r.warmUpLimit(w)); err != nil {
		return err
	}
	result, err := client.Round(ctx, traffic.Limit{Time: r.roundTime, Messages: r.limit(w).Messages})
	if err != nil {
		return err
	}
	w.times = 0
	r.reportSpeed(server.system, w, ", Go client", []traffic.Result{result})
	return nil
}

// reportSpeed reports the best round or, for a workload of a fixed size, the rate sustained over all of them.
func (r *run) reportSpeed(system string, w brokerWorkload, suffix string, results []traffic.Result) {
	each := func(figure func(traffic.Result) float64) (figures []float64) {
		for _, result := range results {
			figures = append(figures, figure(result))
		}
		return figures
	}
	m := measure{workload: w.name, peer: pulsarSystem, times: w.times}
	switch {
	case w.shape.Rate > 0:
		for _, percent := range []float64{50, 99} {
			m.name, m.unit = fmt.Sprintf("p%g, send to delivery%s", percent, suffix), "ms"
			r.report.add(system, m, slices.Min(each(func(r traffic.Result) float64 { return percentile(r.Latencies, percent/100) })))
		}
	case w.bytes > 0:
		m.name, m.unit, m.higherIsBetter = "sustained throughput"+suffix, "MB/s", true
		r.report.add(system, m, total(results).Rate()*megabytes(int64(w.shape.Size)))
	default:
		m.name, m.higherIsBetter = "messages a second"+suffix, true
		r.report.add(system, m, slices.Max(each(traffic.Result.Rate)))
	}
}

func total(results []traffic.Result) (sum traffic.Result) {
	for _, result := range results {
		sum.Messages, sum.Elapsed = sum.Messages+result.Messages, sum.Elapsed+result.Elapsed
	}
	return sum
}
