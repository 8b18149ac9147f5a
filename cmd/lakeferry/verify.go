package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/loader"
)

func newVerifyCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify SOURCE LAKE",
		Short: "Compare every value in a lake with its source",
		Long: `Catches the lake up as sync does, then compares the two at that position.
The source may be written to meanwhile. Differences are named, and give exit
code 5.

--tables limits what is compared. It does not change what is mirrored.`,
		Example: `  lakeferry verify postgres://ferry@db/shop ./lake
  lakeferry verify postgres://ferry@db/shop ./lake --tables orders --repair`,
	}
	p := newPipeline(cmd, c)
	repair := cmd.Flags().Bool("repair", false, "copy the tables that differ again, and compare them again")
	addChoiceFlag(cmd, &p.config.Unfit, "unfit", "as for sync, while catching up; null is the default if the pipeline has used it",
		loader.UnfitWiden, loader.UnfitText, loader.UnfitStop, loader.UnfitNull)
	p.config.Unfit, cmd.Flags().Lookup("unfit").DefValue = "", ""
	addChoiceFlag(cmd, &p.config.OnSchemaChange, "on-schema-change", "as for sync, while catching up",
		loader.SchemaChangeApply, loader.SchemaChangeStop)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var report loader.VerifyReport
		err := p.run(cmd, args, func(config loader.Config) (err error) {
			report, err = loader.Verify(cmd.Context(), loader.VerifyConfig{Config: config, Only: config.Tables, Repair: *repair})
			return err
		})
		switch {
		case c.json && (err == nil || report.Error != nil):
			return cmp.Or(err, c.printJSON(report))
		case err != nil && len(report.Verified) == 0:
			return err
		}
		return cmp.Or(err, printVerdicts(c.stdout, report))
	}
	return cmd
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
