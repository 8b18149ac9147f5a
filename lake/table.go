package lake

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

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
	Stamp  Stamp
	// Draft has the files that are written for the table wait on the local disk. See Lake.Adopt.
	Draft bool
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

// FolderOf returns the folder of a table, or the one that it would get. A table that was renamed has kept its first.
func (c Catalog) FolderOf(name Name) string {
	if entry, exists := c.Lookup(name); exists {
		return entry.Folder
	}
	return c.NewFolder(name)
}

// A table, or a merge's rows, are large from these sizes on.
const (
	largeTableRows, largeTableBytes = 2 << 20, 32 << 20
	largeMergeRows                  = 100_000
)

// IsLarge reports whether a table, as of the last look at the catalog, or some rows for it are worth several threads.
func (l *Lake) IsLarge(t Table, rows int64) bool {
	large := l.large.Load()
	return large == nil || (*large)[t.Folder] || rows >= largeMergeRows
}

// MayScan gives the rest of the transaction's statements all threads, if a table or the rows for it are many.
func (tx *Tx) MayScan(t Table, rows int64) {
	if tx.lake.IsLarge(t, rows) {
		tx.UseAllThreads()
	}
}

// CreateTable makes an empty table with a column for each field of an Arrow schema, and the table's schema if that is
// missing. The error wraps ErrExists if the name is taken, and ErrColumns if a field has a type that no column can have.
func (l *Lake) CreateTable(ctx context.Context, name Name, schema *arrow.Schema) (Table, error) {
	columns, err := columnsFor(schema)
	if err != nil {
		return Table{}, err
	}
	if duck.HasPlaceholder(name.SQL()) {
		return Table{}, misuse("DuckLake would take part of %s for a placeholder", name.SQL()).WithHint("choose a name without braces")
	}
	_, err = l.Transact(ctx, "create table", func(tx *Tx) error {
		if err := tx.CreateSchema(ctx, name.Schema); err != nil {
			return err
		}
		return tx.Create(ctx, Table{Name: name, Columns: columns})
	})
	if err != nil {
		return Table{}, err
	}
	return l.Table(ctx, name)
}

// Table describes a table as it is now. The error wraps ErrNoTable if there is none.
func (l *Lake) Table(ctx context.Context, name Name) (Table, error) {
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return Table{}, err
	}
	entry, _ := catalog.Lookup(name)
	if entry.Folder == "" {
		return Table{}, misuse("%w: %s", ErrNoTable, name.SQL()).WithHint("check its name, or make it with CreateTable")
	}
	columns, err := Columns(ctx, l, name)
	return Table{Name: name, Columns: columns, Folder: entry.Folder}, err
}

// Columns returns those of a table or a view, as a session sees them.
func Columns(ctx context.Context, s Session, table Name) ([]Column, error) {
	return describe(ctx, s, table.SQL())
}

// describe returns the columns of a table or of a query.
func describe(ctx context.Context, s Session, what string) (columns []Column, err error) {
	var c Column
	query := "SELECT column_name, replace(column_type, 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ') FROM (DESCRIBE " + what + ")"
	err = s.Each(ctx, query, []any{&c.Name, &c.Type}, func() { columns = append(columns, c) })
	return columns, err
}

// columnsFor returns the columns that can hold the fields of a schema exactly.
func columnsFor(schema *arrow.Schema) ([]Column, error) {
	var columns []Column
	for _, field := range schema.Fields() {
		c := Column{Name: field.Name, Type: columnType(field)}
		switch {
		case c.Type == "":
			return nil, misuse("%w: field %q has the unsupported type %s", ErrColumns, c.Name, field.Type).
				WithHint("use numbers, text, bytes, dates, times of microseconds or coarser, UUIDs, or lists of these")
		case c.Name == "" || duck.HasPlaceholder(c.Name) || indexOf(columns, c.Name) >= 0:
			return nil, misuse("%w: a field cannot be named %q", ErrColumns, c.Name).
				WithHint("give each field a name without braces, and that differs from the others by more than letter case")
		}
		columns = append(columns, c)
	}
	if len(columns) == 0 {
		return nil, misuse("%w: there is no field", ErrColumns).WithHint("give the Arrow schema at least one")
	}
	return columns, nil
}

// indexOf finds a column as DuckDB would, in any letter case. It returns -1 if there is none.
func indexOf(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return duck.Fold(c.Name) == duck.Fold(name) })
}

var (
	simpleTypes = map[arrow.Type]string{
		arrow.BOOL: "BOOLEAN", arrow.FLOAT32: "FLOAT", arrow.FLOAT64: "DOUBLE",
		arrow.INT8: "TINYINT", arrow.INT16: "SMALLINT", arrow.INT32: "INTEGER", arrow.INT64: "BIGINT",
		arrow.UINT8: "UTINYINT", arrow.UINT16: "USMALLINT", arrow.UINT32: "UINTEGER", arrow.UINT64: "UBIGINT",
		arrow.STRING: "VARCHAR", arrow.LARGE_STRING: "VARCHAR", arrow.STRING_VIEW: "VARCHAR",
		arrow.BINARY: "BLOB", arrow.LARGE_BINARY: "BLOB", arrow.BINARY_VIEW: "BLOB", arrow.FIXED_SIZE_BINARY: "BLOB",
		arrow.DATE32: "DATE", arrow.DATE64: "DATE", arrow.TIME32: "TIME",
	}
	extensionTypes = map[string]string{"arrow.uuid": "UUID", "arrow.json": "JSON"}
)

// columnType returns "" for a type that is not among those whose statistics package bounds keeps sound.
func columnType(field arrow.Field) string {
	if name, ok := field.Metadata.GetValue("ARROW:extension:name"); ok {
		return extensionTypes[name]
	}
	switch t := field.Type.(type) {
	case arrow.ExtensionType:
		return extensionTypes[t.ExtensionName()]
	case *arrow.DictionaryType:
		return columnType(arrow.Field{Type: t.ValueType})
	case *arrow.ListType, *arrow.LargeListType, *arrow.FixedSizeListType:
		if element := columnType(t.(arrow.NestedType).Fields()[0]); element != "" && !strings.HasSuffix(element, "[]") {
			return element + "[]"
		}
	case arrow.DecimalType:
		if t.ID() != arrow.DECIMAL256 && 0 <= t.GetScale() && t.GetScale() <= t.GetPrecision() {
			return fmt.Sprintf("DECIMAL(%d,%d)", t.GetPrecision(), t.GetScale())
		}
	case *arrow.Time64Type:
		if t.Unit != arrow.Nanosecond {
			return "TIME"
		}
	case *arrow.TimestampType:
		if t.Unit != arrow.Nanosecond && t.TimeZone != "" {
			return "TIMESTAMPTZ"
		} else if t.Unit != arrow.Nanosecond {
			return "TIMESTAMP"
		}
	}
	return simpleTypes[field.Type.ID()]
}
