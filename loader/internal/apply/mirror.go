package apply

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// mirror is the target that keeps a DuckLake table equal to its source. Under soft delete it marks rows instead of
// removing them.
type mirror struct {
	piles
	landing landing
	// lake is nil until the landing is prepared.
	lake *lake.Lake
}

func (*mirror) admitCopy(context.Context, *lake.Lake) (func(), error) { return func() {}, nil }

func (*mirror) writeCopy(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error) {
	return l.WriteFiles(ctx, t, records)
}

func (m *mirror) stage(ctx context.Context, b tableBatch) error { return m.addRows(ctx, b) }

func (m *mirror) prepare(ctx context.Context, s tableCommit) (err error) {
	var deleted []lake.File
	if s.pending.Increment == nil {
		deleted, err = keepRows(ctx, s, &m.piles, kept.Parquet)
	} else {
		deleted, err = keepGone(ctx, s)
	}
	if err != nil {
		return err
	}
	m.lake = s.applier.Lake
	m.landing, err = land(ctx, s, slices.Concat(deleted, s.pending.Files))
	return err
}

func (m *mirror) discard(ctx context.Context) error {
	if m.lake != nil {
		m.landing.discard(ctx, m.lake)
	}
	return m.piles.discard(ctx)
}

func (m *mirror) collapse(ctx context.Context, s tableCommit) error {
	return m.collapseInto(ctx, s.applier.Lake, s.lake(), !revives(s.table))
}

// revives reports whether marked rows may have to give way to those of a new partition.
func revives(t *plan.Table) bool { return t.SoftDelete && len(t.NewLeaves) > 0 }

func (*mirror) shape(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	table := s.lake()
	alter := t.Alter
	if t.GainsStamp {
		alter.Add = append(slices.Clone(alter.Add), lake.NewColumn{Column: table.Stamp.Column(), Fill: new(duck.TimeText(table.Stamp.At))})
	}
	return s.reshape(ctx, tx, table.Whole(), t.Create, alter, t.Refill)
}

// fill removes old rows first, since later changes may fall into the bounds of a partition that is gone. It adds copied
// rows last, since they show the target LSN and no change applies to them.
func (m *mirror) fill(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	t := s.table
	table := s.lake()
	copied := s.copied()
	remove := func(region lake.Region, at history.Stamp) error {
		if t.SoftDelete {
			return kept.MarkDeleted(ctx, tx, table, region, at)
		}
		return tx.Remove(ctx, table, region)
	}
	if err := m.landing.remove(ctx, tx, s); err != nil {
		return err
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
	return tx.AddFiles(ctx, table, m.landing.added)
}
