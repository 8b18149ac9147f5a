package loader

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/lake/maintain"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// MaintainConfig says which lake to maintain, and what may be removed.
type MaintainConfig struct {
	// Config says how to reach the lake, and gives Memory and Logger. Its source and its name are not used.
	Config
	// Keep, if not nil, expires the snapshots that have not been current for this long. That holds for the whole lake.
	Keep *time.Duration
	// Grace is how long a dead file stays for the queries that are still reading it. The default is one hour.
	Grace *time.Duration
	// Orphans also removes the files that killed runs have left.
	Orphans bool
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
}

// MaintainReport is the result of Maintain, in the shape that `lakeferry maintain --json` prints.
type MaintainReport struct {
	// Status is "ok" or "failed".
	Status   string   `json:"status"`
	DryRun   bool     `json:"dry_run"`
	Seconds  float64  `json:"seconds"`
	Warnings []string `json:"warnings"`
	// Tables holds those that were compacted.
	Tables []CompactedTable `json:"tables"`
	lake.Cleaning
	Error *Error `json:"error,omitempty"`
}

// CompactedTable says what Maintain did to one table.
type CompactedTable struct {
	LakeSchema  string `json:"lake_schema"`
	LakeTable   string `json:"lake_table"`
	FilesBefore int    `json:"files_before"`
	FilesAfter  int    `json:"files_after"`
	// Rewritten counts the rows that moved to new files, and Purged the deleted rows that were left behind.
	Rewritten int64 `json:"rewritten"`
	Purged    int64 `json:"purged"`
}

// Maintain compacts the tables of all pipelines of a lake, and removes what is no longer needed. It may run beside
// them, and be killed at any instant. The error, if any, is an *Error, and the report then says what was done before it.
func Maintain(ctx context.Context, cfg MaintainConfig) (MaintainReport, error) {
	j := newJournal(cfg.Config)
	report := MaintainReport{Status: "ok", DryRun: cfg.DryRun, Tables: []CompactedTable{}}
	err := maintainLake(ctx, cfg, j, &report)
	report.Seconds, report.Warnings = time.Since(j.began).Seconds(), j.warnings
	if err != nil {
		report.Status, report.Error = "failed", newError(ctx, err)
		return report, report.Error
	}
	return report, nil
}

func maintainLake(ctx context.Context, cfg MaintainConfig, j *journal, report *MaintainReport) (err error) {
	grace := *cmp.Or(cfg.Grace, new(defaultGrace))
	if grace < 0 || cfg.Keep != nil && *cfg.Keep < 0 {
		return fault.New(fault.Usage, fault.ConfigInvalid, "--keep and --grace cannot be negative").WithHint("give a duration such as 7d")
	}
	if err := cfg.complete(); err != nil {
		return err
	}
	options := cfg.lakeOptions()
	options.Work = "maintain"
	options.Warn = func(warning string) { j.warn("%s", warning) }
	l, err := lake.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	held, err := state.ReadHoldings(ctx, l)
	if err != nil {
		return err
	}
	if len(held.Pipelines) == 0 {
		j.warn("the lake has no pipeline, and so no table to compact")
	}
	compactErr := compactAll(ctx, l, held, cfg.DryRun, j, report)
	// Cleaning goes on after a failure, since a full disk is the likeliest.
	clean := maintain.CleanOptions{Folders: held.Folders, Keep: cfg.Keep, Grace: grace, DryRun: cfg.DryRun}
	if cfg.Orphans {
		clean.Orphans = held.Abandoned
	}
	report.Cleaning, err = maintain.Clean(ctx, l, clean)
	if err == nil && cfg.Keep != nil && !cfg.DryRun {
		err = forgetExpired(ctx, l, held, *cfg.Keep == 0 && grace == 0, j)
	}
	return cmp.Or(compactErr, err)
}

func compactAll(ctx context.Context, l *lake.Lake, held state.Holdings, dryRun bool, j *journal, report *MaintainReport) error {
	if !dryRun {
		if err := l.Shield(ctx, held.Claims); err != nil {
			return err
		}
	}
	compacted, err := maintain.Compact(ctx, l, maintain.CompactOptions{
		Tables: held.Tables, Layouts: held.Layouts, Thorough: true, DryRun: dryRun, Allow: state.MayCompact(l, held.Pipelines...),
	})
	for _, c := range compacted {
		warnOversize(j, c)
		if c.Rewritten > 0 {
			report.Tables = append(report.Tables, CompactedTable{c.Table.Schema, c.Table.Table, c.FilesBefore, c.FilesAfter, c.Rewritten, c.Purged})
		}
	}
	return err
}

// forgetExpired takes expired values out of the catalog's rows, and then out of its file. Routine maintenance can leave
// the file to its next run, as when a long query is in the way. But a run that is to keep nothing must not succeed
// while a value may remain.
func forgetExpired(ctx context.Context, l *lake.Lake, held state.Holdings, keepNothing bool, j *journal) error {
	if err := maintain.Purge(ctx, l, held.Claims); err != nil {
		return err
	}
	err := l.Vacuum(ctx)
	if err == nil || keepNothing || ctx.Err() != nil {
		return err
	}
	j.warn("expired values may stay in the catalog's file until the next run: %v", err)
	return nil
}
