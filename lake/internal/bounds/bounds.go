// Package bounds keeps DuckLake's column statistics from failing a commit or hiding rows from a reader.
//
// DuckLake records the least and greatest value of each column, per file and per table, and readers trust both. In
// DuckDB 1.5.5 they go wrong in these ways:
//
//   - A file gets no bounds if one of its row groups has none, because the column is all NULL there or a long text
//     has no ASCII to increment. The next commit then takes the table for empty and replaces its bounds.
//   - The same happens if a table's first commit has several files, and a column is all NULL in the first.
//   - Words such as {SNAPSHOT_ID} are replaced throughout the catalog's SQL, string literals included. In a bound they
//     change it or break the commit. In a reader's constant they move it below the bounds of the file that holds it.
//   - The row groups of an added file are merged by comparing dates as text, which misorders BC and five-digit years.
//   - A reader's float constant reaches the catalog as a DECIMAL literal, and comes back a few steps off.
//   - A Bloom filter is probed with a blob's escaped text, and with a float's bits, which differ between 0 and -0 and
//     among NaNs. Equality then skips the row group.
//
// Mend cures these in the footer of a file before it is added, so the catalog is right in the commit that adds it and
// files are still pruned. Only a column that is all NULL in a table's first file must be cured in the catalog: see
// Unbounded. INSERT records bounds that nobody can correct: it is safe only for at most MaxInsertRows rows, none of
// them Risky, and not for a table's first rows if more follow in the same transaction.
//
// Compaction writes files as INSERT does, and so brings all this back.
//
// Bounds of integers, decimals, dates and times stay exact for the file, since DuckDB answers min and max from them.
//
// No writer can protect a reader whose own constant, or join key, holds a placeholder. With one that expands to a
// quoted string, such as {DATA_PATH}, its query fails. With the others, equality finds every row, but an upper limit
// may skip files. SET disabled_optimizers = 'filter_pushdown,join_filter_pushdown' avoids both.
package bounds

import (
	"context"
	"fmt"
	"slices"

	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// Querier runs a query in DuckDB, as a lake's session does.
type Querier interface {
	Each(ctx context.Context, query string, dest []any, row func()) error
}

// Mend makes a local Parquet file that DuckDB wrote safe to add to a lake, and applies any further edits to its footer. It
// rewrites that in place, so the file's size may change, and it does not sync. After an error the file must be discarded.
//
// It reads only the footer, unless DuckDB left a text column without bounds; then q reads that column.
func Mend(ctx context.Context, q Querier, path string, further ...parquet.Edit) error {
	mend := func(meta *metadata.FileMetaData) (bool, error) {
		footer := &footer{meta: meta}
		err := mendFooter(ctx, q, path, footer)
		return footer.changed, err
	}
	if err := parquet.EditFooter(ctx, path, append([]parquet.Edit{mend}, further...)...); err != nil {
		return fmt.Errorf("mend the statistics of %q: %w", path, err)
	}
	return nil
}

func mendFooter(ctx context.Context, q Querier, path string, footer *footer) error {
	for index := range footer.meta.NumColumns() {
		column, written, err := footer.column(index)
		if err != nil {
			return err
		}
		chunks := slices.Clone(written)
		if err := mendColumn(ctx, q, path, column, chunks); err != nil {
			return err
		}
		for group, mended := range chunks {
			if mended != written[group] {
				footer.setChunk(group, index, mended)
			}
		}
	}
	return nil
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
	case physical == format.Types.ByteArray:
		// DuckLake skips no file by a blob's bounds, so they are not worth defusing.
		for i := range chunks {
			chunks[i].bounded = false
		}
		dropBlooms(chunks)
	case physical == format.Types.Float, physical == format.Types.Double:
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

// Unbounded is the condition for the rows of ducklake_table_column_stats that must be deleted after a table's first
// files are committed, and before any more are. Readers can bear such a row, but the next commit takes the column for
// empty, and gives it the bounds of the new files alone. A deleted row does not come back, and files are still pruned.
const Unbounded = "(min_value IS NULL OR max_value IS NULL)"

// boundNulls lends the bounds of a neighbour to each chunk of NULLs, of which any bounds are true. A column without any
// value stays without: DuckDB would answer min and max from made-up bounds, and other engines refuse inverted ones.
func boundNulls(chunks []chunk) {
	neighbour := slices.IndexFunc(chunks, func(c chunk) bool { return c.bounded })
	if neighbour < 0 {
		return
	}
	for i := range chunks {
		if c := &chunks[i]; !c.bounded && !c.hasValues {
			c.span = chunks[neighbour].span
			c.bounded = true
		}
	}
}
