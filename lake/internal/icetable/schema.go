// Package icetable keeps the metadata of one Iceberg v2 table, without partitions, over Parquet files that exist already.
// iceberg-go encodes all of it. The package knows no lake, and its callers see to it that a table has one writer at a time.
package icetable

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// primitives holds the Iceberg type as which a reader gets the Parquet values of each of DuckDB's types, unchanged.
var primitives = map[string]iceberg.Type{
	"BOOLEAN": iceberg.BooleanType{}, "TINYINT": iceberg.Int32Type{}, "SMALLINT": iceberg.Int32Type{}, "INTEGER": iceberg.Int32Type{},
	"BIGINT": iceberg.Int64Type{}, "FLOAT": iceberg.Float32Type{}, "DOUBLE": iceberg.Float64Type{},
	"VARCHAR": iceberg.StringType{}, "JSON": iceberg.StringType{}, "BLOB": iceberg.BinaryType{}, "UUID": iceberg.UUIDType{},
	"DATE": iceberg.DateType{}, "TIME": iceberg.TimeType{}, "TIMESTAMP": iceberg.TimestampType{}, "TIMESTAMPTZ": iceberg.TimestampTzType{},
}

// typeOf returns nil if Iceberg has no type for a column.
func typeOf(c meta.Column) iceberg.Type {
	name := strings.TrimSuffix(c.Type, "[]")
	element := primitives[name]
	var precision, scale int
	if _, err := fmt.Sscanf(name, "DECIMAL(%d,%d)", &precision, &scale); err == nil && c.IsFlat() {
		element = iceberg.DecimalTypeOf(precision, scale)
	}
	if element != nil && c.IsList() {
		return &iceberg.ListType{ElementID: int(c.Leaf()), Element: element}
	}
	return element
}

// Holds reports whether Iceberg has a type for a column.
func Holds(c meta.Column) bool { return typeOf(c) != nil }

// HasInfinity reports whether a column's type has infinite values in DuckDB, and not in Iceberg.
func HasInfinity(c meta.Column) bool {
	return strings.HasPrefix(c.Type, "DATE") || strings.HasPrefix(c.Type, "TIMESTAMP")
}

// schemaOf takes columns that Holds accepts. The result is the caller's, since iceberg-go sets the id of a schema that it adds.
func schemaOf(columns []meta.Column) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(columns))
	for i, c := range columns {
		fields[i] = iceberg.NestedField{ID: int(c.ID), Name: c.Name, Type: typeOf(c)}
	}
	return iceberg.NewSchema(0, fields...)
}
