package loader

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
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

func tablePlans(p *plan.Plan, estimates map[uint32]admin.Estimate) []TablePlan {
	plans := []TablePlan{}
	if p == nil {
		return plans
	}
	for _, t := range p.Tables {
		out := newTablePlan(tableReport(t.Record, Action(journal.Intent(t)), cmp.Or(t.Cause.Text, t.DDL)))
		out.Mode = string(t.Mode)
		out.Warning = t.Warning
		out.Key = list(t.Source.Names(t.Key))
		out.OmittedColumns = list(t.Omitted)
		for i, c := range t.Columns {
			if c.Type.Kind == arrowconv.Printed && !c.Companion {
				out.TextColumns = append(out.TextColumns, t.SourceName(i))
			}
		}
		for _, leaf := range t.Source.Leaves() {
			out.Bytes += estimates[leaf.OID].Bytes
			out.EstimatedRows += estimates[leaf.OID].Rows
		}
		plans = append(plans, out)
	}
	for _, t := range notMirrored(p, slices.Values(p.Leaving())) {
		plans = append(plans, newTablePlan(t))
	}
	slices.SortStableFunc(plans, func(a, b TablePlan) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable))
	})
	return plans
}

func newTablePlan(t TableReport) TablePlan {
	return TablePlan{
		SourceSchema: t.SourceSchema, SourceTable: t.SourceTable, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
		Action: t.Action, Reason: t.Reason, Key: []string{}, TextColumns: []string{}, OmittedColumns: []string{},
	}
}
