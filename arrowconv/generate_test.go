package arrowconv

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// sourceType is a Postgres type under test.
type sourceType struct {
	name     string
	literals *rapid.Generator[string]
	// expect is SQL that turns the value x into what render must show, or into 'unfit'.
	expect string
}

const (
	quotedText  = `'''' || format('%s', x) || ''''`
	sinceEpoch  = `((x::date - date '1970-01-01') * 86400000000.0 + extract(epoch FROM x::time) * 1000000)`
	infiniteAre = `CASE WHEN x = 'infinity' THEN '%[1]d' WHEN x = '-infinity' THEN '-%[1]d' %[2]s END`
)

func sourceTypes() []sourceType {
	instant := func(tooLate string) string {
		return fmt.Sprintf(infiniteAre, math.MaxInt64, "WHEN "+tooLate+" THEN 'unfit' ELSE trunc"+sinceEpoch+"::text")
	}
	return []sourceType{
		{"bool", oneOf("t", "f"), "x::text"},
		{"int2", rapid.Map(rapid.Int16(), show), "x::text"},
		{"int4", rapid.Map(rapid.Int32(), show), "x::text"},
		{"int8", rapid.Map(rapid.Int64(), show), "x::text"},
		{"oid", rapid.Map(rapid.Uint32(), show), "x::text"},
		{"float4", floats(32), "encode(float4send(x), 'hex')"},
		{"float8", floats(64), "encode(float8send(x), 'hex')"},
		{"date", dates(), fmt.Sprintf(infiniteAre, math.MaxInt32, "ELSE (x - date '1970-01-01')::text")},
		{"time", rapid.OneOf(clocks(), oneOf("24:00:00")), "trunc(extract(epoch FROM x) * 1000000)::text"},
		{"timestamp", timestamps(), instant(sinceEpoch + " >= 9223372036854775807")},
		{"timestamptz", timestamps(), instant("x >= '287396-01-01'")},
		{"uuid", rapid.StringMatching(`[0-9a-f]{32}`), "replace(x::text, '-', '')"},
		{"bytea", rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return `\x` + hex.EncodeToString(b) }), "encode(x, 'hex')"},
		{"text", texts(), quotedText},
		{"varchar(50)", texts(), quotedText},
		{"char(50)", texts(), quotedText},
		{"name", texts(), quotedText},
		{"tone", oneOf("low", "a,b", "NULL", ""), quotedText},
		{"json", documents(), quotedText},
		{"jsonb", documents(), quotedText},
		{"interval", intervals(), "trunc((extract(epoch FROM x) - extract(year FROM x) * 453600) * 1000000)::text"},
		{"money", rapid.StringMatching(`-?\d{1,16}\.\d\d`), "trunc(x::numeric * 100)::text"},
		{"box", rapid.StringMatching(`\(\d,\d\),\(\d,\d\)`), quotedText},
		{`"char"`, oneOf("a", `\`, `"`, ",", " ", ""), quotedText},
		numerics("numeric", 45, 14, 38, 9),
		numerics("numeric(1,0)", 1, 0, 1, 0),
		numerics("numeric(4,4)", 0, 4, 4, 4),
		numerics("numeric(9,3)", 6, 3, 9, 3),
		numerics("numeric(10,1)", 9, 1, 10, 1),
		numerics("numeric(18,6)", 12, 6, 18, 6),
		numerics("numeric(19,0)", 19, 0, 19, 0),
		numerics("numeric(38,0)", 38, 0, 38, 0),
		numerics("numeric(38,38)", 0, 38, 38, 38),
		numerics("numeric(60,20)", 40, 20, 38, 9),
	}
}

func show[T any](value T) string { return fmt.Sprint(value) }

func oneOf(values ...string) *rapid.Generator[string] { return rapid.SampledFrom(values) }

func floats(bitSize int) *rapid.Generator[string] {
	anyBits := rapid.Custom(func(t *rapid.T) string {
		// The multiplier spreads rapid's small numbers over all exponents.
		bits := rapid.Uint64().Draw(t, "bits") * 0x9e3779b97f4a7c15
		if bitSize == 32 {
			return strconv.FormatFloat(float64(math.Float32frombits(uint32(bits>>32))), 'g', -1, 32)
		}
		return strconv.FormatFloat(math.Float64frombits(bits), 'g', -1, 64)
	})
	powersOfTwo := rapid.Map(rapid.IntRange(-126, 127), func(n int) string { return show(math.Ldexp(1, n)) })
	return rapid.OneOf(anyBits, powersOfTwo, rapid.StringMatching(`-?\d{1,7}(\.\d{1,10})?(e-?[12]?\d)?`),
		oneOf("NaN", "Infinity", "-Infinity", "-0", "1e23", "9e9", "1e-45", "3.4028235e38", "1e15", "999999", "0.0001", "0.000244140625"))
}

