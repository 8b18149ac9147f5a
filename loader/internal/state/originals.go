package state

import (
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// OriginalColumns returns the columns of State.OriginalsTable. lsn is the target LSN of the run that met the value.
func OriginalColumns() (columns []lake.Column) {
	for _, name := range []string{"source_schema", "source_table", "source_column", "key", "value", "reason", "lsn"} {
		columns = append(columns, lake.Column{Name: name, Type: "VARCHAR"})
	}
	return columns
}

// OriginalsOf is the region of that table with the entries of one source table.
func OriginalsOf(t source.Table) lake.Region {
	return lake.Region{
		{Columns: []int{0}, Operator: "IN", Values: []string{t.Schema}},
		{Columns: []int{1}, Operator: "IN", Values: []string{t.Name}},
	}
}

// OriginalsBut is OriginalsOf without the entries of some columns.
func OriginalsBut(t source.Table, columns []string) lake.Region {
	return append(OriginalsOf(t), lake.Limit{Columns: []int{2}, Operator: "NOT IN", Values: columns})
}

// IsOriginalOf is the condition that the entry t is of a source table. concat keeps the names out of DuckLake's search for
// files, which would replace a placeholder in them.
func IsOriginalOf(t source.Table) string {
	return "concat(t.source_schema) = " + duck.Literal(t.Schema) + " AND concat(t.source_table) = " + duck.Literal(t.Name)
}

// FromOriginals returns the FROM and WHERE of a source table's originals.
func (s *State) FromOriginals(t source.Table) string {
	return "FROM " + s.OriginalsTable().SQL() + " t WHERE " + IsOriginalOf(t)
}

// HasNamesake reports whether another table has the same name at the source. Originals go by that name, so they may be its.
func (s *State) HasNamesake(r Record) bool {
	for oid, other := range s.Records {
		if oid != r.Source.OID && !other.Removed && other.Source.Schema == r.Source.Schema && other.Source.Name == r.Source.Name {
			return true
		}
	}
	return false
}
