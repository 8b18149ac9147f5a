package loader

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Report is the result of a run, in the shape that `lakeferry sync --json` prints. A failed run has one too.
type Report struct {
	// Status is "ok" or "failed".
	Status string `json:"status"`
	// LSN is the source position that the lake has reached.
	LSN string `json:"lsn"`
	// AsOf is the source's time at the last target LSN that the lake has reached. It is zero before the first.
	AsOf time.Time `json:"as_of,omitzero"`
	// CaughtUp is false if the run ended before its target LSN, as it may with Config.MaxDuration.
	CaughtUp bool          `json:"caught_up"`
	Seconds  float64       `json:"seconds"`
	Warnings []string      `json:"warnings"`
	Lake     LakeReport    `json:"lake"`
	Tables   []TableReport `json:"tables"`
	// ReadBytes is what the source has sent to this process. What it has sent to a Copier's workers is not in it.
	ReadBytes int64 `json:"read_bytes"`
	// Stages holds the seconds spent in each stage. Stages overlap, and their names may change between releases.
	Stages map[string]float64 `json:"stages,omitempty"`
	Error  *Error             `json:"error,omitempty"`
}

// LakeReport says how to open the lake.
type LakeReport struct {
	// Attach is the argument of DuckDB's ATTACH. It is absolute and holds no password.
	Attach   string `json:"attach"`
	Snapshot int64  `json:"snapshot"`
}

