package arrowconv

import (
	"fmt"
	"math"
	"testing"
)

func wireInterval(months, days int32, micros int64) []byte {
	return append(wire(micros), wire(days, months)...)
}

func double(f float64) string { return fmt.Sprintf("%016x", math.Float64bits(f)) }

func TestMoneyInAnyLocale(t *testing.T) {
	for _, c := range []struct {
		scale      uint8
		text, want string
	}{
		{2, "-$92,233,720,368,547,758.08", "-9223372036854775808"},
		{2, "-1.234,50 €", "-123450"},
		{2, "1 234,50 kr.", "123450"},
		{2, "(HK$12.00)", "-1200"},
		{2, "CHF- 1’000.05", "-100005"},
		{0, "￥-1,200", "-1200"},
		{3, "0.005 د.ك.", "5"},
		{2, "$5", "error"},
	} {
		if got := decode(t, Column{Type: Map(Postgres{OID: 790, MoneyScale: c.scale})}, []byte(c.text), Options{}); got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestEndsOfIntervals(t *testing.T) {
	recent := Map(Postgres{OID: 1186})
	old := Map(Postgres{OID: 1186, FiniteIntervals: true})
	wide, _ := recent.Widen()
	greatest := wireInterval(math.MaxInt32, math.MaxInt32, math.MaxInt64)
	least := wireInterval(math.MinInt32, math.MinInt32, math.MinInt64)
	for _, c := range []struct {
		typ        Type
		binary     []byte
		text, want string
	}{
		{recent, greatest, "infinity", "unfit: Infinity"},
		{recent, least, "-infinity", "unfit: Infinity"},
		{wide, greatest, "infinity", double(math.Inf(1))},
		{wide, least, "-infinity", double(math.Inf(-1))},
		{wide, wireInterval(0, -1, 1), "-1 days +00:00:00.000001", double(-86399.999999)},
		{old, greatest, "178956970 years 7 mons 2147483647 days 2562047788:00:54.775807", "5761043572161654775807"},
		{old, least, "-178956970 years -8 mons -2147483648 days -2562047788:00:54.775808", "-5761043574840054775808"},
	} {
		got := []string{
			decode(t, Column{Type: c.typ, Binary: true}, c.binary, Options{}),
			decode(t, Column{Type: c.typ}, []byte(c.text), Options{}),
			decode(t, Column{Type: c.typ, Binary: true, Companion: true}, c.binary, Options{}),
		}
		if got[0] != c.want || got[1] != c.want || got[2] != "'"+c.text+"'" {
			t.Errorf("%s: got %q, want %s", c.text, got, c.want)
		}
	}
}

func TestWidenedIsTheNearestDouble(t *testing.T) {
	for want, value := range map[float64][]byte{
		0.1:          wire[int16](1, -1, 0, 1, 1000),
		1 << 53:      wire[int16](4, 3, 0, 0, 9007, 1992, 5474, 993), // halfway to the next
		1<<53 + 2:    wire[int16](5, 3, 0, 4, 9007, 1992, 5474, 993, 1),
		math.Inf(-1): wire[int16](1, 100, numericNegative, 0, 1),
		0:            wire[int16](1, -100, numericNegative, 400, 1),
	} {
		if got := decode(t, Column{Type: Type{Kind: Widened}, Binary: true}, value, Options{}); got != double(want) {
			t.Errorf("%x: got %s, want %v", value, got, want)
		}
	}
}

func TestQuantitiesAllocateNothing(t *testing.T) {
	span := Map(Postgres{OID: 1186})
	wide := Type{Kind: Widened}
	number := wire[int16](6, 0, 0, 20, 33, 3333, 3333, 3333, 3333, 3333)
	duration := wireInterval(14, -3, 3_723_000_001)
	b := NewBuilder([]Column{
		{Type: wide, Binary: true}, {Type: wide, Binary: true, Companion: true}, {Type: listOf(wide), Binary: true, Companion: true},
		{Type: span, Binary: true}, {Type: span, Binary: true, Companion: true}, {Type: span},
		{Type: Type{Kind: WidenedInterval}, Binary: true}, {Type: Map(Postgres{OID: 790, MoneyScale: 2})},
	}, Options{})
	defer b.Release()
	row := copyRow(number, number, wireList(number, nil), duration, duration, []byte("1 year -3 days +01:02:03.5"), duration, []byte("-$1.50"))
	allocations := testing.AllocsPerRun(1000, func() {
		if err := b.appendRow(row); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("a row takes %v allocations", allocations)
	}
}
