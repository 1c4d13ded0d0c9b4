package catalog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
)

// Config sets up a Catalog.
type Config struct {
	KV      store.KV
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Ref names a resource.
type Ref struct {
	Kind spec.Kind
	Name spec.Name
}

func refOf(resource *spec.Resource) Ref { return Ref{Kind: resource.Kind, Name: resource.Name} }

// ResourceError blames one resource of a request. Its Err may hold a *spec.FieldError.
type ResourceError struct {
	Kind spec.Kind
	Name spec.Name
	Err  error
}

func (e *ResourceError) Error() string {
	return fmt.Sprintf("%s %s: %v", e.Kind.Lower(), e.Name, e.Err)
}
func (e *ResourceError) Unwrap() error { return e.Err }

func (r Ref) blame(err error) error { return &ResourceError{Kind: r.Kind, Name: r.Name, Err: err} }

// Catalog is the declared resources. It is a View, and safe for concurrent use once started.
type Catalog struct {
	mirror      *mirror
	logger      *slog.Logger
	kinds       []spec.Kind // in order of registration
	controllers map[spec.Kind]Controller

	turn    chan struct{}  // held while calling controllers, and for the whole of a request
	pending map[Ref]bool   // what needs reconciling or removing; guarded by turn
	removed map[Ref]uint64 // tombstones, by revision, of which only the key is left; guarded by turn
	failing sync.Map       // Ref to error
	retries prometheus.Counter

	lifetime   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open reads what is stored. Nothing is reconciled until Start.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	c := &Catalog{
		logger:      cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		controllers: map[spec.Kind]Controller{},
		turn:        make(chan struct{}, 1),
		pending:     map[Ref]bool{},
		removed:     map[Ref]uint64{},
		retries: promauto.With(config.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "weir_catalog_reconcile_failures_total",
			Help: "Attempts to carry out or remove a resource that failed and will be repeated.",
		}),
	}
	c.lifetime, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.mirror = newMirror(config.KV)
	c.background.Go(func() { c.mirror.follow(c.lifetime, c.logger) })
	if err := c.mirror.load(ctx); err != nil {
		_ = c.Close() // it cannot fail
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	return c, nil
}

// Register names the controller of a kind, before Start. A kind may depend on those registered before it.
func (c *Catalog) Register(kind spec.Kind, controller Controller) {
	c.kinds = append(c.kinds, kind)
	c.controllers[kind] = controller
}

// Start reconciles what is stored, and from then on whatever changes. It fails only if ctx ends:
// a resource that cannot be reconciled is retried in the background, and says so in its Status.
func (c *Catalog) Start(ctx context.Context) error {
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()
	c.reconcile(ctx, everywhere)
	c.background.Go(c.keepReconciled)
	return ctx.Err()
}

// Close stops reconciling, and waits for a request that is under way. Close the controllers afterwards.
func (c *Catalog) Close() error {
	c.stop()
	c.background.Wait()
	c.turn <- struct{}{}
	<-c.turn
	return nil
}

var errClosed = fault.Unavailable.Errorf("the server is stopping")

func (c *Catalog) takeTurn(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.lifetime.Err() != nil {
		<-c.turn
		return errClosed
	}
	return nil
}

func (c *Catalog) endTurn() {
	if len(c.pending) > 0 {
		c.mirror.signal()
	}
	<-c.turn
}

// Find implements View.
func (c *Catalog) Find(kind spec.Kind, name spec.Name) *spec.Resource {
	return c.mirror.get(Ref{Kind: kind, Name: name}).live()
}

// All implements View.
func (c *Catalog) All(kind spec.Kind) []*spec.Resource {
	return sortByName(c.mirror.resources(kind, everywhere))
}

func everywhere(spec.Namespace) bool { return true }

func only(namespace spec.Namespace) func(spec.Namespace) bool {
	return func(other spec.Namespace) bool { return other == namespace }
}

func compareNames(a, b spec.Name) int {
	return cmp.Or(cmp.Compare(a.Namespace.Tenant, b.Namespace.Tenant), cmp.Compare(a.Namespace.Project, b.Namespace.Project), cmp.Compare(a.Local, b.Local))
}

func sortByName(resources []*spec.Resource) []*spec.Resource {
	slices.SortFunc(resources, func(a, b *spec.Resource) int { return compareNames(a.Name, b.Name) })
	return resources
}

// Get returns a resource, declared or not, or fault.NotFound.
func (c *Catalog) Get(ctx context.Context, kind spec.Kind, name spec.Name) (*spec.Resource, error) {
	ref := Ref{Kind: kind, Name: name}
	resource, err := c.lookUp(ctx, ref)
	if resource != nil || err != nil {
		return resource, err
	}
	return nil, fault.NotFound.Errorf("%s %s does not exist%s", kind.Lower(), name, c.suggest(ctx, ref))
}

func (c *Catalog) lookUp(ctx context.Context, ref Ref) (*spec.Resource, error) {
	if resource := c.Find(ref.Kind, ref.Name); resource != nil {
		return resource, nil
	}
	if undeclared, ok := c.controllers[ref.Kind].(Undeclared); ok {
		return undeclared.FindUndeclared(ctx, ref.Name)
	}
	return nil, nil
}

func (c *Catalog) suggest(ctx context.Context, ref Ref) string {
	neighbours, _ := c.List(ctx, ref.Kind, ref.Name.Namespace) // on failure there is just no suggestion
	names := make([]string, len(neighbours))
	for i, resource := range neighbours {
		names[i] = resource.Name.Local
	}
	return fault.Suggest(ref.Name.Local, names)
}

// List returns a namespace's resources of a kind, declared or not, sorted by name.
func (c *Catalog) List(ctx context.Context, kind spec.Kind, namespace spec.Namespace) ([]*spec.Resource, error) {
	resources := c.mirror.resources(kind, only(namespace))
	if undeclared, ok := c.controllers[kind].(Undeclared); ok {
		others, err := undeclared.ListUndeclared(ctx, namespace)
		if err != nil {
			return nil, err
		}
		resources = append(resources, others...)
	}
	slices.SortStableFunc(resources, func(a, b *spec.Resource) int { return compareNames(a.Name, b.Name) })
	return slices.CompactFunc(resources, func(a, b *spec.Resource) bool { return a.Name == b.Name }), nil
}

// Failing is the status of a resource that is stored but that its controller has so far failed to carry out.
type Failing struct {
	Phase string `json:"phase"`
	Error string `json:"error"`
}

// Status reports on a resource: what its controller says, or a Failing.
func (c *Catalog) Status(ctx context.Context, resource *spec.Resource) (any, error) {
	if err := c.failure(refOf(resource)); err != nil {
		return Failing{Phase: "Failing", Error: err.Error()}, nil //nolint:nilerr // the failure is the status
	}
	controller, err := c.controller(resource.Kind)
	if err != nil {
		return nil, err
	}
	return controller.Status(ctx, resource)
}

func (c *Catalog) controller(kind spec.Kind) (Controller, error) {
	if controller := c.controllers[kind]; controller != nil {
		return controller, nil
	}
	return nil, fault.Invalid.Errorf("this server has no resources of the kind %q", kind)
}
