// Package brokertest opens brokers for tests.
package brokertest

import (
	"testing"

	"weir/internal/broker"
	"weir/internal/log/logtest"
	"weir/internal/store"
)

// Open starts a broker on new shards in a file system, and closes both when the test ends.
func Open(t testing.TB, fs store.FS, shards int) *broker.Broker {
	t.Helper()
	b, err := broker.Open(t.Context(), broker.Config{Shards: logtest.Open(t, fs, shards)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() }) // it fails if the test has cut the power
	return b
}
