package lake

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"regexp"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Name names a lake table.
type Name struct{ Schema, Table string }

// SQL returns the quoted name by which a Session knows the table.
func (n Name) SQL() string { return duck.Ident(Alias, n.Schema, n.Table) }

// Folded is the form in which DuckDB compares names.
func (n Name) Folded() Name { return Name{duck.Fold(n.Schema), duck.Fold(n.Table)} }

// Column is a column of a lake table.
type Column struct {
	Name string
	// Type is a DuckDB type.
	Type string
}

// Table is a lake table, or one that is about to be made.
type Table struct {
	Name    Name
	Columns []Column
	// Folder holds the table's files, and ends with a slash.
	Folder string
	Layout Layout
}

// Has reports whether the table has a column of a name, in any letter case.
func (t Table) Has(column string) bool { return indexOf(t.Columns, column) >= 0 }

// Ref returns the expression for a column, in a statement that gives the table the alias t.
func (t Table) Ref(column int) string { return "t." + duck.Ident(t.Columns[column].Name) }

// Catalog lists what a lake held at one moment.
type Catalog struct {
	schemas map[string]string // folders by folded name
	entries map[Name]Entry    // by folded name
}

// Entry describes a table or view.
type Entry struct {
	// Folder is empty for a view.
	Folder string
	// Named is the snapshot in which the table got its name, by being made or renamed.
	Named int64
	// Reshaped is the latest snapshot that added, dropped, renamed or retyped one of its columns.
	Reshaped int64
	// Partitioned is set if somebody has given it DuckLake's own partitioning, under which no file can be added.
	Partitioned bool
}

// Catalog reads the lake's current schemas, tables and views.
func (l *Lake) Catalog(ctx context.Context) (Catalog, error) {
	defer l.engine.Serially(ctx)()
	c := Catalog{schemas: map[string]string{}, entries: map[Name]Entry{}}
	var name Name
	var entry Entry
	var schemaFolder string
	var isLarge bool
	large := map[string]bool{}
	// Every version of a column has a row. Two events of a column in one snapshot that leave its name and type as they
	// were are a change of default or nullability, which does not count.
	err := l.Each(ctx, fmt.Sprintf(`
		WITH schemas AS (
			SELECT schema_id, schema_name, CASE WHEN path_is_relative::BOOLEAN THEN %[2]s ELSE '' END || coalesce(path, '') AS folder
			FROM %[1]s.ducklake_schema WHERE end_snapshot IS NULL
		), column_events AS (
			SELECT table_id, column_id, column_name, column_type, unnest([begin_snapshot, end_snapshot]) AS snapshot
			FROM %[1]s.ducklake_column
		), reshaped AS (
			SELECT table_id, max(snapshot) AS snapshot
			FROM (SELECT * FROM column_events GROUP BY ALL HAVING count(*) = 1) GROUP BY ALL
		)
		SELECT schema_name, folder, '', '', 0, 0, false, false FROM schemas
		UNION ALL
		SELECT schema_name, folder, table_name, CASE WHEN path_is_relative::BOOLEAN THEN folder ELSE '' END || coalesce(path, ''),
			begin_snapshot, coalesce(reshaped.snapshot, 0), table_id IN (%[3]s),
			table_id IN (SELECT table_id FROM %[1]s.ducklake_data_file WHERE end_snapshot IS NULL
				GROUP BY table_id HAVING sum(record_count) >= %[4]d OR sum(file_size_bytes) >= %[5]d)
		FROM %[1]s.ducklake_table JOIN schemas USING (schema_id) LEFT JOIN reshaped USING (table_id) WHERE end_snapshot IS NULL
		UNION ALL
		SELECT schema_name, folder, view_name, '', begin_snapshot, 0, false, false
		FROM %[1]s.ducklake_view JOIN schemas USING (schema_id) WHERE end_snapshot IS NULL`,
		meta.Schema, duck.Literal(l.DataPath()), meta.PartitionedTables, largeTableRows, largeTableBytes),
		[]any{&name.Schema, &schemaFolder, &name.Table, &entry.Folder, &entry.Named, &entry.Reshaped, &entry.Partitioned, &isLarge},
		func() {
			c.schemas[duck.Fold(name.Schema)] = schemaFolder
			if name.Table != "" {
				c.entries[name.Folded()] = entry
			}
			if isLarge {
				large[entry.Folder] = true
			}
		})
	if err != nil {
		return Catalog{}, fmt.Errorf("read the lake's catalog: %w", err)
	}
	l.large.Store(&large)
	return c, nil
}

// Lookup finds the table or view that has this name in any letter case.
func (c Catalog) Lookup(name Name) (Entry, bool) {
	entry, ok := c.entries[name.Folded()]
	return entry, ok
}

// Names yields those of all tables and views, in no order, with their ASCII letters in lower case.
func (c Catalog) Names() iter.Seq[Name] { return maps.Keys(c.entries) }

// Claimed returns the table of a name, and whether it got that name no later than a snapshot. A view never counts.
func (c Catalog) Claimed(name Name, snapshot int64) (Entry, bool) {
	entry, _ := c.Lookup(name)
	return entry, entry.Folder != "" && entry.Named <= snapshot
}

// HasSchema reports whether a schema has this name in any letter case.
func (c Catalog) HasSchema(schema string) bool {
	_, ok := c.schemas[duck.Fold(schema)]
	return ok
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// NewFolder returns the folder that a new table of this name will get from Tx.Create. Its schema must exist.
func (c Catalog) NewFolder(name Name) string {
	return c.schemas[duck.Fold(name.Schema)] + notPlain.ReplaceAllString(name.Table, "_") + "/"
}

// A table, or a merge's rows, are large from these sizes on.
const (
	largeTableRows, largeTableBytes = 2 << 20, 32 << 20
	largeMergeRows                  = 100_000
)

// isLarge goes by the last look at the catalog.
func (l *Lake) isLarge(t Table) bool {
	large := l.large.Load()
	return large == nil || (*large)[t.Folder]
}

// MayScan gives the rest of the transaction's statements all threads, if a table or the rows for it are many.
func (tx *Tx) MayScan(t Table, rows int64) {
	if tx.lake.isLarge(t) || rows >= largeMergeRows {
		tx.UseAllThreads()
	}
}
