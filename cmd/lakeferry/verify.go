package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var verifyCommand = &command{
	use:   "verify SOURCE LAKE",
	short: "Compare every value in a lake with its source",
	long: `Catches the lake up as sync does, then compares the two at that position.
The source may be written to meanwhile. Differences are named, and give exit
code 5.

--tables limits what is compared. It does not change what is mirrored.`,
	example: `  lakeferry verify postgres://ferry@db/shop ./lake
  lakeferry verify postgres://ferry@db/shop ./lake --tables orders --repair`,
	operands: sourceAndLake,
	reach:    eachPipeline,
	flags:    pipelineFlags + "repair unfit on-schema-change config",
	run:      runVerify,
}

func runVerify(ctx context.Context, c *call) error {
	var report loader.VerifyReport
	err := c.withLoader(func(config loader.Config) (err error) {
		report, err = loader.Verify(ctx, loader.VerifyConfig{Config: config, Only: config.Tables, Repair: c.settings.Repair})
		return err
	})
	switch {
	case c.out.json && (err == nil || report.Error != nil):
		return cmp.Or(err, c.out.printJSON(report))
	case err != nil && len(report.Verified) == 0:
		return err
	}
	return cmp.Or(err, printVerdicts(c.out.stdout, report))
}

// printVerdicts prints the tables that are not simply equal, and one line of totals.
func printVerdicts(w io.Writer, report loader.VerifyReport) error {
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
	_, err := io.WriteString(w, out.String())
	return err
}
