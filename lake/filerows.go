package lake

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// To delete from a file, DuckLake holds all of that file's deleted rows in memory, outside DuckDB's limit, and a file can
// be retired only by deleting all its rows. So a file has no more rows than one DELETE should take.

// mostFileRows keeps the files that were written with much memory fit for a run with less.
const mostFileRows = 2 << 20

// fileRows is the number of rows at which a file ends.
func (w writer) fileRows() int64 {
	rows := max(w.lake.engine.DeletableRows(), vectorRows)
	if w.table.Layout.FileBytes > 0 {
		return rows
	}
	return min(rows, mostFileRows)
}

// oneFile returns a reader of the records that go to the next file.
func (w writer) oneFile(records array.RecordReader) array.RecordReader {
	return &rowLimit{RecordReader: records, left: w.fileRows()}
}

// rowLimit is a reader that ends with the record that takes it to some number of rows.
type rowLimit struct {
	array.RecordReader
	left int64
}

func (r *rowLimit) Next() bool {
	if r.left <= 0 || !r.RecordReader.Next() {
		return false
	}
	r.left -= r.RecordBatch().NumRows()
	return true
}

// copyToFiles has copyTo write a query's rows to a file. Their number is known only then, so a file that has far too many
// is written again in pieces, in its order.
func (w writer) copyToFiles(ctx context.Context, query string, copyTo func(ctx context.Context, query, path string) (int64, error)) ([]File, error) {
	write := func(query string) ([]File, error) {
		return w.makeParquet(ctx, func(path string) (int64, error) { return copyTo(ctx, query, path) })
	}
	whole, err := write(query)
	rows := CountRows(whole)
	if err != nil || rows <= w.fileRows()*3/2 {
		return whole, err
	}
	defer func() { w.abandon(whole, err) }()
	t := w.table
	if t.Columns, err = describe(ctx, w.session, query); err != nil {
		return nil, err
	}
	// Under staged names, no column hides the one that the reader adds.
	numbered := selectStaged(t, "read_parquet("+duck.Glob(whole[0].Path)+", hive_partitioning = false)") + "(" + StagedColumns(len(t.Columns)) + ")"
	var files []File
	var ids series
	n := 1 + (rows-1)/w.fileRows()
	for i := range n {
		w.id = ids.nextID()
		var piece []File
		// The window keeps the scan on one thread, and so the rows in order.
		piece, err = write(fmt.Sprintf("%s WHERE file_row_number >= %d AND file_row_number < %d QUALIFY row_number() OVER () > 0",
			numbered, rows*i/n, rows*(i+1)/n))
		if err != nil {
			break
		}
		files = append(files, piece...)
	}
	if err == nil && CountRows(files) != rows {
		err = fmt.Errorf("wrote %d of a file's %d rows", CountRows(files), rows)
	}
	if err != nil {
		w.abandon(files, err)
		return nil, err
	}
	return files, nil
}
