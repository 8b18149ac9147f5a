package parquet_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	apache "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// BenchmarkWriters has three writers turn the same records into a Snappy file on one thread, with row groups of the same
// size. All write statistics and dictionaries. pqarrow is spared the Bloom filters that the other two write.
//
//	go test ./lake/internal/parquet -run '^$' -bench Writers
func BenchmarkWriters(b *testing.B) {
	const groupRows, groups = 122_880, 4
	records := orders(groupRows * groups)
	e := startDuckDB(b)
	toFile := func(write func(io.Writer, array.RecordReader) error) func(string, array.RecordReader) error {
		return func(path string, records array.RecordReader) error {
			file, err := os.Create(path)
			if err != nil {
				return err
			}
			defer file.Close()
			return write(file, records)
		}
	}
	for _, writer := range []struct {
		name  string
		write func(path string, records array.RecordReader) error
	}{
		{"own", toFile(func(out io.Writer, records array.RecordReader) error {
			_, err := parquet.Write(b.Context(), out, records, parquet.Options{Codec: parquet.Snappy, GroupBytes: 1 << 40})
			return err
		})},
		{"pqarrow", toFile(func(out io.Writer, records array.RecordReader) error {
			properties := apache.NewWriterProperties(apache.WithCompression(compress.Codecs.Snappy), apache.WithMaxRowGroupLength(groupRows))
			w, err := pqarrow.NewFileWriter(records.Schema(), out, properties, pqarrow.DefaultWriterProps())
			for err == nil && records.Next() {
				err = w.WriteBuffered(records.RecordBatch())
			}
			if err != nil {
				return err
			}
			return w.Close()
		})},
		{"duckdb", func(path string, records array.RecordReader) error {
			_, err := e.ScanOnce(b.Context(), records, func(view string) string { return "COPY (FROM " + view + ") TO " + duck.Literal(path) })
			return err
		}},
	} {
		b.Run(writer.name, func(b *testing.B) {
			path := b.TempDir() + "/file.parquet"
			for b.Loop() {
				if err := writer.write(path, laketest.ReaderOf(b, records)); err != nil {
					b.Fatal(err)
				}
			}
			rows, err := e.Count(b.Context(), "SELECT count(*) FROM "+duck.Literal(path))
			info, statErr := os.Stat(path)
			if err != nil || statErr != nil || rows != groupRows*groups {
				b.Fatalf("the file has %d rows: %v", rows, errors.Join(err, statErr))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(rows), "ns/row")
			b.ReportMetric(float64(info.Size())/float64(rows), "bytes/row")
		})
	}
}

// orders returns rows like those of a shop's table: a rising key and time, a foreign key, a price, a status and a note.
func orders(rows int) (records []arrow.RecordBatch) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "placed", Type: arrow.FixedWidthTypes.Timestamp_us},
		{Name: "customer", Type: arrow.PrimitiveTypes.Int32},
		{Name: "price", Type: arrow.PrimitiveTypes.Float64},
		{Name: "status", Type: arrow.BinaryTypes.String},
		{Name: "note", Type: arrow.BinaryTypes.String, Nullable: true},
	}, nil))
	defer builder.Release()
	r := rand.New(rand.NewPCG(1, 1))
	for i := range int64(rows) {
		builder.Field(0).(*array.Int64Builder).Append(i)
		builder.Field(1).(*array.TimestampBuilder).Append(arrow.Timestamp(1.7e15 + i*1e6 + r.Int64N(1e6)))
		builder.Field(2).(*array.Int32Builder).Append(r.Int32N(1e6))
		builder.Field(3).(*array.Float64Builder).Append(float64(r.IntN(1e6)) / 100)
		builder.Field(4).(*array.StringBuilder).Append([]string{"open", "paid", "shipped", "returned"}[r.IntN(4)])
		if note := builder.Field(5).(*array.StringBuilder); r.IntN(4) == 0 {
			note.AppendNull()
		} else {
			note.Append(fmt.Sprintf("leave it at door %d, reference %x", r.IntN(100), r.Uint64()))
		}
		if (i+1)%8192 == 0 || i+1 == int64(rows) {
			records = append(records, builder.NewRecordBatch())
		}
	}
	return records
}
