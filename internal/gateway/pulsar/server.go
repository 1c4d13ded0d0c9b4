// Package pulsar serves Pulsar's binary protocol, by translating it into calls on the broker.
//
// A connection has two goroutines. One reads: it handles commands in order, and what one read of the socket brings
// is published as one record. The other writes: each time it wakes it gathers the receipts, replies and deliveries
// that are due into as few writes as it can. It pulls deliveries only as fast as the client takes them.
package pulsar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/fault"
)

// Config is what a Server needs. Broker and Guard are required.
type Config struct {
	Broker  *broker.Broker
	Guard   *access.Guard
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// KeepAlive is how long a client may be silent before it is pinged, and then before it is dropped. Default 30 s.
	KeepAlive time.Duration
}

// Server accepts Pulsar's clients.
type Server struct {
	broker    *broker.Broker
	guard     *access.Guard
	logger    *slog.Logger
	keepAlive time.Duration

	connections prometheus.Gauge
	violations  prometheus.Counter

	stopping context.Context // ends when Close is called
	stop     context.CancelFunc
	requests context.Context // ends a little later
	abandon  context.CancelFunc

	mu      sync.Mutex // orders stopping with adding to running
	running sync.WaitGroup
}

// New returns a server that is not yet listening.
func New(config Config) *Server {
	metrics := promauto.With(config.Metrics)
	s := &Server{
		broker: config.Broker, guard: config.Guard,
		logger:    cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		keepAlive: cmp.Or(config.KeepAlive, 30*time.Second),
		connections: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "weir_pulsar_connections", Help: "Open connections of Pulsar's protocol."}),
		violations: metrics.NewCounter(prometheus.CounterOpts{
			Name: "weir_pulsar_refused_connections_total", Help: "Connections closed for a bad frame or bad credentials."}),
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.requests, s.abandon = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until Close, when it closes the listener and returns nil.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	defer context.AfterFunc(s.stopping, func() { _ = listener.Close() })()
	if !s.enter() {
		return nil
	}
	defer s.running.Done()
	var backoff fault.Backoff
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			backoff = fault.Backoff{}
			s.running.Go(func() { s.serveConnection(socket) })
		case s.stopping.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as running out of file descriptors
			s.logger.Warn("cannot accept a Pulsar connection", "error", err)
			_ = backoff.Wait(s.stopping)
		}
	}
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// Close stops the server. Each connection first takes the acknowledgements that its client has already sent,
// and sends the receipts that are due.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	defer time.AfterFunc(2*closingGrace, s.abandon).Stop()
	s.running.Wait()
	s.abandon()
	return nil
}
