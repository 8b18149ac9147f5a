package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

var statusCommand = &command{
	use:   "status SOURCE LAKE",
	short: "Show a pipeline's last run, lag, slot and tables",
	long: `Changes nothing and takes no lock, so it works during a sync.

The lag is the time since the lake was last known to lack no change. A lost
slot gives exit code 3. With --max-lag, a greater lag gives 1, and a table that
was set aside gives 3.

With --temporal, and without arguments or --name, it shows the fleet instead:
the workers, and each schedule with its last run and lag.`,
	example: `  lakeferry status postgres://ferry@db/shop ./lake
  lakeferry status postgres://ferry@db/shop ./lake --max-lag 30m --json
  lakeferry status --temporal localhost:7233`,
	operands: sourceAndLake,
	reach:    eachPipeline,
	flags:    wholePipelineFlags + "max-lag" + temporalFlags + "config",
	run:      runStatus,
}

func runStatus(ctx context.Context, c *call) error {
	var report loader.StatusReport
	err := c.withLoader(func(config loader.Config) (err error) {
		config.Logger = nil // The result holds the warnings.
		report, err = loader.Status(ctx, loader.StatusConfig{Config: config, MaxLag: c.settings.MaxLag})
		return err
	})
	switch {
	case c.out.json && (err == nil || report.Error != nil):
		return cmp.Or(err, c.out.printJSON(report))
	case report.Name == "":
		var out strings.Builder
		writeLock(&out, report.Lock)
		fmt.Fprint(c.out.stdout, out.String())
		return err
	}
	return cmp.Or(err, printStatus(c.out.stdout, report))
}

func printStatus(w io.Writer, report loader.StatusReport) error {
	var out strings.Builder
	var rows [][]string
	var behind []string
	for _, t := range report.Tables {
		name := t.SourceSchema + "." + t.SourceTable
		rows = append(rows, []string{name, t.Mode, humanize.Comma(t.Rows), humanize.Comma(t.Files), size(t.Bytes), moment(t.ChangedAt)})
		if t.Behind != "" {
			behind = append(behind, name+": "+t.Behind)
		}
	}
	out.WriteString(listing([]string{"table", "mode", "rows", "files", "size", "last change"}, rows, terminalWidth(w), 2, 3, 4))
	if len(rows) > 0 {
		out.WriteString("\n")
	}
	state := "idle"
	switch {
	case report.Slot == nil:
		state = "source not read"
	case report.Waiting:
		state = "waiting for the lake's lock"
	case report.Running:
		state = "running"
	case report.LagBytes == nil:
		state = "not syncing"
	}
	fmt.Fprintf(&out, "pipeline: %s, %s; position %s, snapshot %d\n", report.Name, state, report.LSN, report.Lake.Snapshot)
	if run := report.LastRun; run != nil {
		writeLabelled(&out, "last run:", []string{fmt.Sprintf("%s %s at %s, after %.1f s",
			run.Command, strings.TrimSpace(run.Status+" "+run.ErrorCode), moment(run.FinishedAt), run.FinishedAt.Sub(run.StartedAt).Seconds())})
	}
	if report.LagBytes != nil {
		lag := "no run has caught up yet"
		if report.LagSeconds != nil {
			lag = fmt.Sprintf("%s (as of %s)", time.Duration(*report.LagSeconds*float64(time.Second)).Round(time.Second), moment(report.AsOf))
		}
		fmt.Fprintf(&out, "lag:      %s, %s of WAL\n", lag, size(*report.LagBytes))
	}
	if slot := report.Slot; slot != nil {
		fmt.Fprintf(&out, "slot:     %s %s\n", slot.Name, describeSlot(*slot))
	}
	writeLock(&out, report.Lock)
	writeLabelled(&out, "behind:  ", behind)
	writeLabelled(&out, "warning: ", report.Warnings)
	_, err := io.WriteString(w, out.String())
	return err
}

func writeLock(out *strings.Builder, lock *lake.LockStatus) {
	if lock == nil {
		return
	}
	held := fmt.Sprintf("held by %s since %s", lock.Holder, moment(lock.Holder.Since))
	if !lock.Holder.Progress.IsZero() {
		held += ", last progress at " + moment(lock.Holder.Progress)
	}
	writeLabelled(out, "lock:    ", []string{held})
	for _, waiter := range lock.Waiting {
		writeLabelled(out, "waiting: ", []string{fmt.Sprintf("%s since %s", waiter, moment(waiter.Since))})
	}
}

func describeSlot(slot loader.SlotReport) string {
	switch {
	case slot.State == "missing":
		return "does not exist"
	case slot.State == "lost":
		return "is invalidated"
	case slot.RoomBytes == nil:
		return fmt.Sprintf("holds %s of WAL, with no limit", size(slot.RetainedBytes))
	}
	return fmt.Sprintf("holds %s of WAL, with room for %s more", size(slot.RetainedBytes), size(*slot.RoomBytes))
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.UTC().Format(time.RFC3339)
}
