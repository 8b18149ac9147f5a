package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/canon"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

type hash = canon.Hash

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

	// sourceForms leave text in the database's encoding.
	sourceForms []canon.Form
	lakeForms   []string
	// hashFunction is the name of canon.HashRows in DuckDB.
	hashFunction string
	// sourceHash is the expression for a row's hash, or "" if Postgres cannot hash the rows, so that this process does.
	sourceHash string
}

// A row without a key is named by its first columns, and each value by its first characters.
const (
	namingColumns = 8
	namingLength  = 100
)

func newTable(record state.Record, both *sides) *table {
	key := record.NamingColumns()
	t := &table{record: record, nulled: both.Nulled, key: key, naming: key, hashFunction: both.hashFunction}
	var converted []canon.Form
	wire := record.WireColumns()
	for i, column := range record.Columns {
		column.Type = canon.TypeOf(column, record.Source.Attribute(column.Num))
		formOf := func(convert bool) canon.Form {
			if column.Mask == state.MaskNull {
				return canon.Form{Class: canon.AsText, SQL: "NULL::text"}
			}
			return canon.SourceForm(column.Type, lake.StagedColumn(i), t.nulled, convert)
		}
		t.sourceForms = append(t.sourceForms, formOf(false))
		converted = append(converted, formOf(both.Encoding.Name() != "UTF8"))
		t.lakeForms = append(t.lakeForms, canon.LakeForm(column.Type, lake.StagedColumn(i)))
		t.maskKeys = append(t.maskKeys, wire[i].Key)
		if len(key) == 0 && i < namingColumns && !column.Companion {
			t.naming = append(t.naming, i)
		}
	}
	hashedHere := func(c state.Column) bool { return c.Type.Escaped || c.Mask == state.MaskHMAC }
	if both.hashesAlike && !slices.ContainsFunc(record.Columns, hashedHere) {
		t.sourceHash = canon.SourceHash(converted)
	}
	return t
}

// sourceRows is the relation of a range's rows. It names columns, because partitions can have them in another order.
func (t *table) sourceRows(r source.Range) string {
	columns := make([]string, len(t.record.Columns))
	for i, c := range t.record.Columns {
		value := pg.Ident(t.record.SourceName(i))
		if c.Mask == state.MaskNull {
			value = "NULL" // the role need not have the right to read it
		}
		columns[i] = value + " AS " + lake.StagedColumn(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + r.Where(t.record.Filter) + ") source_rows"
}

// lakeRows is the relation of a lake table's rows that meet a condition.
func (t *table) lakeRows(from, condition string) string {
	columns := make([]string, len(t.record.Columns))
	for i, c := range t.record.Columns {
		columns[i] = duck.Ident(c.LakeName) + " AS " + lake.StagedColumn(i)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + from + " WHERE " + condition + ")"
}

func (t *table) lakeHash(forms []string) string {
	return t.hashFunction + "(" + strings.Join(forms, ", ") + ")"
}

// lakeKeyHash is the row's own hash if the table has no key.
func (t *table) lakeKeyHash() string {
	if len(t.key) == 0 {
		return t.lakeHash(t.lakeForms)
	}
	forms := make([]string, len(t.key))
	for i, column := range t.key {
		forms[i] = t.lakeForms[column]
	}
	return t.lakeHash(forms)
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

func (t *table) label(show func(x string) string) string {
	values := make([]string, len(t.naming))
	for i, column := range t.naming {
		values[i] = show(lake.StagedColumn(column))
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

const noLabel = "''::text"

// formsQuery selects the forms and a label of the rows that meet a condition.
func (t *table) formsQuery(label, condition string) rangeQuery {
	var forms strings.Builder
	for _, f := range t.sourceForms {
		forms.WriteString(f.SQL + ", ")
	}
	return func(r source.Range) string {
		return fmt.Sprintf("SELECT %s%s FROM %s WHERE %s", &forms, label, t.sourceRows(r), condition)
	}
}
