package loader

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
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
// The error, if any, is an *Error, and the report then holds what could be read. Its Code is "slot_lost" if no sync
// can go on, and with MaxLag "lag_exceeded" or "table_behind".
func Status(ctx context.Context, cfg StatusConfig) (StatusReport, error) {
	j := cfg.newJournal()
	options, err := cfg.runOptions(j)
	if err == nil && cfg.MaxLag < 0 {
		err = fault.OfSetting(fault.ConfigInvalid, term.MaxLag, "cannot be %s", cfg.MaxLag).WithHint("use a duration such as 30m")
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
	s := found.State
	if s == nil {
		return report
	}
	report.Name = s.Pipeline()
	report.NoSlot = s.Head.NoSlot
	report.LSN = s.Head.Position.String()
	report.AsOf = s.Head.AsOf.UTC()
	report.Lake = LakeReport{Attach: found.Attach, Snapshot: s.Snapshot()}
	for _, t := range found.Tables {
		report.Tables = append(report.Tables, newTableStatus(t))
	}
	if r := found.LastRun; r != nil {
		report.LastRun = &RunRecord{StartedAt: r.Started, FinishedAt: r.Finished, Command: r.Command, Status: r.Status, ErrorCode: string(r.ErrorCode)}
	}
	seen := found.Source
	if seen == nil {
		return report
	}
	report.Running = seen.Locked
	if !report.NoSlot || seen.Slot != nil {
		report.Slot = new(newSlotReport(seen.Footprint))
	}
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

// StatusReport is the result of Status, in the shape that `lakeferry status --json` prints.
type StatusReport struct {
	// Status is "ok" or "failed".
	Status string `json:"status"`
	Name   string `json:"name"`
	// Running is set while a run holds the pipeline.
	Running bool `json:"running"`
	// LSN is the source position that the lake has reached.
	LSN string `json:"lsn"`
	// AsOf is the latest time, by the source's clock, at which the lake is known to have lacked no change. It is zero
	// until a run has reached its target LSN.
	AsOf time.Time `json:"as_of,omitzero"`
	// LagSeconds is the time since AsOf, and LagBytes the WAL that the whole cluster has written since LSN. Each is nil
	// if it is unknown.
	LagSeconds *float64 `json:"lag_seconds"`
	LagBytes   *int64   `json:"lag_bytes"`
	// NoSlot is set for a pipeline that does without one. Slot is then nil, as it is if the source could not be asked.
	NoSlot bool        `json:"no_slot"`
	Slot   *SlotReport `json:"slot"`
	// Lock is nil while no process holds the lake's lock, and Waiting is set while a run of the pipeline waits for it.
	Lock    *lake.LockStatus `json:"lock"`
	Waiting bool             `json:"waiting"`
	// LastRun is nil if the lake records none.
	LastRun  *RunRecord    `json:"last_run"`
	Warnings []string      `json:"warnings"`
	Lake     LakeReport    `json:"lake"`
	Tables   []TableStatus `json:"tables"`
	Error    *Error        `json:"error,omitempty"`
}

// SlotReport describes a pipeline's replication slot.
type SlotReport struct {
	Name     string `json:"name"`
	Database string `json:"database"`
	// State is pg_replication_slots.wal_status (reserved, extended, unreserved or lost), or "missing".
	State string `json:"state"`
	// InUse is set while a run holds the pipeline, or any session reads the slot.
	InUse bool `json:"in_use"`
	// RetainedBytes is the WAL that the source keeps for the slot.
	RetainedBytes int64 `json:"retained_bytes"`
	// RoomBytes is how much more the source can write before it may invalidate the slot. It is nil without a limit.
	RoomBytes *int64 `json:"room_bytes"`
	// Publications names the pipeline's own publications, if they are in the database that was connected to.
	Publications []string `json:"publications"`
}

// RunRecord is a row of the lake's table of runs.
type RunRecord struct {
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	Command    string    `json:"command"`
	// Status is "ok" or "failed", then with ErrorCode.
	Status    string `json:"status"`
	ErrorCode string `json:"error_code,omitempty"`
}

// TableStatus describes one lake table of a pipeline.
type TableStatus struct {
	SourceSchema string `json:"source_schema"`
	SourceTable  string `json:"source_table"`
	LakeSchema   string `json:"lake_schema"`
	LakeTable    string `json:"lake_table"`
	// Mode is "stream", "refresh", "append" or "retired".
	Mode string `json:"mode"`
	// Behind says why the table is not at the lake's position, if it is not. One that has never been copied has no lake name.
	Behind string `json:"behind,omitempty"`
	Rows   int64  `json:"rows"`
	// Files and Bytes count the current data files and delete files.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// ChangedAt is when a run last changed the table. It is zero if that snapshot has expired.
	ChangedAt time.Time `json:"changed_at,omitzero"`
}
