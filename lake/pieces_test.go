package lake_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
)

func listOf(files []lake.File) string {
	paths := lake.Paths(files)
	for i := range paths {
		paths[i] = duck.Literal(paths[i])
	}
	return "read_parquet([" + strings.Join(paths, ", ") + "])"
}

func TestRecordsAreLaidOutLikeTheRowsOfAQuery(t *testing.T) {
	l := laketest.Fresh(t)
	t.Run("partitions", func(t *testing.T) { partitionsLikeAQuery(t, l) })
	t.Run("constants", func(t *testing.T) { prependsConstants(t, l) })
	t.Run("file size", func(t *testing.T) { endsFilesAtTheirSize(t, l) })
}

func partitionsLikeAQuery(t *testing.T, l *lake.Lake) {
	// A caller that C has called is locked to its thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const day = 86_400_000_000
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int32}, {Name: "d", Type: arrow.FixedWidthTypes.Date32},
		{Name: "at", Type: arrow.FixedWidthTypes.Timestamp_us}, {Name: "f", Type: arrow.PrimitiveTypes.Float64},
		{Name: "s", Type: arrow.BinaryTypes.String},
	}, nil))
	valid := []bool{true, true, true, true, true, true, true, true, false}
	builder.Field(0).(*array.Int32Builder).AppendValues([]int32{1, 2, 3, 4, 5, 6, 7, 8, 9}, nil)
	builder.Field(1).(*array.Date32Builder).AppendValues([]arrow.Date32{0, -1, 364, 365, -735_000, 1.8e9, math.MaxInt32, -math.MaxInt32, 0}, valid)
	builder.Field(2).(*array.TimestampBuilder).AppendValues(
		[]arrow.Timestamp{0, -1, -day, -day - 1, 31*day - 1, 31 * day, math.MaxInt64, -math.MaxInt64, 0}, valid)
	builder.Field(3).(*array.Float64Builder).AppendValues([]float64{0, math.Copysign(0, -1), math.NaN(), -math.NaN(), -1, -1, math.Inf(1), 0, 0}, valid)
	builder.Field(4).(*array.StringBuilder).AppendValues([]string{"", "", "a", "a", "a\x00", "a", "../{DATA_PATH}", "", ""}, valid)
	records := []arrow.RecordBatch{builder.NewRecordBatch()}

	table := laketest.Describe(l, "t", "id INTEGER, d DATE, at TIMESTAMPTZ, f DOUBLE, s VARCHAR")
	plain, err := l.WriteFiles(t.Context(), table, laketest.ReaderOf(t, records))
	laketest.Must(t, err)
	term := func(column int, unit string) lake.Term {
		return lake.Term{Column: table.Columns[column], ID: column, Unit: unit}
	}
	for _, partition := range [][]lake.Term{{term(1, "year")}, {term(2, "month"), term(2, "year")}, {term(2, "day")}, {term(3, ""), term(4, "")}} {
		table.Layout = lake.Layout{Partition: partition, Sort: []lake.Term{{Column: table.Columns[0], Descending: true}}}
		ours, err := l.WriteFiles(t.Context(), table, laketest.ReaderOf(t, records))
		laketest.Must(t, err)
		theirs, err := l.WriteQuery(t.Context(), table, "FROM "+listOf(plain))
		laketest.Must(t, err)
		const places = `SELECT list(ids ORDER BY file) FROM (
			SELECT filename AS file, right(filename, 30) || list(id ORDER BY file_row_number)::VARCHAR AS ids FROM %s GROUP BY filename)`
		laketest.WantAnswer(t, l, fmt.Sprintf(places, listOf(ours)), laketest.Answer(t, l, fmt.Sprintf(places, listOf(theirs))))
		if content, err := os.ReadFile(ours[0].Path); err != nil || !strings.Contains(string(content), "lakeferry version") {
			t.Errorf("the records were left to DuckDB (%v)", err)
		}
	}
}

func prependsConstants(t *testing.T, l *lake.Lake) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String)}, {Name: "n", Type: arrow.PrimitiveTypes.Int64},
	}, nil))
	var records []arrow.RecordBatch
	// Two row groups have the same size, and the last has another.
	for group, rows := range []int{122_880, 122_880, 10} {
		for row := range rows {
			tags := builder.Field(0).(*array.ListBuilder)
			tags.Append(row%1000 == 0)
			if row%1000 == 0 {
				tags.ValueBuilder().(*array.StringBuilder).Append(fmt.Sprint(row))
			}
			builder.Field(1).(*array.Int64Builder).Append(int64(group*10 + row%2*4))
		}
		records = append(records, builder.NewRecordBatch())
	}
	other := laketest.Describe(l, "other", "tags VARCHAR[], n BIGINT")
	files, err := l.WriteFiles(t.Context(), other, laketest.ReaderOf(t, records))
	laketest.Must(t, err)
	foreign, err := l.WriteQuery(t.Context(), other, "SELECT ['a'] AS tags, 1::BIGINT AS n")
	laketest.Must(t, err)
	laketest.Exec(t, l, "CREATE TABLE lake.wider (op VARCHAR, until BIGINT, tags VARCHAR[], n BIGINT)")
	wider := laketest.Describe(l, "wider", "op VARCHAR, until BIGINT, tags VARCHAR[], n BIGINT")
	constants := []scalar.Scalar{scalar.NewStringScalar("copy"), scalar.MakeNullScalar(arrow.PrimitiveTypes.Int64)}
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		_, ok, err := tx.WritePrepended(t.Context(), wider, constants, other, slices.Concat(files, foreign))
		if left, _ := os.ReadDir(wider.Folder); ok || err != nil || len(left) > 0 {
			t.Errorf("a file of DuckDB's gave %t and %v, and left %d files", ok, err, len(left))
		}
		written, _, err := tx.WritePrepended(t.Context(), wider, constants, other, files)
		laketest.Must(t, err)
		return tx.AddFiles(t.Context(), wider, written)
	})
	// An equality also asks the Bloom filters.
	for _, condition := range []string{"true", "n = 14", "n = 24", "op = 'copy' AND until IS NULL"} {
		const sums = "SELECT [count(*), sum(hash(op, until, tags, n))] FROM %s WHERE %s"
		want := laketest.Answer(t, l, fmt.Sprintf(sums, "(SELECT 'copy' AS op, NULL::BIGINT AS until, * FROM "+listOf(files)+")", condition))
		laketest.WantAnswer(t, l, fmt.Sprintf(sums, "lake.wider", condition), want)
	}
}

func endsFilesAtTheirSize(t *testing.T, l *lake.Lake) {
	const size = 16 << 20
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.BinaryTypes.Binary}}, nil))
	r := rand.New(rand.NewPCG(1, 1))
	for range 256 {
		var value []byte
		for range 512 {
			value = binary.LittleEndian.AppendUint64(value, r.Uint64())
		}
		builder.Field(0).(*array.BinaryBuilder).Append(value)
	}
	records := slices.Repeat([]arrow.RecordBatch{builder.NewRecordBatch()}, 22)
	table := laketest.Describe(l, "sized", "v BLOB")
	table.Layout.FileBytes = size
	files, err := l.WriteFiles(t.Context(), table, laketest.ReaderOf(t, records))
	if err != nil || len(files) != 2 || files[0].Bytes < size*3/4 || files[0].Bytes > size*5/4 || lake.CountRows(files) != 22*256 {
		t.Errorf("got %+v, %v", files, err)
	}
}
