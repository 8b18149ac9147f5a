package arrange_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/cmem"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake/internal/arrange"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// start also checks that the test leaves no memory and no temporary file behind.
func start(t *testing.T) *engine.Engine {
	t.Helper()
	e, err := engine.Start(t.Context(), "")
	laketest.Must(t, err)
	laketest.Must(t, e.Exec(t.Context(), "SET threads = 1"))
	t.Cleanup(func() {
		if left, _ := os.ReadDir(e.Spill()); len(left) > 0 || cmem.Heap.Blocks() != 0 {
			t.Errorf("%d files and %d blocks of memory are left", len(left), cmem.Heap.Blocks())
		}
		_ = e.Close()
	})
	return e
}

// write returns the path of a new file, as an SQL literal.
func write(t *testing.T, records array.RecordReader) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "rows.parquet"))
	laketest.Must(t, err)
	defer file.Close()
	_, err = parquet.Write(t.Context(), file, records, parquet.Options{GroupBytes: 1 << 30})
	laketest.Must(t, err)
	return duck.Literal(file.Name())
}

func TestRowsAreSortedAsDuckDBSortsThem(t *testing.T) {
	e := start(t)
	all := laketest.EveryArrowType().Fields()
	// Each type of value is followed by its list.
	scalars := len(all) / 2
	for seed := range 2 * scalars {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		schema := arrow.NewSchema([]arrow.Field{all[seed%scalars*2], all[(seed+1+r.IntN(scalars-1))%scalars*2], all[seed%scalars*2+1]}, nil)
		var records []arrow.RecordBatch
		for range 4 {
			records = append(records, laketest.RandomRecords(t, r, schema, 1+r.IntN(400), seed%3 == 0)...)
		}
		var order arrange.Order
		var keys []string
		for field := range 2 {
			term := arrange.Term{Field: field, Descending: r.IntN(2) == 0}
			order.Sort = append(order.Sort, term)
			keys = append(keys, duck.Ident(schema.Field(field).Name)+map[bool]string{true: " DESC"}[term.Descending])
		}
		// The first lots are too small for all rows.
		lotBytes := []int64{100 << 10, 1 << 30}[seed/scalars]
		sorted, err := arrange.Sort(t.Context(), e, laketest.ReaderOf(t, records), order, lotBytes)
		laketest.Must(t, err)
		piece, _ := sorted.Next()
		ours := write(t, piece)
		piece.Release()
		sorted.Close()
		differing, err := e.Count(t.Context(), fmt.Sprintf(`
			SELECT count(*) FILTER (a IS DISTINCT FROM b) FROM %s a
			POSITIONAL JOIN (FROM %s ORDER BY %s, file_row_number) b`, ours, write(t, laketest.ReaderOf(t, records)), strings.Join(keys, ", ")))
		if err != nil || differing > 0 {
			t.Errorf("seed %d: %d rows differ when sorted by %v of %s: %v", seed, differing, keys, schema, err)
		}
	}
}

// numbered returns records of 1,000 rows with one value each.
func numbered(t *testing.T, rows int, value func(row int) int) array.RecordReader {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.PrimitiveTypes.Int64}}, nil))
	var records []arrow.RecordBatch
	for row := range rows {
		builder.Field(0).(*array.Int64Builder).Append(int64(value(row)))
		if (row+1)%1000 == 0 {
			records = append(records, builder.NewRecordBatch())
		}
	}
	return laketest.ReaderOf(t, records)
}

// pieces describes each by its partition, its first and last value, and its rows.
func pieces(t *testing.T, e *engine.Engine, records array.RecordReader, lotBytes int64) (described []string, rows int) {
	t.Helper()
	sorted, err := arrange.Sort(t.Context(), e, records, arrange.Order{Partition: []arrange.Term{{}}}, lotBytes)
	laketest.Must(t, err)
	defer sorted.Close()
	for piece, partition := sorted.Next(); piece != nil; piece, partition = sorted.Next() {
		var values []int64
		for piece.Next() {
			values = append(values, piece.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
		}
		laketest.Must(t, piece.Err())
		piece.Release()
		name := "shared"
		if partition != arrange.Shared {
			name = sorted.Partitions()[partition].Column(0).ValueStr(0)
		}
		described = append(described, fmt.Sprint(name, ": ", values[0], values[len(values)-1], len(values)))
		rows += len(values)
	}
	return described, rows
}

func TestOfVeryManyPartitionsOnlyTheLargeGetPieces(t *testing.T) {
	e := start(t)
	for _, lotBytes := range []int64{1 << 20, 1 << 30} {
		got, _ := pieces(t, e, numbered(t, 50_000, func(row int) int { return []int{row, 20_001}[1/(1+row%10)] }), lotBytes)
		if want := []string{"shared: 1 19999 18000", "20001: 20001 20001 5001", "shared: 20002 49999 26999"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		for partitions, want := range map[int]int{100: 100, 101: 1} {
			if got, _ := pieces(t, e, numbered(t, 50_000, func(row int) int { return row * partitions / 50_000 }), lotBytes); len(got) != want {
				t.Errorf("%d partitions made %d pieces, want %d", partitions, len(got), want)
			}
		}
	}
}

func TestASortLeavesTheRowsThatItCouldNotMerge(t *testing.T) {
	records := numbered(t, 100_000, func(row int) int { return row % 2 })
	_, rows := pieces(t, start(t), records, 32<<10)
	left := 0
	for records.Next() {
		left += int(records.RecordBatch().NumRows())
	}
	if left == 0 || rows+left != 100_000 {
		t.Errorf("%d rows were sorted, and %d left", rows, left)
	}
}
