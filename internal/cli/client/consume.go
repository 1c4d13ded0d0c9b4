package client

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// ConsumeOptions are the choices of Consume. With none, it reads all that the topic holds and stops.
type ConsumeOptions struct {
	// Latest starts after the last message, and waits for more.
	Latest bool
	// Count, if not zero, stops after this many messages, and waits until there are as many.
	Count uint64
	// Wait first lets the pipelines that write the topic catch up.
	Wait bool
	// Idle, if set, is called before Consume waits for the network: the time to flush.
	Idle func() error
}

// Consume hands yield the payload of each message, which is valid until it returns.
func (c *Client) Consume(ctx context.Context, topic spec.Name, options ConsumeOptions, yield func(payload []byte) error) error {
	query := inNamespace(topic.Namespace)
	query.Set("count", strconv.FormatUint(options.Count, 10))
	query.Set("wait", strconv.FormatBool(options.Wait))
	if options.Latest {
		query.Set("from", "latest")
	}
	path := resourcePath(spec.KindTopic, topic) + "/messages"
	body, err := c.send(ctx, request{http.MethodGet, path, query, http.Header{"Accept": {api.FramesType}}, nil})
	if err != nil {
		return err
	}
	defer body.Close()
	return api.ReadFrames(idleReader{body, options.Idle}, yield)
}

type idleReader struct {
	io.Reader
	idle func() error
}

func (r idleReader) Read(p []byte) (int, error) {
	if r.idle != nil {
		if err := r.idle(); err != nil {
			return 0, err
		}
	}
	return r.Reader.Read(p)
}
