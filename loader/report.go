package loader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Report is the result of a run, in the shape that `lakeferry sync --json` prints. A failed run has one too.
type Report struct {
	// Status is "ok" or "failed".
	Status string `json:"status"`
	// LSN is the source position that the lake has reached.
	LSN string `json:"lsn"`
	// AsOf is the source's time at the last finish line that the lake has reached. It is zero before the first.
	AsOf time.Time `json:"as_of,omitzero"`
	// CaughtUp is false if the run ended before its finish line, as it may with Config.MaxDuration.
	CaughtUp bool          `json:"caught_up"`
	Seconds  float64       `json:"seconds"`
	Warnings []string      `json:"warnings"`
	Lake     LakeReport    `json:"lake"`
	Tables   []TableReport `json:"tables"`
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
	// Copied counts the rows read with COPY. Inserted, Updated and Deleted count the source's row changes.
	Copied   int64 `json:"copied"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	// OmittedColumns lists the generated columns that the source cannot stream.
	OmittedColumns []string `json:"omitted_columns"`
	// URL is the folder that holds the table's files.
	URL string `json:"url"`
	// Error says why a table was set aside under Config.KeepGoing. Its action is then Skipped.
	Error *Error `json:"error,omitempty"`
}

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

// conclusion returns the report of a run that has, or so far would have, ended with err.
func (r *run) conclusion(ctx context.Context, err error) Report {
	report := r.report()
	if err != nil {
		report.Status, report.Error = "failed", newError(ctx, err)
	}
	return report
}

func (r *run) report() Report {
	j := r.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	report := Report{
		Status: "ok", Seconds: time.Since(j.began).Seconds(), Warnings: slices.Clone(j.warnings), Tables: []TableReport{},
		Stages: maps.Clone(j.stages), CaughtUp: r.caughtUp, AsOf: r.state.Head.AsOf, Lake: LakeReport{Attach: r.attach},
	}
	if r.asOf.After(report.AsOf) {
		report.AsOf = r.asOf
	}
	if r.lake != nil {
		report.Lake.Attach = r.lake.Attach()
	}
	if r.state.WasRead() {
		report.LSN, report.Lake.Snapshot = r.state.Head.Position.String(), max(r.state.Snapshot(), r.recordedIn)
	}
	if j.plan == nil {
		return report
	}
	for _, t := range j.plan.Tables {
		o := cmp.Or(j.outcomes[t.Source.OID], &outcome{action: Unchanged})
		report.Tables = append(report.Tables, TableReport{
			SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
			Mode: string(t.Mode), Action: o.action, Reason: o.reason,
			Copied: o.copied, Inserted: o.inserted, Updated: o.updated, Deleted: o.deleted,
			OmittedColumns: append([]string{}, t.Omitted...), URL: t.Folder,
		})
	}
	for _, t := range j.plan.Skipped {
		report.Tables = append(report.Tables, TableReport{
			SourceSchema: t.Schema, SourceTable: t.Name, Action: Skipped, Reason: "it has no column to mirror", OmittedColumns: []string{},
		})
	}
	for _, t := range r.unpublished {
		report.Tables = append(report.Tables, TableReport{
			SourceSchema: t.Schema, SourceTable: t.Name, Action: Skipped, Reason: "the publication does not hold it", OmittedColumns: []string{},
		})
	}
	for _, w := range r.state.Withheld {
		if w.Reason() != "" {
			report.Tables = append(report.Tables, TableReport{
				SourceSchema: w.Schema, SourceTable: w.Table, Action: Skipped, Reason: w.Reason(), OmittedColumns: []string{},
			})
		}
	}
	for _, t := range j.plan.Aside {
		report.Tables = append(report.Tables, TableReport{
			SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
			Action: Skipped, Reason: "it is set aside", Error: r.aside[t.Source.OID], OmittedColumns: []string{},
		})
	}
	for _, t := range j.retired {
		report.Tables = append(report.Tables, TableReport{
			SourceSchema: t.Source.Schema, SourceTable: t.Source.Name, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
			Action: Retired, Reason: "it was dropped, or is no longer selected", OmittedColumns: []string{},
		})
	}
	slices.SortStableFunc(report.Tables, func(a, b TableReport) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable))
	})
	return report
}
