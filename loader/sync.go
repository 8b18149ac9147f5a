// Package loader mirrors a Postgres database into a DuckLake.
//
// The first [Sync] copies every table. Each later one merges what has changed since, and returns. A run may be killed
// at any instant: the next one loses nothing and doubles nothing.
package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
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
