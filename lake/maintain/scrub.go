package maintain

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Scrub removes the values that the catalog still has of what no snapshot shows. DuckLake's expiry removes the rows of
// dropped tables and of files, but leaves the bounds and defaults of dropped columns, and the bounds that a table has
// from files which are gone. Of the last, Scrub removes only those of the claimed tables.
func Scrub(ctx context.Context, l *lake.Lake, claims lake.Claims) error {
	ours, err := claimedIDs(ctx, l, claims)
	if err != nil {
		return err
	}
	columns := l.MetadataTable("ducklake_column")
	tableStats := l.MetadataTable("ducklake_table_column_stats")
	fileStats := l.MetadataTable("ducklake_file_column_stats")
	ended := fmt.Sprintf("end_snapshot <= (SELECT min(snapshot_id) FROM %s)", l.MetadataTable("ducklake_snapshot"))
	// A dropped column keeps its row, or DuckLake would give its id, and so its values in old files, to the next new one.
	statements := []string{fmt.Sprintf(`UPDATE %s SET initial_default = NULL, default_value = NULL
		WHERE %s AND (initial_default IS NOT NULL OR default_value IS NOT NULL)`, columns, ended)}
	for _, stats := range []string{tableStats, fileStats, l.MetadataTable("ducklake_file_variant_stats")} {
		statements = append(statements, fmt.Sprintf(`DELETE FROM %s s WHERE NOT EXISTS (
			FROM %s c WHERE c.table_id = s.table_id AND c.column_id = s.column_id AND (%s) IS NOT TRUE)`, stats, columns, ended))
	}
	if len(ours) > 0 {
		// The row is not narrowed, because a running sync may write back the bounds that it has read before.
		statements = append(statements, fmt.Sprintf(`DELETE FROM %s s WHERE table_id IN (%s) AND NOT EXISTS (
			SELECT 1 FROM %s f WHERE f.table_id = s.table_id AND f.column_id = s.column_id
			HAVING bool_or(f.min_value = s.min_value) AND bool_or(f.max_value = s.max_value))`, tableStats, strings.Join(ours, ", "), fileStats))
	}
	statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE scope = 'table' AND scope_id NOT IN (SELECT table_id FROM %s)",
		l.MetadataTable("ducklake_metadata"), l.MetadataTable("ducklake_table")))
	if err := changeCatalog(ctx, l, statements...); err != nil {
		return fmt.Errorf("remove expired values from the catalog: %w", err)
	}
	return nil
}

func claimedIDs(ctx context.Context, l *lake.Lake, claims lake.Claims) ([]string, error) {
	claims = claims.Folded()
	var ids []string
	var name lake.Name
	var id string
	var named int64
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, table_name, table_id, t.begin_snapshot FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL`, meta.Schema), []any{&name.Schema, &name.Table, &id, &named}, func() {
		if named <= claims[name.Folded()] {
			ids = append(ids, id)
		}
	})
	return ids, err
}
