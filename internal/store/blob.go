package store

import (
	"context"
	"io"
)

// Blobs holds immutable objects under slash-separated names. A name is written at most once.
type Blobs interface {
	// Put stores what write produces. The blob appears whole and durable, or not at all.
	Put(ctx context.Context, name string, need Need, write func(io.Writer) error) error
	// ReadAt fills p from an offset. A missing blob is fault.NotFound and a short one fault.Damaged.
	ReadAt(ctx context.Context, name string, p []byte, offset int64) error
	// ReadOnce is ReadAt for data that streams past, which a driver should not cache for long.
	ReadOnce(ctx context.Context, name string, p []byte, offset int64) error
	// Delete removes a blob. A missing one is no error.
	Delete(ctx context.Context, name string) error
	// List returns the names that start with prefix, sorted. It may be stale.
	List(ctx context.Context, prefix string) ([]string, error)
	// Locate says where a blob is kept, for error messages.
	Locate(name string) string
}
