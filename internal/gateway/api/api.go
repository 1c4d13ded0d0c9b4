package api

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/access"
	"weir/internal/broker"
	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/pipeline"
	"weir/internal/spec"
	"weir/internal/table"
)

// Config is the services that the API translates for.
type Config struct {
	Guard     *access.Guard
	Catalog   *catalog.Catalog
	Broker    *broker.Broker
	Tables    *table.Service
	Pipelines *pipeline.Service
	// Stopping ends when the server begins to stop, and with it every request that is only waiting for events.
	Stopping context.Context
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// gateway serves the operations.
type gateway struct {
	Config
	huma     huma.API
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// Register adds the API's routes to a mux.
func Register(mux *http.ServeMux, config Config) {
	g := &gateway{
		Config: config,
		huma:   humago.New(mux, humaConfig()),
		requests: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "weir_api_requests_total", Help: "Requests answered, by operation and HTTP status.",
		}, []string{"operation", "status"}),
		seconds: promauto.With(config.Metrics).NewHistogramVec(prometheus.HistogramOpts{
			Name: "weir_api_request_seconds", Help: "Time from a request to the end of its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}, []string{"operation"}),
	}
	g.huma.UseMiddleware(g.measure, g.authenticate)
	g.addResourceRoutes()
	g.addProduceRoute()
	g.addConsumeRoute()
	g.addLoadRoute()
	g.addSQLRoute()
	route(g, huma.Operation{
		OperationID: "get-openapi", Method: http.MethodGet, Path: "/openapi.json", Summary: "Get this description",
	}, rule{access.Inspect, spec.KindTopic}, func(*call, *struct{}) (*body[any], error) {
		return &body[any]{g.huma.OpenAPI()}, nil
	})
}

// humaConfig leaves out huma's own pages, which no rule would cover and which load scripts from elsewhere.
func humaConfig() huma.Config {
	config := huma.DefaultConfig("Weir", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}, {}}
	return config
}

// rule is what a caller must be allowed to do to the resource in the path, or with none, to the namespace.
type rule struct {
	action access.Action
	kind   spec.Kind
}

// eachResource is the rule of an operation that learns its resources from the body, and must authorize each.
var eachResource = rule{}

// call is a request that has passed its rule.
type call struct {
	*gateway
	ctx      context.Context
	request  *http.Request
	identity access.Identity
	// name is the resource in the path. If there is none, it is the namespace with an empty local name.
	name spec.Name
}

type callKey struct{}

// InNamespace is the parameter of every operation on resources.
type InNamespace struct {
	Namespace spec.Namespace `query:"namespace" doc:"TENANT/NAMESPACE; public/default if left out"`
}

// OnResource is the parameters of an operation on one resource.
type OnResource struct {
	InNamespace
	Name string `path:"name"`
}

// body is an answer in JSON.
type body[T any] struct{ Body T }

// route is the one way to add an operation, so that none is without a rule.
func route[In, Out any](g *gateway, op huma.Operation, rule rule, handle func(*call, *In) (*Out, error)) {
	op.Path = Prefix + op.Path
	huma.Register(g.huma, op, func(ctx context.Context, in *In) (out *Out, err error) {
		c, _ := ctx.Value(callKey{}).(*call)
		if c.name, err = nameOf(c.request); err == nil && rule != eachResource {
			err = c.authorize(rule.action, rule.kind, c.name)
		}
		if err == nil {
			out, err = handle(c, in)
		}
		if err != nil {
			return nil, c.problem(err)
		}
		return out, nil
	})
}

func nameOf(r *http.Request) (spec.Name, error) {
	namespace, err := spec.ParseNamespace(cmp.Or(r.URL.Query().Get("namespace"), spec.DefaultNamespace.String()))
	if err != nil || r.PathValue("name") == "" {
		return namespace.Name(""), err
	}
	return spec.ParseName(r.PathValue("name"), namespace)
}

func (c *call) authorize(action access.Action, kind spec.Kind, name spec.Name) error {
	return c.Guard.Authorize(c.identity, action, kind, name)
}

// problem is problemOf, and logs what the operator should know of.
func (c *call) problem(err error) *Problem {
	problem := problemOf(err)
	if problem.Status == http.StatusInternalServerError {
		c.Logger.Error("a request failed", "method", c.request.Method, "path", c.request.URL.Path, "error", err)
	}
	return problem
}

func (g *gateway) authenticate(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	identity, err := g.Guard.AuthenticateHTTP(r)
	if err != nil {
		WriteProblem(w, err)
		return
	}
	if request := ctx.Operation().RequestBody; request != nil && len(request.Content) == 1 && request.Content[jsonType] != nil {
		r.Header.Set("Content-Type", jsonType) // curl -d calls every body a form
	}
	next(huma.WithValue(ctx, callKey{}, &call{gateway: g, ctx: r.Context(), request: r, identity: identity}))
}

func (g *gateway) measure(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	recorder, operation, start := &statusRecorder{ResponseWriter: w, status: http.StatusOK}, ctx.Operation(), time.Now()
	defer func() {
		g.requests.WithLabelValues(operation.OperationID, strconv.Itoa(recorder.status)).Inc()
		g.seconds.WithLabelValues(operation.OperationID).Observe(time.Since(start).Seconds())
	}()
	next(humago.NewContext(operation, r, recorder))
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	if status == http.StatusUnauthorized {
		r.Header().Set("WWW-Authenticate", "Bearer")
	}
	r.ResponseWriter.WriteHeader(status)
}

const jsonType = "application/json"

// WriteProblem answers a request with an error.
func WriteProblem(w http.ResponseWriter, err error) {
	problem := problemOf(err)
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(problem.Status)
	_ = huma.DefaultJSONFormat.Marshal(w, problem) // fails only if the caller has gone
}

// appendJSON is for the API's own types, which always encode.
func appendJSON(dst []byte, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return append(dst, text...)
}

// schemaOf describes a type that an operation writes by hand.
func schemaOf[T any](g *gateway) *huma.MediaType {
	return &huma.MediaType{Schema: g.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}
}

// rawContent describes a body that is bytes of any of some media types.
func rawContent(mediaTypes ...string) map[string]*huma.MediaType {
	content := map[string]*huma.MediaType{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = &huma.MediaType{}
	}
	return content
}

// notFound names what is missing, and the nearest of the resources of some kinds in its namespace.
func (c *call) notFound(what string, name spec.Name, kinds ...spec.Kind) error {
	var known []string
	for _, kind := range kinds {
		if !c.Guard.May(c.identity, access.Inspect, kind, name.Namespace.Name("")) {
			continue
		}
		resources, _ := c.Catalog.List(c.ctx, kind, name.Namespace) // without them there is only no suggestion
		for _, resource := range resources {
			known = append(known, resource.Name.Local)
		}
	}
	hint := cmp.Or(fault.Suggest(name.Local, known), "; `weir get "+kinds[0].Lower()+"s` lists those there are")
	return fault.NotFound.Errorf("there is no %s %q in %s%s", what, name.Local, name.Namespace, hint)
}
