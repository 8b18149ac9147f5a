package lake

import (
	"context"
	"fmt"
	"slices"
)

// DeletedAt names the column that says when a row was deleted at the source, in a table that keeps such rows. It is the
// last of Table.Columns, wherever the lake has it.
const DeletedAt = "_deleted_at"

// MarkDeleted marks the rows of a region that are not marked yet.
func (tx *Tx) MarkDeleted(ctx context.Context, t Table, region Region, at Stamp) error {
	tx.UseAllThreads()
	mark := len(t.Columns) - 1
	return tx.replaceRegion(ctx, t, append(slices.Clone(region), isNull(mark)), "true", func(column int) string {
		if column == mark {
			return at.timeSQL()
		}
		return t.Ref(column)
	})
}

// replaceRegion gives a region's rows other values, and removes those that do not meet the condition stay.
func (tx *Tx) replaceRegion(ctx context.Context, t Table, region Region, stay string, value func(column int) string) error {
	condition, err := region.SQL(t.Columns)
	if err != nil {
		return err
	}
	file, err := tx.WriteQuery(ctx, t, fmt.Sprintf("%s FROM %s t WHERE %s AND %s", SelectAs(t, value), t.Name.SQL(), condition, stay))
	if err != nil {
		return err
	}
	if err := tx.Remove(ctx, t, region); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, file)
}

// Revive removes the deleted rows whose keys are among some that are about to be added.
func (tx *Tx) Revive(ctx context.Context, key []int, copied Copied) error {
	tx.UseAllThreads()
	t := copied.Table
	tx.Touch(t.Folder)
	return tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s", t.Name.SQL(), copied.rows(len(t.Columns)-1), sameKey(t, key)))
}

// sameKey compares the key of the lake table t with that of s, which has all its columns under staged names.
func sameKey(t Table, key []int) string {
	condition := "true"
	for _, column := range key {
		condition += " AND " + t.Ref(column) + " = s." + StagedColumn(column)
	}
	return condition
}
