// Package extract reads a table's rows from the source as Arrow records, and deals with the values that its lake types
// cannot hold.
package extract

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// RangeReader turns ranges of one table into Arrow records, in the run's own process or in a worker's.
type RangeReader struct {
	Snapshot *source.Snapshot
	Encoding *source.Encoding
	Table    *plan.Table
	// Where, unless it is "", is a condition that the rows must meet beside the table's filter.
	Where   string
	OnUnfit arrowconv.UnfitFunc
	// Progress is told how much of the range's bytes, and how many rows, have been read so far.
	Progress func(bytes, rows int64)
}

// Read is the copy's hot path. consume pulls each record, which pulls its rows off the socket. Read returns the number
// of bytes that the source has sent.
func (r RangeReader) Read(ctx context.Context, conn *pgx.Conn, part source.Range, consume func(array.RecordReader) error) (sent int64, err error) {
	columns := r.Table.WireColumns()
	for i, c := range columns {
		columns[i].Binary = c.Binary && !source.CheaperAsText(c.Type)
	}
	renamed := slices.Clone(columns)
	for i, c := range r.Table.LakeColumns() {
		renamed[i].Name = c.Name
	}
	options := r.Encoding.Options(ctx)
	options.OnUnfit = r.OnUnfit
	filter := cmp.Or(r.Where, r.Table.Filter)
	if r.Where != "" && r.Table.Filter != "" {
		filter = "(" + r.Where + ") AND (" + r.Table.Filter + ")"
	}
	err = r.Snapshot.CopyColumns(ctx, conn, part, columns, filter, func(rows *source.Rows) error {
		// Rows are about as large on the wire as in the heap.
		rows.Progress = func() { r.Progress(min(rows.Bytes, part.Bytes), rows.Count) }
		reader := arrowconv.NewReader(ctx, renamed, rows, options)
		defer reader.Release()
		err := consume(reader)
		sent = rows.Bytes
		r.Progress(part.Bytes, rows.Count)
		return err
	})
	return sent, err
}
