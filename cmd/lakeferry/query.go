package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/lake"
)

type queryCommand struct {
	console    *console
	options    lake.Options
	format, at string
	raw, write bool
	instant    instant
}

func newQueryCommand(c *console) *cobra.Command {
	q := &queryCommand{console: c}
	cmd := &cobra.Command{
		Use:   "query LAKE SQL",
		Short: "Run SQL on a lake and print the result",
		Long: `Run a query in DuckDB's SQL, with the lake as the default catalog. It may run
while a sync does, and changes nothing unless --write is given.
LAKEFERRY_LAKE may stand in for LAKE.

--at shows every table as of a snapshot: its number, a time (local, unless it
has an offset), or a time ago.

--write runs any statements, as one transaction. It is for tables of your own:
a mirrored table that you change no longer equals its source.`,
		Example: `  lakeferry query ./lake 'SELECT * FROM public.orders LIMIT 10'
  lakeferry query ./lake 'FROM orders' --at 3 --format csv > orders.csv
  lakeferry query ./lake 'SELECT count(*) FROM orders' --at '2030-01-31 18:00'
  lakeferry query ./lake 'SELECT count(*) FROM orders' --at '2h ago' --json
  lakeferry query ./lake 'CREATE TABLE main.kept AS FROM orders' --write`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				args = []string{variable("lake"), args[0]}
			}
			if len(args) != 2 || args[0] == "" || strings.TrimSpace(args[1]) == "" {
				return usageError(cmd, "query needs LAKE and SQL").
					WithHint("run `lakeferry query ./lake 'SELECT …'`, with the whole query in quotes")
			}
			if q.at != "" && q.write {
				return usageError(cmd, "--at cannot go with --write").WithHint("read the past in SQL instead: FROM orders AT (VERSION => 3)")
			}
			var ok bool
			if q.instant, ok = parseInstant(q.at, time.Now()); !ok && q.at != "" {
				return usageError(cmd, "--at is not a snapshot or a time").
					WithHint("give a number such as 3, a time such as '2030-01-31 18:00' or 2030-01-31T18:00:00Z, or '2h ago'")
			}
			// A format on the command line wins over LAKEFERRY_JSON and the file.
			if cmd.Flags().Changed("format") && variable("format") == "" {
				c.json = false
			}
			q.options.Location, q.options.ReadOnly = args[0], !q.write
			q.options.Work = "query"
			q.options.Logger = c.logger()
			return q.run(cmd.Context(), args[1])
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&q.at, "at", "", "snapshot or `time` to read the lake at")
	flags.BoolVar(&q.write, "write", false, "allow statements that change the lake")
	addChoiceFlag(cmd, &q.format, "format", "how to print the rows, instead of --json", "table", "csv", "json")
	flags.BoolVar(&q.raw, "raw", false, "in CSV, leave text that a spreadsheet would run as a formula unmarked")
	flags.Var((*byteSize)(&q.options.Memory), "memory", "memory budget (default: DuckDB's own, or 512MiB with --write)")
	addLakeOptions(cmd, c, &q.options)
	oneOff(cmd, "at")
	return cmd
}

// addLakeOptions adds the flags of a command that opens a lake itself.
func addLakeOptions(cmd *cobra.Command, c *console, options *lake.Options) {
	addLakeFlags(cmd, &options.MetadataSchema, &options.S3)
	addExtensionDirFlag(cmd, &options.ExtensionDir)
	c.addJSONFlag(cmd)
}

// lakeArgument takes LAKE from the arguments, or from its variable.
func lakeArgument(cmd *cobra.Command, args []string) (string, error) {
	if len(args) == 0 {
		args = []string{variable("lake")}
	}
	if len(args) > 1 || args[0] == "" {
		return "", usageError(cmd, "%s takes LAKE and no other argument", cmd.Name()).
			WithHint("run `%s ./lake`, or set LAKEFERRY_LAKE", cmd.CommandPath())
	}
	return args[0], nil
}

func (q *queryCommand) run(ctx context.Context, sql string) error {
	if q.at != "" {
		snapshot, err := q.instant.resolve(ctx, q.options)
		if err != nil {
			return err
		}
		q.options.Snapshot = &snapshot
	}
	opened, err := lake.Open(ctx, q.options)
	if err != nil {
		return err
	}
	defer opened.Close()
	start := opened.Query
	if q.write {
		start = opened.Execute
	}
	rows, err := start(ctx, sql)
	if err != nil {
		return err
	}
	defer rows.Close()

	out := bufio.NewWriterSize(q.console.stdout, 64<<10)
	var note string
	switch {
	case q.console.json:
		q.console.printedJSON = true
		err = writeObject(ctx, out, rows)
	case q.format == "csv":
		note, err = writeCSV(out, rows, csvOptions{raw: q.raw, terminal: terminalWidth(q.console.stdout) > 0})
	case q.format == "json":
		err = writeJSON(out, rows)
	default:
		note, err = writeTable(out, rows)
	}
	err = cmp.Or(err, out.Flush())
	if note != "" {
		fmt.Fprintln(q.console.stderr, "note:", note)
	}
	return err
}
