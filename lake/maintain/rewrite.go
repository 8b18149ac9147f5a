package maintain

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/maintain/internal/compaction"
)

// rewrite replaces some of a table's files with one, or with as many as its layout calls for.
type rewrite struct {
	table lake.Table
	// id, shape and files were read before written was, so if they still hold at the commit, they held for it too.
	id    int64
	shape shape
	// files is nil once the rewrite is given up.
	files   compaction.Group
	written []lake.File
	// mark is an expression that tells the written rows apart, if any does. It is "" until it is needed.
	mark    string
	outcome *Compaction
}

func tablesOf(batch []*rewrite) []lake.Name {
	names := make([]lake.Name, len(batch))
	for i, r := range batch {
		names[i] = r.table.Name
	}
	return names
}

// rewriter is a Lake or a Tx.
type rewriter interface {
	WriteInOrder(ctx context.Context, t lake.Table, query string) ([]lake.File, error)
}

// write copies the rows that the files have left.
func (r *rewrite) write(ctx context.Context, to rewriter) (err error) {
	// The window keeps the scan on one thread. Rows then stay in order, and so row groups keep their narrow bounds.
	query := fmt.Sprintf("FROM %s WHERE %s QUALIFY row_number() OVER () > 0", r.table.Name.SQL(), r.shape.rowsOf(r.files))
	defer r.trim()
	r.written, err = to.WriteInOrder(ctx, r.table, query)
	return err
}

// trim follows each statement that may have held all the rows, so that their peaks of memory do not add up.
func (r *rewrite) trim() {
	const manyRows = 32 << 10
	if r.files.Rows() >= manyRows {
		engine.Trim()
	}
}

// prepare writes the new files before the catalog lock is taken.
func (r *rewrite) prepare(ctx context.Context, l *lake.Lake, opts CompactOptions) error {
	if opts.DryRun {
		return nil
	}
	if err := r.writeAsItFits(ctx, l, opts); err != nil || !opts.Brief || len(r.written) == 0 {
		return err
	}
	// Commits will have deleted rows by the time of the swap, and the next one should not wait for this too.
	err := r.chooseMark(ctx, l)
	if err != nil {
		l.Discard(r.written)
	}
	return err
}

func (r *rewrite) writeAsItFits(ctx context.Context, l *lake.Lake, opts CompactOptions) error {
	err := r.write(ctx, l)
	if !r.table.Layout.Arranges() || !errors.Is(err, lake.ErrTooWide) && fault.CodeOf(err) != fault.MemoryExhausted {
		return err
	}
	if opts.Thorough {
		r.outcome.Oversize++
		if r.files.Deleted() == 0 {
			r.files = nil // the next thorough compaction would write them yet again
			return nil
		}
	}
	// Rows that are too wide to sort can still be merged. Thorough compaction knows such files by their names.
	r.table.Layout = r.table.Layout.Unarranged()
	return r.write(ctx, l)
}

// unlessGone returns a write's error, unless another writer has dropped, renamed or altered the table meanwhile.
func unlessGone(ctx context.Context, l *lake.Lake, r *rewrite, failure error) error {
	found, surveyErr := survey(ctx, l, []lake.Name{r.table.Name})
	shapes, shapesErr := readShapes(ctx, l)
	if surveyErr == nil && shapesErr == nil && (found[r.table.Name.Folded()].id != r.id || shapes[r.id] != r.shape) {
		return nil
	}
	return r.explain(failure)
}

func (r *rewrite) explain(err error) error {
	return fmt.Errorf("compact %s.%s: %w", r.table.Name.Schema, r.table.Name.Table, err)
}

// count adds the rewrite to its table's outcome.
func (r *rewrite) count() {
	if len(r.files) > 0 {
		r.outcome.FilesAfter -= len(r.files) - max(1, len(r.written))
		r.outcome.Rewritten += r.files.Live()
		r.outcome.Purged += r.files.Deleted()
	}
}
