package arrowconv

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// checkTogether fails unless appendRows does what appendRow does, or where that has an error, nothing. It reports which.
func checkTogether(t *testing.T, columns []Column, opts Options, rows ...[]byte) (taken bool) {
	t.Helper()
	together := NewBuilder(columns, opts)
	defer together.Release()
	singly := NewBuilder(columns, opts)
	defer singly.Release()
	var bytes []byte
	var spans []Span
	valid := true
	for _, row := range rows {
		spans = append(spans, Span{uint32(len(bytes)), uint32(len(bytes) + len(row))})
		bytes = append(bytes, row...)
		valid = valid && singly.appendRow(row) == nil
	}
	if !valid {
		singly.Release()
	}
	taken = together.appendRows(bytes, spans)
	if taken != valid || together.bytes != singly.bytes {
		t.Fatalf("%q are taken: %t, want %t, and count %d bytes, want %d", rows, taken, valid, together.bytes, singly.bytes)
	}
	if got, want := drain(t, together), drain(t, singly); !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v: got %q, want %q", columns, got, want)
	}
	return taken
}

func TestRowsDecodeTogetherAsTheyDoSingly(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	columns, fields := specimenRow()
	var rows [][]byte
	for range 300 {
		row := slices.Clone(fields)
		for range len(row) / 4 {
			row[r.IntN(len(row))] = nil
		}
		rows = append(rows, copyRow(row...))
	}
	for _, opts := range []Options{{}, checkedUTF8} {
		if !checkTogether(t, columns, opts, rows...) {
			t.Error("valid rows were refused")
		}
		for _, last := range [][]byte{nil, rows[0][:len(rows[0])-1], append(slices.Clone(rows[0]), 0), copyRow(fields[1:]...)} {
			checkTogether(t, columns, opts, rows[1], last, rows[2])
		}
	}
	var texts [][]byte
	for length := range 200 {
		texts = append(texts, copyRow([]byte(strings.Repeat(fmt.Sprint(length%10), length*37%70))))
	}
	checkTogether(t, []Column{{Type: Type{Kind: Text}}}, Options{}, texts...)
}

func TestShortcutsKeepToTheLimitsOfTheirTypes(t *testing.T) {
	check := func(c Column, value []byte) {
		t.Helper()
		checkTogether(t, []Column{c}, Options{}, copyRow(nil), copyRow(value), copyRow(value), copyRow(nil))
	}
	for step := range int64(3) {
		for _, days := range []int64{firstDay, endDay, math.MinInt32, math.MaxInt32} {
			check(Column{Type: Type{Kind: Date}, Binary: true}, wire(int32(days+step-1)))
		}
		for _, kind := range []Kind{Time, Timestamp, TimestampTZ, Int64} {
			for _, micros := range []int64{0, microsPerDay, firstTimestamp, endLakeTimestampTZ, endLakeTimestamp, endTimestamp, math.MaxInt64} {
				check(Column{Type: Type{Kind: kind}, Binary: true}, wire(micros+step-1))
			}
		}
	}
	r := rand.New(rand.NewPCG(2, 2))
	for range 20_000 {
		scale := r.IntN(8)
		text := []byte(fmt.Sprintf("%s%d.%0*d", "-"[:r.IntN(2)], r.IntN(1<<r.IntN(30)), scale+1, r.IntN(1e8)))
		text = text[:slices.Index(text, '.')+scale+min(scale, 1)]
		if r.IntN(3) == 0 {
			text[r.IntN(len(text))] = "-./:0N\xb0\xff"[r.IntN(8)]
		}
		check(Column{Type: decimal(uint8(max(1, scale+r.IntN(12))), uint8(scale))}, text)
	}
}
