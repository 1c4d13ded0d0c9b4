// Package server wires the services together, and owns their listeners and the order in which they start and stop.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/gateway/api"
	"weir/internal/gateway/pulsar"
	"weir/internal/log"
	"weir/internal/pipeline"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/table"
)

// Config says where a server keeps its data and where it listens.
type Config struct {
	FS         store.FS
	DataDir    string
	OpenStores store.Opener
	// HTTP and Pulsar are loopback addresses, separated by commas. None turns the protocol off.
	HTTP, Pulsar string
	// AnyPortIfBusy takes a free port in place of one that is in use.
	AnyPortIfBusy bool
	// Shards is fixed at the first start. Zero accepts what is stored, or makes one.
	Shards int
	// StopGrace is how long requests that are under way may go on once the server is stopping. Zero means 2 seconds.
	StopGrace time.Duration
	// Pprof serves /debug/pprof/ to the admin.
	Pprof   bool
	Version string
	Logger  *slog.Logger
}

// Server is a running Weir.
type Server struct {
	config       Config
	metrics      *prometheus.Registry
	stores       store.Stores
	shards       *log.Shards
	services     api.Config
	http, pulsar []net.Listener
	closers      []func() error // in the order of opening
}

// Start returns a server that is ready. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{config: config, metrics: newRegistry(config.Version)}
	// The directory is locked before the ports are taken: a second server with the same flags should be told that.
	for _, step := range []func(context.Context) error{s.checkAddresses, s.openStorage, s.listen, s.openServices, s.serve} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) openStorage(context.Context) error {
	c := s.config
	stores, err := c.OpenStores(c.FS, c.DataDir, c.Logger, s.metrics)
	if err != nil {
		return err
	}
	s.onClose(stores.Close)
	s.stores = stores
	s.services.Guard, err = access.Open(access.Config{FS: c.FS, Dir: c.DataDir, Logger: c.Logger, Metrics: s.metrics})
	return err
}

func (s *Server) openServices(ctx context.Context) (err error) {
	c, services := s.config, &s.services
	services.Logger, services.Metrics = c.Logger, s.metrics
	if s.shards, err = log.Open(ctx, log.Config{Stores: s.stores, Shards: c.Shards, Logger: c.Logger, Metrics: s.metrics}); err != nil {
		return err
	}
	s.onClose(s.shards.Close)
	if services.Broker, err = broker.Open(ctx, broker.Config{Shards: s.shards, Logger: c.Logger, Metrics: s.metrics}); err != nil {
		return err
	}
	s.onClose(services.Broker.Close)
	if services.Catalog, err = catalog.Open(ctx, catalog.Config{KV: s.stores.KV(), Logger: c.Logger, Metrics: s.metrics}); err != nil {
		return err
	}
	services.Tables, err = table.Open(ctx, table.Config{
		Shards: s.shards, Broker: services.Broker, Catalog: services.Catalog,
		FS: c.FS, ScratchDir: filepath.Join(c.DataDir, "scratch"), Logger: c.Logger, Metrics: s.metrics,
	})
	if err != nil {
		return errors.Join(err, services.Catalog.Close())
	}
	s.onClose(services.Tables.Close)
	services.Pipelines = pipeline.Open(pipeline.Config{Shards: s.shards, Broker: services.Broker, Logger: c.Logger, Metrics: s.metrics})
	s.onClose(func() error { services.Pipelines.Close(); return nil })
	s.onClose(services.Catalog.Close) // it stops before its controllers do

	services.Catalog.Register(spec.KindTopic, services.Broker)
	services.Catalog.Register(spec.KindTable, services.Tables)
	services.Catalog.Register(spec.KindPipeline, services.Pipelines)
	return services.Catalog.Start(ctx)
}

func (s *Server) serve(context.Context) error {
	gateway := pulsar.New(pulsar.Config{Broker: s.services.Broker, Guard: s.services.Guard, Logger: s.config.Logger, Metrics: s.metrics})
	s.accept("pulsar", s.pulsar, gateway.Serve, gateway.Close)
	web, err := s.newWeb()
	if err != nil {
		return err
	}
	s.accept("http", s.http, web.server.Serve, web.close)
	return nil
}

// HTTPAddr is the first address of the HTTP API, or "" if it is off.
func (s *Server) HTTPAddr() string { return firstAddress(s.http) }

// PulsarAddr is the first address of the Pulsar protocol, or "" if it is off.
func (s *Server) PulsarAddr() string { return firstAddress(s.pulsar) }

// Close stops the server from the listeners down, and frees the data directory. A second call does nothing.
func (s *Server) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.closers = nil
	return err
}
