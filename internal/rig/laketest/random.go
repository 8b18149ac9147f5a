package laketest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory/mallocator"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// EveryArrowType has a column of each type that arrowconv makes, and one of lists of it.
func EveryArrowType() *arrow.Schema {
	types := []arrowconv.Type{
		{Kind: arrowconv.Decimal, Precision: 4, Scale: 1}, {Kind: arrowconv.Decimal, Precision: 9},
		{Kind: arrowconv.Decimal, Precision: 18, Scale: 18}, {Kind: arrowconv.Decimal, Precision: 38, Scale: 9},
	}
	for _, kind := range []arrowconv.Kind{
		arrowconv.Bool, arrowconv.Int16, arrowconv.Int32, arrowconv.Int64, arrowconv.Float32, arrowconv.Float64, arrowconv.OID, arrowconv.Date,
		arrowconv.Time, arrowconv.Timestamp, arrowconv.TimestampTZ, arrowconv.UUID, arrowconv.Bytes, arrowconv.Text, arrowconv.JSONB,
	} {
		types = append(types, arrowconv.Type{Kind: kind})
	}
	var columns []arrowconv.Column
	for _, t := range types {
		for _, t.List = range []bool{false, true} {
			columns = append(columns, arrowconv.Column{Name: fmt.Sprint("c", len(columns), " é"), Type: t})
		}
	}
	return arrowconv.NewBuilder(columns, arrowconv.Options{}).Schema()
}

// numberSeries returns a source of numbers of a random shape. Each shape leads to another encoding or width.
func numberSeries(r *rand.Rand) func() int64 {
	width := r.UintN(65)
	last := int64(r.Uint64()) >> r.UintN(64)
	random := func() int64 { return int64(r.Uint64()) >> (64 - width) }
	edges := []int64{0, -1, 1, math.MinInt64, math.MaxInt64, math.MinInt32, math.MaxInt32, 0x7ff << 52, 0xff << 23}
	distinct := int64(1) << r.UintN(12)
	runLength := 1 + r.Int64N(40)
	return []func() int64{
		random,
		func() int64 { return last + random() },
		func() int64 { last += 1 + r.Int64N(distinct); return last },
		func() int64 { last--; return last },
		func() int64 { return last + r.Int64N(distinct)<<(width/2) },
		func() int64 { return edges[r.IntN(len(edges))] },
		func() int64 { return r.Int64N(3) / 2 * random() },
		func() int64 { last += 1 / (1 + r.Int64N(runLength)); return last },
	}[r.IntN(8)]
}

// randomColumn returns one column. It is a slice of a longer array, so that it starts at an offset.
func randomColumn(r *rand.Rand, field arrow.Field, rows int, longTexts bool) arrow.Array {
	b := array.NewBuilder(mallocator.NewMallocator(), field.Type)
	next := numberSeries(r)
	nulls := []float64{0, 0, 0.01, 0.5, 0.999, 1}[r.IntN(6)]
	padding := ""
	if longTexts {
		padding = strings.Repeat([]string{"x", "é", "\x7f", "日本"}[r.IntN(4)], r.IntN(600))
	}
	var add func(b array.Builder, field arrow.Field)
	add = func(b array.Builder, field arrow.Field) {
		list, isList := b.(*array.ListBuilder)
		switch {
		case r.Float64() < nulls:
			b.AppendNull()
		case isList:
			list.Append(true)
			for range r.IntN(5) {
				add(list.ValueBuilder(), field.Type.(*arrow.ListType).ElemField())
			}
		default:
			appendFromNumber(b, next(), padding, field.HasMetadata())
		}
	}
	skipped := r.IntN(10)
	for range skipped + rows {
		add(b, field)
	}
	whole := b.NewArray()
	defer whole.Release()
	return array.NewSlice(whole, int64(skipped), int64(skipped+rows))
}

func appendFromNumber(b array.Builder, n int64, padding string, json bool) {
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(n&1 == 1)
	case *array.Int16Builder:
		b.Append(int16(n))
	case *array.Int32Builder:
		b.Append(int32(n))
	case *array.Uint32Builder:
		b.Append(uint32(n))
	case *array.Int64Builder:
		b.Append(n)
	case *array.Float32Builder:
		b.Append(math.Float32frombits(uint32(n)))
	case *array.Float64Builder:
		b.Append(math.Float64frombits(uint64(n)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(max(int32(n), -math.MaxInt32)))
	case *array.Time64Builder:
		b.Append(arrow.Time64(uint64(n) % 86_400_000_001))
	case *array.TimestampBuilder:
		if n != math.MaxInt64 {
			n %= 1 << 60
		}
		b.Append(arrow.Timestamp(n))
	case *array.Decimal32Builder:
		b.Append(decimal.Decimal32(n % int64(math.Pow10(int(b.Type().(arrow.DecimalType).GetPrecision())))))
	case *array.Decimal64Builder:
		b.Append(decimal.Decimal64(n % 1e18))
	case *array.Decimal128Builder:
		b.Append(decimal128.New(n>>8, uint64(n)))
	case *array.FixedSizeBinaryBuilder:
		b.Append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n>>8)), uint64(n)))
	case *array.BinaryBuilder:
		b.Append(append([]byte(padding), byte(n), byte(n>>8), byte(n>>16))[:len(padding)+int(n&3)])
	case *array.StringBuilder:
		if text := fmt.Sprintf("%s%x", padding, n); json {
			b.Append(`"` + text + `"`)
		} else {
			b.Append(text[:len(text)-int(n&1)])
		}
	}
}

// RandomRecords cuts some rows into up to three records.
func RandomRecords(t testing.TB, r *rand.Rand, schema *arrow.Schema, rows int, longTexts bool) (records []arrow.RecordBatch) {
	columns := make([]arrow.Array, schema.NumFields())
	for i, field := range schema.Fields() {
		columns[i] = randomColumn(r, field, rows, longTexts)
		defer columns[i].Release()
	}
	whole := array.NewRecordBatch(schema, columns, int64(rows))
	defer whole.Release()
	step := rows/3 + 1
	for from := 0; from < rows; from += step {
		records = append(records, whole.NewSlice(int64(from), int64(min(from+step, rows))))
		t.Cleanup(records[len(records)-1].Release)
	}
	return records
}

// ReaderOf returns a reader that is released when the test ends.
func ReaderOf(t testing.TB, records []arrow.RecordBatch) array.RecordReader {
	t.Helper()
	reader, err := array.NewRecordReader(records[0].Schema(), records)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Release)
	return reader
}
