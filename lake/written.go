package lake

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Written is a merge's new rows, already in a file in their table's folder. A nil *Written has no rows.
type Written struct {
	lake  *Lake
	table Table
	files []File
	// alone is set if other files of the table may be waiting to be added, so that Drop must not sweep.
	alone bool
	// tx is the last transaction that was given the file.
	tx *Tx
}

// Write is WriteFiles for a merge. The records' fields stand for the table's columns, whatever their names. Each part
// goes to files of its own, and up to Writers of them at the same time.
func (l *Lake) Write(ctx context.Context, t Table, parts ...array.RecordReader) (*Written, error) {
	files := make([][]File, len(parts))
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(l.Writers(t))
	for i, records := range parts {
		group.Go(func() (err error) {
			files[i], err = l.writeByPosition(writing, t, records)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		l.writer(t).abandon(slices.Concat(files...), err)
		return nil, fmt.Errorf("write rows: %w", err)
	}
	return &Written{lake: l, table: t, files: slices.Concat(files...)}, nil
}

// Writers returns into how many parts it pays to divide many rows for Write. Each writer holds a row group in memory, and
// under a layout each would make a file for every partition.
func (l *Lake) Writers(t Table) int {
	if t.Layout.Arranges() || l.engine.ViewThrift != engine.Ample {
		return 1
	}
	return min(runtime.GOMAXPROCS(0), 4)
}

func (l *Lake) writeByPosition(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	fields := records.Schema().Fields()
	if len(fields) != len(t.Columns) {
		return nil, fmt.Errorf("the records have %d fields, and the table has %d columns", len(fields), len(t.Columns))
	}
	for i, c := range t.Columns {
		fields[i].Name = c.Name
	}
	return l.WriteFiles(ctx, t, renamed{records, arrow.NewSchema(fields, nil)})
}

// renamed gives records other names. Both writers take those from the reader's schema, and not from each record's.
type renamed struct {
	array.RecordReader
	schema *arrow.Schema
}

func (r renamed) Schema() *arrow.Schema { return r.schema }

// Files returns the files, which the caller must add in tx.
func (w *Written) Files(tx *Tx) []File {
	if w == nil {
		return nil
	}
	w.tx = tx
	return w.files
}

// Drop removes the files unless they were committed. After Claim and a commit that failed, it sweeps their table.
func (w *Written) Drop(ctx context.Context) error {
	switch {
	case w == nil:
	case w.tx == nil:
		w.lake.Discard(w.files)
	case w.tx.snapshot != 0:
	// A commit that failed may have landed all the same, which only the catalog knows.
	case w.alone || w.lake.owner == meta.Nobody:
		return w.lake.removeUnknown(context.WithoutCancel(ctx), Paths(w.files))
	default:
		return w.lake.Sweep(context.WithoutCancel(ctx), []Table{w.table})
	}
	return nil
}
