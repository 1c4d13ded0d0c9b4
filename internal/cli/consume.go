package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/cli/render"
	"weir/internal/fault"
)

func (a *app) consumeCommand() *cobra.Command {
	from := oneOf("earliest", "latest")
	var count uint64
	command := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's messages, a payload per line",
		Long: `Print a topic's messages, a payload per line. It acknowledges nothing and leaves no subscription.

It prints what the topic holds and stops. With --count it stops after that many, and waits for them if need be.
With --from latest it prints only new messages, until it has --count or is interrupted.`,
		Example: "  weir consume flights --count 5\n  weir consume delays --from latest",
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("count") && count == 0 {
				return fault.Invalid.Errorf("--count must be at least 1")
			}
			latest := from.value == "latest"
			return a.consume(command.Context(), args[0], client.ConsumeOptions{Latest: latest, Count: count, Wait: !latest})
		},
	}
	command.Flags().Var(from, "from", "where to start")
	command.Flags().Uint64Var(&count, "count", 0, "stop after `N` messages")
	return command
}

func (a *app) consume(ctx context.Context, topic string, options client.ConsumeOptions) error {
	name, err := a.name(topic)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	options.Idle = a.out.Flush
	terminal := isTerminal(os.Stdout)
	return c.Consume(ctx, name, options, func(payload []byte) error {
		if terminal {
			payload = []byte(render.Line(string(payload)))
		}
		if _, err := a.out.Write(payload); err != nil {
			return err
		}
		return a.out.WriteByte('\n')
	})
}
