// Package servertest starts a whole server for a test.
package servertest

import (
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/access"
	"weir/internal/cli/client"
	"weir/internal/server"
	"weir/internal/store"
	"weir/internal/store/local"
)

// DataDir is where Start keeps the data.
const DataDir = "data"

// Config describes a server with small files, on ports that the system picks.
func Config(fs store.FS, shards int) server.Config {
	return server.Config{
		FS: fs, DataDir: DataDir, HTTP: "127.0.0.1:0", Pulsar: "127.0.0.1:0", Shards: shards,
		OpenStores: local.Opener(local.SmallOptions()),
	}
}

// Start returns the server of Config, and a client that has its admin token. Both are closed at the end of the test.
func Start(t testing.TB, fs store.FS, shards int) (*server.Server, *client.Client) {
	t.Helper()
	s, err := server.Start(t.Context(), Config(fs, shards))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() }) // it fails, rightly, if the test has cut the power
	c := client.New("http://"+s.HTTPAddr(), AdminToken(t, fs))
	t.Cleanup(c.Close)
	return s, c
}

// AdminToken reads the token of a server that Start has started.
func AdminToken(t testing.TB, fs store.FS) string {
	t.Helper()
	token, err := store.ReadFile(fs, filepath.Join(DataDir, access.TokenFile))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(token))
}
