package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var verifyCommand = &command{
	use:   "verify SOURCE LAKE",
	short: "Compare every value in a lake with its source",
	long: `Catches the lake up as sync does, then compares the two at that position.
The source may be written to meanwhile, and a follower may run: it pauses only
for the catch-up. Differences are named, and give exit code 5.

--tables limits what is compared. It does not change what is mirrored.`,
	example: `  lakeferry verify postgres://ferry@db/shop ./lake
  lakeferry verify postgres://ferry@db/shop ./lake --tables orders --repair`,
	operands: sourceAndLake,
	reach:    eachPipeline,
	flags:    pipelineFlags + "repair new-tables unfit on-schema-change" + catalogFlags + "config",
	run:      runVerify,
}

func runVerify(ctx context.Context, c *call) error {
	only, err := c.readIntent()
	if err != nil {
		return err
	}
	report, err := withLoader(c, func(config loader.Config) (loader.VerifyReport, error) {
		return loader.Verify(ctx, loader.VerifyConfig{Config: config, Only: only, Repair: c.settings.Repair})
	})
	if err != nil && (report.Error == nil || !c.out.json && len(report.Verified) == 0) {
		return err
	}
	return cmp.Or(err, c.out.print(report, fold(describeVerdicts(report), c.out.width())))
}

// describeVerdicts lists the tables that are not simply equal, and one line of totals.
func describeVerdicts(report loader.VerifyReport) string {
	var out strings.Builder
	tables := map[string]int{}
	var rows int64
	for _, t := range report.Verified {
		word := strings.ReplaceAll(string(t.Result), "_", " ")
		if t.Repaired {
			word = "repaired"
		}
		tables[word]++
		rows += t.Rows
		if t.Result == loader.Equal {
			continue
		}
		found := cmp.Or(t.Reason, fmt.Sprintf("%d changed, %d extra and %d missing of %s",
			t.Changed, t.Extra, t.Missing, english.Plural(int(t.Rows), "row", "")))
		fmt.Fprintln(&out, printable(fmt.Sprintf("%s.%s %s: %s", t.SourceSchema, t.SourceTable, word, found)))
		for _, row := range t.Sample {
			line := fmt.Sprintf("  %-7s %s", row.Kind, row.Key)
			if len(row.Columns) > 0 {
				line += " in " + strings.Join(row.Columns, ", ")
			}
			fmt.Fprintln(&out, printable(line))
		}
	}
	var parts []string
	for _, word := range []string{"equal", "differs", "repaired", "not compared"} {
		if n := tables[word]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, strings.Replace(word, "differs", "different", 1)))
		}
	}
	fmt.Fprintf(&out, "tables: %s; %s, %.1f s; position %s\n",
		cmp.Or(strings.Join(parts, ", "), "none"), english.Plural(int(rows), "row", ""), report.Seconds, report.LSN)
	return out.String()
}
