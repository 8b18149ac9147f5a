package vortex

import (
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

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
