package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/lake/vortex"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// rangeReader turns ranges of one table into Arrow records and files, in the run's own process or in a Worker's.
type rangeReader struct {
	snapshot *source.Snapshot
	encoding *source.Encoding
	table    *plan.Table
	unfit    func(ctx context.Context, unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error
	// progress is told how much of the range's bytes, and how many rows, have been read so far.
	progress func(bytes, rows int64)
}

// output is what a range has become.
type output struct {
	// Files has only the rows of a Vortex file.
	Files     []lake.File  `json:"files,omitempty"`
	Vortex    vortex.Files `json:"vortex,omitempty"`
	originals []*lake.Staged
}

// write returns the files that it has made, also with an error.
func (r rangeReader) write(ctx context.Context, conn *pgx.Conn, part source.Range, to *lake.Lake) (out output, err error) {
	err = r.read(ctx, conn, part, func(rows *copiedRows) error {
		if r.table.Vortex == nil {
			files, err := to.WriteFiles(ctx, r.table.Lake(), rows)
			out.Files = files
			return err
		}
		file, err := vortex.Write(ctx, to, r.table.Lake(), rows)
		out.Files, out.Vortex = []lake.File{{Rows: file.Rows}}, []lake.File{file}
		return err
	})
	return out, err
}

// copiedRows is the records of a COPY that is under way.
type copiedRows struct {
	array.RecordReader
	wire *source.Rows
}

// read is the copy's hot path. consume pulls each record, which pulls its rows off the socket.
func (r rangeReader) read(ctx context.Context, conn *pgx.Conn, part source.Range, consume func(*copiedRows) error) error {
	columns := r.table.WireColumns()
	query := "SELECT " + source.Select(columns) + " FROM " + part.Where(r.table.Filter)
	for i, c := range r.table.LakeColumns() {
		columns[i].Name = c.Name
	}
	options := r.encoding.Options(ctx)
	options.OnUnfit = func(unfit *arrowconv.UnfitError, value func(int) (*string, error)) error {
		return r.unfit(ctx, unfit, value)
	}
	return r.snapshot.CopyQuery(ctx, conn, part, query, func(rows *source.Rows) error {
		// Rows are about as large on the wire as in the heap.
		rows.Progress = func() { r.progress(min(rows.Bytes, part.Bytes), rows.Count) }
		defer func() { r.progress(part.Bytes, rows.Count) }()
		reader := arrowconv.NewReader(ctx, columns, rows, options)
		defer reader.Release()
		return consume(&copiedRows{reader, rows})
	})
}
