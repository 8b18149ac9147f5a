package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/lake"
)

type exportCommand struct {
	console *console
	options lake.Options
	export  lake.ExportOptions
	tables  []string
	at      string
}

func newExportCommand(c *console) *cobra.Command {
	e := &exportCommand{console: c}
	cmd := &cobra.Command{
		Use:   "export LAKE DESTINATION",
		Short: "Write a lake's tables as Parquet, Iceberg or Vortex",
		Long: `Write tables from one snapshot, for engines that cannot read DuckLake. It may
run while a sync does. LAKEFERRY_LAKE may stand in for LAKE.

DESTINATION is a new or empty folder, or an s3://, gs:// or az:// URL. Each
table gets a folder schema/table in it. The file export.json comes last: an
export without it is not whole.

A column that the format cannot hold becomes text, with a warning.`,
		Example: `  lakeferry export ./lake ./out
  lakeferry export ./lake s3://bucket/monday --format iceberg
  lakeferry export ./lake ./out --format vortex --tables 'public.*' --at '2h ago'`,
		RunE: e.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addChoiceFlag(cmd, &e.export.Format, "format", "format to write", lake.Parquet, lake.Iceberg, lake.Vortex)
	flags.StringArrayVar(&e.tables, "tables", nil, "`patterns` of the lake's tables to export (default: all)")
	flags.StringVar(&e.at, "at", "", "snapshot or `time` to read the lake at")
	flags.Var((*byteSize)(&e.options.Memory), "memory", "memory budget (default: 512MiB)")
	addLakeOptions(cmd, c, &e.options)
	oneOff(cmd, "at")
	return cmd
}

func (e *exportCommand) run(cmd *cobra.Command, args []string) (err error) {
	if len(args) == 1 {
		args = []string{variable("lake"), args[0]}
	}
	if len(args) != 2 || args[0] == "" || args[1] == "" {
		return usageError(cmd, "export needs LAKE and DESTINATION").WithHint("run `lakeferry export ./lake ./out`")
	}
	e.options.Location, e.options.ReadOnly, e.export.Destination = args[0], true, args[1]
	if e.tables, err = pattern.Split(e.tables); err != nil {
		return err
	}
	if e.at != "" {
		at, ok := parseInstant(e.at, time.Now())
		if !ok {
			return usageError(cmd, "--at is not a snapshot or a time").
				WithHint("give a number such as 3, a time such as '2030-01-31 18:00' or 2030-01-31T18:00:00Z, or '2h ago'")
		}
		snapshot, err := at.resolve(cmd.Context(), e.options)
		if err != nil {
			return err
		}
		e.options.Snapshot = &snapshot
	}
	return e.write(cmd.Context())
}

func (e *exportCommand) write(ctx context.Context) error {
	c, log := e.console, e.console.logger()
	e.export.Choose = e.choose
	e.export.Done = func(t lake.ExportedTable) { log.Info("exported", "table", t.Schema+"."+t.Table, "rows", t.Rows) }
	result, err := lake.Export(ctx, e.options, e.export)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(struct {
			Status string `json:"status"`
			lake.Exported
		}{"ok", result})
	}
	writeLabelled(c.stderr, "warning:", result.Warnings)
	var rows [][]string
	for _, t := range result.Tables {
		rows = append(rows, []string{t.Schema + "." + t.Table, humanize.Comma(t.Rows), size(t.Bytes), t.Path})
	}
	_, err = fmt.Fprintf(c.stdout, "%sexported snapshot %d as %s to %s\n",
		listing([]string{"table", "rows", "size", "folder"}, rows, terminalWidth(c.stdout), 1, 2), result.Snapshot, result.Format, printable(result.Destination))
	return err
}

// choose refuses a pattern that takes nothing in, so that a slip does not leave a table out unnoticed.
func (e *exportCommand) choose(names []lake.Name) ([]lake.Name, error) {
	matching := func(patterns ...string) []lake.Name {
		matches, _ := pattern.Matcher(patterns) // SplitPatterns has checked them
		return slices.DeleteFunc(slices.Clone(names), func(name lake.Name) bool { return !matches(name.Schema, name.Table) })
	}
	for _, pattern := range e.tables {
		if !strings.HasPrefix(pattern, "!") && len(matching(strings.TrimPrefix(pattern, "+"))) == 0 {
			return nil, fault.New(fault.Usage, fault.PatternUnmatched, "--tables %q matches no table", pattern).
				WithHint("use the names that the lake had at that snapshot; `lakeferry query LAKE 'SHOW ALL TABLES'` lists them")
		}
	}
	return matching(e.tables...), nil
}
