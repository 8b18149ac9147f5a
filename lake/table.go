package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakeferry/lakeferry/internal/duck"
)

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
	columns, err := columnsOf(ctx, l, name)
	return Table{Name: name, Columns: columns, Folder: entry.Folder}, err
}

func columnsOf(ctx context.Context, s Session, table Name) (columns []Column, err error) {
	var c Column
	query := "SELECT column_name, replace(column_type, 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ') FROM (DESCRIBE " + table.SQL() + ")"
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
