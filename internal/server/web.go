package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"weir/internal/access"
	"weir/internal/gateway/api"
	"weir/internal/spec"
	"weir/internal/store"
)

const (
	defaultStopGrace = 2 * time.Second
	headerTimeout    = 30 * time.Second
	idleTimeout      = 5 * time.Minute
	maxHeaderBytes   = 64 << 10
)

// web is the one HTTP server that every protocol over HTTP shares.
type web struct {
	server      *http.Server
	stopGrace   time.Duration
	connections sync.WaitGroup
	// endWaits tells the requests that only wait for events to end, and endRequests tells all.
	endWaits, endRequests context.CancelFunc
}

func (s *Server) newWeb() (*web, error) {
	token, err := store.ReadFile(s.config.FS, filepath.Join(s.config.DataDir, access.TokenFile))
	if err != nil {
		return nil, err
	}
	w := &web{stopGrace: cmp.Or(s.config.StopGrace, defaultStopGrace)}
	var requests context.Context
	requests, w.endRequests = context.WithCancel(context.Background())
	s.services.Stopping, w.endWaits = context.WithCancel(requests)

	mux := http.NewServeMux()
	api.Register(mux, s.services)
	s.addOperatorRoutes(mux, strings.TrimSpace(string(token)))
	w.server = &http.Server{
		Handler: mux, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnState:   w.track,
		ErrorLog:    slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	return w, nil
}

func (s *Server) addOperatorRoutes(mux *http.ServeMux, adminToken string) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET "+api.ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		if challenge := r.Header.Get(api.ChallengeHeader); challenge != "" {
			w.Header().Set(api.ProofHeader, api.Proof(adminToken, challenge))
		}
		if s.shards.Ready() != nil { // the reason is in the log: this page is open to all
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", s.guarded(spec.KindTopic, spec.DefaultNamespace.Name(""), s.metricsFor))
	if !s.config.Pprof {
		return
	}
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.Handle("GET /debug/pprof/"+path, s.guarded("", spec.Name{}, func(access.Identity) http.Handler { return handler }))
	}
}

// guarded serves those who may inspect something.
func (s *Server) guarded(kind spec.Kind, name spec.Name, next func(access.Identity) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		identity, err := s.services.Guard.AuthenticateHTTP(r)
		if err == nil {
			err = s.services.Guard.Authorize(identity, access.Inspect, kind, name)
		}
		if err != nil {
			api.WriteProblem(w, err)
			return
		}
		next(identity).ServeHTTP(w, r)
	})
}

// track counts a connection until its handler has returned, which http.Server.Close does not wait for.
func (w *web) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		w.connections.Add(1)
	case http.StateClosed, http.StateHijacked:
		w.connections.Done()
	}
}

func (w *web) close() error {
	w.endWaits()
	ctx, cancel := context.WithTimeout(context.Background(), w.stopGrace)
	defer cancel()
	_ = w.server.Shutdown(ctx) // what outlasts the grace is cut off
	err := w.server.Close()
	w.endRequests()
	w.connections.Wait()
	return err
}
