package state

import (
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
