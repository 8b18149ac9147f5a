package bounds

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Querier runs a query in DuckDB, as a lake's session does.
type Querier interface {
	Each(ctx context.Context, query string, dest []any, row func()) error
}

// Mend makes a local Parquet file that DuckDB wrote safe to add to a lake. It rewrites the footer in place, so the
// file's size may change, and it does not sync. After an error the file must be discarded.
//
// It reads only the footer, unless DuckDB left a text column without bounds; then q reads that column.
func Mend(ctx context.Context, q Querier, path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("mend statistics: %w", err)
	}
	if err := errors.Join(mendFile(ctx, q, file), file.Close()); err != nil {
		return fmt.Errorf("mend the statistics of %q: %w", path, err)
	}
	return nil
}

func mendFile(ctx context.Context, q Querier, file *os.File) error {
	footer, err := readFooter(file)
	if err != nil {
		return err
	}
	for index := range footer.meta.NumColumns() {
		column, written, err := footer.column(index)
		if err != nil {
			return err
		}
		chunks := slices.Clone(written)
		if err := mendColumn(ctx, q, file.Name(), column, chunks); err != nil {
			return err
		}
		for group, mended := range chunks {
			if mended != written[group] {
				footer.setChunk(group, index, mended)
			}
		}
	}
	if !footer.changed {
		return nil
	}
	return footer.write(ctx, file)
}

func mendColumn(ctx context.Context, q Querier, path string, column *schema.Column, chunks []chunk) error {
	converted := column.ConvertedType()
	physical := column.PhysicalType()
	_, isTimestamp := column.LogicalType().(schema.TimestampLogicalType)
	switch {
	case converted == schema.ConvertedTypes.UTF8, converted == schema.ConvertedTypes.JSON:
		if err := boundText(ctx, q, path, column, chunks); err != nil {
			return err
		}
		defuseText(chunks)
	case converted == schema.ConvertedTypes.Date:
		alignYears(chunks, 1)
	case isTimestamp:
		alignYears(chunks, microsecondsPerDay)
	case physical == parquet.Types.ByteArray:
		// DuckLake skips no file by a blob's bounds, so they are not worth defusing.
		for i := range chunks {
			chunks[i].bounded = false
		}
		dropBlooms(chunks)
	case physical == parquet.Types.Float, physical == parquet.Types.Double:
		widenFloats(chunks)
		dropBlooms(chunks)
	}
	boundNulls(chunks)
	return nil
}

func dropBlooms(chunks []chunk) {
	for i := range chunks {
		chunks[i].hasBloom = false
	}
}
