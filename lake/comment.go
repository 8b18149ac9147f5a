package lake

import (
	"context"
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Comment sets comments by column name, and the table's own under "". An empty text removes one.
func (tx *Tx) Comment(ctx context.Context, table Name, comments map[string]string) error {
	for _, column := range slices.Sorted(maps.Keys(comments)) {
		object := "TABLE " + table.SQL()
		text := "NULL"
		if column != "" {
			object = "COLUMN " + table.SQL() + "." + duck.Ident(column)
		}
		if comments[column] != "" {
			text = duck.Literal(duck.BreakPlaceholders(comments[column]))
		}
		if err := tx.Exec(ctx, "COMMENT ON "+object+" IS "+text); err != nil {
			return err
		}
	}
	return nil
}