// TableReport says what a run did to one table.
type TableReport struct {
	SourceSchema string `json:"source_schema"`
	SourceTable  string `json:"source_table"`
	LakeSchema   string `json:"lake_schema"`
	LakeTable    string `json:"lake_table"`
	// Mode is "stream", "refresh" or "append", and empty for a table that is not mirrored.
	Mode   string `json:"mode"`
	Action Action `json:"action"`
	// Reason says why the table was copied, altered, skipped or retired.
	Reason string `json:"reason,omitempty"`
	// Copied counts the rows read by a copy. Inserted, Updated and Deleted count the source's row changes, or how a
	// copy has differed from the rows that the lake had.
	Copied   int64 `json:"copied"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	// OmittedColumns lists the generated columns that the source cannot stream.
	OmittedColumns []string `json:"omitted_columns"`
	// URL is the folder that holds the table's files.
	URL string `json:"url"`
	// IcebergMetadata is the path or URL of the current metadata file of its Iceberg table, or "". IcebergError says why that
	// table is behind, or missing.
	IcebergMetadata string `json:"iceberg_metadata"`
	IcebergError    *Error `json:"iceberg_error,omitempty"`
	// Error says why a table was set aside, with the action Skipped. With another action, the table has got its changes and
	// still waits for a copy, as of a new partition.
	Error *Error `json:"error,omitempty"`
}

// ReasonNew is the Reason of a table that is copied only because the pipeline has not mirrored it before.
const ReasonNew = plan.ReasonNew

// Action is what a run did to a table.
type Action string

// The values of TableReport.Action.
const (
	Copied    Action = "copied"
	Refreshed Action = "refreshed"
	Merged    Action = "merged"
	Unchanged Action = "unchanged"
	Skipped   Action = "skipped"
	Retired   Action = "retired"
)

// The values of a report's Status.
const (
	statusOK     = "ok"
	statusFailed = "failed"
)

// list keeps JSON from showing null for an empty list.
func list(texts []string) []string { return append([]string{}, texts...) }

func newReport(result run.Result) Report {
	head := result.State.Head
	report := Report{
		Status: statusOK, Seconds: time.Since(result.Began).Seconds(), Warnings: result.Warnings, Stages: result.Stages,
		CaughtUp: result.CaughtUp, AsOf: head.AsOf, Tables: tableReports(result), ReadBytes: result.ReadBytes,
		Lake: LakeReport{Attach: result.Attach, Snapshot: max(result.State.Snapshot(), result.RecordedIn)},
	}
	if result.AsOf.After(head.AsOf) {
		report.AsOf = result.AsOf
	}
	if result.State.WasRead() {
		report.LSN = head.Position.String()
	}
	if result.Failure != nil {
		report.Status = statusFailed
		report.Error = newError(result.Failure)
	}
	return report
}

func tableReports(result run.Result) []TableReport {
	tables := []TableReport{}
	p := result.Plan
	if p == nil {
		return tables
	}
	for _, t := range p.Tables {
		o := result.Outcomes[t.Source.OID]
		tables = append(tables, TableReport{
			SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
			Mode: string(t.Mode), Action: cmp.Or(Action(o.Action), Unchanged), Reason: o.Reason,
			Copied: o.Copied, Inserted: o.Inserted, Updated: o.Updated, Deleted: o.Deleted,
			OmittedColumns: list(t.Omitted), URL: t.Folder, Error: newError(result.Findings.Postponed.Cause(t.Source.OID)),
		})
	}
	for _, t := range result.Findings.Unpublished {
		tables = append(tables, skipped(t.Schema, t.Name, "the publication does not hold it"))
	}
	for _, t := range p.Aside {
		aside := tableReport(t, Skipped, "it is set aside")
		aside.Error = newError(result.Findings.Aside(t.Source.OID))
		tables = append(tables, aside)
	}
	tables = append(tables, notMirrored(p, result.State.Skipped(), maps.Values(result.Retired))...)
	for i, t := range tables {
		published := result.Iceberg[lake.Name{Schema: t.LakeSchema, Table: t.LakeTable}.Folded()]
		tables[i].IcebergMetadata = published.Metadata
		if published.Err != nil {
			tables[i].IcebergError = newError(fault.Classify(context.Background(), published.Err))
		}
	}
	slices.SortStableFunc(tables, func(a, b TableReport) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable))
	})
	return tables
}

// notMirrored lists the selected tables that a plan skips, and the retired ones.
func notMirrored(p *plan.Plan, withheld []state.Withheld, retired iter.Seq[state.Record]) (tables []TableReport) {
	for _, t := range p.Skipped {
		tables = append(tables, skipped(t.Schema, t.Name, "it has no column to mirror"))
	}
	for _, w := range withheld {
		tables = append(tables, skipped(w.Schema, w.Table, w.Reason()))
	}
	for t := range retired {
		tables = append(tables, tableReport(t, Retired, "it was dropped, or is no longer selected"))
	}
	return tables
}

func skipped(schema, table, reason string) TableReport {
	return TableReport{SourceSchema: schema, SourceTable: table, Action: Skipped, Reason: reason, OmittedColumns: []string{}}
}

func tableReport(t state.Record, action Action, reason string) TableReport {
	return TableReport{
		SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
		Action: action, Reason: reason, OmittedColumns: []string{},
	}
}

// Progress says how far one task of a run is. A task that starts over reports a smaller Done than before.
type Progress struct {
	Task Task
	// Table is the source table as schema.table. It is empty for TaskCatchUp, which covers all tables.
	Table string
	// Done and Total are bytes: of the table's heap, or of WAL for TaskCatchUp. Total is 0 if it is unknown.
	Done, Total int64
	// Rows counts the rows or changes so far.
	Rows     int64
	Finished bool
}

// Task is a kind of long work. Every table that a run will copy is announced, with Done 0, before the first starts.
type Task string

// The values of Progress.Task.
const (
	TaskCopy    Task = "copy"
	TaskCatchUp Task = "catch up"
	TaskVerify  Task = "verify"
)

// Error is the type of every error that this package returns.
type Error struct {
	// Code names the kind of failure, such as fault.SlotLost. It is the text of a fault.Code, and stable across releases.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Hint says what to do.
	Hint string `json:"hint"`
	// ExitCode is the exit code that the lakeferry command gives for this error.
	ExitCode int `json:"-"`

	cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// newError returns nil for nil.
func newError(f *fault.Error) *Error {
	if f == nil {
		return nil
	}
	return &Error{Code: string(f.Code), Message: f.Message, Hint: f.Hint, ExitCode: int(f.Exit), cause: f.Cause}
}

// conclude returns the Status and the Error of a report, and the error that the call returns with it.
func conclude(ctx context.Context, advice fault.Advice, err error) (string, *Error, error) {
	if err == nil {
		return statusOK, nil, nil
	}
	failure := newError(advice.Classify(ctx, err))
	return statusFailed, failure, failure
}
