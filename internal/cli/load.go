package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/cli/render"
	"weir/internal/fault"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

func (a *app) loadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "load TABLE FILE|URL...",
		Short: "Add the rows of JSON lines or CSV files to a table",
		Long: `Add the rows of JSON lines or CSV files, gzipped or not, to a table: all of them or none. - is standard input.
A missing table is created, with types inferred from the whole of every file.`,
		Example: "  weir load weather weather.csv\n  zcat flights.jsonl.gz | weir load flights -",
		Args:    cobra.MatchAll(arguments(1, math.MaxInt), checkNameGiven),
	}
	formatOptions, retryFor := formatFlags(command), retryFlag(command)
	id := command.Flags().String("id", "", "an `ID` for this load; a later load with the same one adds nothing")
	command.RunE = func(command *cobra.Command, args []string) error {
		sources := args[1:]
		if len(sources) == 0 {
			if isTerminal(os.Stdin) {
				return errUsage(command)
			}
			sources = []string{"-"}
		}
		return a.load(command.Context(), args[0], sources, client.LoadOptions{ID: *id, Format: *formatOptions}, *retryFor)
	}
	return command
}

func (a *app) load(ctx context.Context, table string, sources []string, options client.LoadOptions, retryFor time.Duration) error {
	name, err := a.name(table)
	if err = cmp.Or(err, options.Format.Validate()); err != nil {
		return err
	}
	c, err := a.connectRetrying(ctx, retryFor)
	if err != nil {
		return err
	}
	bar := render.NewProgress(io.Discard)
	if isTerminal(os.Stderr) {
		bar = render.NewProgress(os.Stderr)
	}
	defer bar.Clear()
	files := make([]client.File, len(sources))
	for i, source := range sources {
		file, err := openSeekable(ctx, source, bar.Show)
		if err != nil {
			return err
		}
		defer file.Close()
		files[i] = file.File
	}
	options.ID, options.Progress = cmp.Or(options.ID, rand.Text()), bar.Show
	ctx, stop := untilSignal(ctx)
	defer stop()
	result, err := c.Load(ctx, name, options, files...)
	if fault.KindOf(err) == fault.Unavailable || err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w\nThe load happened whole or not at all; to finish it safely, run it again with --id %s", err, options.ID)
	} else if err != nil {
		return err
	}
	return a.printLoad(name, result)
}

func (a *app) printLoad(name spec.Name, result api.LoadResult) error {
	fmt.Fprintf(a.out, "loaded %s into table %s%s", render.Count(result.Rows, "row"), name, ifNew(result.Created))
	if result.Repeated {
		fmt.Fprint(a.out, " (done before under this id, and not done again)")
	}
	fmt.Fprintln(a.out)
	grid := &render.Grid{Out: a.out, Indent: "  "}
	for _, column := range result.Columns {
		if err := grid.Add(column.Name, column.Type.String()); err != nil {
			return err
		}
	}
	return grid.Flush()
}
