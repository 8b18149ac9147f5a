package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/bounds"
)

// Merge is the net effect of some changes on one table. It applies in the order of its fields. The columns of its staged
// rows go by position; a Change is a Merge whose columns have been matched by name.
type Merge struct {
	// Key lists the columns that identify a row. Without any, the table is a multiset.
	Key []int
	// Deletes holds the key of each row that goes, replaced ones included. For a multiset it holds whole rows, and each
	// removes one equal row.
	Deletes *Staged
	// Inserts holds whole rows.
	Inserts *Staged
	// Written holds more whole rows. Only a table's last merge in a transaction may have it: a later one could delete all
	// its rows, upon which DuckLake removes the file, and the transaction could not be replayed.
	Written *Written
	Patches Patches
	// Absent counts the keys among Deletes that the table must lack.
	Absent int64
	// Lenient says that Deletes may name keys which the table lacks.
	Lenient bool
}

// Patches is new rows that take some of their values from the rows that they replace, which Merge.Deletes removes.
type Patches struct {
	// Rows has the table's columns, then the key of the row that is replaced, and then one BOOLEAN for each of Columns,
	// which says whether to take that column's value from it.
	Rows    *Staged
	Columns []int
	// SoftDelete says that the table's last column is NULL unless a row counts as deleted. No value is taken from such a row.
	SoftDelete bool
	// Lenient, with SoftDelete, leaves out a patch that counts as deleted itself and finds no row to replace.
	Lenient bool
}

// Drop frees the staged rows, and removes the written ones unless they were committed.
func (m Merge) Drop(ctx context.Context) error {
	return errors.Join(m.Deletes.Drop(ctx), m.Inserts.Drop(ctx), m.Patches.Rows.Drop(ctx), m.Written.Drop(ctx))
}

// Merge applies changes with one DELETE, in pieces if its keys do not fit in memory, and one INSERT or some new files. The error
// wraps ErrDiverged if the DELETE does not find exactly the rows that it should.
func (tx *Tx) Merge(ctx context.Context, t Table, m Merge) error {
	tx.Touch(t.Folder)
	if m.Deletes.Rows() > 0 {
		tx.MayScan(t, m.Deletes.Rows())
	}
	patched, err := tx.patch(ctx, t, m.Key, m.Patches)
	if err != nil {
		return err
	}
	switch {
	case m.Deletes.Rows() == 0:
	case len(m.Key) > 0:
		err = tx.deleteKeys(ctx, t, m)
	default:
		err = tx.deleteOneEach(ctx, t, m.Deletes)
	}
	if err != nil {
		return err
	}
	if m.Inserts.Rows() > 0 {
		if err := tx.insertFrom(ctx, t, m.Inserts.SQL(), m.Inserts.Rows(), m.Inserts.rowBytes()); err != nil {
			return err
		}
	}
	return tx.AddFiles(ctx, t, append(patched, m.Written.Files(tx)...))
}

func (tx *Tx) deleteKeys(ctx context.Context, t Table, m Merge) error {
	// An expression around the key keeps DuckLake from looking for files that it can skip.
	hidden := tx.lake.catalog.SlowStatistics() && !tx.lake.store.Remote() && !tx.lake.IsLarge(t, 0)
	terms := make([]string, len(m.Key))
	for i, column := range m.Key {
		terms[i] = t.Ref(column)
		if hidden {
			terms[i] = fmt.Sprintf("least(%[1]s, %[1]s)", terms[i])
		}
		terms[i] += " = s." + StagedColumn(i)
	}
	pieces, err := tx.Workspace().Pieces(ctx, m.Deletes, t, m.Key, 0)
	if err != nil {
		return err
	}
	deleted, err := tx.DeleteUsing(ctx, t, pieces, strings.Join(terms, " AND "))
	if err != nil || m.Lenient {
		return err
	}
	return ExpectRows(deleted, m.Deletes.Rows()-m.Absent)
}

