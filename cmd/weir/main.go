// Weir is the server and its command line. This file chooses the drivers.
package main

import (
	"os"

	"weir/internal/cli"
	"weir/internal/store/local"
)

func main() { os.Exit(cli.Main(local.Opener(local.Options{}))) }
