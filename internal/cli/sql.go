package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/cli/render"
	"weir/internal/gateway/api"
	"weir/internal/spec"
)

// queries runs queries and prints their results.
type queries struct {
	*app
	client           *client.Client
	namespace        spec.Namespace
	output           *choice
	noWait, verbatim bool
}

func (a *app) sqlCommand() *cobra.Command {
	q := &queries{app: a, output: oneOf("table", "json", "csv")}
	command := &cobra.Command{
		Use:   "sql [QUERY]",
		Short: "Query tables and topics",
		Long: `Run a query, or with none, read queries from standard input, each ended by a semicolon.
A bare name is the table if there is one, and else the topic; topic.NAME is always the topic.`,
		Example: `  weir sql "SELECT origin, SUM(late) FROM delays GROUP BY origin"
  weir sql -o csv "SELECT * FROM topic.flights" > flights.csv`,
		Args: arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if q.namespace, err = a.namespace(); err != nil {
				return err
			}
			if q.client, err = a.connect(command.Context()); err != nil {
				return err
			}
			if len(args) == 0 {
				return q.shell(command.Context())
			}
			return q.ask(command.Context(), args[0])
		},
	}
	command.Flags().VarP(q.output, "output", "o", "the form of the output; json is an object per row")
	command.Flags().BoolVar(&q.noWait, "no-wait", false, "do not wait for pipelines and tables to catch up first")
	command.Flags().BoolVar(&q.verbatim, "verbatim", false, "in CSV, put no ' before text that a spreadsheet would run as a formula")
	return command
}

func (q *queries) ask(ctx context.Context, text string) error {
	rows, err := q.client.SQL(ctx, q.namespace, api.Query{SQL: text, Wait: !q.noWait})
	if err != nil {
		return err
	}
	defer rows.Close()
	csv := &render.CSV{Verbatim: q.verbatim}
	switch q.output.value {
	case "json":
		err = render.JSON(q.out, rows.Columns, rows)
	case "csv":
		err = csv.Write(q.out, rows.Columns, rows)
	default:
		if err = render.Table(q.out, rows.Columns, rows); err == nil && isTerminal(os.Stdout) {
			elapsed := time.Duration(rows.Stats.ElapsedMs * float64(time.Millisecond)).Round(100 * time.Microsecond)
			fmt.Fprintf(q.out, "(%s in %s)\n", render.Count(rows.Stats.Rows, "row"), elapsed)
		}
	}
	if err != nil {
		return err
	}
	if csv.Guarded > 0 {
		q.notice("put ' before %s that a spreadsheet would run as a formula; --verbatim leaves them", render.Count(csv.Guarded, "field"))
	}
	for _, reason := range rows.Stats.Behind {
		q.notice("the result may lack the latest events: %s", reason)
	}
	return q.out.Flush()
}
