package lake

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// CommittedColumns returns the columns' names for each table of a schema, without the transaction's own changes. No
// other lakeferry can commit before the transaction ends, so the answer holds until then.
func (tx *Tx) CommittedColumns(ctx context.Context, schema string) (map[string][]string, error) {
	columns := map[string][]string{}
	var table, column string
	err := tx.Each(ctx, fmt.Sprintf(`
		SELECT table_name, column_name
		FROM %[1]s.ducklake_schema s JOIN %[1]s.ducklake_table t USING (schema_id) JOIN %[1]s.ducklake_column c USING (table_id)
		WHERE s.end_snapshot IS NULL AND t.end_snapshot IS NULL AND c.end_snapshot IS NULL AND schema_name = %[2]s
		ORDER BY column_order`, meta.Schema, duck.Literal(schema)),
		[]any{&table, &column}, func() { columns[table] = append(columns[table], column) })
	if err != nil {
		return nil, fmt.Errorf("list the tables of lake schema %s: %w", duck.Ident(schema), err)
	}
	return columns, nil
}
