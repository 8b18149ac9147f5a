package laketest

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/lake"
)

// Describe returns a table that does not exist yet. Its columns are written as in "id INTEGER, note VARCHAR".
func Describe(l *lake.Lake, name, columns string) lake.Table {
	table := lake.Table{Name: lake.Name{Schema: "main", Table: name}, Folder: l.DataPath() + "main/" + name + "/"}
	for column := range strings.SplitSeq(columns, ", ") {
		name, sqlType, _ := strings.Cut(column, " ")
		table.Columns = append(table.Columns, lake.Column{Name: name, Type: sqlType})
	}
	return table
}

// Create makes a table with the rows of a query, which may be "".
func Create(t testing.TB, l *lake.Lake, table lake.Table, query string) {
	t.Helper()
	files := Write(t, l, table, query)
	Transact(t, l, func(tx *lake.Tx) error {
		if err := tx.Create(t.Context(), table); err != nil {
			return err
		}
		return tx.AddFiles(t.Context(), table, files)
	})
}

// Write writes the rows of a query, which has the table's columns in order, to files that no snapshot names yet.
func Write(t testing.TB, l *lake.Lake, table lake.Table, query string) []lake.File {
	t.Helper()
	if query == "" {
		return nil
	}
	values := lake.SelectAs(table, func(column int) string { return "s." + lake.StagedColumn(column) })
	files, err := l.WriteQuery(t.Context(), table, values+" "+asStaged(query, len(table.Columns)))
	Must(t, err)
	return files
}

// Stage stages the rows of a query that has some number of columns.
func Stage(t testing.TB, l *lake.Lake, columns int, query string) *lake.Staged {
	t.Helper()
	staged, err := l.StageQuery(t.Context(), asStaged(query, columns))
	Must(t, err)
	return staged
}

func asStaged(query string, columns int) string {
	return "FROM (" + query + ") s(" + lake.StagedColumns(columns) + ")"
}

// WantRows fails the test unless a query yields these rows in any order. A row is its values with spaces between them,
// and with - for NULL.
func WantRows(t testing.TB, l *lake.Lake, query string, want ...string) {
	t.Helper()
	var row string
	var got []string
	printed := "SELECT concat_ws(' ', *COLUMNS(*)) FROM (SELECT coalesce(COLUMNS(*)::VARCHAR, '-') FROM (" + query + "))"
	Must(t, l.Each(t.Context(), printed, []any{&row}, func() { got = append(got, row) }))
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}
