package pipeline

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/spec"
)

type metrics struct {
	read, written, deadLetters, restarts *prometheus.CounterVec
}

type pipelineMetrics struct {
	read, written, deadLetters, restarts prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "weir_pipeline_" + name, Help: help}, []string{"pipeline"})
	}
	return metrics{
		read:        counter("messages_read_total", "Messages read from the source, also those read again after a restart."),
		written:     counter("results_total", "Results committed."),
		deadLetters: counter("dead_letters_total", "Dead letters committed."),
		restarts:    counter("restarts_total", "Times that a pipeline failed and started again from its last commit."),
	}
}

func (m metrics) of(name spec.Name) pipelineMetrics {
	label := name.String()
	return pipelineMetrics{
		m.read.WithLabelValues(label), m.written.WithLabelValues(label), m.deadLetters.WithLabelValues(label), m.restarts.WithLabelValues(label),
	}
}

func (m metrics) forget(name spec.Name) {
	for _, counters := range []*prometheus.CounterVec{m.read, m.written, m.deadLetters, m.restarts} {
		counters.DeleteLabelValues(name.String())
	}
}
