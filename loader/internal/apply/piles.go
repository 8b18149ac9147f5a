package apply

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/backlog"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// pile is a backlog of a target, with the TRUNCATE that may come before it, and with what a commit has made of it.
type pile struct {
	*backlog.Backlog
	shape       backlog.Shape
	truncated   bool
	truncatedAt history.Stamp
	// truncatedLeaves stands for truncated in the changes of a table that is being copied.
	truncatedLeaves []uint32

	net backlog.Net
	// The whole rows are either staged or written.
	staged  *lake.Staged
	written *lake.Written
}

// piles holds the changes to one target that wait for a commit. Mostly it has one pile. Another begins when that is full, or
// with a TRUNCATE that some of the rows before it outlast.
type piles []*pile

// next returns the pile that is to take a batch.
func (ps *piles) next(b tableBatch, shape backlog.Shape) *pile {
	changes := b.changes
	if len(*ps) == 0 || ps.full() || changes.Truncated || len(changes.TruncatedRelations) > 0 {
		*ps = append(*ps, &pile{
			Backlog: backlog.New(b.session.Lake, shape), shape: shape,
			truncated: changes.Truncated, truncatedAt: b.truncatedAt, truncatedLeaves: changes.TruncatedRelations,
		})
	}
	return ps.last()
}

func (ps *piles) last() *pile { return (*ps)[len(*ps)-1] }

func (ps *piles) full() bool { return len(*ps) > 0 && ps.last().Full() }

func (ps *piles) bytes() (n int64) {
	for _, p := range *ps {
		n += p.Bytes()
	}
	return n
}

// rowShape describes the backlog of a table's rows.
func rowShape(t *plan.Table) backlog.Shape {
	filtered := t.Filter != ""
	return backlog.Shape{
		Columns: t.Lake().Columns, Key: t.KeyColumns(), Lenient: filtered || t.SoftDelete, SoftDelete: t.SoftDelete, Filtered: filtered,
	}
}

// addRows takes a batch: the keys that go, the rows that come, and those that keep values which Postgres did not send.
func (ps *piles) addRows(ctx context.Context, b tableBatch) error {
	changes := b.changes
	if changes.Truncated && !b.table.SoftDelete {
		if err := ps.discard(ctx); err != nil {
			return err
		}
	}
	summary := changes.Summary()
	batch := backlog.Batch{Unsent: summary.Unsent}
	if summary.Deletes > 0 {
		batch.Deletes = changes.Deletes(ctx)
	}
	if summary.Inserts > 0 {
		batch.Inserts = changes.Inserts(ctx, b.onUnfit)
	}
	if summary.Patches > 0 {
		batch.Patches = changes.Patches(ctx, summary.Unsent, b.onUnfit)
	}
	return ps.next(b, rowShape(b.table)).Add(batch)
}

// collapseInto works out the net effect of each pile. With toFiles, the last one's whole rows go to files of the table, which
// has their columns. All others go to DuckDB, for the reason that lake.Merge gives.
func (ps *piles) collapseInto(ctx context.Context, l *lake.Lake, t lake.Table, toFiles bool) (err error) {
	for _, p := range *ps {
		if p.net, err = p.Collapse(ctx); err != nil {
			return err
		}
		if toFiles && p == ps.last() {
			err = p.Rows(ctx, l.Writers(t), func(parts []array.RecordReader) (err error) {
				p.written, err = l.Write(ctx, t, parts...)
				return err
			})
		} else {
			p.staged, err = p.StageRows(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// merge is a collapsed pile's effect on a table's rows.
func (p *pile) merge() lake.Merge {
	return lake.Merge{
		Key: p.shape.Key, Deletes: p.net.Deletes, Absent: p.net.Absent, Lenient: p.shape.Lenient, Inserts: p.staged, Written: p.written,
		Patches: lake.Patches{Rows: p.net.Patches, Columns: p.net.Unsent, SoftDelete: p.shape.SoftDelete, Lenient: p.shape.Filtered},
	}
}

// versions is a collapsed pile's effect on a history.
func (p *pile) versions() history.Versions {
	return history.Versions{
		Closings: p.net.Deletes, Absent: p.net.Absent, Lenient: p.shape.Lenient, Inserts: p.staged, Written: p.written,
		Patches: p.net.Patches, Unsent: p.net.Unsent,
	}
}

func (ps *piles) discard(ctx context.Context) (err error) {
	for _, p := range *ps {
		err = errors.Join(err, p.Drop(ctx), p.written.Drop(ctx))
	}
	*ps = nil
	return err
}
