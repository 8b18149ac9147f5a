package apply

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// merge is one batch's net effect on the rows of one table.
type merge struct {
	lake.Merge
	// truncatedAt dates Truncate.
	truncatedAt history.Stamp
	// truncatedLeaves stands for Truncate in the changes of a table that is being copied.
	truncatedLeaves []uint32
}

// merges holds those that wait for a commit, in order.
type merges []merge

// add stages a batch: the keys that go, the rows that come, and those that keep values which Postgres did not send.
// Unless toFile is set, all of them go to DuckDB.
func (ms *merges) add(ctx context.Context, b tableBatch, toFile bool) (err error) {
	t, changes := b.table, b.changes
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
