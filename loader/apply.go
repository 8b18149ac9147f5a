package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/lake/vortex"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	hist "github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// change is one batch's effect on one table.
type change struct {
	lake.Merge
	// truncated says when, if the batch begins with a TRUNCATE.
	truncated hist.Stamp
	// truncatedRelations stands for Truncate in the changes of a table that is being copied.
	truncatedRelations []uint32
	versions           hist.Versions
}

func (c change) drop(ctx context.Context) error {
	return errors.Join(c.Drop(ctx), c.versions.Drop(ctx))
}

// apply carries out, within a commit, what the tables have pending.
func (r *round) apply(ctx context.Context, tx *lake.Tx, tables []*plan.Table) error {
	if err := arrange(ctx, tx, tables); err != nil {
		return err
	}
	for _, t := range tables {
		if err := r.applyTable(ctx, tx, t); err != nil {
			return r.explain(t, err)
		}
	}
	return nil
}

func (r *round) applyTable(ctx context.Context, tx *lake.Tx, t *plan.Table) error {
	for _, purge := range t.Purges {
		if err := tx.Purge(ctx, purge.Table, purge.Drop); err != nil {
			return err
		}
	}
	if t.Vortex != nil {
		if published := r.pendingOf(t).published; published != nil {
			return vortex.Publish(ctx, tx, t.Lake(), published.Files)
		}
		return nil
	}
	err := tx.Alter(ctx, t.Name(), t.Alter)
	if err == nil {
		err = tx.Refill(ctx, t.Lake(), t.Refill)
	}
	if err == nil && t.KeepsHistory() && t.Phase != plan.Resuming {
		err = r.applyVersions(ctx, tx, t)
	}
	if err == nil {
		err = r.applyRows(ctx, tx, t)
	}
	// A copy that was made in parts shows one position only now, so its history starts here.
	if err == nil && t.KeepsHistory() && t.Phase == plan.Resuming {
		err = t.LakeHistory().Begin(ctx, tx, hist.Mirrored(t.Lake(), kept.Live(t.SoftDelete), r.copied(t).At))
	}
	return err
}

// arrange frees names before it takes them, so that tables can trade them or take the place of others.
func arrange(ctx context.Context, tx *lake.Tx, tables []*plan.Table) error {
	renames := map[lake.Name]string{}
	for _, t := range tables {
		for _, shelving := range t.Shelving {
			if !shelving.IsView {
				renames[shelving.From] = shelving.To.Name.Table
			} else if err := tx.Remake(ctx, shelving.From, true, shelving.To, nil); err != nil {
				return err
			}
		}
		for _, name := range t.Drop {
			if err := tx.Drop(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range t.DropViews {
			if err := tx.DropView(ctx, name); err != nil {
				return err
			}
		}
		if t.From != t.Name() {
			renames[t.From] = t.LakeTable
		}
		if step := t.HistoryStep; t.KeepsHistory() && !step.Create && step.From != t.History.Name() {
			renames[step.From] = t.History.LakeTable
		}
	}
	if err := tx.Rename(ctx, renames); err != nil {
		return err
	}
	for _, t := range tables {
		var err error
		if t.Create && t.Vortex == nil {
			err = tx.Create(ctx, t.Lake())
		}
		if err == nil && t.HistoryStep.Create {
			err = tx.Create(ctx, t.LakeHistory().Table)
		}
		if err != nil {
			return fmt.Errorf("make the lake table for %s: %w", t.Source, err)
		}
	}
	return nil
}

// explain has a table copied again if its changes did not fit it, and otherwise says which table an error is about.
func (r *round) explain(t *plan.Table, err error) error {
	switch {
	case !errors.Is(err, lake.ErrDiverged):
		return &source.TableError{OID: t.Source.OID, Err: fmt.Errorf("write %s to the lake: %w", t.Source, err)}
	case t.Filter != "" && len(t.Key) > 0:
		r.journal.warn("%[1]s is copied again, because a row came into its filter without its out-of-line values; ALTER TABLE %[1]s REPLICA IDENTITY FULL would spare that", t.Source)
		return r.markStale(t, plan.Unmergeable, "a row came into its filter without its out-of-line values")
	}
	r.journal.warn("%s is copied again, because its lake table did not match the source's changes; has somebody written to it?", t.Source)
	return r.markStale(t, plan.Diverged, "its lake table did not match the source's changes")
}

// copied returns the rows that the round has copied of a table.
func (r *round) copied(t *plan.Table) hist.Copied {
	return hist.Copied{Table: t.Lake(), Files: r.pendingOf(t).files, At: r.stamp(r.line, r.lineTime)}
}

// applyRows removes old rows first, since later changes may fall into the bounds of a partition that is gone. It adds
// copied rows last, since they show the finish line and no change applies to them.
func (r *round) applyRows(ctx context.Context, tx *lake.Tx, t *plan.Table) error {
	table, copied := t.Lake(), r.copied(t)
	remove := func(region lake.Region, at hist.Stamp) error {
		if t.SoftDelete {
			return kept.MarkDeleted(ctx, tx, table, region, at)
		}
		return tx.Remove(ctx, table, region)
	}
	if t.Copies() && !t.Create && t.Phase != plan.Resuming {
		if err := tx.Remove(ctx, table, nil); err != nil {
			return err
		}
	}
	for _, region := range t.Remove {
		if err := remove(region, copied.At); err != nil {
			return err
		}
	}
	for _, c := range r.pendingOf(t).merges {
		if c.Truncate {
			if err := remove(nil, c.truncated); err != nil {
				return err
			}
		}
		c.Truncate = false
		if err := tx.Merge(ctx, table, c.Merge); err != nil {
			return err
		}
	}
	if t.SoftDelete && len(t.NewLeaves) > 0 {
		if err := kept.Revive(ctx, tx, t.KeyColumns(), copied); err != nil {
			return err
		}
	}
	return tx.AddFiles(ctx, table, slices.Concat(r.pendingOf(t).deleted, copied.Files))
}

// applyVersions does to a table's history what applyRows is about to do to the table.
func (r *round) applyVersions(ctx context.Context, tx *lake.Tx, t *plan.Table) error {
	h, step, copied := t.LakeHistory(), t.HistoryStep, r.copied(t)
	if err := tx.Alter(ctx, h.Table.Name, step.Alter); err != nil {
		return err
	}
	if err := tx.Refill(ctx, h.Table, step.Refill); err != nil {
		return err
	}
	match := h.Match
	if step.Create {
		match = h.Begin
	}
	if t.Copies() {
		return match(ctx, tx, copied)
	}
	if step.Behind {
		at := r.stamp(max(r.state.Head.Position, t.CopiedAt), r.state.Head.AsOf)
		if err := match(ctx, tx, hist.Mirrored(copied.Table, kept.Live(t.SoftDelete), at)); err != nil {
			return err
		}
	}
	for _, region := range t.Remove {
		if err := h.End(ctx, tx, region, hist.Delete, copied.At); err != nil {
			return err
		}
	}
	for _, c := range r.pendingOf(t).merges {
		if c.Truncate {
			if err := h.End(ctx, tx, nil, hist.Truncate, c.truncated); err != nil {
				return err
			}
		}
		if err := h.Apply(ctx, tx, c.versions); err != nil {
			return err
		}
	}
	if len(t.NewLeaves) == 0 {
		return nil
	}
	return h.Begin(ctx, tx, copied)
}
