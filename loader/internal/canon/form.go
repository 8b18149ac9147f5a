// Package canon has Postgres and DuckDB each work out, in SQL, the same canonical form of a value and the same hash of
// some forms. It uses none of the decoders that fill the lake.
package canon

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Form is the expression for the canonical form of a value. Postgres and DuckDB each work it out in SQL, and two values
// of a column have the same form only if they are equal. That of NULL is NULL. That of a list is bytes: its elements'
// forms, each after its length, as Postgres sends an array after its header.
type Form struct {
	Class Class
	SQL   string
}

// Class is a form's type in Postgres. In DuckDB a number is a BIGINT, a float a DOUBLE, and any other a VARCHAR or a BLOB.
type Class int

// These are the classes.
const (
	AsText Class = iota
	AsNumber
	AsFloat
	AsUUID
	AsBytes
)

// UnfitForm is the form of a source value that its lake type cannot hold. It is neither a text in UTF-8 nor a list.
const UnfitForm = "\xff"

// spelling holds both databases' expressions for the form of a scalar $.
type spelling struct {
	class Class
	// lake gives a number the width in which Postgres sends it. It compares $ with nothing, not even with NULL, because
	// DuckDB would answer that from the lake's statistics where it can.
	source, lake string
	// sent is set if Postgres sends an array's elements as their forms.
	sent bool
}

// The lake's dates and timestamps count from 1970, and those of Postgres from 2000. greatest keeps a finite one from
// passing for an infinity.
const (
	lakeDate = `CASE WHEN isfinite($) THEN greatest($ - DATE '2000-01-01', -2147483647)
		ELSE CASE $::VARCHAR WHEN 'infinity' THEN 2147483647 WHEN '-infinity' THEN -2147483648 END END::INTEGER`
	lakeTimestamp = `CASE WHEN isfinite($) THEN greatest(epoch_us($), -9000000000000000000) - epoch_us(TIMESTAMP '2000-01-01')
		ELSE CASE $::VARCHAR WHEN 'infinity' THEN 9223372036854775807 WHEN '-infinity' THEN -9223372036854775808 END END::BIGINT::BIT::BLOB`

	sourceDate = `CASE WHEN isfinite($) THEN $ - DATE '2000-01-01' WHEN $ > DATE '2000-01-01' THEN 2147483647
		WHEN $ < DATE '2000-01-01' THEN -2147483648 END::bigint`
)

var integer = spelling{AsNumber, "$::bigint", "$", true}

// spellings holds those of all kinds but decimals, texts and vectors.
var spellings = map[arrowconv.Kind]spelling{
	arrowconv.Int16: integer, arrowconv.Int32: integer, arrowconv.Int64: integer, arrowconv.OID: integer,

	arrowconv.Bool:            {AsNumber, "$::boolean::integer::bigint", "$::TINYINT", true},
	arrowconv.Date:            {AsNumber, sourceDate, lakeDate, true},
	arrowconv.Float32:         {AsFloat, "$::float8", "$::DOUBLE", true},
	arrowconv.Float64:         {AsFloat, "$::float8", "$::DOUBLE", true},
	arrowconv.Widened:         {AsFloat, nearestDouble, "$::DOUBLE", false},
	arrowconv.WidenedInterval: {AsFloat, "(" + seconds + ")::float8", "$::DOUBLE", false},
	arrowconv.Time:            {AsBytes, "time_send($)", "epoch_us($)::BIT::BLOB", true},
	arrowconv.Timestamp:       {AsBytes, "timestamp_send($)", lakeTimestamp, true},
	arrowconv.TimestampTZ:     {AsBytes, "timestamptz_send($)", lakeTimestamp, true},
	arrowconv.UUID:            {AsUUID, "$::uuid", "$::BLOB", true},
	arrowconv.Bytes:           {AsBytes, "$::bytea", "$", true},
	arrowconv.Geometry:        {AsBytes, "$::bytea", "$", true},
	arrowconv.Rounded:         {AsFloat, nearestDouble, "$::DOUBLE", false},
	arrowconv.LongOID:         {AsNumber, "$::bigint", "$", false},
}

