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
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// table writes the SQL that hashes and names one table's rows. In both dialects its columns are c0, c1 and so on.
type table struct {
	record state.Record
	// nulled is set if an unfit value counts as NULL.
	nulled bool

	// key holds the columns that pair a source row with a lake row. Without any, rows are only missing or extra.
	key []int
	// naming holds the columns that name a row in the result.
	naming []int
	// maskKeys holds the key of each column that has an HMAC mask. It must not reach the source, so the hashing is done here.
	maskKeys []string

	sourceForms, lakeForms []string
	// sourceHash is the expression for a row's hash, or "" if the table has a column that Postgres cannot hash.
	sourceHash string
}

// A row without a key is named by its first columns, and each value by its first characters.
const (
	namingColumns = 8
	namingLength  = 100
)

// newTable takes the name of the source database's encoding.
func newTable(record state.Record, nulled bool, encoding string) *table {
	key := record.NamingColumns()
	t := &table{record: record, nulled: nulled, key: key, naming: key}
	wire := record.WireColumns()
	for i, column := range record.Columns {
		if column.Mask == state.MaskHMAC {
			column.Type = arrowconv.Type{Kind: arrowconv.Printed}
		}
		form := sourceForm(column.Type, alias(i), nulled)
		if column.Mask == state.MaskNull {
			form = "NULL"
		}
		t.sourceForms = append(t.sourceForms, form)
		t.lakeForms = append(t.lakeForms, lakeForm(column.Type, alias(i)))
		t.maskKeys = append(t.maskKeys, wire[i].Key)
		if len(key) == 0 && i < namingColumns && !column.Companion {
			t.naming = append(t.naming, i)
		}
	}
	if !slices.ContainsFunc(record.Columns, func(c state.Column) bool { return c.Type.Escaped || c.Mask == state.MaskHMAC }) {
		t.sourceHash = sourceHash(t.sourceForms, encoding != "UTF8")
	}
	return t
}

func alias(column int) string { return fmt.Sprintf("c%d", column) }

// sourceRows is the relation of a range's rows. It names columns, because partitions can have them in another order.
func (t *table) sourceRows(r source.Range) string {
	columns := make([]string, len(t.record.Columns))
	for i := range columns {
		columns[i] = pg.Ident(t.record.SourceName(i)) + " AS " + alias(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + r.Where(t.record.Filter) + ") source_rows"
}

// mirrorRows is the relation of the mirror's rows that are not marked as deleted.
func (t *table) mirrorRows() string {
	return t.lakeRows(t.record.Name(), kept.Live(t.record.SoftDelete))
}

// openVersions is the relation of the history's versions that have not ended.
func (t *table) openVersions() string {
	return t.lakeRows(t.record.History.Name(), history.OpenVersions)
}

func (t *table) lakeRows(name lake.Name, condition string) string {
	columns := make([]string, len(t.record.Columns))
	for i, c := range t.record.Columns {
		columns[i] = duck.Ident(c.LakeName) + " AS " + alias(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + name.SQL() + " WHERE " + condition + ")"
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
		values[i] = printed(alias(column))
		if t.record.Columns[column].Mask != "" {
			values[i] = "'masked'"
		}
	}
	return "concat_ws(', ', " + strings.Join(values, ", ") + ")"
}

// describe turns a label into (id, part)=(1, a).
func (t *table) describe(label string) string {
	names := make([]string, len(t.naming))
	for i, column := range t.naming {
		names[i] = pg.Show(t.record.SourceName(column))
	}
	return "(" + strings.Join(names, ", ") + ")=(" + label + ")"
}
