package lake

import (
	"context"
	"fmt"
)

// IsNull is the limit that a column is NULL.
func IsNull(column int) Limit { return Limit{Columns: []int{column}, Operator: "IN", Null: true} }

// Update gives the rows of a region new values, and deletes those of them that do not meet the condition stay. Both the
// condition and each column's value are expressions over the old row t. Unlike an UPDATE, it writes sound statistics.
func (tx *Tx) Update(ctx context.Context, t Table, region Region, stay string, value func(column int) string) error {
	condition, err := region.SQL(t.Columns)
	if err != nil {
		return err
	}
	tx.UseAllThreads()
	files, err := tx.WriteQuery(ctx, t, fmt.Sprintf("%s FROM %s t WHERE %s AND %s", SelectAs(t, value), t.Name.SQL(), condition, stay))
	if err != nil {
		return err
	}
	if err := tx.Remove(ctx, t, region); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}

// Tables returns the scratch tables that together hold the rows. Unlike the relation from SQL, each has a rowid.
func (s *Staged) Tables() []string { return s.parts }
