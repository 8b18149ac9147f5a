// Package recast writes the DuckDB expressions that take values which only the lake holds to another type or mask.
// Each gives the same result in any time zone.
package recast

import (
	"crypto/sha256"
	"fmt"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// Print returns a value as Postgres prints it, as far as the lake's type still tells. See Faithful.
func Print(value string, t arrowconv.Type) string {
	if t.List {
		t.List = false
		const quoted = `CASE WHEN p IS NULL THEN 'NULL' WHEN regexp_matches(p, '(?i)^$|^null$|[{}",\\\s]')
			THEN '"' || regexp_replace(p, '(["\\])', '\\\1', 'g') || '"' ELSE p END`
		elements := fmt.Sprintf("list_transform(list_transform(%s, lambda e: %s), lambda p: %s)", value, Print("e", t), quoted)
		return "('{' || array_to_string(" + elements + ", ',') || '}')"
	}
	text := "(" + value + ")::VARCHAR"
	switch {
	case t.Kind == arrowconv.Bool:
		return "left(" + text + ", 1)"
	case t.Kind == arrowconv.Bytes:
		return `('\x' || lower(hex(` + value + ")))"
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

// Faithful reports whether Print gives the very text that Postgres printed for the value.
func Faithful(t arrowconv.Type) bool {
	return !t.Escaped && !isFloat(t) && (!t.IsDecimal() || hasOwnScale(t))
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
