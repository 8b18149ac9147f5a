package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

var maintainCommand = &command{
	use:   "maintain LAKE",
	short: "Compact a lake's mirrored tables, and free space",
	long: `Merges small files, rewrites those with many deleted rows, and removes the files
that no snapshot needs. It works on the tables of all the lake's pipelines, and
on no others, and brings their Iceberg tables up to date. It needs no source,
and may run while a sync does.

History is kept unless --keep is given. That expires older snapshots of the
whole lake, other people's tables included, and cannot be undone.

--purge rewrites every file that holds a deleted row, however few. The old files
go with the first purge that is --keep and --grace later, and with both 0s at
once. It does not reach backups, bucket versions, exports, or the dead rows and
the WAL of a Postgres catalog.`,
	example: `  lakeferry maintain ./lake
  lakeferry maintain ./lake --keep 7d --dry-run
  lakeferry maintain ./lake --keep 7d --orphans --json
  lakeferry maintain ./lake --keep 7d --purge`,
	operands: lakeAlone,
	reach:    eachPipeline,
	flags:    "keep grace orphans purge dry-run memory stall-timeout" + lakeFlags + catalogFlags + "log-format json config name",
	run:      runMaintain,
}

func runMaintain(ctx context.Context, c *call) error {
	config, err := c.maintainConfig()
	if err != nil {
		return err
	}
	stop := c.out.watch(&config.Config)
	report, err := loader.Maintain(ctx, config)
	stop()
	if err != nil && !c.out.json && len(report.Tables) == 0 && report.Cleaning == (lake.Cleaning{}) {
		return err
	}
	return cmp.Or(err, c.out.print(report, describeMaintenance(report, config, c.out.width())))
}

func (c *call) maintainConfig() (config loader.MaintainConfig, err error) {
	s := &c.settings
	config = loader.MaintainConfig{Config: s.Loader, Keep: s.Keep, Grace: s.Grace, Orphans: s.Orphans, Purge: s.Purge, DryRun: s.DryRun}
	config.Lake, err = c.lakeAlone()
	return config, err
}

func describeMaintenance(report loader.MaintainReport, config loader.MaintainConfig, width int) string {
	var details string
	if len(report.Tables) > 0 {
		tables := newTable(table.Row{"table", "files before", "files after", "rows rewritten", "deleted rows purged"})
		for _, t := range report.Tables {
			tables.AppendRow(table.Row{printable(t.LakeSchema + "." + t.LakeTable), t.FilesBefore, t.FilesAfter, t.Rewritten, t.Purged})
		}
		details = tables.Render() + "\n"
	}
	var out strings.Builder
	removed := func(r lake.Removal, kind string) string {
		return fmt.Sprintf("%s removed (%s)", english.Plural(r.Files, kind, ""), size(r.Bytes))
	}
	parts := []string{english.Plural(len(report.Tables), "table", "") + " compacted"}
	if config.Keep != nil {
		parts = append(parts, english.Plural(report.ExpiredSnapshots, "snapshot", "")+" expired")
	}
	parts = append(parts, removed(report.Dead, "dead file"))
	if config.Orphans || report.Orphans.Files > 0 {
		parts = append(parts, removed(report.Orphans, "orphan"))
	}
	if report.DryRun {
		out.WriteString("dry run, nothing changed; it would be: ")
	}
	fmt.Fprintf(&out, "%s; %.1f s\n", strings.Join(parts, ", "), report.Seconds)
	if report.Waiting > 0 {
		fmt.Fprintf(&out, "%s within --grace or in an Iceberg table, left for a later run\n", english.Plural(report.Waiting, "dead file", ""))
	}
	if config.Keep == nil && len(report.Tables) > 0 {
		out.WriteString("earlier snapshots still hold the old files; --keep expires them\n")
	}
	if report.Purge != nil {
		out.WriteString(describePurge(*report.Purge, report.DryRun))
	}
	return details + fold(out.String(), width)
}

func describePurge(purge loader.PurgeReport, dryRun bool) string {
	const limits = "that does not cover backups, bucket versions, exports, or a Postgres catalog's dead rows and WAL\n"
	switch {
	case purge.Erased && dryRun:
		return "what was deleted would be erased; " + limits
	case purge.Erased:
		return "what was deleted is erased; " + limits
	case purge.Due.IsZero():
		return "what was deleted may still be in files that no commit has added\n"
	}
	return "what was deleted is in old files until the first purge from " + purge.Due.Local().Format("2006-01-02 15:04:05 -07:00") + " on\n"
}
