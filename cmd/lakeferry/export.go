package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/lake/export"
	"github.com/lakeferry/lakeferry/loader"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/lake"
)

var exportCommand = &command{
	use:   "export LAKE DESTINATION",
	short: "Write a lake's tables as Parquet, Iceberg or Vortex",
	long: `Write tables from one snapshot, for engines that cannot read DuckLake. It may
run while a sync does. LAKEFERRY_LAKE may stand in for LAKE.

DESTINATION is a new or empty folder, or an s3://, gs:// or az:// URL. Each
table gets a folder schema/table in it. The file export.json comes last: an
export without it is not whole.

A column that the format cannot hold becomes text, with a warning.`,
	example: `  lakeferry export ./lake ./out
  lakeferry export ./lake s3://bucket/monday --format iceberg
  lakeferry export ./lake ./out --format vortex --tables 'public.*' --at '2h ago'`,
	operands: lakeAndOneMore,
	reach:    onePipeline,
	flags:    "format tables at memory" + lakeFlags + "json config name",
	run:      runExport,
}

func runExport(ctx context.Context, c *call) error {
	args, err := c.withLake()
	if err != nil {
		return err
	}
	if len(args) != 2 || args[0] == "" || args[1] == "" {
		return usageError(c.cmd, "export needs LAKE and DESTINATION").WithHint("run `lakeferry export ./lake ./out`")
	}
	patterns, err := pattern.Split(c.settings.Loader.Tables)
	if err != nil {
		return err
	}
	options := c.lakeOptions(args[0], false)
	if options.Snapshot, err = c.snapshotAt(ctx, options); err != nil {
		return err
	}
	log := c.out.logger()
	result, err := export.Write(ctx, options, export.Options{
		Destination: args[1], Format: export.Format(c.settings.Format),
		Choose: func(names []lake.Name) ([]lake.Name, error) { return chooseTables(names, patterns) },
		Done:   func(t export.Table) { log.Info("exported", "table", t.Schema+"."+t.Table, "rows", t.Rows) },
	})
	if err != nil {
		return err
	}
	if !c.out.json {
		writeLabelled(c.out.stderr, "warning:", result.Warnings...)
	}
	var rows [][]string
	for _, t := range result.Tables {
		rows = append(rows, []string{t.Schema + "." + t.Table, humanize.Comma(t.Rows), size(t.Bytes), t.Path})
	}
	text := listing([]string{"table", "rows", "size", "folder"}, rows, c.out.width(), 1, 2) +
		fmt.Sprintf("exported snapshot %d as %s to %s\n", result.Snapshot, result.Format, printable(result.Destination))
	return c.out.print(struct {
		Status string `json:"status"`
		export.Result
	}{"ok", result}, text)
}

// chooseTables refuses a pattern that takes nothing in, so that a slip does not leave a table out unnoticed.
func chooseTables(names []lake.Name, patterns []string) ([]lake.Name, error) {
	names = slices.DeleteFunc(names, loader.IsBookkeeping)
	matching := func(patterns ...string) []lake.Name {
		matches, _ := pattern.Matcher(patterns) // pattern.Split has checked them.
		return slices.DeleteFunc(slices.Clone(names), func(name lake.Name) bool { return !matches(name.Schema, name.Table) })
	}
	for _, pattern := range patterns {
		if !strings.HasPrefix(pattern, "!") && len(matching(strings.TrimPrefix(pattern, "+"))) == 0 {
			return nil, fault.New(fault.Usage, fault.PatternUnmatched, "--tables %q matches no table", pattern).
				WithHint("use the names that the lake had at that snapshot; `lakeferry query LAKE 'SHOW ALL TABLES'` lists them")
		}
	}
	return matching(patterns...), nil
}
