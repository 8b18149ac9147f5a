package loader

import (
	"context"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/inspect"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// ForgetConfig describes one call of Forget.
type ForgetConfig struct {
	// Config says how to reach the lake. Its source is not used. Without a Name, all pipelines of the lake are searched.
	Config
	// Table is as for Drop, but need not be retired.
	Table string
	// Where is a condition in DuckDB's SQL over the table's own columns, under their names in the lake. It is stored nowhere.
	Where string
	// Confirm, if not nil, is shown what would be removed, unless that is nothing. If it returns an error, nothing is.
	Confirm func(ForgetReport) error
}

// ForgetReport is the result of Forget, in the shape that `lakeferry forget --json` prints.
type ForgetReport struct {
	// Status is "ok" or "failed".
	Status string `json:"status"`
	// Name is the pipeline's.
	Name         string `json:"name"`
	SourceSchema string `json:"source_schema"`
	SourceTable  string `json:"source_table"`
	// Tables holds the lake tables that were searched: the mirror, its history and its kept tables.
	Tables []ForgottenRows `json:"tables"`
	// DeletedOriginals counts the originals of unfit values.
	DeletedOriginals int64 `json:"deleted_originals"`
	// AtSource counts the rows that match, and that stay because the source had them at the last sync.
	AtSource int64    `json:"at_source"`
	Warnings []string `json:"warnings"`
	Error    *Error   `json:"error,omitempty"`
}

// ForgottenRows counts the rows that Forget has removed from one lake table.
type ForgottenRows struct {
	LakeSchema string `json:"lake_schema"`
	LakeTable  string `json:"lake_table"`
	Deleted    int64  `json:"deleted"`
}

// Forget removes, in one commit, those of a table's rows that match a condition and that only the lake holds: ended versions,
// soft-deleted rows, the originals of their unfit values, and all rows of a table that is in append mode or retired. Earlier
// snapshots and their files have them until Maintain has purged those. It needs no source, and may run beside a sync. The error,
// if any, is an *Error.
func Forget(ctx context.Context, cfg ForgetConfig) (ForgetReport, error) {
	j := cfg.newJournal()
	done, err := cfg.forget(ctx, j)
	report := newForgetReport(done, j)
	report.Status, report.Error, err = conclude(ctx, inspect.Advice, err)
	return report, err
}

func (cfg ForgetConfig) forget(ctx context.Context, j *journal.Journal) (inspect.Forgetting, error) {
	if strings.TrimSpace(cfg.Where) == "" {
		return inspect.Forgetting{}, fault.OfSetting(fault.ConfigInvalid, term.Where, "is missing").
			WithHint("say which rows to forget, as in %s", term.Where.Is("'id = 42'"))
	}
	pipeline := cfg.Name // complete would fill in the default
	if err := cfg.complete(); err != nil {
		return inspect.Forgetting{}, err
	}
	f := inspect.Forgetter{Lake: cfg.lakeOptions(j), Iceberg: cfg.newIceberg(j)}
	f.Lake.Work = "forget"
	if cfg.Confirm != nil {
		f.Confirm = func(intent inspect.Forgetting) error { return cfg.Confirm(newForgetReport(intent, j)) }
	}
	return f.Forget(ctx, pipeline, cfg.Table, cfg.Where)
}

func newForgetReport(f inspect.Forgetting, j *journal.Journal) ForgetReport {
	report := ForgetReport{
		Status: statusOK, Name: f.Pipeline, SourceSchema: f.Source.Schema, SourceTable: f.Source.Table, Tables: []ForgottenRows{},
		DeletedOriginals: f.Originals, AtSource: f.Following, Warnings: append(j.Summary().Warnings, f.Warnings...),
	}
	for _, t := range f.Tables {
		report.Tables = append(report.Tables, ForgottenRows{t.Name.Schema, t.Name.Table, t.Rows})
	}
	return report
}
