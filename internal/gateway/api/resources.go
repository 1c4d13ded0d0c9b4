package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/access"
	"weir/internal/catalog"
	"weir/internal/spec"
)

// Consent is the parameter of an operation that can discard data.
type Consent struct {
	DeleteData bool `query:"deleteData" doc:"Go ahead even if stored data is discarded"`
}

type applyInput struct {
	InNamespace
	Consent
}

type deleteInput struct {
	InNamespace
	Consent
	Body DeleteRequest
}

type deleteOneInput struct {
	OnResource
	Consent
}

func (g *gateway) addResourceRoutes() {
	route(g, huma.Operation{
		OperationID: "apply", Method: http.MethodPost, Path: "/apply", Summary: "Create or change resources: all of them or none",
		RequestBody: &huma.RequestBody{
			Description: "Manifests in YAML or JSON, or files of them", Content: rawContent("application/yaml", multipartType),
		},
	}, eachResource, (*call).apply)
	route(g, huma.Operation{
		OperationID: "delete", Method: http.MethodPost, Path: "/delete", Summary: "Delete resources: all of them or none",
	}, eachResource, (*call).deleteAll)
	for _, kind := range spec.Kinds() {
		g.addKindRoutes(kind)
	}
}

func (g *gateway) addKindRoutes(kind spec.Kind) {
	noun, one := kind.Lower(), Collection(kind)+"/{name}"
	route(g, huma.Operation{
		OperationID: "list-" + noun + "s", Method: http.MethodGet, Path: Collection(kind), Summary: "List the " + noun + "s of a namespace",
	}, rule{access.Inspect, kind}, func(c *call, _ *InNamespace) (*body[ResourceList], error) { return c.list(kind) })
	route(g, huma.Operation{
		OperationID: "get-" + noun, Method: http.MethodGet, Path: one, Summary: "Get a " + noun + " and its status",
	}, rule{access.Inspect, kind}, func(c *call, _ *OnResource) (*body[Resource], error) { return c.get(kind) })
	route(g, huma.Operation{
		OperationID: "delete-" + noun, Method: http.MethodDelete, Path: one, Summary: "Delete a " + noun,
	}, rule{access.Delete, kind}, func(c *call, in *deleteOneInput) (*struct{}, error) {
		return nil, c.Catalog.Delete(c.ctx, []catalog.Ref{{Kind: kind, Name: c.name}}, in.DeleteData)
	})
}

func (c *call) apply(in *applyInput) (*body[ApplyResult], error) {
	manifests, err := c.readManifests(in.Namespace)
	if err != nil {
		return nil, err
	}
	resources := make([]*spec.Resource, len(manifests))
	for i, manifest := range manifests {
		resources[i] = manifest.Resource
		// This comes first because the catalog's checks tell of what exists.
		if err := c.authorize(access.Inspect, manifest.Resource.Kind, manifest.Resource.Name); err != nil {
			return nil, err
		}
	}
	applied, err := c.Catalog.ApplyIf(c.ctx, resources, in.DeleteData, func(change catalog.Applied) error {
		return c.authorizeChange(change, in.DeleteData)
	})
	if err != nil {
		return nil, locate(err, manifests)
	}
	var result ApplyResult
	for _, item := range applied {
		ref := Ref{Kind: item.Resource.Kind, Name: item.Resource.Name.String()}
		result.Resources = append(result.Resources, Applied{Ref: ref, Outcome: string(item.Outcome)})
	}
	return &body[ApplyResult]{result}, nil
}

func (c *call) readManifests(namespace spec.Namespace) ([]spec.Manifest, error) {
	const limit = 2 * spec.MaxManifestBytes // with room for the headers of many parts
	c.request.Body = http.MaxBytesReader(nil, c.request.Body, limit)
	var files []spec.File
	for file, err := range filesOf(c.request, "manifest") {
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(file.Body)
		if err != nil {
			return nil, err
		}
		files = append(files, spec.File{Name: file.Name, Text: text})
	}
	return spec.ParseManifests(files, namespace)
}

func (c *call) authorizeChange(change catalog.Applied, deleteData bool) error {
	kind, name := change.Resource.Kind, change.Resource.Name
	switch change.Outcome {
	case catalog.Unchanged:
		return nil
	case catalog.Created:
		return c.authorize(access.Create, kind, name)
	}
	if err := c.authorize(access.Alter, kind, name); err != nil || !deleteData {
		return err
	}
	return c.authorize(access.Delete, kind, name)
}

// locate gives a refusal the file and line of the manifest that it blames, if that is one of these.
func locate(err error, manifests []spec.Manifest) error {
	if refusal, ok := errors.AsType[*catalog.ResourceError](err); ok {
		for _, manifest := range manifests {
			if manifest.Resource.Kind == refusal.Kind && manifest.Resource.Name == refusal.Name {
				return manifest.Locate(err)
			}
		}
	}
	return err
}

func (c *call) deleteAll(in *deleteInput) (*struct{}, error) {
	refs := make([]catalog.Ref, len(in.Body.Resources))
	for i, ref := range in.Body.Resources {
		name, err := spec.ParseName(ref.Name, c.name.Namespace)
		if err == nil {
			err = c.authorize(access.Delete, ref.Kind, name)
		}
		if err != nil {
			return nil, err
		}
		refs[i] = catalog.Ref{Kind: ref.Kind, Name: name}
	}
	return nil, c.Catalog.Delete(c.ctx, refs, in.DeleteData)
}

func (c *call) list(kind spec.Kind) (*body[ResourceList], error) {
	resources, err := c.Catalog.List(c.ctx, kind, c.name.Namespace)
	if err != nil {
		return nil, err
	}
	list := ResourceList{Resources: []Resource{}}
	for _, resource := range resources {
		described, err := c.withStatus(resource)
		if err != nil {
			return nil, err
		}
		list.Resources = append(list.Resources, described)
	}
	return &body[ResourceList]{list}, nil
}

func (c *call) get(kind spec.Kind) (*body[Resource], error) {
	resource, err := c.Catalog.Get(c.ctx, kind, c.name)
	if err != nil {
		return nil, err
	}
	described, err := c.withStatus(resource)
	return &body[Resource]{described}, err
}

// withStatus reports a status that cannot be had as the status, so that one broken resource hides no other.
func (c *call) withStatus(resource *spec.Resource) (Resource, error) {
	status, err := c.Catalog.Status(c.ctx, resource)
	if err != nil {
		status = map[string]string{"error": err.Error()}
	}
	statusJSON, err := json.Marshal(status)
	return Resource{
		APIVersion: spec.APIVersion, Kind: resource.Kind, Metadata: resource.Metadata(),
		Spec: appendJSON(nil, resource.Spec), Status: statusJSON,
	}, err
}
