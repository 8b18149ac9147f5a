package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/loader/internal/inspect"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// DropConfig describes one call of Drop.
type DropConfig struct {
	// Config says how to reach the lake. Its source is not used. Without a Name, all pipelines of the lake are searched.
	Config
	// Table is [schema.]table, by its name in the lake or else at the source. It is quoted as a pattern is.
	Table string
	// Confirm, if not nil, is shown what would be removed. If it returns an error, nothing is.
	Confirm func(DropReport) error
}

// DropReport is the result of Drop, in the shape that `lakeferry drop --json` prints.
type DropReport struct {
	// Status is "ok" or "failed".
	Status string `json:"status"`
	// Name is the pipeline's.
	Name         string `json:"name"`
	SourceSchema string `json:"source_schema"`
	SourceTable  string `json:"source_table"`
	// DroppedTables names lake tables, as schema.table.
	DroppedTables []string `json:"dropped_tables"`
	// DeletedOriginals counts the originals of unfit values.
	DeletedOriginals int64 `json:"deleted_originals"`
	// Remembered is set if the state keeps the table's definition, so that what was hidden of it stays so.
	Remembered bool     `json:"remembered"`
	Warnings   []string `json:"warnings"`
	Error      *Error   `json:"error,omitempty"`
}

// Drop removes a retired table from the lake in one commit, with its history, its kept tables and its originals of unfit
// values. It needs no source, and may run beside a sync. The error, if any, is an *Error.
func Drop(ctx context.Context, cfg DropConfig) (DropReport, error) {
	j := cfg.newJournal()
	done, err := cfg.drop(ctx, j)
	report := newDropReport(done, j)
	report.Status, report.Error, err = conclude(ctx, inspect.Advice, err)
	return report, err
}

func (cfg DropConfig) drop(ctx context.Context, j *journal.Journal) (inspect.Dropping, error) {
	pipeline := cfg.Name // complete would fill in the default
	if err := cfg.complete(); err != nil {
		return inspect.Dropping{}, err
	}
	d := inspect.Dropper{Lake: cfg.lakeOptions(j), Iceberg: cfg.newIceberg(j), Confirm: func(intent inspect.Dropping) error {
		if cfg.Confirm == nil {
			return nil
		}
		return cfg.Confirm(newDropReport(intent, j))
	}}
	d.Lake.Work = "drop"
	return d.Drop(ctx, pipeline, cfg.Table)
}

func newDropReport(d inspect.Dropping, j *journal.Journal) DropReport {
	report := DropReport{
		Status: statusOK, Name: d.Pipeline, SourceSchema: d.Source.Schema, SourceTable: d.Source.Table,
		DroppedTables: []string{}, DeletedOriginals: d.Originals, Remembered: d.Remembered, Warnings: j.Summary().Warnings,
	}
	for _, name := range d.Tables {
		report.DroppedTables = append(report.DroppedTables, name.Schema+"."+name.Table)
	}
	return report
}
