package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/fault"
	"weir/internal/spec"
)

func (a *app) applyCommand() *cobra.Command {
	var paths []string
	var deleteData bool
	command := &cobra.Command{
		Use:   "apply -f FILE|DIR",
		Short: "Create or change topics, pipelines and tables from manifests",
		Long: `Create or change topics, pipelines and tables from manifests in YAML or JSON.
A directory stands for its .yaml, .yml and .json files. If any manifest is bad, nothing changes.`,
		Example: "  weir apply -f examples/flights/",
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if len(paths) == 0 {
				return errUsage(command)
			}
			return a.apply(command.Context(), paths, deleteData)
		},
	}
	manifestFlags(command, &paths, &deleteData)
	refuseFlags(command, "image")
	return command
}

func manifestFlags(command *cobra.Command, paths *[]string, deleteData *bool) {
	command.Flags().StringArrayVarP(paths, "file", "f", nil, "manifests: a `FILE`, a directory, or - for standard input; may be repeated")
	command.Flags().BoolVar(deleteData, "delete-data", false, "go ahead even if stored data is discarded")
}

func (a *app) apply(ctx context.Context, paths []string, deleteData bool) error {
	namespace, err := a.askedNamespace()
	if err != nil {
		return err
	}
	files, _, err := readManifests(paths, namespace)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	applied, err := c.Apply(ctx, client.ApplyOptions{Namespace: namespace, DeleteData: deleteData}, files...)
	for _, resource := range applied {
		fmt.Fprintln(a.out, resource.Kind.Lower(), resource.Name, resource.Outcome)
	}
	return err
}

// readManifests parses the files here as well, so that a mistake is found with no server and no wait.
func readManifests(paths []string, namespace spec.Namespace) ([]spec.File, []spec.Manifest, error) {
	var files []spec.File
	for _, path := range paths {
		inside, err := manifestPaths(path)
		if err != nil {
			return nil, nil, err
		}
		for _, path := range inside {
			file, err := readYAML(path)
			if err != nil {
				return nil, nil, err
			}
			files = append(files, file)
		}
	}
	manifests, err := spec.ParseManifests(files, namespace)
	return files, manifests, err
}

func manifestPaths(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
		if isManifest && !entry.IsDir() && !strings.HasPrefix(name, ".") {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if len(paths) == 0 {
		return nil, fault.Invalid.Errorf("%s has no .yaml, .yml or .json file; directories inside it are not read", path)
	}
	return paths, nil
}

// readYAML reads no more of a file than it takes to see that it is too large.
func readYAML(path string) (spec.File, error) {
	name, input, err := openInput(path)
	if err != nil {
		return spec.File{}, err
	}
	defer input.Close()
	text, err := io.ReadAll(io.LimitReader(input, spec.MaxManifestBytes+1))
	return spec.File{Name: name, Text: text}, err
}
