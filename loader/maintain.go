package loader

import (
	"cmp"
	"context"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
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
	// Purge erases what has been deleted: it rewrites every file that holds any of it, and lets nothing keep the old files
	// beyond Keep and Grace. It needs Keep.
	Purge bool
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
	// Purge is nil unless a purge has done all that it can for now.
	Purge *PurgeReport `json:"purge,omitempty"`
	Error *Error       `json:"error,omitempty"`
}

// PurgeReport says how far an erasure has come.
type PurgeReport struct {
	// Erased is set if no file is left with anything that had been deleted when the purge began.
	Erased bool `json:"erased"`
	// Due is the time from which a purge with the same Keep and Grace removes the last old file. It is zero if there is none,
	// even if a warning tells of uncommitted files that keep Erased from being set.
	Due time.Time `json:"due,omitzero"`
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

// Maintain compacts the tables of all pipelines of a lake, publishes those for Iceberg, and removes what is no longer needed. It may run beside
// them, and be killed at any instant. The error, if any, is an *Error, and the report then says what was done before it.
func Maintain(ctx context.Context, cfg MaintainConfig) (MaintainReport, error) {
	j := cfg.newJournal()
	done, err := cfg.maintain(ctx, j)
	report := MaintainReport{
		DryRun: cfg.DryRun, Seconds: time.Since(j.Began).Seconds(), Warnings: j.Summary().Warnings,
		Tables: []CompactedTable{}, Cleaning: done.Cleaning,
	}
	for _, c := range done.Compacted {
		report.Tables = append(report.Tables, CompactedTable{c.Table.Schema, c.Table.Table, c.FilesBefore, c.FilesAfter, c.Rewritten, c.Purged})
	}
	if p := done.Purge; p != nil {
		report.Purge = &PurgeReport{Erased: p.Due.IsZero() && !p.OrphansStay, Due: p.Due}
	}
	report.Status, report.Error, err = conclude(ctx, fault.Advice{}, err)
	return report, err
}

func (cfg MaintainConfig) maintain(ctx context.Context, j *journal.Journal) (upkeep.Maintained, error) {
	how := upkeep.Maintenance{
		Keep: cfg.Keep, Grace: *cmp.Or(cfg.Grace, new(upkeep.DefaultGrace)), Orphans: cfg.Orphans, Purge: cfg.Purge, DryRun: cfg.DryRun,
	}
	if how.Grace < 0 || how.Keep != nil && *how.Keep < 0 {
		return upkeep.Maintained{}, fault.New(fault.Usage, fault.ConfigInvalid, "%s and %s cannot be negative", term.Keep, term.Grace).
			WithHint("give a duration such as 7d")
	}
	if how.Purge && how.Keep == nil {
		return upkeep.Maintained{}, fault.New(fault.Usage, fault.ConfigInvalid, "%s erases nothing while all snapshots are kept", term.Purge).
			WithHint("say with %s for how long time travel may still show what was deleted, such as 7d or 0s", term.Keep)
	}
	if err := cfg.complete(); err != nil {
		return upkeep.Maintained{}, err
	}
	options := cfg.lakeOptions(j)
	options.Work = "maintain"
	return upkeep.Maintain(ctx, options, how, cfg.newIceberg(j))
}
