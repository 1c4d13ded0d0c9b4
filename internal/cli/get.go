package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"weir/internal/cli/render"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

func (a *app) getCommand() *cobra.Command {
	output := oneOf("table", "json", "yaml")
	command := &cobra.Command{
		Use:     "get KIND [NAME]",
		Short:   "List topics, pipelines or tables",
		Long:    "List the topics, pipelines or tables of a namespace, or one of them. The JSON and the YAML can be applied again.",
		Example: "  weir get topics\n  weir get pipeline delays -o yaml",
		Args:    arguments(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			resources, err := a.fetch(command.Context(), args)
			switch {
			case err != nil:
				return err
			case output.value == "json" && len(args) > 1:
				return render.IndentedJSON(a.out, resources[0])
			case output.value == "json":
				return render.IndentedJSON(a.out, resources)
			case len(resources) == 0:
				a.notice("there are none in %s", cmp.Or(a.namespaceFlag, spec.DefaultNamespace.String()))
				return nil
			case output.value == "yaml":
				return a.printManifests(resources)
			}
			return a.printSummaries(resources)
		},
	}
	command.Flags().VarP(output, "output", "o", "the form of the output")
	return command
}

// fetch gets the resources that KIND [NAME] stands for.
func (a *app) fetch(ctx context.Context, args []string) ([]api.Resource, error) {
	kind, err := spec.ParseKind(args[0])
	if err != nil {
		return nil, err
	}
	var name spec.Name
	if len(args) > 1 {
		name, err = a.name(args[1])
	} else {
		name.Namespace, err = a.namespace()
	}
	if err != nil {
		return nil, err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if name.Local == "" {
		return c.List(ctx, kind, name.Namespace)
	}
	resource, err := c.Get(ctx, kind, name)
	return []api.Resource{resource}, err
}

func (a *app) printManifests(resources []api.Resource) error {
	for i, resource := range resources {
		if i > 0 {
			fmt.Fprintln(a.out, "---")
		}
		if err := render.YAML(a.out, resource); err != nil {
			return err
		}
	}
	return nil
}

// summaryColumn is a column of `weir get`, and the field of the status that fills it.
type summaryColumn struct{ title, path string }

func summaryColumns(kind spec.Kind) []summaryColumn {
	deadLetters := summaryColumn{"DEAD LETTERS", "deadLetters.count"}
	switch kind {
	case spec.KindTopic:
		return []summaryColumn{{"MESSAGES", "messages"}, {"SIZE", "bytes"}, {"RETENTION", "retention"}}
	case spec.KindPipeline:
		return []summaryColumn{{"PHASE", "phase"}, {"READ", "read"}, {"WRITTEN", "written"}, {"BACKLOG", "backlog"}, deadLetters}
	default:
		return []summaryColumn{{"ROWS", "rows"}, {"SEALED SIZE", "bytes"}, {"BACKLOG", "backlog"}, deadLetters}
	}
}

func (a *app) printSummaries(resources []api.Resource) error {
	columns := summaryColumns(resources[0].Kind)
	grid := &render.Grid{Out: a.out}
	header := []string{"NAME"}
	for _, column := range columns {
		header = append(header, column.title)
	}
	err := grid.Add(header...)
	for _, resource := range resources {
		row := []string{resource.Metadata.Name}
		for _, column := range columns {
			row = append(row, cmp.Or(render.StatusField(resource.Status, column.path), "-"))
		}
		err = cmp.Or(err, grid.Add(row...))
	}
	err = cmp.Or(err, grid.Flush())
	for _, resource := range resources {
		if trouble := render.StatusField(resource.Status, "error"); trouble != "" {
			a.notice("%s %s: %s", resource.Kind.Lower(), resource.Metadata.Name, trouble)
		}
	}
	return err
}
