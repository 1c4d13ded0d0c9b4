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

	"weir/internal/cli/client"
	"weir/internal/cli/render"
	"weir/internal/format"
	"weir/internal/spec"
)

func (a *app) produceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Write a message for each record of a file or of standard input",
		Long: `Write a message for each record, and return once all are durable. The input may be gzipped. A missing topic is created.
A record is a line that is not blank, an object of a JSON array or of indented JSON, or a row of a .csv or .tsv file, as JSON.

If the server goes away, it reconnects and carries on, and each record is written exactly once.`,
		Example: `  weir produce flights examples/flights/sample.jsonl
  echo '{"origin": "JFK"}' | weir produce flights`,
		Args: cobra.MatchAll(arguments(1, 2), checkNameGiven),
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
		return fmt.Errorf("%w\n%s", err, whatWasWritten(name, produced))
	}
	fmt.Fprintf(a.out, "wrote %s to topic %s%s\n", render.Count(produced.Durable, "message"), name, ifNew(produced.Created))
	return nil
}

// whatWasWritten tells where a produce that failed has left its topic.
func whatWasWritten(topic spec.Name, produced client.Produced) string {
	switch count := render.Count(produced.Durable, "record"); {
	case produced.Unsure:
		return fmt.Sprintf("Topic %s has acknowledged %s from the start of the input, and may have some that follow", topic, count)
	case produced.Durable == 0:
		return fmt.Sprintf("Nothing was written to topic %s", topic)
	default:
		return fmt.Sprintf("Topic %s has %s from the start of the input, and none of the rest", topic, count)
	}
}

func ifNew(created bool) string {
	if created {
		return ", which is new"
	}
	return ""
}
