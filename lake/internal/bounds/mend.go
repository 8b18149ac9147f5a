package bounds

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Querier runs a query in DuckDB. *sql.DB and *sql.Conn are Queriers.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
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
	switch kindOf(column) {
	case text:
		if err := boundText(ctx, q, path, column, chunks); err != nil {
			return err
		}
		defuseText(chunks)
	case blob:
		// DuckLake skips no file by a blob's bounds, so they are not worth defusing.
		for i := range chunks {
			chunks[i].bounded = false
		}
		dropBlooms(chunks)
	case float:
		widenFloats(chunks)
		dropBlooms(chunks)
	case date:
		alignYears(chunks, 1)
	case timestamp:
		alignYears(chunks, microsecondsPerDay)
	case plain:
	}
	boundNulls(chunks)
	return nil
}

func dropBlooms(chunks []chunk) {
	for i := range chunks {
		chunks[i].hasBloom = false
	}
}

// kind groups the types whose bounds go wrong in the same way.
type kind int

const (
	plain kind = iota
	text
	blob
	float
	date
	timestamp
)

func kindOf(column *schema.Column) kind {
	switch column.ConvertedType() {
	case schema.ConvertedTypes.UTF8, schema.ConvertedTypes.JSON:
		return text
	case schema.ConvertedTypes.Date:
		return date
	}
	if _, ok := column.LogicalType().(schema.TimestampLogicalType); ok {
		return timestamp
	}
	switch column.PhysicalType() {
	case parquet.Types.ByteArray:
		return blob
	case parquet.Types.Float, parquet.Types.Double:
		return float
	}
	return plain
}
