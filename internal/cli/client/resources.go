package client

import (
	"bytes"
	"context"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"

	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// ApplyOptions are the choices of Apply.
type ApplyOptions struct {
	// Namespace, if set, is where all the resources go.
	Namespace spec.Namespace
	// DeleteData allows a change that discards stored data.
	DeleteData bool
}

// Apply creates or changes the resources that the files declare: all of them, or none.
func (c *Client) Apply(ctx context.Context, options ApplyOptions, files ...spec.File) ([]api.Applied, error) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, file := range files {
		if err := writePart(form, file.Name, bytes.NewReader(file.Text)); err != nil {
			return nil, err
		}
	}
	if err := form.Close(); err != nil {
		return nil, err
	}
	query := inNamespace(options.Namespace)
	query.Set("deleteData", strconv.FormatBool(options.DeleteData))
	var result api.ApplyResult
	err := c.call(ctx, request{http.MethodPost, api.Prefix + "/apply", query, contentType(form.FormDataContentType()), &body}, &result)
	return result.Resources, err
}

// Get returns a resource with its status.
func (c *Client) Get(ctx context.Context, kind spec.Kind, name spec.Name) (api.Resource, error) {
	var resource api.Resource
	err := c.call(ctx, request{method: http.MethodGet, path: resourcePath(kind, name), query: inNamespace(name.Namespace)}, &resource)
	return resource, err
}

// List returns the resources of a kind in a namespace, each with its status.
func (c *Client) List(ctx context.Context, kind spec.Kind, namespace spec.Namespace) ([]api.Resource, error) {
	var list api.ResourceList
	err := c.call(ctx, request{method: http.MethodGet, path: api.Prefix + api.Collection(kind), query: inNamespace(namespace)}, &list)
	return list.Resources, err
}

// Delete deletes all the resources, or none. deleteData allows it to discard stored data.
func (c *Client) Delete(ctx context.Context, refs []api.Ref, deleteData bool) error {
	r, err := jsonRequest("/delete", url.Values{"deleteData": {strconv.FormatBool(deleteData)}}, api.DeleteRequest{Resources: refs})
	if err != nil {
		return err
	}
	return c.call(ctx, r, nil)
}
