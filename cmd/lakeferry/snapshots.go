package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/query"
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
	if err != nil {
		return err
	}
	return c.out.print(struct {
		Status    string            `json:"status"`
		Snapshots []loader.Snapshot `json:"snapshots"`
	}{"ok", snapshots}, describeSnapshots(snapshots))
}

// tablesPerSnapshot keeps the first copy of a large database from filling the screen.
const tablesPerSnapshot = 5

func describeSnapshots(snapshots []loader.Snapshot) string {
	out := newTable(table.Row{"snapshot", "time", "made by", "position", "tables"})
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
	return out.Render() + "\n"
}

// instant is a snapshot's number or, unless it is zero, a time.
type instant struct {
	snapshot int64
	time     time.Time
}

var (
	timeAgo   = regexp.MustCompile(`^(\d{1,4}) ?(s|m|min|h|d|w) ago$`)
	timeUnits = map[string]time.Duration{
		"s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
)

// parseInstant reads a time without an offset in the zone of now.
func parseInstant(text string, now time.Time) (instant, bool) {
	text = strings.TrimSpace(text)
	if snapshot, err := strconv.ParseUint(text, 10, 63); err == nil {
		return instant{snapshot: int64(snapshot)}, true
	}
	if match := timeAgo.FindStringSubmatch(text); match != nil {
		n, _ := strconv.Atoi(match[1]) // It has only digits.
		return instant{time: now.Add(-time.Duration(n) * timeUnits[match[2]])}, true
	}
	for _, clock := range []string{"", " 15:04", " 15:04:05", "T15:04", "T15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z07", "Z0700", " Z07:00", " Z0700"} {
			if at, err := time.ParseInLocation(time.DateOnly+clock+zone, text, now.Location()); err == nil && (clock != "" || zone == "") {
				return instant{time: at}, !at.IsZero()
			}
		}
	}
	return instant{}, false
}

// snapshotAt returns the snapshot of a lake that --at names, or nil without that flag.
func (c *call) snapshotAt(ctx context.Context, options lake.Options) (*int64, error) {
	at, ok := parseInstant(c.settings.At, time.Now())
	switch {
	case c.settings.At == "":
		return nil, nil
	case !ok:
		return nil, usageError(c.cmd, "--at is not a snapshot or a time").
			WithHint("give a number such as 3, a time such as '2030-01-31 18:00' or 2030-01-31T18:00:00Z, or '2h ago'")
	case at.time.IsZero():
		return &at.snapshot, nil
	}
	opened, err := lake.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	snapshot, err := query.SnapshotAt(ctx, opened, at.time)
	return &snapshot, err
}
