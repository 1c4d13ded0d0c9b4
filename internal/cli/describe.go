package cli

import (
	"github.com/spf13/cobra"

	"weir/internal/cli/render"
)

func (a *app) describeCommand() *cobra.Command {
	output := oneOf("text", "json", "yaml")
	command := &cobra.Command{
		Use:     "describe KIND NAME",
		Short:   "Show a topic, pipeline or table and how it is doing",
		Example: "  weir describe pipeline delays\n  weir describe table delays -o json",
		Args:    arguments(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			resources, err := a.fetch(command.Context(), args)
			switch {
			case err != nil:
				return err
			case output.value == "json":
				return render.IndentedJSON(a.out, resources[0])
			case output.value == "yaml":
				return render.YAML(a.out, resources[0])
			}
			return render.Describe(a.out, resources[0])
		},
	}
	command.Flags().VarP(output, "output", "o", "the form of the output")
	return command
}
