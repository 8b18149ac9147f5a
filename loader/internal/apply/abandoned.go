package apply

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// DropAbandoned removes the partial copies that cannot go on. It must come before any commit that passes their changes
// by. If it has committed anything, the plan must be made again.
func (a *Applier) DropAbandoned(ctx context.Context, w *Work) (committed bool, err error) {
	if len(w.Plan.Abandoned) == 0 {
		return false, nil
	}
	records := map[uint32]*state.Record{}
	for _, partial := range w.Plan.Abandoned {
		records[partial.Source.OID] = nil
	}
	err = a.Commit(ctx, a.headAt(w, a.State.Head.Position), records, "drop partial copies of", func(tx *lake.Tx) error {
		for _, partial := range w.Plan.Abandoned {
			if !partial.Owned {
				continue
			}
			if err := tx.Drop(ctx, partial.Name()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, partial := range w.Plan.Abandoned {
		a.Journal.Warn("what was copied of %s so far is dropped, because %s; %s frees its files",
			partial.Source, partial.Reason, term.Maintain.With(term.Keep.String()))
		a.Findings.Copied(partial.Source.OID)
	}
	return true, nil
}
