package log

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	records, failures, stalls, recoveries, seals           prometheus.Counter
	journalBytes, sealedBytes, mergedBytes, compactedBytes prometheus.Counter
	syncSeconds                                            prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: "weir_log_" + name + "_total", Help: help})
	}
	return &metrics{
		records:        counter("records", "Records committed."),
		failures:       counter("failed_records", "Records refused, or of unknown outcome."),
		stalls:         counter("stalls", "Times that a writer waited for back pressure."),
		recoveries:     counter("recoveries", "Times that a shard fenced and replayed after a failed write."),
		seals:          counter("seals", "Generations sealed and checkpointed."),
		journalBytes:   counter("journal_bytes", "Bytes of records committed."),
		sealedBytes:    counter("sealed_bytes", "Bytes of segments written by sealing."),
		mergedBytes:    counter("merged_bytes", "Bytes of segments written by merging."),
		compactedBytes: counter("compacted_bytes", "Bytes of state runs written by compaction."),
		syncSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_log_sync_seconds", Help: "Time to write and sync one group of records.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 2.5, 12),
		}),
	}
}
