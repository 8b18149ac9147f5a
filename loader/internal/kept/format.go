package kept

import (
	"context"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// Format is the kind of file that a copy is in, and that kept rows are written to.
type Format struct {
	// identify adds the copy's rows.
	identify func(ctx context.Context, s *scratch, copied history.Copied, rows *identified) error
	// write takes a query whose columns are named like the table's.
	write func(ctx context.Context, l *lake.Lake, t lake.Table, query string) ([]lake.File, error)
	// positional is set if a file has its columns by position, and so cannot keep one that its table turns out not to need.
	positional bool
}

// These are the formats.
var (
	Parquet = Format{identify: identifyParquet, write: writeParquet}
	Vortex  = Format{identify: identifyVortex, write: writeVortex, positional: true}
)

// identifyParquet takes each file as a portion.
func identifyParquet(_ context.Context, _ *scratch, copied history.Copied, rows *identified) error {
	for _, file := range copied.Files {
		one := history.Copied{Table: copied.Table, Files: []lake.File{file}}
		// The window keeps the scan on one thread, and so the rows in order.
		rows.add("row_number() OVER ()", "*", "FROM "+one.Rows(len(one.Table.Columns)))
	}
	return nil
}

func writeParquet(ctx context.Context, l *lake.Lake, t lake.Table, query string) ([]lake.File, error) {
	return l.WriteQuery(ctx, t, query)
}

func identifyVortex(ctx context.Context, s *scratch, copied history.Copied, rows *identified) error {
	query, err := vortex.Select(ctx, s.lake, copied.Table, copied.Files)
	if err != nil {
		return err
	}
	return rows.addQuery(ctx, s, query)
}

func writeVortex(ctx context.Context, l *lake.Lake, t lake.Table, query string) ([]lake.File, error) {
	file, err := vortex.WriteQuery(ctx, l, t, query)
	if err != nil || file.Rows == 0 {
		return nil, err
	}
	return []lake.File{file}, nil
}
