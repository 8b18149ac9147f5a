package apply

import (
	"context"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/backlog"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// versions is the target that keeps a table's history. Its open versions always equal the mirror.
//
// While the table's copy is partial it does nothing. Such a copy shows one position only when it is finished, so the
// history starts there, from the mirror.
type versions struct {
	piles
}

func (v *versions) stage(ctx context.Context, b tableBatch) error {
	t := b.table
	changes := b.changes
	if t.Phase != plan.Merging {
		return nil
	}
	summary := changes.VersionSummary()
	batch := backlog.Batch{Unsent: summary.Unsent}
	if summary.Deletes > 0 {
		batch.Deletes = changes.Closings(ctx)
	}
	if summary.Inserts > 0 {
		batch.Inserts = changes.Versions(ctx, nil, b.onUnfit)
	}
	if summary.Patches > 0 {
		batch.Patches = changes.Versions(ctx, summary.Unsent, b.onUnfit)
	}
	h := t.LakeHistory()
	table, _ := h.AsStaged()
	return v.next(b, backlog.Shape{Columns: table.Columns, Key: h.Key, Lenient: t.Filter != "", EventWidth: history.EventWidth}).Add(batch)
}

func (*versions) prepare(context.Context, tableCommit) error { return nil }

func (v *versions) collapse(ctx context.Context, s tableCommit) error {
	table, whole := s.table.LakeHistory().AsStaged()
	return v.collapseInto(ctx, s.applier.Lake, table, whole)
}

// shape also brings up a history that has missed changes, while the mirror still shows the lake's position.
func (*versions) shape(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	if t.Partial != nil {
		return nil
	}
	h := t.HistoryStep
	if err := s.reshape(ctx, tx, t.LakeHistory().Table, h.Create, h.Alter, h.Refill); err != nil || t.Copies() || !h.Behind {
		return err
	}
	head := s.applier.State.Head
	return match(ctx, tx, t, mirrored(t, s.work.stamp(max(head.Position, t.CopiedAt), head.AsOf)))
}

func (v *versions) fill(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	if t.Partial != nil {
		return nil
	}
	h := t.LakeHistory()
	copied := s.copied()
	switch t.Phase {
	case plan.Resuming:
		return h.Begin(ctx, tx, mirrored(t, copied.At))
	case plan.Copying:
		return matchCopy(ctx, tx, s)
	}
	for _, region := range t.Remove {
		if err := h.End(ctx, tx, region, history.Delete, copied.At); err != nil {
			return err
		}
	}
	for _, p := range v.piles {
		if p.truncated {
			if err := h.End(ctx, tx, nil, history.Truncate, p.truncatedAt); err != nil {
				return err
			}
		}
		if err := h.Apply(ctx, tx, p.versions()); err != nil {
			return err
		}
	}
	if len(t.NewLeaves) == 0 {
		return nil
	}
	return h.Begin(ctx, tx, copied)
}

// match makes the open versions equal to some rows.
func match(ctx context.Context, tx *lake.Tx, t *plan.Table, rows history.Copied) error {
	if t.HistoryStep.Create {
		return t.LakeHistory().Begin(ctx, tx, rows)
	}
	return t.LakeHistory().Match(ctx, tx, rows, t.UniqueColumns(), nil)
}

// matchCopy is match for the round's copy. A refresh that has not changed the mirror does not change its history.
func matchCopy(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	switch increment := s.pending.Increment; {
	case t.Since != nil && !s.pending.differs:
		return nil
	case increment == nil:
		return match(ctx, tx, t, s.copied())
	case increment.Keys == nil:
		return t.LakeHistory().Begin(ctx, tx, s.copied())
	default:
		return t.LakeHistory().Match(ctx, tx, s.copied(), t.UniqueColumns(), increment.Keys)
	}
}

func mirrored(t *plan.Table, at history.Stamp) history.Copied {
	return history.Mirrored(t.Lake(), kept.Live(t.SoftDelete), at)
}