// DeleteUsing deletes and counts the rows t of a table that meet a condition with a row s of some pieces. A hash table that
// spilled would take all the table's keys to disk, each with the name of its file.
func (tx *Tx) DeleteUsing(ctx context.Context, t Table, pieces []Piece, condition string) (deleted int64, err error) {
	for _, piece := range pieces {
		statement := fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s AND %s", t.Name.SQL(), piece.Rows, condition, piece.Within)
		n, err := tx.deleteAbout(ctx, piece.count, statement)
		if err != nil {
			return 0, err
		}
		deleted += n
	}
	return deleted, nil
}

// deleteOneEach deletes one equal row for each of the staged ones.
func (tx *Tx) deleteOneEach(ctx context.Context, t Table, rows *Staged) error {
	picked, err := tx.PickEach(ctx, rows, 0, AllRows(t))
	if err != nil {
		return err
	}
	deleted, err := picked.Delete(ctx)
	if err != nil {
		return err
	}
	return ExpectRows(deleted, rows.Rows())
}

// patch completes the rows that keep values of the lake's, before the DELETE removes those. The values are large, so
// they stream straight into a file.
func (tx *Tx) patch(ctx context.Context, t Table, key []int, p Patches) ([]File, error) {
	if p.Rows.Rows() == 0 {
		return nil, nil
	}
	values := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		values[i] = "s." + StagedColumn(i)
		if k := slices.Index(p.Columns, i); k >= 0 {
			flag := StagedColumn(len(t.Columns) + len(key) + k)
			values[i] = fmt.Sprintf("CASE WHEN s.%s THEN %s ELSE %s END", flag, t.Ref(i), values[i])
		}
		values[i] += " AS " + duck.Ident(c.Name)
	}
	origin := MatchStaged(t, key, len(t.Columns))
	mark := len(t.Columns) - 1
	live := "FROM " + t.Name.SQL() + " t WHERE true"
	if p.SoftDelete {
		live += " AND " + t.Ref(mark) + " IS NULL"
	}
	pieces, err := tx.Workspace().Pieces(ctx, p.Rows, t, key, len(t.Columns))
	if err != nil {
		return nil, err
	}
	var queries []string
	for _, piece := range pieces {
		queries = append(queries, fmt.Sprintf("SELECT %s FROM %s t JOIN %s s ON %s",
			strings.Join(values, ", "), Streamed(live+" AND "+piece.Within), piece.Rows, origin))
	}
	files, err := tx.Workspace().WriteQueries(ctx, t, queries)
	var spared int64
	if err == nil && p.SoftDelete && p.Lenient && CountRows(files) < p.Rows.Rows() {
		spared, err = tx.Count(ctx, fmt.Sprintf("SELECT count(*) FROM %s s ANTI JOIN (%s) t ON %s WHERE s.%s IS NOT NULL",
			p.Rows.SQL(), live, origin, StagedColumn(mark)))
	}
	if err != nil {
		return nil, err
	}
	return files, ExpectRows(CountRows(files)+spared, p.Rows.Rows())
}

// MatchStaged is the condition that columns of the lake table t equal the staged columns of s from first on.
func MatchStaged(t Table, columns []int, first int) string {
	terms := make([]string, len(columns))
	for i, c := range columns {
		terms[i] = fmt.Sprintf("%s = s.%s", t.Ref(c), StagedColumn(first+i))
	}
	return strings.Join(terms, " AND ")
}

// ExpectRows returns an error that wraps ErrDiverged unless a statement has found as many rows as the changes name.
func ExpectRows(found, wanted int64) error {
	if found != wanted {
		return fmt.Errorf("%w: found %d where the changes name %d", ErrDiverged, found, wanted)
	}
	return nil
}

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
		return tx.Exec(ctx, "INSERT INTO "+t.Name.SQL()+" BY NAME "+t.Stamp.ontoQuery(query))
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
	if tx.made[t.Name] || t.Layout.Tag() != "" || rows > bounds.MaxInsertRows || rows*rowBytes > tx.lake.engine.RowGroupBytes() {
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
