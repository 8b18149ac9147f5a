package loader

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// CheckReport is the result of Check, in the shape that `lakeferry check --json` prints.
type CheckReport struct {
	// Status is "ok", or "failed" if there is a problem.
	Status string `json:"status"`
	// Problems holds all that would stop a sync, each with its remedy.
	Problems []*Error     `json:"problems"`
	Warnings []string     `json:"warnings"`
	Source   SourceReport `json:"source"`
	// Lake is empty if there is no lake yet.
	Lake   LakeReport  `json:"lake"`
	Tables []TablePlan `json:"tables"`
	Error  *Error      `json:"error,omitempty"`
}

// SourceReport describes a source. It is empty if the source could not be reached.
type SourceReport struct {
	// Version is Postgres's major version.
	Version  int    `json:"version"`
	Database string `json:"database"`
	Role     string `json:"role"`
	// Provider is "rds", "cloudsql", "azure", "supabase" or empty.
	Provider string `json:"provider"`
}

// TablePlan says what a sync would do with one table.
type TablePlan struct {
	SourceSchema string `json:"source_schema"`
	SourceTable  string `json:"source_table"`
	LakeSchema   string `json:"lake_schema"`
	LakeTable    string `json:"lake_table"`
	// Mode is "stream", "refresh" or "append", and empty for a table that is skipped or retired.
	Mode string `json:"mode"`
	// Action is what the sync would report, except that Merged also stands for Unchanged.
	Action Action `json:"action"`
	Reason string `json:"reason,omitempty"`
	// Warning says why the table is refreshed although nobody asked for that, and what would stream it.
	Warning string `json:"warning,omitempty"`
	// Bytes and EstimatedRows are the source's own estimates, without indexes.
	Bytes         int64 `json:"bytes"`
	EstimatedRows int64 `json:"estimated_rows"`
	// Key names the columns that identify a streamed row.
	Key []string `json:"key"`
	// TextColumns names the columns that the lake holds as Postgres prints them.
	TextColumns []string `json:"text_columns"`
	// OmittedColumns names the generated columns that the source cannot stream.
	OmittedColumns []string `json:"omitted_columns"`
}

func tablePlans(p *plan.Plan, withheld []state.Withheld, estimates map[uint32]admin.Estimate) []TablePlan {
	plans := []TablePlan{}
	add := func(t source.Table, action Action, reason string) *TablePlan {
		plans = append(plans, TablePlan{
			SourceSchema: t.Schema, SourceTable: t.Name, Action: action, Reason: reason,
			Key: []string{}, TextColumns: []string{}, OmittedColumns: []string{},
		})
		return &plans[len(plans)-1]
	}
	for _, t := range p.Tables {
		out := add(t.Source, Merged, cmp.Or(t.Cause.Text, t.DDL))
		if t.Mode == state.Refresh {
			out.Action = Refreshed
		} else if t.Copies() {
			out.Action = Copied
		}
		out.LakeSchema, out.LakeTable, out.Mode, out.Warning = t.LakeSchema, t.LakeTable, string(t.Mode), t.Warning
		out.Key, out.OmittedColumns = append(out.Key, t.Source.Names(t.Key)...), append(out.OmittedColumns, t.Omitted...)
		for i, c := range t.Columns {
			if c.Type.Kind == arrowconv.Printed && !c.Companion {
				out.TextColumns = append(out.TextColumns, t.SourceName(i))
			}
		}
		for _, leaf := range t.Source.Leaves() {
			out.Bytes, out.EstimatedRows = out.Bytes+estimates[leaf.OID].Bytes, out.EstimatedRows+estimates[leaf.OID].Rows
		}
	}
	for _, t := range p.Skipped {
		add(t, Skipped, "it has no column to mirror")
	}
	for _, w := range withheld {
		if w.Reason() != "" {
			add(source.Table{Relation: source.Relation{Schema: w.Schema, Name: w.Table}}, Skipped, w.Reason())
		}
	}
	for _, r := range p.Retiring {
		if !slices.ContainsFunc(p.Skipped, func(t source.Table) bool { return t.OID == r.Source.OID }) {
			out := add(r.Source, Retired, "it was dropped, or is no longer selected")
			out.LakeSchema, out.LakeTable = r.LakeSchema, r.LakeTable
		}
	}
	slices.SortStableFunc(plans, func(a, b TablePlan) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable))
	})
	return plans
}
