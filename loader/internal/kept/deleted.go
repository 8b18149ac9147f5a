package kept

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// DeletedAt names the column that says when the source deleted a row, in a table with soft delete.
const DeletedAt = "_deleted_at"

// markOf returns the position of DeletedAt. It follows all the table's other Columns, wherever the lake has it.
func markOf(t lake.Table) int { return len(t.Columns) - 1 }

// Live is the condition that the source still has a row of a mirror, with or without soft delete.
func Live(softDelete bool) string {
	if softDelete {
		return DeletedAt + " IS NULL"
	}
	return "true"
}

// Marked is the region of the rows that a table with soft delete keeps as deleted.
func Marked(t lake.Table) lake.Region {
	return lake.Region{{Columns: []int{markOf(t)}, Operator: "NOT NULL"}}
}

// MarkDeleted marks the rows of a region that are not marked yet.
func MarkDeleted(ctx context.Context, tx *lake.Tx, t lake.Table, region lake.Region, at history.Stamp) error {
	unmarked := append(slices.Clone(region), lake.IsNull(markOf(t)))
	return tx.Update(ctx, t, unmarked, "true", func(column int) string {
		if column == markOf(t) {
			return at.TimeSQL()
		}
		return t.Ref(column)
	})
}

// Revive removes the marked rows that have the keys of copied rows which are about to be added.
func Revive(ctx context.Context, tx *lake.Tx, key []int, copied history.Copied) error {
	t := copied.Table
	condition := "true"
	for _, column := range key {
		condition += " AND " + t.Ref(column) + " = " + newValue(column)
	}
	tx.UseAllThreads()
	tx.Touch(t.Folder)
	return tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s t USING %s n WHERE %s", t.Name.SQL(), copied.Rows(markOf(t)), condition))
}
