package table

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/table/segment"
)

type metrics struct {
	rowsRead, rowsLoaded, rowsSealed, rowsMerged, failures prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, cache *segment.Cache) *metrics {
	factory := promauto.With(registry)
	named := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: "weir", Subsystem: "table", Name: name, Help: help}
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts(named("cache_bytes", "Bytes in the block cache.")),
		func() float64 { return float64(cache.Stats().Bytes) })
	factory.NewCounterFunc(named("cache_hits_total", "Look-ups that the block cache answered."),
		func() float64 { return float64(cache.Stats().Hits) })
	factory.NewCounterFunc(named("cache_misses_total", "Look-ups that had to read and decompress."),
		func() float64 { return float64(cache.Stats().Misses) })
	return &metrics{
		rowsRead:   factory.NewCounter(named("read_rows_total", "Rows read from topics, again after a restart if unsealed.")),
		rowsLoaded: factory.NewCounter(named("loaded_rows_total", "Rows added by loads.")),
		rowsSealed: factory.NewCounter(named("sealed_rows_total", "Rows from topics sealed into segments.")),
		rowsMerged: factory.NewCounter(named("merged_rows_total", "Rows rewritten by merges.")),
		failures:   factory.NewCounter(named("failures_total", "Failed attempts to read, seal or merge.")),
	}
}
