package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"weir/bench/flights"
)

// writeParts writes files side by side and syncs them, so that no timed run pays for their writing back.
func writeParts(dir, extension string, parts int, write func(w io.Writer, part int) error) ([]string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	paths := make([]string, parts)
	var writers errgroup.Group
	for part := range paths {
		paths[part] = filepath.Join(dir, fmt.Sprintf("flights-%d.%s", part, extension))
		writers.Go(func() error {
			file, err := os.Create(paths[part])
			if err != nil {
				return err
			}
			return errors.Join(write(file, part), file.Sync(), file.Close())
		})
	}
	return paths, writers.Wait()
}

// flightsTopic is the manifest of a topic with all the columns of a flight.
func flightsTopic(name string) string {
	var columns []string
	for _, column := range flights.Columns {
		columns = append(columns, column.Name+": "+column.Type)
	}
	return manifest("Topic", name, "{columns: {"+strings.Join(columns, ", ")+"}}")
}

func manifest(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: weir.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, spec)
}
