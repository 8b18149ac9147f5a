package loader

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
)

// exportSnapshot makes a slot, whose consistent point is a position that a snapshot shows exactly.
func (r *round) exportSnapshot(ctx context.Context) (name string, err error) {
	if r.exporter, err = r.source.ConnectReplication(ctx); err != nil {
		return "", err
	}
	exported, err := r.export(ctx)
	if err != nil {
		return "", err
	}
	r.line = exported.At
	r.snapshot = &source.Snapshot{Name: exported.Name, Inspector: r.inspector(), Encoding: r.encoding.Name(), Control: r.control}
	return exported.Name, nil
}

func (r *round) export(ctx context.Context) (cdc.Snapshot, error) {
	slot := r.slot()
	if !r.fresh {
		slot.Name, slot.Temporary = r.temporarySlotName(), true
	}
	if !r.server.Standby {
		return slot.Create(ctx, r.exporter)
	}
	// On a standby a new slot waits for the primary to log its running transactions, which no lock timeout limits.
	if !r.fresh {
		if snapshot, ok, err := cdc.ExportAtRest(ctx, r.exporter); ok || err != nil {
			return snapshot, err
		}
	}
	r.journal.log.Info("waiting for the primary to log its running transactions")
	wait, cancel := context.WithTimeout(ctx, r.cfg.LockTimeout)
	defer cancel()
	snapshot, err := slot.Create(wait, r.exporter)
	if err != nil && wait.Err() != nil && ctx.Err() == nil {
		return snapshot, fault.New(fault.Retry, fault.SourceBlocked, "create slot %s: the primary has not logged its running transactions, or one of them is still open", slot.Name).
			WithHint("run again, and meanwhile on the primary: SELECT pg_log_standby_snapshot()")
	}
	return snapshot, err
}

// temporarySlotName is random, because the server drops an earlier temporary slot only a moment after its session.
func (r *run) temporarySlotName() string {
	return r.slot().Name + "_t" + strings.ToLower(rand.Text()[:6])
}

// releaseSnapshot lets the source vacuum again.
func (r *round) releaseSnapshot(ctx context.Context) {
	if r.exporter != nil {
		source.Close(ctx, r.exporter)
		r.exporter = nil
	}
}
