package vortex

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Publish creates or replaces the view that shows the rows of files as table t. It fails if a table has the name.
// The files must have been written for columns of the same types, in the same order.
func Publish(ctx context.Context, tx *lake.Tx, t lake.Table, files []lake.File) error {
	if err := Check(tx.Lake(), t); err != nil {
		return err
	}
	query, err := Select(ctx, tx.Lake(), t, files)
	if err != nil {
		return err
	}
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = duck.Ident(c.Name)
	}
	if t.Folder != "" {
		tx.Touch(t.Folder)
	}
	return tx.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE VIEW %s (%s) AS %s", t.Name.SQL(), strings.Join(names, ", "), query))
}

// opaque hides a column from DuckDB's optimizer, which moves nothing past a call of error. Filters that reach
// read_vortex go wrong on NOT IN with NULLs, on NaN and on -0, and its statistics leave NaN out.
const opaque = "CASE WHEN %[1]s IS NULL OR %[1]s IS NOT NULL THEN %[2]s ELSE error('unreachable') END"

// Select returns the query that reads files as t's columns, under their staged names, and prepares DuckDB for it.
func Select(ctx context.Context, l *lake.Lake, t lake.Table, files []lake.File) (string, error) {
	forms, err := formsOf(t)
	if err != nil {
		return "", err
	}
	var paths []string
	for _, path := range lake.Paths(files) {
		paths = append(paths, duck.Literal(path))
	}
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		value := "NULL"
		stored := "f." + lake.StagedColumn(i)
		if len(paths) > 0 {
			value = fmt.Sprintf(opaque, stored, duck.Fill(forms[i].restore, stored))
		}
		columns[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, c.Type, lake.StagedColumn(i))
	}
	query := "SELECT " + strings.Join(columns, ", ")
	if len(paths) == 0 {
		return query + " WHERE 'no " + meta.VortexMark + "' IS NULL", nil
	}
	// read_vortex passes over a file that is missing, so the rows are counted, which reads only the footers.
	read := "read_vortex([" + strings.Join(paths, ", ") + "])"
	whole := fmt.Sprintf("SELECT CASE WHEN count(*) = %d THEN true ELSE error('a %s is missing') END FROM %s",
		lake.CountRows(files), meta.VortexMark, read)
	return query + " FROM " + read + " f WHERE (" + whole + ")", l.Store().LoadVortex(ctx)
}

// form says how a type is kept in a lake's Vortex files. Both expressions have $ for their operand.
//
// The extension ends the process when it meets a time of 24:00, a timestamp beyond the year 9999, or a decimal of one
// or two digits, so times are kept as numbers and decimals are widened. It has no uuid, and forgets that text is JSON.
// It can write false as true when a NULL stands near it, so booleans are numbers too.
type form struct{ store, restore string }

var plainForms = map[string]form{
	"SMALLINT": {"$", "$"}, "INTEGER": {"$", "$"}, "BIGINT": {"$", "$"}, "UINTEGER": {"$", "$"},
	"UBIGINT": {"$", "$"}, "FLOAT": {"$", "$"}, "DOUBLE": {"$", "$"}, "VARCHAR": {"$", "$"}, "BLOB": {"$", "$"},
	"BOOLEAN":     {"$::TINYINT", "$::BOOLEAN"},
	"JSON":        {"$::VARCHAR", "$::JSON"},
	"UUID":        {"$::BLOB", "$::UUID"},
	"DATE":        {"($ - DATE '1970-01-01')::INTEGER", "make_date($)"},
	"TIME":        {"epoch_us($)", "CASE WHEN $ = 86400000000 THEN TIME '24:00:00' ELSE make_timestamp($)::TIME END"},
	"TIMESTAMP":   timestampForm("make_timestamp"),
	"TIMESTAMPTZ": timestampForm("make_timestamptz"),
}

func timestampForm(constructor string) form {
	const infinity = "9223372036854775807"
	return form{
		"CASE WHEN isinf($) THEN if($ = 'infinity', 1, -1) * " + infinity + " ELSE epoch_us($) END",
		"CASE WHEN $ = " + infinity + " THEN 'infinity' WHEN $ = -" + infinity + " THEN '-infinity' ELSE " + constructor + "($) END",
	}
}

func formOf(columnType string) (form, bool) {
	if element, isList := strings.CutSuffix(columnType, "[]"); isList {
		inner, ok := formOf(element)
		return form{duck.OverElements(inner.store), duck.OverElements(inner.restore)}, ok && !strings.HasSuffix(element, "[]")
	}
	if widened, ok := duck.VortexDecimal(columnType); ok {
		if widened == "$" {
			return form{"$", "$"}, true
		}
		return form{widened, "$::" + columnType}, true
	}
	known, ok := plainForms[strings.Replace(columnType, "TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ", 1)]
	return known, ok
}

func formsOf(t lake.Table) ([]form, error) {
	forms := make([]form, len(t.Columns))
	for i, c := range t.Columns {
		var ok bool
		forms[i], ok = formOf(c.Type)
		if !ok {
			return nil, fault.New(fault.Usage, fault.FormatUnsupported, "Vortex cannot hold column %q of %q.%q, which is %s",
				c.Name, t.Name.Schema, t.Name.Table, c.Type).
				WithHint("leave the column out, or keep the table in Parquet")
		}
	}
	return forms, nil
}
