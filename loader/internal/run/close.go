package run

import (
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// close ends a run whose error, if any, is err.
func (r *runner) close(ctx context.Context, err error) error {
	failure := &fault.Error{}
	if err != nil {
		failure = fault.Classify(ctx, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	p := r.progress
	if err != nil && r.connector.HasLocked() && p.state.Head.Position == 0 {
		if err := r.connector.Abandon(ctx); err != nil {
			p.journal.Warn("slot %s may still hold WAL at the source until the next run: %v", session.SlotName(p.state), err)
		}
	}
	if failure.Exit != fault.Usage && failure.Exit != fault.Busy && !slices.Contains(unrecorded, failure.Code) {
		if err := r.record(ctx, failure.Code); err != nil {
			p.journal.Log.Info("the run could not be recorded in the lake", "why", err.Error())
		}
	}
	return r.connector.Close(ctx)
}

// unrecorded holds the codes of the failures after which a run commits nothing more.
var unrecorded = []fault.Code{
	// These refusals promise that the lake stays as it is.
	fault.SchemaChanged, fault.ValueUnfit, fault.SlotLost, fault.SourceDiffers, fault.TableForeign,
	// After these, a commit would fail too.
	fault.DiskFull, fault.LakeAuth, fault.LakeInvalid, fault.LakeLocked, fault.LakeMissing, fault.LakeMoved, fault.LakeNotShared,
	fault.LakeUnreachable, fault.LakeUnsupported, fault.LakeUnusable, fault.LakeUnwritable,
	fault.StoreAuth, fault.StoreMissing, fault.StoreRefused, fault.StoreUnreachable,
}

// record adds the run to the lake's table of runs, unless its last commit has done so. code is "" for success.
func (r *runner) record(ctx context.Context, code fault.Code) error {
	p := r.progress
	sum := p.journal.Summary()
	l := r.connector.Lake()
	if sum.RecordedIn != 0 || l == nil || p.state.Head.Position == 0 {
		return nil
	}
	var catalog lake.Catalog
	if sum.Plan != nil {
		catalog = sum.Plan.Catalog
	}
	row := p.journal.Totals(nil)
	row.Command = r.options.Command
	row.Code = code
	row.Position = p.state.Head.Position
	snapshot, err := p.state.RecordRun(ctx, l, catalog, row)
	p.journal.Advance(func(s *journal.Standing) { s.RecordedIn = snapshot })
	return err
}
