package arrowconv

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// lineitems returns the columns and rows of the copy benchmark's table. The rows differ, so that
// the branch predictor cannot learn them.
func lineitems(tb testing.TB, isBinary bool) (columns []Column, rows [][][]byte) {
	tb.Helper()
	money, text := decimal(15, 2), Type{Kind: Text}
	for _, t := range []Type{
		{Kind: Int64}, {Kind: Int64}, {Kind: Int32}, {Kind: Int32}, {Kind: Int32}, money, money, money, money,
		text, text, {Kind: Date}, {Kind: Date}, {Kind: TimestampTZ}, text, text,
	} {
		columns = append(columns, Column{Type: t, Binary: isBinary})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(20_000) {
		row := [][]byte{
			wire(i), wire(i / 4), wire(random.Int32N(200_000)), wire(random.Int32N(10_000)), wire(int32(i%7 + 1)),
			wireCents(100 * random.IntN(51)), wireCents(random.IntN(10_000_000)), wireCents(random.IntN(11)), wireCents(random.IntN(9)),
			{"ANR"[i%3]}, {"OF"[i%2]}, wire(random.Int32N(2500) - 1826), wire(random.Int32N(2500) - 1826),
			wire((757_382_400 + i) * microsPerSecond), []byte("REG AIR")[:3+random.IntN(5)],
			fmt.Appendf(nil, "%032x", random.Uint64())[:10+i%22],
		}
		for c := 0; c < len(row) && !isBinary; c++ {
			printed, err := Print(Column{Type: columns[c].Type, Binary: true}, row[c], Options{})
			if err != nil {
				tb.Fatal(err)
			}
			row[c] = []byte(printed)
		}
		rows = append(rows, row)
	}
	return columns, rows
}

// wireCents leaves out groups of zeros at both ends, as Postgres does.
func wireCents(cents int) []byte {
	groups, weight := []int16{int16(cents / 1_000_000), int16(cents / 100 % 10_000), int16(cents % 100 * 100)}, int16(1)
	for len(groups) > 0 && groups[0] == 0 {
		groups, weight = groups[1:], weight-1
	}
	for len(groups) > 0 && groups[len(groups)-1] == 0 {
		groups = groups[:len(groups)-1]
	}
	if len(groups) == 0 {
		weight = 0
	}
	return append(wire(int16(len(groups)), weight, 0, 2), wire(groups...)...)
}

func BenchmarkAppendRow(b *testing.B) {
	columns, fields := lineitems(b, true)
	rows := make([][]byte, len(fields))
	for i := range rows {
		rows[i] = copyRow(fields[i]...)
	}
	measure(b, columns, len(rows), func(builder *Builder, i int) error { return builder.appendRow(rows[i]) })
}

func BenchmarkAppend(b *testing.B) {
	for _, form := range []string{"binary", "text"} {
		b.Run(form, func(b *testing.B) {
			columns, rows := lineitems(b, form == "binary")
			for i, row := range rows {
				// The values of a real row lie side by side.
				packed := copyRow(row...)
				for c := range row {
					rows[i][c], _ = rowField(packed, c)
				}
			}
			measure(b, columns, len(rows), func(builder *Builder, i int) error {
				for c, value := range rows[i] {
					if err := builder.Append(c, value); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

// measure appends one row per operation, and takes a record each time that all rows are in.
func measure(b *testing.B, columns []Column, rows int, appendRow func(*Builder, int) error) {
	b.Helper()
	builder := NewBuilder(columns, Options{})
	defer builder.Release()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i == rows {
			builder.Record().Release()
			i = 0
		}
		if err := appendRow(builder, i); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(columns)), "ns/value")
}

func BenchmarkOneRowRecord(b *testing.B) {
	columns, rows := lineitems(b, true)
	row := copyRow(rows[0]...)
	b.ReportAllocs()
	for b.Loop() {
		builder := NewBuilder(columns, Options{})
		if err := builder.appendRow(row); err != nil {
			b.Fatal(err)
		}
		builder.Record().Release()
	}
}

// BenchmarkReader measures a row's whole way from a stream of bytes into a record.
func BenchmarkReader(b *testing.B) {
	columns, fields := lineitems(b, true)
	stream := slices.Clone(streamHeader)
	for _, row := range fields {
		stream = append(stream, copyRow(row...)...)
	}
	stream = append(stream, streamEnd...)
	b.SetBytes(int64(len(stream)))
	b.ReportAllocs()
	for b.Loop() {
		records := NewReader(b.Context(), columns, SplitRows(bytes.NewReader(stream)), Options{})
		for records.Next() {
		}
		if err := records.Err(); err != nil {
			b.Fatal(err)
		}
		records.Release()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(fields)), "ns/row")
}
