package arrowconv

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestTextEdges(t *testing.T) {
	ints, zoned := listOf(Type{Kind: Int32}), Type{Kind: TimestampTZ}
	for _, c := range []struct {
		typ        Type
		text, want string
	}{
		{Type{Kind: Int64}, "-9223372036854775808", "-9223372036854775808"},
		{Type{Kind: Time}, "24:00:00", "86400000000"},
		{zoned, "1970-01-01 05:45:00+05:45", "0"},
		{zoned, "1969-12-31 23:40:28.5-00:19:32", "500000"},
		{zoned, "4714-11-23 23:00:00-01 BC", "-210866803200000000"},
		{zoned, "294277-01-01 01:00:00+02", "unfit: a timestamp too far in the future"},
		{Type{Kind: Timestamp}, "294247-01-10 04:00:54.775806", "9223372036854775806"},
		{decimal(4, 2), "1.5" + strings.Repeat("0", 100), "150"},
		{decimal(4, 2), "1.505", "unfit: too many digits after the decimal point"},
		{decimal(4, 2), "100", "unfit: too many digits before the decimal point"},
		{decimal(38, 0), "340282366920938463463374607431768211457", "unfit: too many digits before the decimal point"}, // 2^128 + 1
		{decimal(4, 2), "NaN", "unfit: NaN"},
		{decimal(4, 2), "-Infinity", "unfit: Infinity"},
		{ints, "{{1},{2}}", "unfit: an array of more than one dimension"},
		{ints, "[0:0]={1}", "unfit: an array that does not start at 1"},
		{listOf(Type{Kind: Text}), `{NULL,"NULL","","\\\""}`, `[NULL|'NULL'|''|'\"']`},
		{Type{Kind: Vector}, "[1,-0,1e-45,3.4028235e+38]", "[3f800000|80000000|00000001|7f7fffff]"},
		{Type{Kind: Geometry, List: true, Delimiter: ':'}, "{01AB:NULL}", "[01ab|NULL]"},
		{Type{Kind: LongOID}, "4294967295", "4294967295"},
		{Type{Kind: Rounded}, "-Infinity", "fff0000000000000"},
		{Type{Kind: Rounded}, "-0." + strings.Repeat("0", 400) + "1", "0000000000000000"},
		{Type{Kind: Rounded}, "17976931348623158" + strings.Repeat("0", 292), "7fefffffffffffff"},
		{Type{Kind: Rounded}, "17976931348623159" + strings.Repeat("0", 292), "unfit: too many digits before the decimal point"},
		{Type{Kind: JSON}, `"\uD83D\ude00\u0000\\ud800\ufffd"`, `'"\uD83D\ude00\u0000\\ud800\ufffd"'`},
		{Type{Kind: JSON}, `"\\\ud800"`, "unfit: half of a surrogate pair"},
		{Type{Kind: JSON}, `"\ud800\u0041"`, "unfit: half of a surrogate pair"},
		{Type{Kind: JSON}, `"\ud83d\ude00\udc00"`, "unfit: half of a surrogate pair"},
	} {
		if got := decode(t, Column{Type: c.typ}, []byte(c.text), Options{}); got != c.want {
			t.Errorf("%s %q: got %s, want %s", c.typ.SQL(), c.text, got, c.want)
		}
	}
}

