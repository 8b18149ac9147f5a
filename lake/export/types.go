package export

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// form says how a format holds a type. Its expressions have $ for their operand.
type form struct {
	// value is empty if the format has no such type.
	value string
	// unfit, if not empty, is true of the values that the format cannot hold, which what describes.
	unfit, what string
}

// lossyInParquet matches the parts of a nested type that Parquet would change, or that need a look at their values.
var lossyInParquet = regexp.MustCompile(`DATE|TIME|INTERVAL|HUGEINT|BIT|BIGNUM|UNION|VARIANT|GEOMETRY`)

func formOf(format Format, columnType string) form {
	if element, isList := strings.CutSuffix(columnType, "[]"); isList {
		inner := formOf(format, element)
		if strings.HasSuffix(element, "[]") && (inner.value != "$" || inner.unfit != "" || format == Iceberg) || inner.value == "" {
			return form{}
		}
		list := form{value: duck.OverElements(inner.value), what: inner.what}
		if inner.unfit != "" {
			list.unfit = "list_contains(" + duck.OverElements(inner.unfit) + ", true)"
		}
		return list
	}
	keptIf := func(kept bool, otherwise string) form {
		if kept {
			return form{value: "$"}
		}
		return form{value: otherwise}
	}
	if widened, ok := duck.VortexDecimal(columnType); ok {
		return keptIf(format != Vortex, widened)
	}
	switch columnType {
	case "BOOLEAN":
		if format == Vortex {
			// The writer can turn false into true near a NULL. coalesce also rids a list of the elements that belong to no row.
			return form{"coalesce($, false)", "$ IS NULL", "booleans beside NULLs, as DuckDB writes it"}
		}
		return form{value: "$"}
	case "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "VARCHAR", "BLOB":
		return form{value: "$"}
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
		return form{"$", "$ = TIME '24:00:00'", "the time 24:00:00"}
	case "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE":
		if format == Vortex {
			// Its calendar ends early on 9999-12-31.
			return form{"$", "$ NOT BETWEEN '9999-01-01 (BC)' AND '9999-12-30'", "infinity or a time after 9999-12-30"}
		}
		return form{"$", "isinf($)", "infinity"}
	}
	return keptIf(format == Parquet && strings.HasSuffix(columnType, ")") && !lossyInParquet.MatchString(columnType), "")
}

// textColumn is a column that is exported as text, because the format lacks its type or some of its values.
type textColumn struct{ name, lacking string }

// selection returns the query that gives a relation, which is known as t, in types that the format holds exactly. It
// reads the values of the columns that might have to become text.
func (e exporter) selection(ctx context.Context, relation string) (query string, texts []textColumn, err error) {
	var columns []lake.Column
	var c lake.Column
	err = e.lake.Each(ctx, "SELECT column_name, column_type FROM (DESCRIBE FROM "+relation+")", []any{&c.Name, &c.Type}, func() {
		columns = append(columns, c)
	})
	if err != nil {
		return "", nil, err
	}
	unfit, err := e.findUnfit(ctx, relation, columns)
	if err != nil {
		return "", nil, err
	}
	values := make([]string, len(columns))
	for i, c := range columns {
		form := formOf(e.format, c.Type)
		value := "$::VARCHAR"
		if strings.HasSuffix(c.Type, "[]") {
			value += "[]"
		}
		switch {
		case unfit[i]:
			texts = append(texts, textColumn{c.Name, form.what})
		case form.value == "":
			texts = append(texts, textColumn{c.Name, "the type " + c.Type})
		default:
			value = form.value
		}
		values[i] = duck.Fill(value, "t."+duck.Ident(c.Name)) + " AS " + duck.Ident(c.Name)
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM " + relation, texts, nil
}

// findUnfit reports of each column whether it has a value that the format cannot hold.
func (e exporter) findUnfit(ctx context.Context, relation string, columns []lake.Column) ([]bool, error) {
	unfit := make([]bool, len(columns))
	checks := make([]string, len(columns))
	dest := make([]any, len(columns))
	for i, c := range columns {
		dest[i] = &unfit[i]
		checks[i] = "false"
		if check := formOf(e.format, c.Type).unfit; check != "" {
			checks[i] = "coalesce(bool_or(" + duck.Fill(check, "t."+duck.Ident(c.Name)) + "), false)"
		}
	}
	if !slices.ContainsFunc(checks, func(check string) bool { return check != "false" }) {
		return unfit, nil
	}
	err := e.lake.Each(ctx, "SELECT "+strings.Join(checks, ", ")+" FROM "+relation+" GROUP BY ()", dest, func() {})
	return unfit, err
}