// seconds is the length by which Postgres compares the interval $. Its epoch would give a year 365.25 days.
// A product that follows a sum stands in parentheses, without which a view could not be lent its search path.
const seconds = `CASE WHEN isfinite($) THEN (extract(year FROM $) * 360 + (extract(month FROM $) * 30) + extract(day FROM $)) * 86400
	+ (extract(hour FROM $) * 3600) + (extract(minute FROM $) * 60) + extract(second FROM $) ELSE extract(epoch FROM $) END`

// nearestDouble is the double that is nearest to the numeric $. Postgres refuses a cast that rounds to an infinity or
// to 0, which begins halfway beyond the greatest double and halfway below the least.
var nearestDouble = fmt.Sprintf(`CASE WHEN $ = 'NaN'::numeric THEN 'NaN'::float8
	WHEN abs($) >= %s THEN sign($)::float8 * 'Infinity'::float8 WHEN abs($) >= 1e-300 THEN $::float8
	WHEN abs($) * %s <= 1 THEN 0::float8 ELSE $::float8 END`,
	new(big.Int).Sub(powerOfTwo(1024), powerOfTwo(970)), powerOfTwo(1075))

func powerOfTwo(exponent uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), exponent) }

// numerics holds the expression for the numeric that a DECIMAL stands for.
var numerics = map[arrowconv.Kind]string{arrowconv.Decimal: "$", arrowconv.Money: "$::money::numeric", arrowconv.Interval: seconds}

// printed is the text of $ as pgoutput has it, which a cast does not always give.
const printed = "CASE WHEN num_nulls($) = 0 THEN concat($) END"

// plainText stands in for the kind of a column of type text or varchar, which need not be printed.
const plainText arrowconv.Kind = "plain text"

// spellingOf has Postgres convert text to UTF-8 if convert is set, which fails for bytes that UTF-8 lacks.
func spellingOf(t arrowconv.Type, convert bool) spelling {
	if s, found := spellings[t.Kind]; found {
		return s
	}
	switch {
	case t.IsDecimal():
		// The sum has as many decimals as DuckDB prints, or more if the value is unfit.
		number := fmt.Sprintf("trim_scale(%s) + %.*f", numerics[t.Kind], t.Scale, 0.0)
		if t.Kind == arrowconv.Decimal { // Most values have them already.
			number = fmt.Sprintf("CASE WHEN scale($) = %d THEN $ ELSE %s END", t.Scale, number)
		}
		s := spelling{AsText, "(" + number + ")::text", "$::VARCHAR", false}
		if t.Scale == t.Precision { // DuckDB prints no 0 before the point.
			s.lake = "replace($::VARCHAR, '.', '0.')"
		}
		return s
	case convert:
		return spelling{AsBytes, "convert_to(" + printed + ", 'UTF8')", "$::VARCHAR", false}
	case t.Kind == plainText:
		return spelling{AsText, "$::text", "$::VARCHAR", true}
	}
	return spelling{AsText, printed, "$::VARCHAR", t.Kind == arrowconv.Text}
}

func of(expression, x string) string { return strings.ReplaceAll(expression, "$", x) }

