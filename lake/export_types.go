package lake

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/expr"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// exportForm says how a format holds a type. Its expressions have $ for their operand.
type exportForm struct {
	// value is empty if the format has no such type.
	value string
	// unfit, if not empty, is true of the values that the format cannot hold, which what describes.
	unfit, what string
}

// lossyInParquet matches the parts of a nested type that Parquet would change, or that need a look at their values.
var lossyInParquet = regexp.MustCompile(`DATE|TIME|INTERVAL|HUGEINT|BIT|BIGNUM|UNION|VARIANT|GEOMETRY`)

func exportFormOf(format Format, columnType string) exportForm {
	if element, isList := strings.CutSuffix(columnType, "[]"); isList {
		form := exportFormOf(format, element)
		if strings.HasSuffix(element, "[]") && (form.value != "$" || form.unfit != "") || form.value == "" {
			return exportForm{}
		}
		if form.value = expr.OverElements(form.value); form.unfit != "" {
			form.unfit = "list_contains(" + expr.OverElements(form.unfit) + ", true)"
		}
		return form
	}
	keptIf := func(kept bool, otherwise string) exportForm {
		if kept {
			return exportForm{value: "$"}
		}
		return exportForm{value: otherwise}
	}
	if widened, ok := expr.VortexDecimal(columnType); ok {
		return keptIf(format != Vortex, widened)
	}
	switch columnType {
	case "BOOLEAN":
		if format == Vortex { // see vortexForm; coalesce also rids a list of the elements that belong to no row
			return exportForm{"coalesce($, false)", "$ IS NULL", "booleans beside NULLs, as DuckDB writes it"}
		}
		return exportForm{value: "$"}
	case "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "VARCHAR", "BLOB":
		return exportForm{value: "$"}
	case "TINYINT", "SMALLINT", "UTINYINT", "USMALLINT":
		return keptIf(format != Iceberg, "$::INTEGER")
	case "UINTEGER":
		return keptIf(format != Iceberg, "$::BIGINT")
	case "UBIGINT":
		return keptIf(format != Iceberg, "$::DECIMAL(20,0)")
	case "UUID":
		return keptIf(format != Vortex, "")
	case "JSON":
		return keptIf(format == Parquet, "")
	case "TIME":
		return exportForm{"$", "$ = TIME '24:00:00'", "the time 24:00:00"}
	case "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE":
		if format == Vortex { // whose calendar ends early on 9999-12-31
			return exportForm{"$", "$ NOT BETWEEN '9999-01-01 (BC)' AND '9999-12-30'", "infinity or a time after 9999-12-30"}
		}
		return exportForm{"$", "isinf($)", "infinity"}
	}
	return keptIf(format == Parquet && strings.HasSuffix(columnType, ")") && !lossyInParquet.MatchString(columnType), "")
}

// selection returns the query that gives a relation, which is known as t, in types that the format holds exactly. It
// notes the columns that become text, and reads the values of those that might.
func (e *exporter) selection(ctx context.Context, table *ExportedTable, relation string) (string, error) {
	var columns []Column
	var c Column
	err := e.lake.withViews(ctx, func() error {
		return e.lake.Each(ctx, "SELECT column_name, column_type FROM (DESCRIBE FROM "+relation+")", []any{&c.Name, &c.Type}, func() { columns = append(columns, c) })
	})
	if err != nil {
		return "", err
	}
	forms, checks := make([]exportForm, len(columns)), make([]string, len(columns))
	unfit, dest := make([]bool, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		if forms[i], checks[i], dest[i] = exportFormOf(e.result.Format, c.Type), "false", &unfit[i]; forms[i].unfit != "" {
			checks[i] = "coalesce(bool_or(" + expr.Fill(forms[i].unfit, "t."+duck.Ident(c.Name)) + "), false)"
		}
	}
	if err := e.lake.Each(ctx, "SELECT "+strings.Join(checks, ", ")+" FROM "+relation+" GROUP BY ()", dest, func() {}); err != nil {
		return "", err
	}
	values := make([]string, len(columns))
	for i, c := range columns {
		value, lacks := forms[i].value, "the type "+c.Type
		if unfit[i] {
			value, lacks = "", forms[i].what
		}
		if value == "" {
			if value = "$::VARCHAR"; strings.HasSuffix(c.Type, "[]") {
				value += "[]"
			}
			table.TextColumns = append(table.TextColumns, c.Name)
			e.result.Warnings = append(e.result.Warnings,
				fmt.Sprintf("column %q of %q.%q is exported as text: %s cannot hold %s", c.Name, table.Schema, table.Table, e.result.Format, lacks))
		}
		values[i] = expr.Fill(value, "t."+duck.Ident(c.Name)) + " AS " + duck.Ident(c.Name)
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM " + relation, nil
}
