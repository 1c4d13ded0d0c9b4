package catalog_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ctx = context.Background()

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func name(local string) spec.Name { return spec.DefaultNamespace.Name(local) }

func topic(local string, hours int) *spec.Resource {
	return &spec.Resource{Kind: spec.KindTopic, Name: name(local), Spec: &spec.Topic{Retention: new(spec.Duration(hours) * spec.Duration(time.Hour))}}
}

func table(local, from string) *spec.Resource {
	return &spec.Resource{Kind: spec.KindTable, Name: name(local), Spec: &spec.Table{From: &spec.TableSource{Topic: from}}}
}

func refs(resources ...*spec.Resource) (refs []catalog.Ref) {
	for _, resource := range resources {
		refs = append(refs, catalog.Ref{Kind: resource.Kind, Name: resource.Name})
	}
	return refs
}

// services stands in for every controller. A table needs its topic to be declared, and a deletion needs consent.
type services struct {
	mu      sync.Mutex
	running map[string]*spec.Resource
	calls   []string
	failing map[string]error // by call
}

func label(resource *spec.Resource) string { return resource.Kind.Lower() + " " + resource.Name.Local }

func (s *services) Check(_ context.Context, change catalog.Change) error {
	if change.New == nil {
		if !change.DeleteData {
			return fault.Conflict.Errorf("data would go")
		}
		return nil
	}
	if table, ok := change.New.Spec.(*spec.Table); ok && change.After.Find(spec.KindTopic, name(table.From.Topic)) == nil {
		return &spec.FieldError{Path: "spec.from.topic", Err: fault.Invalid.Errorf("no such topic")}
	}
	return nil
}

func (s *services) call(verb string, resource *spec.Resource, effect func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := verb + " " + label(resource)
	s.calls = append(s.calls, call)
	if s.failing[call] == nil {
		effect()
	}
	return s.failing[call]
}

func (s *services) Reconcile(_ context.Context, resource *spec.Resource) error {
	return s.call("reconcile", resource, func() { s.running[label(resource)] = resource })
}

func (s *services) Remove(_ context.Context, resource *spec.Resource) error {
	return s.call("remove", resource, func() { delete(s.running, label(resource)) })
}

func (s *services) Status(context.Context, *spec.Resource) (any, error) { return "fine", nil }

func (s *services) fail(call string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing[call] = err
}

func (s *services) takeCalls() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := strings.Join(s.calls, ", ")
	s.calls = nil
	return calls
}

func (s *services) snapshot() map[string]*spec.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.running)
}

// topics can exist undeclared.
type topics struct{ *services }

func (s topics) FindUndeclared(_ context.Context, name spec.Name) (*spec.Resource, error) {
	if s.snapshot()["topic "+name.Local] == nil {
		return nil, nil
	}
	return &spec.Resource{Kind: spec.KindTopic, Name: name, Spec: &spec.Topic{}}, nil
}

func (s topics) ListUndeclared(ctx context.Context, namespace spec.Namespace) (found []*spec.Resource, _ error) {
	for _, running := range s.snapshot() {
		if running.Kind == spec.KindTopic && running.Name.Namespace == namespace {
			resource, _ := s.FindUndeclared(ctx, running.Name)
			found = append(found, resource)
		}
	}
	return found, nil
}

// server is a catalog over real drivers. Its services outlive restarts, as their data would.
type server struct {
	*catalog.Catalog
	t        failer
	fs       *storetest.MemFS
	stores   store.Stores
	wrap     func(store.Stores) store.KV
	services *services
}

func newServer(t failer, seed uint64) *server {
	return &server{
		t: t, fs: storetest.NewMemFS(seed), wrap: store.Stores.KV,
		services: &services{running: map[string]*spec.Resource{}, failing: map[string]error{}},
	}
}

func startServer(t *testing.T) *server {
	s := newServer(t, 1)
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *server) start() {
	s.t.Helper()
	var err error
	s.stores, err = local.Open(s.fs, "data", local.SmallOptions())
	check(s.t, err)
	s.startCatalog()
}

func (s *server) startCatalog() {
	s.t.Helper()
	var err error
	s.Catalog, err = catalog.Open(ctx, catalog.Config{KV: s.wrap(s.stores)})
	check(s.t, err)
	s.Register(spec.KindTopic, topics{s.services})
	s.Register(spec.KindTable, s.services)
	check(s.t, s.Start(ctx))
}

func (s *server) stop() {
	check(s.t, s.Close())
	_ = s.stores.Close() // the power may be off
}

func (s *server) cutPower() {
	s.t.Helper()
	s.fs = s.fs.PowerCut()
	s.stop()
	s.start()
}

// apply returns the outcomes and versions.
func (s *server) apply(resources ...*spec.Resource) string {
	s.t.Helper()
	results, err := s.Apply(ctx, resources, false)
	check(s.t, err)
	var outcomes []string
	for _, result := range results {
		outcomes = append(outcomes, fmt.Sprint(result.Outcome, " ", result.Resource.Version))
	}
	return strings.Join(outcomes, ", ")
}

// declared returns the resources and their versions.
func (s *server) declared() string {
	var labels []string
	for _, resource := range slices.Concat(s.All(spec.KindTopic), s.All(spec.KindTable)) {
		labels = append(labels, fmt.Sprint(label(resource), " ", resource.Version))
	}
	return strings.Join(labels, ", ")
}

func (s *server) expect(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}
