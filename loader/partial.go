package loader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// keepEvery spaces out the commits of a copy's finished ranges. One that takes less time needs no scratch table.
const keepEvery = 30 * time.Second

// copyUntil returns when the round stops taking ranges that another snapshot can do, or zero for never. Under a deadline
// half of the time is left for the ranges under way, and for the changes.
func (r *round) copyUntil() time.Time {
	if r.atLine != nil {
		return time.Time{}
	}
	span := r.cfg.SnapshotFor
	if !r.deadline.IsZero() {
		span = min(span, time.Until(r.deadline)/2)
	}
	return time.Now().Add(span)
}

// mayResume reports whether a copy with these ranges is to keep them as they finish. While the slot is being replaced
// the lake has no position from which changes could be made up for.
func (r *round) mayResume(ctx context.Context, c *tableCopy, sizes []source.Size) (bool, error) {
	t := c.table
	if t.Phase == plan.Resuming {
		return true, nil
	}
	if !t.Resumable() || len(c.ranges) < 2 || r.resync || r.atOnce[t.Source.OID] || slices.ContainsFunc(sizes, func(s source.Size) bool { return !s.Heap }) {
		return false, nil
	}
	_, err := source.NewFinder(ctx, r.control, c.ranges[0].Relation, t.Source.Names(t.Key))
	if errors.Is(err, source.ErrUnfindable) {
		r.journal.log.Info("the copy cannot be resumed", "table", t.Source.String(), "why", err.Error())
		return false, nil
	}
	return err == nil, err
}

// keep commits to their scratch tables the ranges that the copies have finished without a gap.
func (r *round) keep(ctx context.Context, copies []*tableCopy) error {
	var scratches, tables []*plan.Table
	for _, c := range copies {
		if !c.resumable || c.result.copied || c.givenUp() {
			continue
		}
		if more := c.takeLeading(); len(more) > 0 {
			scratches, tables = append(scratches, c.table.Unfinished(r.line, more)), append(tables, c.table)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	if err := r.commitCopies(ctx, scratches); err != nil {
		return err
	}
	for _, t := range tables {
		t.Resume(r.state.Records[t.Source.OID])
		r.journal.log.Info("kept", "table", t.Source.String(), "rows", countRows(r.pendingOf(t).files))
		r.pendingOf(t).files = nil
	}
	return nil
}

// dropAbandoned removes the partial copies that cannot go on. It comes before any commit that passes their changes by.
func (r *round) dropAbandoned(ctx context.Context) error {
	abandoned := r.current.Abandoned
	if len(abandoned) == 0 {
		return nil
	}
	records := map[uint32]*state.Record{}
	for _, a := range abandoned {
		records[a.Source.OID] = nil
	}
	err := r.state.Commit(ctx, r.lake, r.headAt(r.state.Head.Position), records, "drop partial copies of pipeline "+r.cfg.Name, func(tx *lake.Tx) error {
		for _, a := range abandoned {
			if !a.Owned {
				continue
			}
			if err := tx.Drop(ctx, a.Name()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, a := range abandoned {
		r.journal.warn("what was copied of %s so far is dropped, because %s; `lakeferry maintain --keep` frees its files", a.Source, a.Reason)
		delete(r.stale, a.Source.OID)
	}
	return r.replan(ctx)
}

// unfinished reports whether the round has left ranges for the next.
func (r *round) unfinished() bool {
	return slices.ContainsFunc(r.current.Tables, func(t *plan.Table) bool { return r.pendingOf(t).deferred })
}

// rereads reports whether the catch-up will need the snapshot.
func (r *round) rereads() bool {
	return !r.fresh && slices.ContainsFunc(r.current.Tables, func(t *plan.Table) bool { return t.Phase == plan.Resuming })
}
