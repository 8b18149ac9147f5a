package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// refill writes all of a table's rows anew. It takes the table as it is afterwards.
func refill(ctx context.Context, tx *lake.Tx, t lake.Table, r plan.Refill) error {
	if len(r.Values)+len(r.Drop) == 0 && !r.Always {
		return nil
	}
	tx.UseAllThreads()
	values := lake.SelectAs(t, func(column int) string { return cmp.Or(r.Values[t.Columns[column].Name], t.Ref(column)) })
	before := t
	before.Columns = slices.Clone(t.Columns)
	for _, name := range r.Drop {
		before.Columns = append(before.Columns, lake.Column{Name: name})
	}
	// The rows go a few files at a time, so that no new file is too large for one DELETE to retire.
	rows := "FROM " + t.Name.SQL() + " t WHERE true"
	parts, err := tx.SplitByFile(ctx, before.Has, rows)
	if err != nil {
		return err
	}
	var files []lake.File
	for _, part := range parts {
		written, err := tx.WriteQuery(ctx, t, values+" "+rows+" AND ("+part+")")
		if err != nil {
			return err
		}
		files = append(files, written...)
	}
	if err := tx.Remove(ctx, before, nil); err != nil {
		return err
	}
	if err := tx.Alter(ctx, t.Name, lake.Alteration{Drop: r.Drop}); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}

// purgeColumns drops those of some columns that a table has, and writes its files without them. A table that has no other
// column is dropped. t.Columns is not needed.
func purgeColumns(ctx context.Context, tx *lake.Tx, t lake.Table, columns []string) error {
	all, err := lake.Columns(ctx, tx, t.Name)
	if err != nil {
		return err
	}
	var drop []string
	t.Columns = nil
	for _, c := range all {
		if slices.ContainsFunc(columns, func(name string) bool { return duck.Fold(name) == duck.Fold(c.Name) }) {
			drop = append(drop, c.Name)
		} else {
			t.Columns = append(t.Columns, c)
		}
	}
	if len(t.Columns) == 0 {
		return tx.Drop(ctx, t.Name)
	}
	return refill(ctx, tx, t, plan.Refill{Drop: drop, Always: true})
}

// remake drops a table or a view, and makes t from those of its rows that lie in none of the regions. Unlike a DELETE,
// that leaves no trace of the others in the table's statistics.
func remake(ctx context.Context, tx *lake.Tx, from lake.Name, isView bool, t lake.Table, without []lake.Region) error {
	tx.UseAllThreads()
	query := lake.SelectAs(t, t.Ref) + " FROM " + from.SQL() + " t WHERE true"
	for _, region := range without {
		inside, err := region.SQL(t.Columns)
		if err != nil {
			return err
		}
		query += " AND (" + inside + ") IS NOT TRUE"
	}
	drop := tx.Drop
	if isView {
		drop = tx.DropView
		if err := vortex.Load(ctx, tx.Lake()); err != nil {
			return err
		}
	}
	files, err := tx.WriteQuery(ctx, t, query)
	if err != nil {
		return err
	}
	if err := drop(ctx, from); err != nil {
		return err
	}
	if err := tx.Create(ctx, t); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}
