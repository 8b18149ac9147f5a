package loader

import (
	"context"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// leaveUntouched holds the codes of the refusals which promise that the lake stays as it is.
var leaveUntouched = []string{"schema_changed", "value_unfit", "slot_lost", "source_differs", "table_foreign", "disk_full"}

// recordRun gives a run whose last commit could not carry its row a commit for it. failure may be nil.
func (r *run) recordRun(ctx context.Context, failure *Error) error {
	code := ""
	if failure != nil {
		code = failure.Code
		exit := fault.Exit(failure.ExitCode)
		if exit == fault.Usage || exit == fault.Busy || slices.Contains(leaveUntouched, code) ||
			strings.HasPrefix(code, "lake_") || strings.HasPrefix(code, "store_") {
			return nil
		}
	}
	if r.recorded || r.lake == nil || r.state.Head.Position == 0 {
		return nil
	}
	var err error
	r.recordedIn, err = r.state.RecordRun(ctx, r.lake, r.catalog, r.runRow(r.state.Head.Position, code, r.journal.totals(nil)))
	return err
}

func (r *run) runRow(position cdc.LSN, code string, done totals) state.Run {
	return state.Run{
		Started: r.journal.began, Command: r.command, Code: fault.Code(code), Position: position, Tables: done.tables,
		Copied: done.copied, Inserted: done.inserted, Updated: done.updated, Deleted: done.deleted, Warnings: done.warnings,
	}
}
