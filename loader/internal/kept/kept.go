// Package kept looks after the rows that only the lake holds: those that soft delete has marked, and those of a table in
// append mode that the source has lost.
//
// Before a new copy replaces such a table, Gather reads its old rows in the new columns, and Rows writes those that the
// copy lacks. Rows are matched and chosen by ids and hashes, so that their values, which may be wide, pass through memory
// only on the way to a file.
//
// In the package's SQL, t is a row of a lake table, o an old row and n a copied one. The last two have staged names.
package kept

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// Format is the kind of file that a copy is in, and that kept rows are written to.
type Format int

// These are the formats.
const (
	Parquet Format = iota
	Vortex
)

// Predecessor is the lake table that a new copy replaces or joins, and that holds rows which must outlast it.
type Predecessor struct {
	// Table needs only its name and columns.
	Table  lake.Table
	IsView bool
	// Columns says what each of the new table's columns takes over.
	Columns []Mapping
	// Key lists the new table's columns by which an old row is found in the copy. It is empty if there are none.
	Key []int
	// ByKeyAlone is set if only Rows.WriteDeleted is needed, which spares hashing the rows.
	ByKeyAlone bool
	// Within, unless it is empty, holds all the old rows that the copy can have.
	Within []lake.Region
}

// Mapping says how a column of the new table gets its values from a predecessor's rows.
type Mapping struct {
	Kind Kind
	// Value is an expression over the old row t, or "" for NULL.
	Value string
	// Unsure says that the copy may have another value in a row that has not changed.
	Unsure bool
	// Renamed holds, by their old names, the enum labels that have new ones.
	Renamed map[string]string
	// Lasting says of a Converted column that only the lake has changed it, so that a row keeps its value where it can.
	Lasting bool
	// Of is the position of the column that a Former one stands in for, or that a Companion prints.
	Of int
}

// Kind says whether a column tells rows apart, and whose value a row gets that the copy has too.
type Kind int

// These are the kinds of column.
const (
	Extra     Kind = iota // The copy has no value for it.
	Same                  // It is compared, and keeps its value.
	Converted             // It is compared, and gets the copy's value.
	Fresh                 // It gets the copy's value, unless the row came after the column.
	Companion             // It goes with the value of another.
	Former                // It keeps an old value where the column that it stands in for does not.
)

// withStagedNames returns the table with its columns named as staged ones are.
func withStagedNames(t lake.Table) lake.Table {
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		t.Columns[i].Name = lake.StagedColumn(i)
	}
	return t
}

// selectStaged is lake.SelectAs with staged names.
func selectStaged(t lake.Table, value func(column int) string) string {
	return lake.SelectAs(withStagedNames(t), value)
}

// oldValue and newValue are a column of the old row o and of the copied row n.
func oldValue(column int) string { return "o." + lake.StagedColumn(column) }
func newValue(column int) string { return "n." + lake.StagedColumn(column) }

// sameValues is the condition that o and n are equal in some columns.
func sameValues(columns ...int) string {
	condition := "true"
	for _, column := range columns {
		condition += " AND " + oldValue(column) + " = " + newValue(column)
	}
	return condition
}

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
	return tx.Update(ctx, t, unmarked, "true", marking(t, at))
}

// marking gives the value of each column for the row t once it is marked.
func marking(t lake.Table, at history.Stamp) func(column int) string {
	return func(column int) string {
		if column == markOf(t) {
			return at.TimeSQL()
		}
		return t.Ref(column)
	}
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

// WriteMarked writes, marked as deleted, the live rows of a table that have some keys in the columns of key.
func WriteMarked(ctx context.Context, w lake.Workspace, t lake.Table, key []int, keys *lake.Staged, at history.Stamp) ([]lake.File, error) {
	values := lake.SelectAs(t, marking(t, at))
	pieces, err := w.Pieces(ctx, keys, t, key, 0)
	if err != nil {
		return nil, err
	}
	var queries []string
	for _, piece := range pieces {
		live := lake.Streamed("FROM " + t.Name.SQL() + " t WHERE " + Live(true) + " AND " + piece.Within)
		queries = append(queries, fmt.Sprintf("%s FROM %s t SEMI JOIN %s s ON %s", values, live, piece.Rows, lake.MatchStaged(t, key, 0)))
	}
	return w.WriteQueries(ctx, t, queries)
}
