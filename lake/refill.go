package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Refill writes all of a table's rows anew. The zero value does nothing.
type Refill struct {
	// Values holds, by column, an expression over the old row t. The other columns keep their values.
	Values map[string]string
	// Drop names the columns that go afterwards. The new files lack them.
	Drop []string
	// Always has the rows written even if nothing else asks for it, which leaves earlier columns out of the files.
	Always bool
}

// Refill takes the table as it is afterwards.
func (tx *Tx) Refill(ctx context.Context, t Table, r Refill) error {
	if len(r.Values)+len(r.Drop) == 0 && !r.Always {
		return nil
	}
	tx.UseAllThreads()
	values := SelectAs(t, func(column int) string { return cmp.Or(r.Values[t.Columns[column].Name], t.Ref(column)) })
	before := t
	before.Columns = slices.Clone(t.Columns)
	for _, name := range r.Drop {
		before.Columns = append(before.Columns, Column{Name: name})
	}
	// The rows go a few files at a time, so that no new file is too large for one DELETE to retire.
	rows := "FROM " + t.Name.SQL() + " t WHERE true"
	parts, err := splitByFile(ctx, tx.session, before.Has, rows, tx.lake.engine.DeletableRows())
	if err != nil {
		return err
	}
	var files []File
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
	if err := tx.Alter(ctx, t.Name, Alteration{Drop: r.Drop}); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}

// Purge drops those of some columns that a table has, and writes its files without them. A table that has no other
// column is dropped. t.Columns is not needed.
func (tx *Tx) Purge(ctx context.Context, t Table, columns []string) error {
	all, err := columnsOf(ctx, tx, t.Name)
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
	return tx.Refill(ctx, t, Refill{Drop: drop, Always: true})
}

// Remake drops a table or a view, and makes t from those of its rows that lie in none of the regions. Unlike a DELETE,
// that leaves no trace of the others in the table's statistics.
func (tx *Tx) Remake(ctx context.Context, from Name, isView bool, t Table, without []Region) error {
	tx.UseAllThreads()
	query := SelectAs(t, t.Ref) + " FROM " + from.SQL() + " t WHERE true"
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
		if err := tx.lake.store.LoadVortex(ctx); err != nil {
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
