package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var forgetCommand = &command{
	use:   "forget LAKE TABLE --where SQL",
	short: "Remove rows that only the lake holds",
	long: `Removes the rows that match a condition and that no longer follow the source:
ended versions in the table's history, soft-deleted rows, the originals of their
unfit values, and every row of an append or retired table. It shows the counts
and asks first, needs no source, and may run while a sync does. The condition is
recorded nowhere. LAKEFERRY_LAKE may stand in for LAKE.

Earlier snapshots and their files still have the rows: maintain --purge erases
those. TABLE is as for drop.`,
	example: `  lakeferry forget ./lake public.users --where 'id = 42'
  lakeferry forget ./lake public.events --where "email = 'ann@example.com'" --yes`,
	operands: lakeAndOneMore,
	reach:    ownPipeline,
	flags:    "where yes name memory stall-timeout" + lakeFlags + catalogFlags + "log-format json config",
	run:      runForget,
}

func runForget(ctx context.Context, c *call) error {
	args, err := c.withLake()
	if err != nil {
		return err
	}
	if len(args) != 2 || args[0] == "" || args[1] == "" {
		return usageError(c.cmd, "forget needs LAKE and one TABLE").WithHint("run `lakeferry forget ./lake public.users --where 'id = 42'`")
	}
	config := loader.ForgetConfig{Config: c.settings.Loader, Table: args[1], Where: c.settings.Where}
	config.Lake = args[0]
	if !c.settings.Yes {
		config.Confirm = func(intent loader.ForgetReport) error {
			return confirm(ctx, c.out, "forget", describeForgotten(intent, "will remove")+"No sync brings back rows that the source has lost.")
		}
	}
	report, err := loader.Forget(ctx, config)
	if err != nil && !c.out.json {
		return err
	}
	text := describeForgotten(report, "removed")
	if report.DeletedOriginals > 0 || slices.ContainsFunc(report.Tables, func(t loader.ForgottenRows) bool { return t.Deleted > 0 }) {
		text += "earlier snapshots still hold them; maintain --keep --purge erases those\n"
	}
	return cmp.Or(err, c.out.print(report, text))
}

func describeForgotten(report loader.ForgetReport, remove string) string {
	var out strings.Builder
	for _, t := range report.Tables {
		writeLabelled(&out, fmt.Sprintf("%s %s from", remove, english.Plural(int(t.Deleted), "row", "")), t.LakeSchema+"."+t.LakeTable)
	}
	if len(report.Tables) == 0 {
		writeLabelled(&out, "the lake has no table of", report.SourceSchema+"."+report.SourceTable)
	}
	writeOriginals(&out, remove, report.DeletedOriginals)
	if n := int(report.AtSource); n > 0 {
		fmt.Fprintln(&out, english.Plural(n, "matching row stays", "matching rows stay")+": the mirror keeps what the source had at the last sync")
	}
	writeLabelled(&out, "warning:", report.Warnings...)
	return out.String()
}
