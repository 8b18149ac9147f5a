package lake

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/lake/internal/bounds"
)

// insertFrom appends a relation that has the table's columns under staged names: by INSERT where that is safe, else as a
// file. rowBytes is the mean size of its rows, or 0.
func (tx *Tx) insertFrom(ctx context.Context, t Table, relation string, rows, rowBytes int64) error {
	if rows >= largeMergeRows {
		tx.UseAllThreads()
	}
	safe, err := tx.insertIsSafe(ctx, t, relation, rows, rowBytes)
	if err != nil {
		return err
	}
	query := selectStaged(t, relation)
	if safe {
		return tx.Exec(ctx, "INSERT INTO "+t.Name.SQL()+" BY NAME "+query)
	}
	files, err := tx.WriteQuery(ctx, t, query)
	if err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}

// insertIsSafe reports whether an INSERT would write one row group of a bearable size, with statistics that neither
// hide rows from readers nor fail the commit. Package bounds has the reasons. A table's first rows are never safe: if
// they leave a column all NULL, a second write in the same transaction spoils its bounds. Nor does an
// INSERT know of a layout.
func (tx *Tx) insertIsSafe(ctx context.Context, t Table, relation string, rows, rowBytes int64) (bool, error) {
	if t.Layout.Tag() != "" || rows > bounds.MaxInsertRows || rows*rowBytes > tx.lake.engine.RowGroupBytes() {
		return false, nil
	}
	staged := make([]bounds.Column, len(t.Columns))
	for i, c := range t.Columns {
		staged[i] = bounds.Column{Name: StagedColumn(i), Type: c.Type}
	}
	safe := "EXISTS (FROM " + t.Name.SQL() + " LIMIT 1)"
	if risky := bounds.Risky(staged); risky != "" {
		safe += fmt.Sprintf(" AND NOT EXISTS (FROM %s WHERE %s)", relation, risky)
	}
	n, err := tx.Count(ctx, "SELECT count(*) WHERE "+safe)
	return n > 0, err
}
