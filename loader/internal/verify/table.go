package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// table is the comparison of one table. In both sides' SQL its columns are c0, c1 and so on.
type table struct {
	*comparer
	state.Record
	ranges   []source.Range
	progress Progress

	// key holds the columns that pair a source row with a lake row. Without any, rows are only missing or extra.
	key []int
	// naming holds the columns that name a row in the result.
	naming []int

	// lakeTable is the mirror or its history, and live the condition for the rows that the source should have.
	lakeTable lake.Name
	live      string
	// maskKeys holds the key of each column that has an HMAC mask. It must not reach the source, so the hashing is done here.
	maskKeys []string

	sourceForms, lakeForms []string
	// sourceHash is the expression for a row's hash, or "" if Postgres cannot convert all of the table's text.
	sourceHash string
}

// A row without a key is named by its first columns, and each value by its first characters.
const (
	namingColumns = 8
	namingLength  = 100
)

func (c *comparer) newTable(record state.Record) *table {
	t := &table{comparer: c, Record: record, key: record.NamingColumns()}
	t.naming, t.lakeTable, t.live = t.key, t.Name(), "true"
	if t.SoftDelete {
		t.live = lake.DeletedAt + " IS NULL"
	}
	wire := t.WireColumns()
	for i, column := range t.Columns {
		if column.Mask == state.MaskHMAC {
			column.Type = arrowconv.Type{Kind: arrowconv.Printed}
		}
		form := sourceForm(column.Type, alias(i), c.Nulled)
		if column.Mask == state.MaskNull {
			form = "NULL"
		}
		t.sourceForms, t.maskKeys = append(t.sourceForms, form), append(t.maskKeys, wire[i].Key)
		t.lakeForms = append(t.lakeForms, lakeForm(column.Type, alias(i)))
		if len(t.key) == 0 && i < namingColumns && !column.Companion {
			t.naming = append(t.naming, i)
		}
	}
	if !slices.ContainsFunc(t.Columns, func(c state.Column) bool { return c.Type.Escaped || c.Mask == state.MaskHMAC }) {
		t.sourceHash = sourceHash(t.sourceForms, c.Encoding.Name() != "UTF8")
	}
	return t
}

func alias(column int) string { return fmt.Sprintf("c%d", column) }

// sourceRows names columns, because partitions can have them in another order.
func (t *table) sourceRows(r source.Range) string {
	columns := make([]string, len(t.Columns))
	for i := range columns {
		columns[i] = pg.Ident(t.SourceName(i)) + " AS " + alias(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + r.Where(t.Filter) + ") source_rows"
}

func (t *table) lakeRows() string {
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = duck.Ident(c.LakeName) + " AS " + alias(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM lake_rows WHERE " + t.live + ")"
}

// lakeKeyHash is the row's own hash if the table has no key.
func (t *table) lakeKeyHash() string {
	if len(t.key) == 0 {
		return lakeHash(t.lakeForms)
	}
	forms := make([]string, len(t.key))
	for i, column := range t.key {
		forms[i] = t.lakeForms[column]
	}
	return lakeHash(forms)
}

// sourceLabel and lakeLabel print the values that name a row, each in its own database's way.
func (t *table) sourceLabel() string {
	return t.label(func(x string) string {
		return fmt.Sprintf("CASE WHEN num_nulls(%[1]s) = 0 THEN left(concat(%[1]s), %[2]d) ELSE 'NULL' END", x, namingLength)
	})
}

func (t *table) lakeLabel() string {
	return t.label(func(x string) string { return fmt.Sprintf("coalesce(left(%s::VARCHAR, %d), 'NULL')", x, namingLength) })
}

func (t *table) label(printed func(x string) string) string {
	values := make([]string, len(t.naming))
	for i, column := range t.naming {
		if values[i] = printed(alias(column)); t.Columns[column].Mask != "" {
			values[i] = "'masked'"
		}
	}
	return "concat_ws(', ', " + strings.Join(values, ", ") + ")"
}

// describe turns a label into (id, part)=(1, a).
func (t *table) describe(label string) string {
	names := make([]string, len(t.naming))
	for i, column := range t.naming {
		names[i] = pg.Show(t.SourceName(column))
	}
	return "(" + strings.Join(names, ", ") + ")=(" + label + ")"
}
