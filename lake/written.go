package lake

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Written is a merge's new rows, already in a file in their table's folder. A nil *Written has no rows.
type Written struct {
	lake  *Lake
	table Table
	files []File
	// tx is the last transaction that was given the file.
	tx *Tx
}

// Write is WriteFiles for a merge. The records' fields stand for the table's columns, whatever their names.
func (l *Lake) Write(ctx context.Context, t Table, records array.RecordReader) (*Written, error) {
	fields := records.Schema().Fields()
	if len(fields) != len(t.Columns) {
		return nil, fmt.Errorf("write rows of %d columns to a table of %d", len(fields), len(t.Columns))
	}
	for i, c := range t.Columns {
		fields[i].Name = c.Name
	}
	files, err := l.WriteFiles(ctx, t, renamed{records, arrow.NewSchema(fields, nil)})
	if err != nil {
		return nil, fmt.Errorf("write rows: %w", err)
	}
	return &Written{lake: l, table: t, files: files}, nil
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
	case w.lake.owner == nobody:
		return w.lake.removeUnknown(context.WithoutCancel(ctx), Paths(w.files))
	default:
		return w.lake.Sweep(context.WithoutCancel(ctx), []Table{w.table})
	}
	return nil
}
