package server

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"weir/internal/access"
	"weir/internal/spec"
)

func newRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "weir_build_info", Help: "Always 1; the label is the version.", ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	registry.MustRegister(build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// metricsFor serves the metrics, without the series of resources that the caller may not inspect.
func (s *Server) metricsFor(identity access.Identity) http.Handler {
	hidden := func(label *dto.LabelPair) bool { return !s.maySee(identity, label) }
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := s.metrics.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool { return slices.ContainsFunc(series.Label, hidden) })
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
	}), promhttp.HandlerOpts{DisableCompression: true})
}

// maySee knows a resource by a label that is named for its kind, such as pipeline="public/default/delays".
func (s *Server) maySee(identity access.Identity, label *dto.LabelPair) bool {
	for _, kind := range spec.Kinds() {
		if label.GetName() == kind.Lower() {
			name, _ := spec.ParseName(label.GetValue(), spec.Namespace{}) // what is no whole name is for the admin alone
			return s.services.Guard.May(identity, access.Inspect, kind, name)
		}
	}
	return true
}
