package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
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
	report, err := withLoader(c, func(config loader.Config) (loader.StatusReport, error) {
		config.Logger = nil // The result holds the warnings.
		return loader.Status(ctx, loader.StatusConfig{Config: config, MaxLag: c.settings.MaxLag})
	})
	if err != nil && report.Error == nil {
		return err
	}
	return cmp.Or(err, c.out.print(report, describeStatus(report, c.out.width())))
}

func describeStatus(report loader.StatusReport, width int) string {
	var out strings.Builder
	if report.Name == "" {
		writeLock(&out, report.Lock)
		return out.String()
	}
	var rows [][]string
	var behind []string
	for _, t := range report.Tables {
		name := t.SourceSchema + "." + t.SourceTable
		rows = append(rows, []string{name, t.Mode, humanize.Comma(t.Rows), humanize.Comma(t.Files), size(t.Bytes), moment(t.ChangedAt)})
		if t.Behind != "" {
			behind = append(behind, name+": "+t.Behind)
		}
	}
	out.WriteString(listing([]string{"table", "mode", "rows", "files", "size", "last change"}, rows, width, 2, 3, 4))
	if len(rows) > 0 {
		out.WriteString("\n")
	}
	state := "idle"
	switch {
	case report.Slot == nil && report.LagBytes == nil:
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
		writeLabelled(&out, "last run:", fmt.Sprintf("%s %s at %s, after %.1f s",
			run.Command, strings.TrimSpace(run.Status+" "+run.ErrorCode), moment(run.FinishedAt), run.FinishedAt.Sub(run.StartedAt).Seconds()))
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
	} else if report.NoSlot {
		out.WriteString("slot:     none; each run scans the tables\n")
	}
	writeLock(&out, report.Lock)
	writeLabelled(&out, "behind:  ", behind...)
	writeLabelled(&out, "warning: ", report.Warnings...)
	return out.String()
}

func writeLock(out *strings.Builder, lock *lake.LockStatus) {
	if lock == nil {
		return
	}
	held := fmt.Sprintf("held by %s since %s", lock.Holder, moment(lock.Holder.Since))
	if !lock.Holder.Progress.IsZero() {
		held += ", last progress at " + moment(lock.Holder.Progress)
	}
	writeLabelled(out, "lock:    ", held)
	for _, waiter := range lock.Waiting {
		writeLabelled(out, "waiting: ", fmt.Sprintf("%s since %s", waiter, moment(waiter.Since)))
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

// showsFleet reports whether a command line is a status that has a Temporal server, and names no single pipeline.
func (c *call) showsFleet() bool {
	return c.command.name() == "status" && len(c.args) == 0 && c.settings.Temporal.Address != "" && c.settings.Loader.Name == ""
}

// showFleet takes the names of the pipelines that should be scheduled from the file.
func showFleet(ctx context.Context, c *call) error {
	if err := c.readKeys(c.file.Top, func(s config.Setting) bool { return s.Name == "max-lag" }); err != nil {
		return err
	}
	client, err := c.dial(ctx, c.out.logger())
	if err != nil {
		return err
	}
	defer client.Close()
	report, err := client.Status(ctx, c.file.Names())
	if err != nil {
		return err
	}
	if err = report.Problem(c.settings.MaxLag); err != nil {
		report.Status = "failed"
		report.Error = asFailure(ctx, err)
	}
	return cmp.Or(err, c.out.print(report, describeFleet(report, c.out.width())))
}

func describeFleet(report fleet.Report, width int) string {
	var rows [][]string
	var failures []string
	for _, s := range report.Schedules {
		last := "-"
		lag := "-"
		if s.LastStatus != "" {
			last = s.LastStatus + " at " + moment(s.LastAt)
		}
		if s.LagSeconds != nil {
			lag = span(max(*s.LagSeconds, 1))
		}
		rows = append(rows, []string{s.Pipeline, s.Kind, span(s.EverySeconds), s.State, lag, last})
		if e := s.LastError; e != nil {
			failures = append(failures, fmt.Sprintf("%s: %s: %s; %s", s.Pipeline, e.Code, e.Message, e.Hint))
		}
	}
	var out strings.Builder
	out.WriteString(cmp.Or(listing([]string{"pipeline", "schedule", "every", "state", "lag", "last run"}, rows, width, 2, 4),
		"nothing is scheduled; see `lakeferry schedule`\n"))
	fmt.Fprintf(&out, "\nqueue:    %s\n", report.Queue)
	writeLabelled(&out, "workers: ", cmp.Or(strings.Join(report.Workers, ", "), "none"))
	writeLabelled(&out, "failed:  ", failures...)
	return out.String()
}
