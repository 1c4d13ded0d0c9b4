package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"weir/internal/gateway/api"
	"weir/internal/spec"
)

func (a *app) deleteCommand() *cobra.Command {
	var paths []string
	var deleteData bool
	command := &cobra.Command{
		Use:   "delete KIND NAME... | -f FILE|DIR",
		Short: "Delete topics, pipelines and tables",
		Long: `Delete resources by name, or all those that some manifests declare. They go together or not at all.
If stored data would be discarded, it says what, and needs --delete-data.`,
		Example: "  weir delete pipeline delays\n  weir delete -f examples/flights/ --delete-data",
		RunE: func(command *cobra.Command, args []string) error {
			find, from := a.refsOfManifests, paths
			if len(paths) == 0 {
				find, from = a.refsOfNames, args
				if err := arguments(2, math.MaxInt)(command, args); err != nil {
					return err
				}
			} else if len(args) > 0 {
				return errUsage(command)
			}
			refs, err := find(from)
			if err != nil {
				return err
			}
			return a.delete(command.Context(), refs, deleteData)
		},
	}
	manifestFlags(command, &paths, &deleteData)
	return command
}

func (a *app) refsOfNames(args []string) (refs []api.Ref, err error) {
	kind, err := spec.ParseKind(args[0])
	if err != nil {
		return nil, err
	}
	for _, text := range args[1:] {
		name, err := a.name(text)
		if err != nil {
			return nil, err
		}
		refs = append(refs, api.Ref{Kind: kind, Name: name.String()})
	}
	return refs, nil
}

func (a *app) refsOfManifests(paths []string) (refs []api.Ref, err error) {
	namespace, err := a.askedNamespace()
	if err != nil {
		return nil, err
	}
	_, manifests, err := readManifests(paths, namespace)
	for _, manifest := range manifests {
		refs = append(refs, api.Ref{Kind: manifest.Resource.Kind, Name: manifest.Resource.Name.String()})
	}
	return refs, err
}

func (a *app) delete(ctx context.Context, refs []api.Ref, deleteData bool) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if err := c.Delete(ctx, refs, deleteData); err != nil {
		return err
	}
	for _, ref := range refs {
		fmt.Fprintln(a.out, ref.Kind.Lower(), ref.Name, "deleted")
	}
	return nil
}
