// Weir is the server and its command line. This file chooses the drivers.
package main

import (
	"os"

	"weir/internal/cli"
	"weir/internal/store"
	"weir/internal/store/local"
)

func main() { os.Exit(cli.Main(openStores)) }

func openStores(fs store.FS, dir string) (store.Stores, error) {
	return local.Open(fs, dir, local.Options{})
}
