package loader

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/inspect"
)

// StatusConfig describes one call of Status.
type StatusConfig struct {
	// Config names the pipeline, and says how to reach both sides.
	Config
	// MaxLag, if not 0, makes it an error that any mirrored table may be further behind the source.
	MaxLag time.Duration
}

// Status describes a pipeline. It changes nothing and waits for no lock, so it can be called during a run.
//
// The error, if any, is an *Error, and the report then holds what could be learnt. Its Code is "slot_lost" if no sync
// can go on, and with MaxLag "lag_exceeded" or "table_behind".
func Status(ctx context.Context, cfg StatusConfig) (StatusReport, error) {
	j := cfg.newJournal()
	options, err := cfg.runOptions(j)
	if err == nil && cfg.MaxLag < 0 {
		err = fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %s", term.MaxLag, cfg.MaxLag).WithHint("use a duration such as 30m")
	}
	var found inspect.Status
	if err == nil {
		found, err = inspect.ReadStatus(ctx, options, cfg.MaxLag, j)
	}
	report := newStatusReport(found)
	report.Warnings = j.Summary().Warnings
	report.Status, report.Error, err = conclude(ctx, inspect.Advice, err)
	return report, err
}

func newStatusReport(found inspect.Status) StatusReport {
	report := StatusReport{Lock: found.Lock, Waiting: found.Waiting, Tables: []TableStatus{}}
	if found.Lake == nil {
		return report
	}
	s := found.Lake.State
	report.Name = s.Pipeline()
	report.LSN = s.Head.Position.String()
	report.AsOf = s.Head.AsOf.UTC()
	report.Lake = LakeReport{Attach: found.Lake.Attach, Snapshot: s.Snapshot()}
	for _, t := range found.Lake.Tables {
		report.Tables = append(report.Tables, newTableStatus(t))
	}
	if r := found.Lake.LastRun; r != nil {
		report.LastRun = &RunRecord{StartedAt: r.Started, FinishedAt: r.Finished, Command: r.Command, Status: r.Status, ErrorCode: string(r.ErrorCode)}
	}
	seen := found.Source
	if seen == nil {
		return report
	}
	report.Running = seen.Locked
	report.Slot = new(newSlotReport(seen.Footprint))
	if s.Head.Position != 0 {
		report.LagBytes = new(max(int64(seen.End)-int64(s.Head.Position), 0))
	}
	if !seen.AsOf.IsZero() {
		report.AsOf = seen.AsOf.UTC()
		report.LagSeconds = new(seen.Lag.Seconds())
	}
	return report
}

func newTableStatus(t inspect.TableStatus) TableStatus {
	mode := string(t.Mode)
	if t.Retired {
		mode = "retired"
	}
	return TableStatus{
		SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
		Mode: mode, Behind: t.Behind, Rows: t.Rows, Files: t.Files, Bytes: t.Bytes, ChangedAt: t.Changed.UTC(),
	}
}

func newSlotReport(f inspect.Footprint) SlotReport {
	report := SlotReport{Name: f.Name, Database: f.Database, State: "missing", InUse: f.Locked, Publications: list(f.Publications)}
	if s := f.Slot; s != nil {
		report.State = s.WALStatus
		report.InUse = f.Locked || s.ActivePID != 0
		report.RetainedBytes = s.Retained
		report.RoomBytes = s.Room
	}
	return report
}
