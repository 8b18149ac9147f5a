package meta

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// Definition is a current table, as the catalog has it.
type Definition struct {
	ID            int64
	Schema, Table string
	// Named is the snapshot in which it got its name.
	Named   int64
	Columns []Column
	// NextID is the id that its next new column gets.
	NextID int32
}

// Column is a column with its id, which is also its field id in Parquet and in Iceberg. A list's element has the next one.
type Column struct {
	ID   int32
	Name string
	// Type is DuckDB's name for it. That of a struct, a map or a list of lists is only a word: see IsFlat.
	Type string
	// Filled is set if the column has a value in the rows of the files that lack it.
	Filled bool
}

// IsList reports whether the column has an element.
func (c Column) IsList() bool { return strings.HasSuffix(c.Type, "[]") }

// IsFlat reports whether the column holds plain values, or lists of them.
func (c Column) IsFlat() bool {
	element := strings.TrimSuffix(c.Type, "[]")
	word, _, _ := strings.Cut(element, "(")
	return !strings.Contains(element, "[") && word != "LIST" && word != "STRUCT" && word != "MAP" && word != "VARIANT"
}

// Leaf is the id of the field that holds the column's values.
func (c Column) Leaf() int32 {
	if c.IsList() {
		return c.ID + 1
	}
	return c.ID
}

// Add appends a column under the id that DuckLake would give it.
func (d *Definition) Add(name, columnType string) {
	c := Column{ID: max(d.NextID, 1), Name: name, Type: columnType}
	d.Columns = append(d.Columns, c)
	d.NextID = c.Leaf() + 1
}

// typeNames holds DuckDB's names for the types that DuckLake calls otherwise.
var typeNames = map[string]string{
	"int8": "TINYINT", "int16": "SMALLINT", "int32": "INTEGER", "int64": "BIGINT", "float32": "FLOAT", "float64": "DOUBLE",
	"uint8": "UTINYINT", "uint16": "USMALLINT", "uint32": "UINTEGER", "uint64": "UBIGINT",
}

// Querier is the part of a lake's session that reads rows.
type Querier interface {
	Each(ctx context.Context, query string, dest []any, row func()) error
}

// ReadDefinitions returns those of all tables, and the latest snapshot.
func ReadDefinitions(ctx context.Context, q Querier) (tables []*Definition, snapshot int64, err error) {
	var d Definition
	var c Column
	var element string
	// The one row without a table carries the snapshot of an empty lake.
	err = q.Each(ctx, fmt.Sprintf(`
		WITH columns AS MATERIALIZED (FROM %[1]s.ducklake_column), live AS (FROM columns WHERE end_snapshot IS NULL)
		SELECT -1 AS id, '', '', max(snapshot_id), 0, 0 AS place, '', '', '', false FROM %[1]s.ducklake_snapshot
		UNION ALL
		SELECT t.table_id, schema_name, table_name, t.begin_snapshot, next, c.column_id, c.column_name, c.column_type,
			coalesce(e.column_type, ''), c.initial_default IS NOT NULL
		FROM %[1]s.ducklake_table t
		JOIN (SELECT schema_name, schema_id FROM %[1]s.ducklake_schema WHERE end_snapshot IS NULL) USING (schema_id)
		JOIN (SELECT table_id, max(column_id) + 1 AS next FROM columns GROUP BY ALL) n ON n.table_id = t.table_id
		JOIN live c ON c.table_id = t.table_id AND c.parent_column IS NULL
		LEFT JOIN live e ON e.table_id = t.table_id AND e.parent_column = c.column_id AND e.column_id = c.column_id + 1
		WHERE t.end_snapshot IS NULL
		ORDER BY id, place`, Schema),
		[]any{&d.ID, &d.Schema, &d.Table, &d.Named, &d.NextID, &c.ID, &c.Name, &c.Type, &element, &c.Filled}, func() {
			if d.ID < 0 {
				snapshot = d.Named
				return
			}
			if len(tables) == 0 || tables[len(tables)-1].ID != d.ID {
				tables = append(tables, new(d))
			}
			if c.Type == "list" && element != "" {
				c.Type = typeName(element) + "[]"
			} else {
				c.Type = typeName(c.Type)
			}
			last := tables[len(tables)-1]
			last.Columns = append(last.Columns, c)
		})
	if err != nil {
		return nil, 0, fmt.Errorf("read the columns of the lake's tables: %w", err)
	}
	return tables, snapshot, nil
}

func typeName(inCatalog string) string {
	return cmp.Or(typeNames[inCatalog], strings.ToUpper(inCatalog))
}
