package lake

import (
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
)

// vortexForm says how a type is kept in a lake's Vortex files. Both expressions have $ for their operand.
//
// The extension ends the process when it meets a time of 24:00, a timestamp beyond the year 9999, or a decimal of one
// or two digits, so times are kept as numbers and decimals are widened. It has no uuid, and forgets that text is JSON.
// It can write false as true when a NULL stands near it, so booleans are numbers too.
type vortexForm struct{ store, restore string }

var vortexForms = map[string]vortexForm{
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

func timestampForm(constructor string) vortexForm {
	const infinity = "9223372036854775807"
	return vortexForm{
		"CASE WHEN isinf($) THEN if($ = 'infinity', 1, -1) * " + infinity + " ELSE epoch_us($) END",
		"CASE WHEN $ = " + infinity + " THEN 'infinity' WHEN $ = -" + infinity + " THEN '-infinity' ELSE " + constructor + "($) END",
	}
}

// leastVortexDigits is the precision from which DuckDB and Vortex keep a decimal in integers of the same width.
const leastVortexDigits = 3

func vortexFormOf(columnType string) (vortexForm, bool) {
	if element, isList := strings.CutSuffix(columnType, "[]"); isList {
		form, ok := vortexFormOf(element)
		return vortexForm{overElements(form.store), overElements(form.restore)}, ok && !strings.HasSuffix(element, "[]")
	}
	if precision, scale, ok := decimalDigits(columnType); ok {
		if precision >= leastVortexDigits {
			return vortexForm{"$", "$"}, true
		}
		return vortexForm{fmt.Sprintf("$::DECIMAL(%d,%d)", leastVortexDigits, scale), "$::" + columnType}, true
	}
	form, ok := vortexForms[strings.Replace(columnType, "TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ", 1)]
	return form, ok
}

func decimalDigits(columnType string) (precision, scale int, ok bool) {
	_, err := fmt.Sscanf(columnType+"\n", "DECIMAL(%d,%d)\n", &precision, &scale)
	return precision, scale, err == nil
}

// overElements turns an expression of $ into one of a list of such values.
func overElements(expression string) string {
	if expression == "$" {
		return expression
	}
	return "list_transform($, lambda e: " + fill(expression, "e") + ")"
}

func fill(expression, operand string) string { return strings.ReplaceAll(expression, "$", operand) }

func vortexFormsOf(t Table) ([]vortexForm, error) {
	forms := make([]vortexForm, len(t.Columns))
	for i, c := range t.Columns {
		var ok bool
		if forms[i], ok = vortexFormOf(c.Type); !ok {
			return nil, fault.New(fault.Usage, fault.FormatUnsupported, "Vortex cannot hold column %q of %q.%q, which is %s", c.Name, t.Name.Schema, t.Name.Table, c.Type).
				WithHint("leave the column out, or keep the table in Parquet")
		}
	}
	return forms, nil
}
