package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/inspect"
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
	}
	server := found.Server
	report := CheckReport{
		Status: statusOK, Problems: []*Error{}, Warnings: j.Summary().Warnings, Tables: tablePlans(found.Plan, found.Estimates),
		Source: SourceReport{Version: server.Version, Database: server.Database, Role: server.Role, Provider: string(found.Provider)},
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

// sumUp gives several problems the exit code of the one that asks most of a person.
func sumUp(problems []*Error) *Error {
	if len(problems) == 1 {
		return problems[0]
	}
	sum := newError(fault.New(0, fault.CheckFailed, "%d problems would stop a sync", len(problems)).WithHint("fix each as its hint says, and check again"))
	for _, p := range problems {
		sum.ExitCode = max(sum.ExitCode, p.ExitCode)
	}
	return sum
}
