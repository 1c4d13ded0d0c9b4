package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2/casing"
	"github.com/spf13/cobra"

	"weir/internal/cli/render"
	"weir/internal/fault"
	"weir/internal/format"
)

func (a *app) produceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Write a message for each line of a file or of standard input",
		Long: `Write a message for each line that is not blank, and return once all are durable. The input may be gzipped.
The rows of a .csv or .tsv file become JSON objects. A missing topic is created.

If the server goes away, it reconnects and carries on, and each record is written exactly once.`,
		Example: `  weir produce flights examples/flights/sample.jsonl
  echo '{"origin": "JFK"}' | weir produce flights`,
		Args: arguments(1, 2),
	}
	options, retryFor := formatFlags(command), retryFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path := "-"
		if len(args) > 1 {
			path = args[1]
		}
		return a.produce(command.Context(), args[0], path, *options, *retryFor)
	}
	return command
}

// formatFlags gives each of the options a flag.
func formatFlags(command *cobra.Command) *format.Options {
	options := new(format.Options)
	for field, value := range reflect.ValueOf(options).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		target, _ := reflect.TypeAssert[*string](value.Addr())
		command.Flags().StringVar(target, casing.Kebab(name), "", field.Tag.Get("doc"))
	}
	return options
}

func (a *app) produce(ctx context.Context, topic, path string, options format.Options, retryFor time.Duration) error {
	name, err := a.name(topic)
	if err = cmp.Or(err, options.Validate()); err != nil {
		return err
	}
	input, closer, err := openRecords(ctx, path, options)
	if err != nil {
		return err
	}
	defer closer.Close()
	c, err := a.connectRetrying(ctx, retryFor)
	if err != nil {
		return err
	}
	if path == "-" && isTerminal(os.Stdin) {
		a.notice("type a message per line for topic %s, and end with Ctrl-D", name)
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	produced, err := c.Produce(ctx, name, func(yield func([]byte) error) error {
		return format.Records(ctx, input, options, yield)
	})
	if err != nil {
		rest := "None of the rest was written"
		if ctx.Err() != nil || fault.KindOf(err) == fault.Unavailable {
			rest = "Some that follow may be too"
		}
		return fmt.Errorf("%w\nDurable in topic %s: the first %s. %s", err, name, render.Count(produced.Durable, "record"), rest)
	}
	fmt.Fprintf(a.out, "wrote %s to topic %s%s\n", render.Count(produced.Durable, "message"), name, ifNew(produced.Created))
	return nil
}

func ifNew(created bool) string {
	if created {
		return ", which is new"
	}
	return ""
}
