// Package store declares the three seams that make one machine and a cluster the same program
// (journal, key-value and blob), and the file system that all local disk access goes through.
package store

import (
	"context"
	"io"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
)

// Stores is one driver for each seam.
type Stores interface {
	// Journal opens the journal of a shard, creating it if need be.
	Journal(ctx context.Context, shard string) (Journal, error)
	KV() KV
	Blobs() Blobs
	io.Closer
}

// Opener opens the drivers that a server keeps its data with. The logger and the metrics may be nil.
type Opener func(fs FS, dir string, logger *slog.Logger, metrics prometheus.Registerer) (Stores, error)