func TestMalformedText(t *testing.T) {
	for typ, texts := range map[Type][]string{
		{Kind: Bool}:        {"", "true"},
		{Kind: Int16}:       {"", "-", "32768", "1 "},
		{Kind: Int32}:       {"2147483648", "-2147483649"},
		{Kind: Int64}:       {"9223372036854775808", "-9223372036854775809", "18446744073709551617"},
		{Kind: OID}:         {"-1", "4294967296"},
		{Kind: Float32}:     {"", "1e39"},
		{Kind: Float64}:     {"1,5"},
		{Kind: UUID}:        {"", "g0000000-0000-0000-0000-000000000000"},
		{Kind: Bytes}:       {"", "ab", `\x0`, `\xzz`},
		{Kind: Date}:        {"", "01/02/2020", "1900-02-29", "2020-13-01", "2020-12-32", "0000-01-01", "5874898-01-01", "4714-11-23 BC"},
		{Kind: Time}:        {"", "24:00:00.000001", "00:60:00", "00:00:00.", "00:00:00.1234567", "xx:00:00"},
		{Kind: Timestamp}:   {"2020-01-01", "2020-01-01 00:00:00+00", "294277-01-01 00:00:00", "586524-01-19 08:01:49"},
		{Kind: TimestampTZ}: {"2020-01-01 00:00:00", "2020-01-01 00:00:00+0", "2020-01-01 00:00:00+01-30"},
		decimal(10, 2):      {"", "-", ".", "1.", "1.2.3", "1e3", "-NaN"},
		{Kind: Vector}:      {"", "[", "1", "{1}", "[1,]", "[,1]", "[1,x]", "[1e39]"},
		{Kind: Geometry}:    {"010", `\x01`, "POINT(1 2)"},
		{Kind: LongOID}:     {"-1", "4294967296"},
		{Kind: "later"}:     {"1"},

		listOf(Type{Kind: Text}):  {"", "{", "a}", "{a,}", "{,}", `{"a}`, `{"a\"}`, `{"a"b}`, "{a}b}", "[1:2]}"},
		listOf(Type{Kind: Int32}): {"{1,NULL,x}"},
	} {
		for _, text := range texts {
			if got := decode(t, Column{Type: typ}, []byte(text), Options{}); got != "error" {
				t.Errorf("%s %q: got %s, want an error", typ.SQL(), text, got)
			}
		}
	}
}

func TestMalformedBinary(t *testing.T) {
	for typ, values := range map[Type][][]byte{
		{Kind: Bool}:       {{2}},
		{Kind: Vector}:     {wire[int16](1, 1, 0, 0), wire[int16](1, 0, 0, 0, 0), wire[int16](-1, 0)},
		{Kind: HalfVector}: {wire[int16](1, 0, 0, 0)},
		{Kind: JSONB}:      {{}, {2, '1'}},
		{Kind: Date}:       {wire[int32](endDay), wire[int32](firstDay - 1)},
		{Kind: Time}:       {wire[int64](-1), wire[int64](microsPerDay + 1)},
		{Kind: Timestamp}:  {wire[int64](endTimestamp), wire[int64](firstTimestamp - 1)},
		decimal(38, 0): {
			wire[uint16](1, 0, 0, 0, 10000), wire[uint16](2, 1, 0, 0, 0, 0xffff), wire[uint16](5, 4, 0, 0, 1, 1, 10000, 1, 1),
			wire[uint16](0, 0, 0x8000, 0),
		},
		listOf(Type{Kind: Int32}): {
			wire[int32](7, 0, 23), wire[int32](-1, 0, 23), wire[int32](0, 0, 23, 0), wire[int32](1, 0, 23, -1, 1),
			wire[int32](1, 0, 23, math.MaxInt32, 1), wire[int32](1, 0, 23, 1, 1, -2), wire[int32](1, 0, 23, 1, 1, -1, -1),
			wire[int32](4, 0, 23, 1<<16, 1, 1<<16, 1, 1<<16, 1, 1<<16, 1), wireList(wire[int32](1), nil, wire[int16](1)),
		},
	} {
		for _, value := range values {
			assertRefused(t, Column{Type: typ, Binary: true}, value)
		}
	}
}

func TestTruncatedBinary(t *testing.T) {
	for _, s := range specimens() {
		if !s.typ.List && slices.Contains([]Kind{Text, Printed, Bytes, JSONB, JSON, Geometry}, s.typ.Kind) {
			continue // any length is valid
		}
		for n := 0; n < len(s.binary) && s.typ.Native(); n++ {
			assertRefused(t, Column{Type: s.typ, Binary: true}, s.binary[:n])
		}
	}
}

