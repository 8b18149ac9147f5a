// Package loader mirrors a Postgres database into a DuckLake.
//
// The first [Sync] copies every table. Each later one merges what has changed since, and returns. A run may be killed
// at any instant: the next one loses nothing and doubles nothing.
package loader

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/run"
)

// Sync brings the lake up to the source's present position. The error, if any, is an *Error, and the report then says
// what was committed before it. Cancelling ctx stops the run at its last commit; but see Config.Follow.
func Sync(ctx context.Context, cfg Config) (Report, error) {
	return runJob(ctx, cfg, func(*run.Options) run.Job { return run.Sync })
}

// runJob carries out the job that prepare returns. prepare may change the options, which are those of a sync.
func runJob(ctx context.Context, cfg Config, prepare func(*run.Options) run.Job) (Report, error) {
	j := cfg.newJournal()
	options, err := cfg.runOptions(j)
	if err != nil {
		report := Report{Warnings: []string{}, Tables: []TableReport{}}
		report.Status, report.Error, err = conclude(ctx, fault.Advice{}, err)
		return report, err
	}
	job := prepare(&options)
	report := newReport(run.Do(ctx, options, j, job))
	if report.Error != nil {
		return report, report.Error
	}
	return report, nil
}

// ResyncConfig describes one call of Resync.
type ResyncConfig struct {
	// Config names a pipeline that has run before. The pipeline keeps its own choice and shape of tables, and the call fails if
	// Tables or TableSettings keep more out of the lake. Follow and MaxDuration are ignored. If the lake holds originals from
	// UnfitNull, that is the default for Unfit.
	Config
	// Only limits the copy to the tables that match these patterns, which are written as in Config.Tables.
	Only []string
}

// Resync copies tables again, and catches the others up as Sync does. Readers see the old rows until one commit
// replaces them all. Without Only it also recovers from a lost slot. The error, if any, is an *Error.
func Resync(ctx context.Context, cfg ResyncConfig) (Report, error) {
	cfg.runOnce()
	if len(cfg.Only) == 0 {
		cfg.OnLostSlot = LostSlotResync
	}
	return runJob(ctx, cfg.Config, func(options *run.Options) run.Job {
		options.Command = "resync"
		options.MustExist = true
		options.Planner.KeepSelection()
		options.Advice.Cancelled = "run the same command again; the tables still hold their old rows"
		if len(cfg.Only) > 0 {
			options.OnGap.Remedy = fmt.Sprintf("run %s without %s, because every table has missed changes", term.Resync, term.Only)
		}
		return run.Resync(run.Scope{Only: cfg.Only, UnfitGiven: cfg.Unfit != ""})
	})
}
