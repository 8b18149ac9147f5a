package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var dropCommand = &command{
	use:   "drop LAKE TABLE",
	short: "Remove a retired table from a lake",
	long: `Drops a table that is no longer mirrored, with its history, its kept tables and
the originals of its unfit values. It asks first, needs no source, and may run
while a sync does. LAKEFERRY_LAKE may stand in for LAKE.

TABLE is schema.table, by its name in the lake or else at the source. If several
pipelines have it, choose one with --name.`,
	example: `  lakeferry drop ./lake public.old_orders
  lakeferry drop ./lake 'sales."Q1 Leads"' --name shop --yes`,
	operands: lakeAndOneMore,
	reach:    ownPipeline,
	flags:    "yes name memory stall-timeout" + lakeFlags + catalogFlags + "log-format json config",
	run:      runDrop,
}

func runDrop(ctx context.Context, c *call) error {
	args, err := c.withLake()
	if err != nil {
		return err
	}
	if len(args) != 2 || args[0] == "" || args[1] == "" {
		return usageError(c.cmd, "drop needs LAKE and one TABLE").WithHint("run `lakeferry drop ./lake public.old_orders`")
	}
	config := loader.DropConfig{Config: c.settings.Loader, Table: args[1]}
	config.Lake = args[0]
	if !c.settings.Yes {
		config.Confirm = func(intent loader.DropReport) error {
			return confirm(ctx, c.out, "drop", describeDrop(intent, "will remove", "will DROP")+"No sync brings back rows that the source has lost.")
		}
	}
	report, err := loader.Drop(ctx, config)
	if err != nil && !c.out.json {
		return err
	}
	return cmp.Or(err, c.out.print(report, describeDrop(report, "removed", "dropped")))
}

func describeDrop(report loader.DropReport, remove, drop string) string {
	var out strings.Builder
	writeLabelled(&out, remove, fmt.Sprintf("%s.%s from pipeline %s", report.SourceSchema, report.SourceTable, report.Name))
	writeLabelled(&out, drop+" lake table", report.DroppedTables...)
	writeOriginals(&out, remove, report.DeletedOriginals)
	if report.Remembered {
		out.WriteString("its omits, masks and filter, if any, stay in force\n")
	}
	writeLabelled(&out, "warning:", report.Warnings...)
	return out.String()
}

func writeOriginals(out *strings.Builder, remove string, count int64) {
	if count > 0 {
		fmt.Fprintln(out, remove, english.Plural(int(count), "original of an unfit value", "originals of unfit values"))
	}
}