func days(lastYear int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		year := rapid.OneOf(rapid.IntRange(1, 4713), rapid.IntRange(1, lastYear)).Draw(t, "year")
		month := rapid.IntRange(1, 12).Draw(t, "month")
		day := rapid.IntRange(1, []int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]).Draw(t, "day")
		date := fmt.Sprintf("%04d-%02d-%02d", year, month, day)
		if year <= 4713 && rapid.Bool().Draw(t, "bc") {
			date += " BC"
		}
		return date
	})
}

func dates() *rapid.Generator[string] {
	return rapid.OneOf(days(5874897),
		oneOf("infinity", "-infinity", "4714-11-24 BC", "5874897-12-31", "0001-02-29 BC", "2000-02-29", "1582-10-10"))
}

func clocks() *rapid.Generator[string] {
	return rapid.StringMatching(`([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?`)
}

func timestamps() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.Custom(func(t *rapid.T) string { return days(294276).Draw(t, "day") + " " + clocks().Draw(t, "clock") }),
		oneOf("infinity", "-infinity", "4714-11-24 00:00:00 BC", "1999-12-31 23:59:59.999999", "294276-12-31 23:59:59.999999",
			"294247-01-10 04:00:54.775806", "294247-01-10 04:00:54.775807", "287395-12-31 23:59:59.999999", "287396-01-01 00:00:00"))
}

func intervals() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.StringMatching(`-?\d{1,4} months -?\d{1,4} days -?\d{1,6}\.\d{1,6} seconds`),
		rapid.StringMatching(`-?[01] years -?[01] months -?[01] days -?[01](\.5)? seconds`),
		oneOf("2147483647 months", "-2147483648 months", "-2147483648 days", "2147483647 hours", "-2147483647 hours"))
}

func texts() *rapid.Generator[string] {
	return rapid.OneOf(rapid.StringMatching(`[^\x00]{0,12}`), rapid.StringMatching(`[\\"{},; \t\n\v\f\rxé5c]{0,8}`), oneOf("NULL", "null", ""))
}

func documents() *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		document, err := json.Marshal(rapid.MapOfN(texts(), texts(), 0, 2).Draw(t, "document"))
		if err != nil {
			t.Fatal(err)
		}
		return string(document)
	})
}

// numerics has literals with up to so many whole and fraction digits, for a lake type of that precision and scale.
func numerics(name string, whole, fraction, precision, scale int) sourceType {
	literals := []*rapid.Generator[string]{oneOf("NaN", "0", "0"+strings.Repeat("9", whole)+"."+strings.Repeat("9", fraction))}
	for _, digit := range []string{`\d`, `[09]`, `[01]`} {
		literals = append(literals, rapid.StringMatching(fmt.Sprintf(`-?0%[1]s{0,%[2]d}\.%[1]s{0,%[3]d}0{0,9}`, digit, whole, fraction)))
	}
	if name == "numeric" {
		literals = append(literals, rapid.StringMatching(`-?\d{1,3}e-?\d{1,2}`), oneOf("Infinity", "-Infinity", "1e400", "1e-400", "1e29", "1e131071"))
	}
	return sourceType{name, rapid.OneOf(literals...), fmt.Sprintf(
		"CASE WHEN abs(x) < 1e%d AND x = trunc(x, %d) THEN trunc(x * 1e%[2]d)::text ELSE 'unfit' END", precision-scale, scale)}
}

// arrays has literals that are mostly plain lists, and sometimes nested or with other bounds.
func arrays(elements *rapid.Generator[string], delimiter byte) *rapid.Generator[string] {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	var nest func(t *rapid.T, lengths []int) string
	nest = func(t *rapid.T, lengths []int) string {
		if len(lengths) == 0 {
			if rapid.IntRange(0, 5).Draw(t, "null") == 5 {
				return "NULL"
			}
			return `"` + quote.Replace(elements.Draw(t, "element")) + `"`
		}
		parts := make([]string, lengths[0])
		for i := range parts {
			parts[i] = nest(t, lengths[1:])
		}
		return "{" + strings.Join(parts, string(delimiter)) + "}"
	}
	plain := rapid.Custom(func(t *rapid.T) string { return nest(t, []int{rapid.IntRange(0, 10).Draw(t, "length")}) })
	return rapid.OneOf(plain, plain, rapid.Custom(func(t *rapid.T) string {
		lengths, bounds := rapid.SliceOfN(rapid.IntRange(1, 2), 1, 3).Draw(t, "lengths"), ""
		for _, length := range lengths {
			lowest := rapid.SampledFrom([]int{1, 1, 0, -3, 2}).Draw(t, "lowest")
			bounds += fmt.Sprintf("[%d:%d]", lowest, lowest+length-1)
		}
		return bounds + "=" + nest(t, lengths)
	}))
}
