package loader

import (
	"time"

	"github.com/lakeferry/lakeferry/lake"
)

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
	// Slot is nil if the source could not be asked.
	Slot *SlotReport `json:"slot"`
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
	// Behind says why the table is not at the lake's position, if it is not.
	Behind string `json:"behind,omitempty"`
	Rows   int64  `json:"rows"`
	// Files and Bytes count the current data files and delete files.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// ChangedAt is when a run last changed the table. It is zero if that snapshot has expired.
	ChangedAt time.Time `json:"changed_at,omitzero"`
}
