package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/inspect"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// Check finds all that would stop a Sync with this configuration, and says what that sync would do. It changes nothing
// on either side and takes no lock. With an empty Config.Lake it looks only at the source.
//
// The error, if any, is an *Error that sums up the report's Problems.
func Check(ctx context.Context, cfg Config) (CheckReport, error) {
	j := cfg.newJournal()
	var found inspect.Checked
	if options, err := cfg.runOptions(j); err != nil {
		found.Problems = append(found.Problems, inspect.Advice.Classify(ctx, err))
	} else {
		found = inspect.Check(ctx, options, j)
		if err := options.IcebergCatalog.Reach(ctx); err != nil {
			found.Problems = append(found.Problems, inspect.Advice.Classify(ctx, err))
		}
	}
	tables := tablePlans(found)
	warnOfSecrets(j, tables)
	server := found.Server
	report := CheckReport{
		Status: statusOK, Problems: []*Error{}, Warnings: j.Summary().Warnings, Tables: tables,
		Source: SourceReport{Version: server.Version, Database: server.Database, Role: server.Role, Provider: string(found.Limits.Provider)},
		Lake:   LakeReport{Attach: found.Attach, Snapshot: found.Snapshot},
	}
	for _, problem := range found.Problems {
		report.Problems = append(report.Problems, newError(problem))
	}
	if len(report.Problems) == 0 {
		return report, nil
	}
	report.Status = statusFailed
	report.Error = sumUp(report.Problems)
	return report, report.Error
}

// mostSecretsNamed limits the tables that get a warning of their own, and the columns that one names.
const mostSecretsNamed = 10

func warnOfSecrets(j *journal.Journal, tables []TablePlan) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t TablePlan) bool { return len(t.SecretColumns) == 0 })
	for _, t := range tables[:min(len(tables), mostSecretsNamed)] {
		columns := pg.ShowAll(t.SecretColumns[:min(len(t.SecretColumns), mostSecretsNamed)])
		if more := len(t.SecretColumns) - mostSecretsNamed; more > 0 {
			columns += fmt.Sprintf(" and %d more", more)
		}
		j.Warn("%s may hold passwords or tokens in %s, which the lake gets in the clear; a table setting can omit or mask that",
			pg.Show(t.SourceSchema, t.SourceTable), columns)
	}
	if more := len(tables) - mostSecretsNamed; more > 0 {
		j.Warn("%s may hold passwords or tokens; the report's JSON lists all as secret_columns", english.Plural(more, "more table", ""))
	}
}

// sumUp gives several problems the exit code of the one that asks most of a person.
func sumUp(problems []*Error) *Error {
	if len(problems) == 1 {
		return problems[0]
	}
	sum := newError(fault.New(0, fault.CheckFailed, "%d problems would stop a sync", len(problems)).
		WithHint("fix each as its hint says, and check again"))
	for _, p := range problems {
		sum.ExitCode = max(sum.ExitCode, p.ExitCode)
	}
	return sum
}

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
	// Provider is "rds", "cloudsql", "azure", "supabase", "neon" or empty.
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
	// SecretColumns names the columns that are not hidden, and whose names and types suggest passwords or tokens.
	SecretColumns []string `json:"secret_columns"`
}

func tablePlans(found inspect.Checked) []TablePlan {
	p := found.Plan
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
		out.SecretColumns = list(t.SecretColumns())
		for i, c := range t.Columns {
			if c.Type.Kind == arrowconv.Printed && !c.Companion {
				out.TextColumns = append(out.TextColumns, t.SourceName(i))
			}
		}
		for _, leaf := range t.Source.Leaves() {
			out.Bytes += found.Estimates[leaf.OID].Bytes
			out.EstimatedRows += found.Estimates[leaf.OID].Rows
		}
		plans = append(plans, out)
	}
	for _, t := range notMirrored(p, found.Withheld, slices.Values(p.Leaving())) {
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
		SecretColumns: []string{},
	}
}
