package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Stamp is a position in the source's log, and the source's time there.
type Stamp struct {
	Position uint64
	Time     time.Time
}

func (s Stamp) timeSQL() string {
	return "TIMESTAMPTZ '" + s.Time.UTC().Format("2006-01-02 15:04:05.999999") + "+00'"
}

// Copied is rows of a table as the source had them at one moment.
type Copied struct {
	Table Table
	// Files holds the rows, unless Mirrored says that the table itself does.
	Files    []File
	Mirrored bool
	At       Stamp
	// InVortex says that the table is a view over such files. Vortex then holds the rows.
	InVortex bool
	Vortex   []File
	// SelectVortex and WriteVortex are package vortex's Select and WriteQuery.
	SelectVortex func(context.Context, *Lake, Table, []File) (string, error)
	WriteVortex  func(context.Context, *Lake, Table, string) (File, error)
}

// rows is a relation with the table's first n columns, named as staged ones are.
func (c Copied) rows(n int) string {
	paths := Paths(c.Files)
	for i, path := range paths {
		paths[i] = duck.Glob(path)
	}
	var from string
	column := func(name string) string { return "t." + duck.Ident(name) }
	switch {
	case c.Mirrored && slices.ContainsFunc(c.Table.Columns[n:], func(c Column) bool { return c.Name == DeletedAt }):
		from = "FROM " + c.Table.Name.SQL() + " t WHERE t." + DeletedAt + " IS NULL"
	case c.Mirrored:
		from = "FROM " + c.Table.Name.SQL() + " t"
	case len(paths) > 0:
		from = "FROM read_parquet([" + strings.Join(paths, ", ") + "], hive_partitioning = false) t"
	default:
		from, column = "WHERE false", func(string) string { return "NULL" }
	}
	values := make([]string, n)
	for i, own := range c.Table.Columns[:n] {
		values[i] = fmt.Sprintf("%s::%s AS %s", column(own.Name), own.Type, StagedColumn(i))
	}
	return "(SELECT " + strings.Join(values, ", ") + " " + from + ")"
}

// isNull is the limit that a column is NULL.
func isNull(column int) Limit { return Limit{Columns: []int{column}, Operator: "IN", Null: true} }