// SourceForm returns Postgres's form of x. With nulled, an unfit value counts as NULL.
func SourceForm(t arrowconv.Type, x string, nulled, convert bool) Form {
	if t.IsVector() {
		// Unlike pgvector's functions, its cast is found in any schema.
		return SourceForm(t.AsArray(), x+"::float4[]", nulled, convert)
	}
	s := spellingOf(t, convert)
	f := Form{s.class, of(s.source, x)}
	unfit := sourceUnfit(t, x)
	if t.List {
		// In the select list unnest leaves a composite element whole.
		elements := fmt.Sprintf("(SELECT unnest(%s) AS e) elements", x)
		f = Form{AsBytes, sendList(s.array(x, elements))}
		unfit = fmt.Sprintf("array_ndims(%[1]s) > 1 OR array_lower(%[1]s, 1) <> 1", x)
		if element := sourceUnfit(t, "e"); element != "" && nulled {
			unfit += fmt.Sprintf(" OR EXISTS (SELECT FROM %s WHERE %s)", elements, element)
		}
	}
	switch {
	case nulled && unfit != "":
		f.SQL = fmt.Sprintf("CASE WHEN %s THEN NULL ELSE %s END", unfit, f.SQL)
	case t.List: // An unfit scalar has a form of its own, but an array's shape is in the header.
		f.SQL = fmt.Sprintf("CASE WHEN %s THEN decode('%x', 'hex') ELSE %s END", unfit, UnfitForm, f.SQL)
	}
	return f
}

// array returns an array of the forms of the elements of x, which a relation yields as e.
func (s spelling) array(x, elements string) string {
	array := x
	if !s.sent {
		array = fmt.Sprintf("CASE WHEN num_nulls(%s) = 0 THEN ARRAY(SELECT %s FROM %s) END", x, of(s.source, "e"), elements)
	}
	if s.class == AsFloat { // -0 equals 0, and all NaNs are equal.
		return fmt.Sprintf("array_replace(array_replace((%s)::float8[], 0::float8, 0::float8), 'NaN'::float8, 'NaN'::float8)", array)
	}
	return array
}

// sendList leaves out the 20 bytes before the first element of an array with one dimension.
func sendList(array string) string { return "substr(array_send(" + array + "), 21)" }

// sourceUnfit returns the condition that the scalar x is unfit, or "" if none can be. Invalid bytes are found when
// text is converted.
func sourceUnfit(t arrowconv.Type, x string) string {
	switch t.Kind {
	case arrowconv.Decimal: // NaN is greater than any number.
		return fmt.Sprintf("abs(%[1]s) >= 1e%[2]d OR min_scale(%[1]s) > %[3]d", x, t.Precision-t.Scale, t.Scale)
	case arrowconv.Interval:
		return fmt.Sprintf("NOT isfinite(%s)", x)
	case arrowconv.Timestamp:
		return fmt.Sprintf("%[1]s > TIMESTAMP '294247-01-10 04:00:54.775806' AND isfinite(%[1]s)", x)
	case arrowconv.TimestampTZ:
		return fmt.Sprintf("%[1]s >= TIMESTAMPTZ '287396-01-01 00:00+00' AND isfinite(%[1]s)", x)
	}
	return ""
}

// LakeForm returns DuckDB's expression for the form of x. HashRows joins the elements of a list.
func LakeForm(t arrowconv.Type, x string) string {
	t = t.AsArray()
	s := spellingOf(t, false)
	switch {
	case t.List && s.class == AsNumber:
		return fmt.Sprintf("list_transform(%s, lambda e: %s::BIT::BLOB)", x, of(s.lake, "e"))
	case t.List:
		return fmt.Sprintf("list_transform(%s, lambda e: %s)", x, of(s.lake, "e"))
	case s.class == AsNumber:
		return of(s.lake, x) + "::BIGINT"
	}
	return of(s.lake, x)
}

// TypeOf returns the type by which both databases work out a column's form.
func TypeOf(c state.Column, a source.Attribute) arrowconv.Type {
	switch {
	case c.Mask == state.MaskHMAC:
		return arrowconv.Type{Kind: arrowconv.Printed}
	case c.Type.Kind == arrowconv.Text && !c.Type.List && (a.TypeOID == pgtype.TextOID || a.TypeOID == pgtype.VarcharOID):
		return arrowconv.Type{Kind: plainText}
	}
	return c.Type
}

// ClassOf returns the class of a scalar's form, or of those of a list's elements.
func ClassOf(t arrowconv.Type) Class { return spellingOf(t.AsArray(), false).class }
