// Package client is the Go client of Weir's HTTP API. Its errors have the fault.Kind that the server gave them, and
// a server that cannot be reached is fault.Unavailable.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// DefaultRetryFor is how long Produce and Load go on trying, unless they are told otherwise.
const DefaultRetryFor = time.Minute

// Config says how to reach a server.
type Config struct {
	// URL is asked before each request, so that a client can follow a server that restarts on another port.
	URL   func() string
	Token string
	// ProveFirst says that Token is a data directory's admin token, and that it may cross a connection only once the
	// server at the other end has proved that it has the token already.
	ProveFirst bool
	// RootCAs replaces the system's authorities for an https URL.
	RootCAs *x509.CertPool
	// RetryFor bounds the time that Produce and Load spend on a server that is unavailable.
	RetryFor time.Duration
	// OnRetry, if set, hears of the first failure of each such outage.
	OnRetry func(error)
}

// Client is safe for concurrent use.
type Client struct {
	config    Config
	transport *http.Transport
}

// New returns a client of the server at a URL. With no token it is anonymous.
func New(serverURL, token string) *Client {
	return Open(Config{URL: func() string { return serverURL }, Token: token})
}

// Open returns a client, which connects at its first request.
func Open(config Config) *Client {
	const bufferSize, idleConnections = 64 << 10, 64
	config.RetryFor = cmp.Or(config.RetryFor, DefaultRetryFor)
	c := &Client{config: config}
	c.transport = &http.Transport{
		DialContext:         c.dial,
		TLSClientConfig:     &tls.Config{RootCAs: config.RootCAs},
		DisableCompression:  true,
		MaxIdleConnsPerHost: idleConnections,
		ReadBufferSize:      bufferSize,
		WriteBufferSize:     bufferSize,
	}
	return c
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// request is one call of the API.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
}

func resourcePath(kind spec.Kind, name spec.Name) string {
	return api.Prefix + api.Collection(kind) + "/" + url.PathEscape(name.Local)
}

// inNamespace starts a query string. The zero Namespace leaves the choice to the server.
func inNamespace(namespace spec.Namespace) url.Values {
	if namespace == (spec.Namespace{}) {
		return url.Values{}
	}
	return url.Values{"namespace": {namespace.String()}}
}

func contentType(mediaType string) http.Header { return http.Header{"Content-Type": {mediaType}} }

func jsonRequest(path string, query url.Values, body any) (request, error) {
	encoded, err := json.Marshal(body)
	return request{http.MethodPost, api.Prefix + path, query, contentType("application/json"), bytes.NewReader(encoded)}, err
}

func (c *Client) roundTrip(ctx context.Context, r request) (*http.Response, error) {
	base := strings.TrimSuffix(c.config.URL(), "/")
	outgoing, err := http.NewRequestWithContext(ctx, r.method, base+r.path, r.body)
	if err != nil {
		return nil, fault.Invalid.Errorf("%q is not the URL of a server: %w", base, err)
	}
	outgoing.URL.RawQuery = r.query.Encode()
	if r.header != nil {
		outgoing.Header = r.header
	}
	if c.config.Token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	response, err := c.transport.RoundTrip(outgoing)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fault.Invalid.Errorf("%s: %w; if its authority is a private one, set WEIR_CA", base, err)
	}
	if err != nil {
		return nil, broken(ctx, "cannot reach the server at "+base, err)
	}
	return response, nil
}

// send returns the body of a successful answer.
func (c *Client) send(ctx context.Context, r request) (io.ReadCloser, error) {
	response, err := c.roundTrip(ctx, r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return answer{ctx, response.Body}, nil
	}
	defer response.Body.Close()
	problem := new(api.Problem)
	if err := json.NewDecoder(answer{ctx, response.Body}).Decode(problem); errors.Is(err, fault.Unavailable) {
		return nil, err
	}
	if problem.Kind != "" {
		return nil, problem
	}
	kind := fault.Invalid
	if response.StatusCode >= http.StatusBadGateway { // a proxy whose server is away
		kind = fault.Unavailable
	}
	return nil, kind.Errorf("%s answered %q, and not as Weir does; check the address", c.config.URL(), response.Status)
}

// call decodes the JSON of a successful answer into result, unless that is nil.
func (c *Client) call(ctx context.Context, r request, result any) error {
	body, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil || result == nil {
		return err
	}
	return unmarshalAnswer(text, result)
}

func unmarshalAnswer(text []byte, result any) error {
	if err := json.Unmarshal(text, result); err != nil {
		return fmt.Errorf("the server's answer is not one of Weir's: %w", err)
	}
	return nil
}

// answer is a response's body whose errors have a kind.
type answer struct {
	ctx context.Context
	io.ReadCloser
}

func (a answer) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a reader ends with io.EOF itself
		err = broken(a.ctx, "the connection to the server broke before its answer was complete", err)
	}
	return n, err
}

func broken(ctx context.Context, what string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.Unavailable.Errorf("%s: %w", what, err)
}

// retry repeats an attempt that is safe to repeat for as long as the server is unavailable, up to RetryFor.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	var backoff fault.Backoff
	var since time.Time
	for {
		err := attempt()
		switch {
		case fault.KindOf(err) != fault.Unavailable:
			return err
		case since.IsZero():
			since = time.Now()
			if c.config.OnRetry != nil {
				c.config.OnRetry(err)
			}
		case time.Since(since) >= c.config.RetryFor:
			return fmt.Errorf("gave up after trying for %s: %w", spec.Duration(c.config.RetryFor), err)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}
