package main

import (
	"context"
	"os"
	"time"

	"weir/bench/launch"
)

// costs is what a broker and the generator have used so far.
type costs struct {
	server, generator launch.Usage
	journaled, sealed float64 // bytes, for Weir
}

func startCosts(ctx context.Context, server brokerServer) (costs, error) {
	if server.process == nil {
		return costs{}, nil
	}
	if err := server.process.ResetPeak(); err != nil {
		return costs{}, err
	}
	return readCosts(ctx, server)
}

func readCosts(ctx context.Context, server brokerServer) (c costs, err error) {
	if c.server, err = server.process.Usage(); err != nil {
		return c, err
	}
	if c.generator, err = launch.UsageOf(os.Getpid()); err != nil || server.weir == nil {
		return c, err
	}
	if c.journaled, err = server.weir.Metric(ctx, "weir_log_journal_bytes_total"); err != nil {
		return c, err
	}
	c.sealed, err = server.weir.Metric(ctx, "weir_log_sealed_bytes_total")
	return c, err
}

// reportCosts reports what all the rounds together used.
func (r *run) reportCosts(ctx context.Context, server brokerServer, w brokerWorkload, before costs, messages int64) error {
	after, err := readCosts(ctx, server)
	if err != nil {
		return err
	}
	each := func(cpu time.Duration) float64 { return cpu.Seconds() * 1e6 / float64(messages) }
	add := func(name, unit, peer string, figure float64) {
		r.report.add(server.system, measure{workload: w.name, name: name, unit: unit, peer: peer}, figure)
	}
	add("server's CPU a message", "µs", pulsarSystem, each(after.server.CPU-before.server.CPU))
	add("generator's CPU a message", "µs", "", each(after.generator.CPU-before.generator.CPU))
	add("peak memory", "MB", pulsarSystem, megabytes(after.server.PeakResident))
	if w.bytes > 0 && server.weir != nil {
		add("bytes sealed during the rounds, of those journaled", "%", "", 100*(after.sealed-before.sealed)/(after.journaled-before.journaled))
	}
	return nil
}
