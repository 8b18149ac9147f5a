package apply

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// versions is the target that keeps a table's history. Its open versions always equal the mirror.
//
// While the table's copy is partial it does nothing. Such a copy shows one position only when it is finished, so the
// history starts there, from the mirror.
type versions struct {
	batches []versionBatch
}

type versionBatch struct {
	history.Versions
	// truncatedAt is nil unless the batch begins with a TRUNCATE.
	truncatedAt *history.Stamp
}

func (v *versions) stage(ctx context.Context, b tableBatch) (err error) {
	t := b.table
	changes := b.changes
	if t.Phase == plan.Resuming {
		return nil
	}
	summary := changes.VersionSummary()
	batch := versionBatch{Versions: history.Versions{Unsent: summary.Unsent, Lenient: t.Filter != ""}}
	if changes.Truncated {
		batch.truncatedAt = &b.truncatedAt
	}
	if summary.Deletes > 0 {
		batch.Closings, err = b.stage(ctx, changes.Closings(ctx))
	}
	if err == nil && summary.Inserts > 0 {
		if table, whole := t.LakeHistory().AsStaged(); b.commitFollows && whole {
			batch.Written, err = b.write(ctx, table, changes.Versions(ctx, nil, b.onUnfit))
		} else {
			batch.Inserts, err = b.stage(ctx, changes.Versions(ctx, nil, b.onUnfit))
		}
	}
	if err == nil && summary.Patches > 0 {
		batch.Patches, err = b.stage(ctx, changes.Versions(ctx, summary.Unsent, b.onUnfit))
	}
	v.batches = append(v.batches, batch)
	return err
}

func (*versions) prepare(context.Context, tableCommit) error { return nil }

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
		return match(ctx, tx, t, copied)
	}
	for _, region := range t.Remove {
		if err := h.End(ctx, tx, region, history.Delete, copied.At); err != nil {
			return err
		}
	}
	for _, batch := range v.batches {
		if batch.truncatedAt != nil {
			if err := h.End(ctx, tx, nil, history.Truncate, *batch.truncatedAt); err != nil {
				return err
			}
		}
		if err := h.Apply(ctx, tx, batch.Versions); err != nil {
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
	return t.LakeHistory().Match(ctx, tx, rows)
}

func mirrored(t *plan.Table, at history.Stamp) history.Copied {
	return history.Mirrored(t.Lake(), kept.Live(t.SoftDelete), at)
}

func (v *versions) discard(ctx context.Context) (err error) {
	for _, batch := range v.batches {
		err = errors.Join(err, batch.Drop(ctx))
	}
	return err
}
