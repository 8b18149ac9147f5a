package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var checkCommand = &command{
	use:   "check SOURCE LAKE",
	short: "Show what a sync would do, and all that would stop it",
	long: `Changes nothing on either side. Lists each table with its mode and size, and
every problem with the SQL or the setting that fixes it. It warns of columns
that look like passwords or tokens. Give it the flags that you will give to sync.

The exit code is 0 if there are warnings at most.`,
	example: `  lakeferry check postgres://ferry@db/shop ./lake
  lakeferry check postgres://ferry@db/shop ./lake --tables 'public.*' --json`,
	operands: sourceAndLake,
	reach:    eachPipeline,
	flags:    pipelineFlags + planFlags + "on-schema-change on-lost-slot follow" + catalogFlags + "config",
	run:      runCheck,
}

func runCheck(ctx context.Context, c *call) error {
	report, err := withLoader(c, func(config loader.Config) (loader.CheckReport, error) {
		config.Logger = nil // The result holds the warnings.
		return loader.Check(ctx, config)
	})
	if err != nil && report.Error == nil {
		return err
	}
	return cmp.Or(err, c.out.print(report, describeCheck(report, c.out.width())))
}

// describeCheck puts the problems last, where a long list of tables cannot push them off the screen.
func describeCheck(report loader.CheckReport, width int) string {
	var out strings.Builder
	if s := report.Source; s.Version > 0 {
		server := strings.TrimSuffix(fmt.Sprintf("Postgres %d on %s", s.Version, s.Provider), " on ")
		fmt.Fprintln(&out, printable(fmt.Sprintf("source: %s, database %s, role %s", server, s.Database, s.Role)))
	}
	if report.Lake.Attach != "" {
		fmt.Fprintln(&out, "lake:   "+printable(report.Lake.Attach))
	}
	var rows [][]string
	var notes []string
	var mirrored int
	bytes := map[loader.Action]int64{}
	for _, t := range report.Tables {
		name := t.SourceSchema + "." + t.SourceTable
		if t.Reason == loader.ReasonNew && t.Action == loader.Refreshed {
			t.Action = loader.Copied
		}
		rows = append(rows, []string{name, t.Mode, verbs[t.Action], humanize.Comma(t.EstimatedRows), size(t.Bytes)})
		bytes[t.Action] += t.Bytes
		if t.Action != loader.Skipped && t.Action != loader.Retired {
			mirrored++
		}
		if target := t.LakeSchema + "." + t.LakeTable; t.LakeTable != "" && target != name {
			notes = append(notes, name+" is "+target+" in the lake")
		}
		if t.Reason != "" && t.Reason != loader.ReasonNew && t.Action != loader.Refreshed {
			notes = append(notes, name+": "+t.Reason)
		}
		if len(t.TextColumns) > 0 {
			notes = append(notes, name+" has as text: "+strings.Join(t.TextColumns, ", "))
		}
	}
	out.WriteString(listing([]string{"table", "mode", "next sync", "rows", "size"}, rows, width, 3, 4))
	writeLabelled(&out, "note:", notes...)
	writeLabelled(&out, "warning:", report.Warnings...)
	if len(report.Problems) > 1 { // A single one is the command's error.
		for _, p := range report.Problems {
			writeLabelled(&out, "problem:", p.Message)
			writeLabelled(&out, "    fix:", p.Hint)
		}
	}
	if len(report.Problems) == 0 {
		fmt.Fprintf(&out, "ready: %s, about %s to copy", english.Plural(mirrored, "table", ""), size(bytes[loader.Copied]))
		if toScan := bytes[loader.Refreshed]; toScan > 0 {
			fmt.Fprintf(&out, " and %s to scan", size(toScan))
		}
		out.WriteString("\n")
	}
	return out.String()
}

var verbs = map[loader.Action]string{
	loader.Copied: "copy", loader.Refreshed: "refresh", loader.Merged: "merge", loader.Skipped: "skip", loader.Retired: "retire",
}
