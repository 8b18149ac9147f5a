package recast

import (
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// Exact returns a value in another type, or NULL if that type cannot hold it exactly. A type that has a companion holds
// any value that the companion does, and gets the nearest.
func Exact(value string, from, to arrowconv.Type) string {
	null := "NULL::" + to.SQL()
	switch {
	case from == to:
		return value
	case to.SQL() == "VARCHAR":
		return toText(value, from, to)
	case from.SQL() == "VARCHAR":
		return fromText(value, from, to)
	case from.List != to.List:
		return null
	case from.List:
		from.List = false
		to.List = false
		converted := fmt.Sprintf("list_transform(%s, lambda x: %s)", value, Exact("x", from, to))
		return when(fmt.Sprintf("list_count(%s) = list_count(%s)", converted, value), converted)
	case isInterval(from) != isInterval(to):
		return null
	case from.Kind == arrowconv.JSONB || to.Kind == arrowconv.JSONB || to.Kind == arrowconv.Widened:
		return fromText(Print(value, from), arrowconv.Type{Kind: arrowconv.Printed}, to)
	}
	converted := cast(value, from, to)
	return when(cast(converted, to, from)+" = "+value, converted)
}

func toText(value string, from, to arrowconv.Type) string {
	if from.Kind == arrowconv.Bool && !from.List && to.Kind == arrowconv.Text {
		return "(" + value + ")::VARCHAR" // Postgres's cast spells it out too.
	}
	text := Print(value, from)
	if to.Escaped && !from.Escaped {
		return `regexp_replace(` + text + `, '\\(x5c|x[89a-f][0-9a-f])', '\\x5c\1', 'g')`
	}
	return text
}

func fromText(text string, from, to arrowconv.Type) string {
	var converted string
	switch {
	case to.List:
		converted = fmt.Sprintf("TRY_CAST('[' || (%s)[2:-2] || ']' AS %s)", text, to.SQL())
	case to.Kind == arrowconv.Widened:
		return when(fmt.Sprintf(`regexp_full_match(%s, '-?\d+(\.\d+)?|NaN|-?Infinity')`, text), "TRY_CAST("+text+" AS DOUBLE)")
	case isInterval(to):
		return "TRY_CAST(" + seconds(text) + " AS " + to.SQL() + ")"
	case to.Kind == arrowconv.Money && from.Kind == arrowconv.Printed:
		return amount(text, to)
	case to.Kind == arrowconv.JSONB:
		// A JSON column accepts half of a surrogate pair, and then fails every read.
		return when(fmt.Sprintf(`json_valid(%[1]s) AND NOT regexp_matches(%[1]s, '(?i)\\ud[89a-f]')`, text), "TRY_CAST("+text+" AS JSON)")
	case to.Kind == arrowconv.Bytes:
		return "encode(" + text + ")"
	default:
		converted = fmt.Sprintf(`TRY_CAST(regexp_replace(%s, '^(\S+)(.*) BC$', '\1 (BC)\2') AS %s)`, text, to.SQL())
	}
	if to.Kind == arrowconv.Bool && !to.List {
		return when(text+" IN ('t', 'f', 'true', 'false')", converted)
	}
	return when(trimmed(Print(converted, to))+" = "+trimmed(text), converted)
}

// cast may round, and gives NULL where DuckDB has no cast.
func cast(value string, from, to arrowconv.Type) string {
	switch {
	case from.Kind == arrowconv.TimestampTZ:
		value = inUTC(value)
	case to.Kind == arrowconv.TimestampTZ:
		value = fmt.Sprintf("(TRY_CAST(%[1]s AS TIMESTAMP)::VARCHAR || if(isfinite(TRY_CAST(%[1]s AS TIMESTAMP)), '+00', ''))", value)
	case isFloat(from) && to.IsDecimal(), from.IsDecimal() && isFloat(to):
		value = "(" + value + ")::VARCHAR" // DuckDB's own cast does not always find the nearest.
	}
	return "TRY_CAST(" + value + " AS " + to.SQL() + ")"
}

func isInterval(t arrowconv.Type) bool {
	return slices.Contains([]arrowconv.Kind{arrowconv.Interval, arrowconv.WidenedInterval}, t.Kind)
}

// seconds reads an interval as Postgres prints it, and gives NULL for any other text.
func seconds(text string) string {
	const form = `^(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d{1,6})?))?$`
	group := func(n int) string { return fmt.Sprintf("regexp_extract(%s, '%s', %d)", text, form, n) }
	number := func(n int) string { return "coalesce(TRY_CAST(" + group(n) + " AS DECIMAL(24,6)), 0)" }
	finite := fmt.Sprintf("(((%s * 12 + %s) * 30 + %s) * 86400 + if(%s = '-', -1, 1) * (%s * 3600 + %s * 60 + %s))::VARCHAR",
		number(1), number(2), number(3), group(4), number(5), number(6), number(7))
	return fmt.Sprintf("(CASE WHEN %[1]s IN ('infinity', '-infinity') THEN %[1]s WHEN %[1]s <> '' AND regexp_matches(%[1]s, '%[2]s') THEN %[3]s END)",
		text, form, finite)
}

// amount reads money as Postgres prints it in any locale: all its digits, and a minus or parentheses if it is negative.
func amount(text string, to arrowconv.Type) string {
	digits := fmt.Sprintf(`if(regexp_matches(%[1]s, '[-(]'), '-', '') || regexp_replace(%[1]s, '\D', '', 'g')`, text)
	return fmt.Sprintf("TRY_CAST(%s || 'e-%d' AS %s)", digits, to.Scale, to.SQL())
}

func when(condition, value string) string {
	return "(CASE WHEN " + condition + " THEN " + value + " END)"
}
