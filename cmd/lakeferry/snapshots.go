package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/lakeferry/lakeferry/loader"
)

var snapshotsCommand = &command{
	use:   "snapshots LAKE",
	short: "List a lake's snapshots: time, source position and tables changed",
	long: `Lists the versions of a lake, the latest last. A snapshot's number or time is
what query --at takes. LAKEFERRY_LAKE may stand in for LAKE.`,
	example: `  lakeferry snapshots ./lake
  lakeferry snapshots ./lake --limit 0 --json`,
	operands: lakeAlone,
	reach:    onePipeline,
	flags:    "limit" + lakeFlags + "json config name",
	run:      runSnapshots,
}

func runSnapshots(ctx context.Context, c *call) (err error) {
	config := c.settings.Loader
	if config.Lake, err = c.lakeAlone(); err != nil {
		return err
	}
	if c.settings.Limit < 0 {
		return usageError(c.cmd, "--limit cannot be negative")
	}
	snapshots, err := loader.Snapshots(ctx, config, c.settings.Limit)
	switch {
	case err != nil:
		return err
	case c.out.json:
		return c.out.printJSON(struct {
			Status    string            `json:"status"`
			Snapshots []loader.Snapshot `json:"snapshots"`
		}{"ok", snapshots})
	}
	return printSnapshots(c.out.stdout, snapshots)
}

// tablesPerSnapshot keeps the first copy of a large database from filling the screen.
const tablesPerSnapshot = 5

func printSnapshots(w io.Writer, snapshots []loader.Snapshot) error {
	out := newTable()
	out.AppendHeader(table.Row{"snapshot", "time", "made by", "position", "tables"})
	for _, s := range snapshots {
		var lines []string
		for i, t := range s.Tables {
			if i == tablesPerSnapshot {
				lines = append(lines, fmt.Sprintf("and %d more", len(s.Tables)-i))
				break
			}
			lines = append(lines, printable(t.Schema+"."+t.Table+": "+strings.Join(t.Changes, ", ")))
		}
		by := s.Message
		if s.Pipeline != "" {
			by = "pipeline " + s.Pipeline
		} else if s.Author != "lakeferry" && s.Author != "" {
			by = strings.TrimSuffix(s.Author+": "+by, ": ")
		}
		// With all its digits, the time leads query --at to this very snapshot.
		out.AppendRow(table.Row{s.ID, s.Time.Local().Format("2006-01-02 15:04:05.000000Z07:00"), printable(by), s.LSN, strings.Join(lines, "\n")})
	}
	_, err := fmt.Fprintln(w, out.Render())
	return err
}