func assertRefused(t *testing.T, c Column, value []byte) {
	t.Helper()
	if got := decode(t, c, value, Options{}); got != "error" {
		t.Errorf("%s %x: got %s, want an error", c.Type.SQL(), value, got)
	}
	if got, err := Print(c, value, Options{}); err == nil {
		t.Errorf("%s %x: printed %q, want an error", c.Type.SQL(), value, got)
	}
}

type specimen struct {
	typ    Type
	binary []byte
	text   string
}

// specimens returns one value of each Kind, and a list of it unless it is a vector.
func specimens() []specimen {
	all := []specimen{
		{Type{Kind: Bool}, []byte{1}, "t"},
		{Type{Kind: Int16}, wire[int16](-2), "-2"},
		{Type{Kind: Int32}, wire[int32](3), "3"},
		{Type{Kind: Int64}, wire[int64](4), "4"},
		{Type{Kind: OID}, wire[int32](5), "5"},
		{Type{Kind: Float32}, wire[int32](0x3fc00000), "1.5"},
		{Type{Kind: Float64}, wire[int64](0x3ff8 << 48), "1.5"},
		{Type{Kind: Date}, wire[int32](1), "2000-01-02"},
		{Type{Kind: Time}, wire[int64](1), "00:00:00.000001"},
		{Type{Kind: Timestamp}, wire[int64](0), "2000-01-01 00:00:00"},
		{Type{Kind: TimestampTZ}, wire[int64](0), "2000-01-01 00:00:00+00"},
		{Type{Kind: UUID}, wire[int64](0, 10), "00000000-0000-0000-0000-00000000000a"},
		{Type{Kind: Bytes}, []byte{0, 0xff}, `\x00ff`},
		{Type{Kind: Text}, []byte("é"), "é"},
		{Type{Kind: JSONB}, []byte("\x01\"é\""), `"é"`},
		{decimal(9, 2), wire[int16](2, 0, numericNegative, 2, 1, 5000), "-1.50"},
		{decimal(38, 9), wire[int16](5, 4, 0, 0, 1, 2, 3, 4, 5), "10002000300040005"},
		{Type{Kind: Widened}, wire[int16](1, -1, numericNegative, 3, 1250), "-0.125"},
		{Map(Postgres{OID: 1186}), wireInterval(-1, 2, 3_500_000), "-1 mons +2 days 00:00:03.5"},
		{Type{Kind: WidenedInterval}, wireInterval(12, 0, 0), "1 year"},
		{Type{Kind: Geometry}, []byte{1, 0xab}, "01AB"},
		{Type{Kind: JSON}, []byte(`"é\ud83d\ude00"`), `"é\ud83d\ude00"`},
		{Type{Kind: Rounded}, wire[int16](1, -1, numericNegative, 3, 1250), "-0.125"},
		{Type{Kind: LongOID}, wire[int32](-1), "4294967295"},
		{Type{Kind: Printed, Escaped: true}, []byte("a\xff"), "a\xff"},
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, s := range all {
		list := specimen{listOf(s.typ), wireList(nil, s.binary), `{NULL,"` + quote.Replace(s.text) + `"}`}
		if !s.typ.Native() {
			list.binary = []byte(list.text)
		}
		all = append(all, list)
	}
	return append(all,
		specimen{Type{Kind: Vector}, wire[int32](2<<16, 0x3fc00000, 0x3dcccccd), "[1.5,0.1]"},
		specimen{Type{Kind: HalfVector}, wire[int16](2, 0, 0x2e66, 1), "[0.099975586,5.9604645e-08]"})
}

// specimenRow returns a column and a field for each specimen in each wire form.
func specimenRow() (columns []Column, fields [][]byte) {
	for _, s := range specimens() {
		columns = append(columns, Column{Type: s.typ, Binary: true}, Column{Type: s.typ})
		fields = append(fields, s.binary, []byte(s.text))
	}
	return columns, fields
}
