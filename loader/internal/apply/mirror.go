package apply

import (
	"context"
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
	piles
	// deleted holds the marked rows that outlast a copy.
	deleted []lake.File
}

func (*mirror) admitCopy(context.Context, *lake.Lake) (func(), error) { return func() {}, nil }

func (*mirror) writeCopy(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error) {
	return l.WriteFiles(ctx, t, records)
}

func (m *mirror) stage(ctx context.Context, b tableBatch) error { return m.addRows(ctx, b) }

func (m *mirror) prepare(ctx context.Context, s tableCommit) (err error) {
	m.deleted, err = keepRows(ctx, s, &m.piles, kept.Parquet)
	return err
}

func (m *mirror) collapse(ctx context.Context, s tableCommit) error {
	return m.collapseInto(ctx, s.applier.Lake, s.table.Lake(), !revives(s.table))
}

// revives reports whether marked rows may have to give way to those of a new partition.
func revives(t *plan.Table) bool { return t.SoftDelete && len(t.NewLeaves) > 0 }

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
	for _, p := range m.piles {
		if p.truncated {
			if err := remove(nil, p.truncatedAt); err != nil {
				return err
			}
		}
		if err := tx.Merge(ctx, table, p.merge()); err != nil {
			return err
		}
	}
	if revives(t) {
		if err := kept.Revive(ctx, tx, t.KeyColumns(), copied); err != nil {
			return err
		}
	}
	return tx.AddFiles(ctx, table, slices.Concat(m.deleted, copied.Files))
}
