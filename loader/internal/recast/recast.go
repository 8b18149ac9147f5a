// Package recast writes the DuckDB expressions that take values which only the lake holds to another type or mask.
// Each gives the same result in any time zone.
package recast

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Print returns a value as Postgres prints it, as far as the lake's type still tells. See Faithful.
func Print(value string, t arrowconv.Type) string {
	if t.IsVector() {
		elements := fmt.Sprintf("list_transform(%s, lambda f: %s)", value, Print("f", arrowconv.Type{Kind: arrowconv.Float32}))
		return "('[' || array_to_string(" + elements + ", ',') || ']')"
	}
	if t.List {
		t.List = false
		const quoted = `CASE WHEN p IS NULL THEN 'NULL' WHEN regexp_matches(p, '(?i)^$|^null$|[{}",\\\s]')
			THEN '"' || regexp_replace(p, '(["\\])', '\\\1', 'g') || '"' ELSE p END`
		elements := fmt.Sprintf("list_transform(list_transform(%s, lambda e: %s), lambda p: %s)", value, Print("e", t), quoted)
		return "('{' || array_to_string(" + elements + ", " + delimiter(t) + ") || '}')"
	}
	text := "(" + value + ")::VARCHAR"
	switch {
	case t.Kind == arrowconv.Bool:
		return "left(" + text + ", 1)"
	case t.Kind == arrowconv.Bytes:
		return `('\x' || lower(hex(` + value + ")))"
	case t.Kind == arrowconv.Geometry:
		return "hex(" + value + ")"
	case t.Kind == arrowconv.Date || t.Kind == arrowconv.Timestamp:
		return withEra(text)
	case t.Kind == arrowconv.TimestampTZ:
		return withEra(fmt.Sprintf("(%s::VARCHAR || if(isfinite(%s), '+00', ''))", inUTC(value), value))
	case isFloat(t):
		return fmt.Sprintf(`CASE WHEN isnan(%[1]s) THEN 'NaN' ELSE replace(regexp_replace(%[2]s, '\.0$', ''), 'inf', 'Infinity') END`, value, text)
	case t.IsDecimal():
		text = `regexp_replace(` + text + `, '^(-?)\.', '\10.')`
		if !hasOwnScale(t) {
			return trimmed(text)
		}
	}
	return text
}

func delimiter(t arrowconv.Type) string { return duck.Literal(string(rune(cmp.Or(t.Delimiter, ',')))) }

// Faithful reports whether Print gives the very text that Postgres printed for the value.
func Faithful(t arrowconv.Type) bool {
	return !t.Escaped && !isFloat(t) && !t.IsVector() && (!t.IsDecimal() || hasOwnScale(t))
}

// HMAC returns what arrowconv.HMAC gives for a text. DuckDB has only the hash, so this follows RFC 2104.
func HMAC(text, key string) string {
	block := []byte(key)
	if len(block) > sha256.BlockSize {
		sum := sha256.Sum256(block)
		block = sum[:]
	}
	pad := func(with byte) string {
		padded := make([]byte, sha256.BlockSize)
		copy(padded, block)
		for i := range padded {
			padded[i] ^= with
		}
		return fmt.Sprintf("unhex('%x')", padded)
	}
	return fmt.Sprintf("sha256(%s || unhex(sha256(%s || encode(%s))))", pad(0x5c), pad(0x36), text)
}

// withEra moves the era to where Postgres has it.
func withEra(text string) string { return `regexp_replace(` + text + `, ' \(BC\)(.*)', '\1 BC')` }

// trimmed takes the zeros off the end of a number's fraction, and leaves any other text as it is.
func trimmed(text string) string {
	return `regexp_replace(` + text + `, '^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$', '\1\2')`
}

// inUTC turns a TIMESTAMPTZ into a TIMESTAMP.
func inUTC(value string) string {
	return fmt.Sprintf("(CASE WHEN isfinite(%[1]s) THEN make_timestamp(epoch_us(%[1]s)) ELSE (%[1]s)::VARCHAR::TIMESTAMP END)", value)
}

func isFloat(t arrowconv.Type) bool { return t.SQL() == "FLOAT" || t.SQL() == "DOUBLE" }

// hasOwnScale reports whether the source prints every value of a DECIMAL with all of the type's decimals.
func hasOwnScale(t arrowconv.Type) bool {
	unconstrained := arrowconv.Map(arrowconv.Postgres{OID: numericOID, Modifier: -1})
	return t.Kind == arrowconv.Decimal && (t.Precision != unconstrained.Precision || t.Scale != unconstrained.Scale)
}

const numericOID = 1700

// Exact returns a value in another type, or NULL if that type cannot hold it exactly. A type that has a companion holds
// any value that the companion does, and gets the nearest.
func Exact(value string, from, to arrowconv.Type) string {
	null := "NULL::" + to.SQL()
	switch {
	case from == to, from.Kind == arrowconv.Rounded && to == arrowconv.Type{Kind: arrowconv.Widened}:
		return value
	case to.SQL() == "VARCHAR":
		return toText(value, from, to)
	case from.SQL() == "VARCHAR":
		return fromText(value, from, to)
	case from.IsVector() || to.IsVector():
		return Exact(value, from.AsArray(), to.AsArray())
	case from.List != to.List:
		return null
	case from.List:
		from.List = false
		to.List = false
		converted := fmt.Sprintf("list_transform(%s, lambda x: %s)", value, Exact("x", from, to))
		return when(fmt.Sprintf("list_count(%s) = list_count(%s)", converted, value), converted)
	case isInterval(from) != isInterval(to):
		return null
	case from.SQL() == "JSON" || to.SQL() == "JSON" || to.Kind == arrowconv.Widened:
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
	case to.IsVector():
		return vector(text, from)
	case to.Kind == arrowconv.Geometry && to.List:
		elements := fmt.Sprintf("list_filter(string_split((%s)[2:-2], %s), lambda h: h <> '')", text, delimiter(to))
		converted = fmt.Sprintf("list_transform(%s, lambda h: %s)", elements, ewkb("h"))
	case to.Kind == arrowconv.Geometry:
		return ewkb(text)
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
	case to.Kind == arrowconv.JSON:
		return when("json_valid("+text+")", "TRY_CAST("+text+" AS JSON)")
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

// vector reads a vector as pgvector prints it, and gives NULL for any other text. What Postgres has printed stands for the very
// floats, whichever digits DuckDB would choose. A text column may have more digits than a float holds.
func vector(text string, from arrowconv.Type) string {
	const number = `-?\d+(\.\d+)?(e[+-]\d+)?`
	floats := "TRY_CAST(" + text + " AS FLOAT[])"
	holds := fmt.Sprintf(`regexp_full_match(%s, '\[%[2]s(,%[2]s)*\]')`, text, number)
	if from.Kind != arrowconv.Printed {
		holds += fmt.Sprintf(" AND TRY_CAST(%s::VARCHAR AS DOUBLE[]) = TRY_CAST(%s AS DOUBLE[])", floats, text)
	}
	return when(holds, floats)
}

// ewkb reads a geometry as PostGIS prints it, and gives NULL for any other text.
func ewkb(text string) string {
	return when(fmt.Sprintf("regexp_full_match(%s, '0[01]([0-9A-F]{2})+')", text), "unhex("+text+")")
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
	return t.Kind == arrowconv.Interval || t.Kind == arrowconv.WidenedInterval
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
