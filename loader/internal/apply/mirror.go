package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// mirror is the target that keeps a DuckLake table equal to its source. Under soft delete it marks rows instead of
// removing them.
type mirror struct {
	merges
	// deleted holds the marked rows that outlast a copy.
	deleted []lake.File
}

func (*mirror) writeCopy(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error) {
	return l.WriteFiles(ctx, t, records)
}

func (m *mirror) stage(ctx context.Context, b tableBatch) error {
	return m.add(ctx, b, b.commitFollows && !b.table.Reconciles())
}

func (m *mirror) prepare(ctx context.Context, s tableCommit) (err error) {
	m.deleted, err = keepRows(ctx, s, &m.merges, kept.Parquet)
	return err
}

func (*mirror) shape(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	return s.reshape(ctx, tx, t.Lake(), t.Create, t.Alter, t.Refill)
}

// fill removes old rows first, since later changes may fall into the bounds of a partition that is gone. It adds copied
// rows last, since they show the target LSN and no change applies to them.
func (m *mirror) fill(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	table := t.Lake()
	copied := s.copied()
	remove := func(region lake.Region, at history.Stamp) error {
		if t.SoftDelete {
			return kept.MarkDeleted(ctx, tx, table, region, at)
		}
		return tx.Remove(ctx, table, region)
	}
	if t.Phase == plan.Copying && !t.Create {
		if err := tx.Remove(ctx, table, nil); err != nil {
			return err
		}
	}
	for _, region := range t.Remove {
		if err := remove(region, copied.At); err != nil {
			return err
		}
	}
	for _, merge := range m.merges {
		if merge.Truncate {
			if err := remove(nil, merge.truncatedAt); err != nil {
				return err
			}
			merge.Truncate = false
		}
		if err := tx.Merge(ctx, table, merge.Merge); err != nil {
			return err
		}
	}
	if t.SoftDelete && len(t.NewLeaves) > 0 {
		if err := kept.Revive(ctx, tx, t.KeyColumns(), copied); err != nil {
			return err
		}
	}
	return tx.AddFiles(ctx, table, slices.Concat(m.deleted, copied.Files))
}

// merge is one batch's net effect on the rows of one table.
type merge struct {
	lake.Merge
	// truncatedAt dates Truncate.
	truncatedAt history.Stamp
	// truncatedLeaves stands for Truncate in the changes of a table that is being copied.
	truncatedLeaves []uint32
}

// merges holds one table's merges that wait for a commit, in the order of their batches.
type merges []merge

// add stages a batch: the keys that go, the rows that come, and those that keep values which Postgres did not send.
// With toFile, the rows that come go to a Parquet file. All else goes to DuckDB tables.
func (ms *merges) add(ctx context.Context, b tableBatch, toFile bool) (err error) {
	t := b.table
	changes := b.changes
	summary := changes.Summary()
	filtered := t.Filter != ""
	m := merge{truncatedAt: b.truncatedAt, truncatedLeaves: changes.TruncatedRelations, Merge: lake.Merge{
		Truncate: changes.Truncated, Key: t.KeyColumns(), RowBytes: summary.RowBytes,
		Lenient: filtered || t.SoftDelete,
		Patches: lake.Patches{Columns: summary.Unsent, SoftDelete: t.SoftDelete, Lenient: filtered},
	}}
	if summary.Deletes > 0 {
		m.Deletes, err = b.stage(ctx, changes.Deletes(ctx))
	}
	if err == nil && summary.Inserts > 0 {
		if toFile {
			m.Written, err = b.write(ctx, t.Lake(), changes.Inserts(ctx, b.onUnfit))
		} else {
			m.Inserts, err = b.stage(ctx, changes.Inserts(ctx, b.onUnfit))
		}
	}
	if err == nil && summary.Patches > 0 {
		m.Patches.Rows, err = b.stage(ctx, changes.Patches(ctx, summary.Unsent, b.onUnfit))
	}
	*ms = append(*ms, m) // after an error, too, there may be something to discard
	return err
}

func (ms *merges) discard(ctx context.Context) (err error) {
	for _, m := range *ms {
		err = errors.Join(err, m.Drop(ctx))
	}
	*ms = nil
	return err
}
