// Package store declares the three seams that make one machine and a cluster the same program
// (journal, key-value and blob), and the file system that all local disk access goes through.
package store

import (
	"context"
	"io"
)

// Stores is one driver for each seam.
type Stores interface {
	// Journal opens the journal of a shard, creating it if need be.
	Journal(ctx context.Context, shard string) (Journal, error)
	KV() KV
	Blobs() Blobs
	io.Closer
}
