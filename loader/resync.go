package loader

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// ResyncConfig describes one call of Resync.
type ResyncConfig struct {
	// Config names a pipeline that has run before. Its Tables, Refresh, Append and TargetSchemas are ignored: the pipeline
	// keeps its selection. So are Follow and MaxDuration. If the lake holds originals from UnfitNull, that is the default for Unfit.
	Config
	// Only limits the copy to the tables that match these patterns, which are written as in Config.Tables.
	Only []string
}

// Resync copies tables again, and catches the others up as Sync does. Readers see the old rows until one commit
// replaces them all. Without Only it also recovers from a lost slot. The error, if any, is an *Error.
func Resync(ctx context.Context, cfg ResyncConfig) (Report, error) {
	cfg.keepPlan()
	if len(cfg.Only) == 0 {
		cfg.OnLostSlot = LostSlotResync
	}
	// A verification checks patterns against the pipeline, and keeps its way with unfit values.
	v := &verification{run: newRun(cfg.Config), given: VerifyConfig{Config: cfg.Config, Only: cfg.Only}}
	v.command, v.existing, v.opened = "resync", true, v.markForResync
	report, err := v.execute(ctx)
	if failure, ok := errors.AsType[*Error](err); ok {
		switch {
		case failure.Code == "slot_lost" && len(cfg.Only) > 0:
			failure.Hint = "run `lakeferry resync` without --tables, because every table has missed changes"
		case failure.Code == "interrupted":
			failure.Hint = "run the same command again; the tables still hold their old rows"
		}
	}
	return report, err
}

func (v *verification) markForResync(ctx context.Context) error {
	if err := v.prepare(ctx); err != nil {
		return err
	}
	if was, is := v.state.Head.Origin, v.origin(); was.System != is.System {
		v.journal.warn("the source is another cluster than before; if the old one still runs, remove its slot with `lakeferry destroy SOURCE --slot %s`", v.slot().Name)
	}
	// The patterns speak of the tables' present names, which the records may not know yet.
	tables, err := v.inspect(ctx, "")
	if err != nil {
		return err
	}
	for _, t := range tables {
		_, known := v.state.Records[t.OID]
		if !known || !v.includes(t.Schema, t.Name) {
			continue
		}
		v.anew[t.OID] = true
		if v.stale[t.OID].Kind == 0 {
			v.stale[t.OID] = plan.Cause{Kind: plan.Asked, Text: "a resync was asked for"}
		}
	}
	v.opened = nil // the marks outlast a retry, until the commit that clears them
	return nil
}
