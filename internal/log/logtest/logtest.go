// Package logtest opens shards for tests, with sizes so small that a little data is sealed, compacted and merged.
package logtest

import (
	"context"
	"time"

	"weir/internal/log"
	"weir/internal/store"
	"weir/internal/store/local"
)

// Config returns the small sizes.
func Config(stores store.Stores, shards int) log.Config {
	return log.Config{
		Stores: stores, Shards: shards,
		SealBytes: 32 << 10, BlockBytes: 2 << 10, CacheBytes: 256 << 10, MergeDelay: 20 * time.Millisecond,
	}
}

// TB is the part of testing.TB that Open needs. A *rapid.T has it too.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Open opens shards on the local drivers, in the directory "data" of fs. It closes both at cleanup,
// and ignores errors then, since a test may have cut the power.
func Open(t TB, fs store.FS, shards int) *log.Shards {
	t.Helper()
	stores, err := local.Open(fs, "data", local.SmallOptions())
	if err != nil {
		t.Fatalf("opening the stores: %v", err)
	}
	t.Cleanup(func() { _ = stores.Close() })
	opened, err := log.Open(context.Background(), Config(stores, shards))
	if err != nil {
		t.Fatalf("opening the shards: %v", err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	return opened
}
