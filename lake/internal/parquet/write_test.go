package parquet_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// startDuckDB gives DuckDB one thread, because only then does its writer keep the order of rows.
func startDuckDB(t testing.TB) *engine.Engine {
	t.Helper()
	e, err := engine.Start(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	if err := e.Exec(t.Context(), "SET threads = 1"); err != nil {
		t.Fatal(err)
	}
	return e
}

// TestOwnWriterAgreesWithDuckDB has both writers write the same random records. LAKEFERRY_PARQUET_SEEDS runs more.
func TestOwnWriterAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	e := startDuckDB(t)
	sizes := []int{1, 9, 130, 1025, 2049, 6000}
	seeds, _ := strconv.Atoi(os.Getenv("LAKEFERRY_PARQUET_SEEDS"))
	for seed := range max(seeds, len(sizes)) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			records := laketest.RandomRecords(t, r, laketest.EveryArrowType(), sizes[seed%len(sizes)], seed%2 == 1)
			codec := []parquet.Codec{parquet.Snappy, parquet.Snappy, parquet.Zstd}[seed%3]
			ours, theirs := writeBothWays(t, e, records, parquet.Options{Codec: codec, GroupBytes: 1 << 40})
			sameRows(t, e, ours, theirs)
			sameAnswer(t, e, ours, theirs, `SELECT * EXCLUDE (file_name) FROM parquet_schema(%s) OFFSET 1`)
			// The format wants bounds to cover both zeros, which DuckDB's do not. Those of blobs are removed later.
			sameAnswer(t, e, ours, theirs, `
				SELECT path_in_schema, num_values, stats_null_count,
					[if(bound = '-0.0', '0.0', bound) FOR bound IN [stats_min_value, stats_max_value] IF NOT blob]
				FROM (SELECT *, column_id IN (32, 33) AS blob FROM parquet_metadata(%s)) ORDER BY column_id`)
			if seed%len(sizes) >= 4 {
				findsValues(t, e, ours, records[0].Schema())
			}
		})
	}
}

func TestOwnWriterCutsRowGroups(t *testing.T) {
	t.Parallel()
	e := startDuckDB(t)
	all := laketest.EveryArrowType().Fields()
	schema := arrow.NewSchema([]arrow.Field{all[14], all[34], all[35]}, nil)
	records := laketest.RandomRecords(t, rand.New(rand.NewPCG(1, 1)), schema, 50_000, false)
	for groupBytes, want := range map[int64]int64{1: int64(len(records)), 1 << 40: 1} {
		ours, theirs := writeBothWays(t, e, records, parquet.Options{GroupBytes: groupBytes})
		sameRows(t, e, ours, theirs)
		if groups, err := e.Count(t.Context(), "SELECT num_row_groups FROM parquet_file_metadata("+ours+")"); groups != want {
			t.Errorf("a limit of %d bytes gave %d row groups, want %d: %v", groupBytes, groups, want, err)
		}
	}
}

func TestAChunkGetsADictionaryIfItsValuesRepeatInAnyOrder(t *testing.T) {
	t.Parallel()
	e := startDuckDB(t)
	const rows = 20_000
	for name, c := range map[string]struct {
		value      func(row int64) int64
		dictionary bool
	}{
		"runs":     {func(row int64) int64 { return row / 5 }, true},
		"cycles":   {func(row int64) int64 { return row % (rows / 5) }, true},
		"too many": {func(row int64) int64 { return row % (rows/5 + 1) }, false},
		"unique":   {func(row int64) int64 { return row }, false},
	} {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
			{Name: "near", Type: arrow.PrimitiveTypes.Int64}, {Name: "far", Type: arrow.PrimitiveTypes.Int64},
			{Name: "text", Type: arrow.BinaryTypes.String},
		}, nil))
		for row := range int64(rows) {
			value := c.value(row)
			builder.Field(0).(*array.Int64Builder).Append(value - 7)
			builder.Field(1).(*array.Int64Builder).Append(value << 40)
			// These have every length, and differ only in their middle.
			padding := strings.Repeat("0", int(value%11))
			builder.Field(2).(*array.StringBuilder).Append(fmt.Sprint(padding, value/11+1, strings.Repeat("-", len(padding))))
		}
		ours, theirs := writeBothWays(t, e, []arrow.RecordBatch{builder.NewRecordBatch()}, parquet.Options{GroupBytes: 1 << 40})
		sameRows(t, e, ours, theirs)
		query := fmt.Sprintf("SELECT count(*) FROM parquet_metadata(%s) WHERE contains(encodings, 'DICTIONARY') = %t", ours, c.dictionary)
		if right, err := e.Count(t.Context(), query); right != 3 {
			t.Errorf("%s: %d of 3 columns have the right encoding: %v", name, right, err)
		}
	}
}

func TestALargePageIsCompressedIfThatPays(t *testing.T) {
	t.Parallel()
	e := startDuckDB(t)
	r := rand.New(rand.NewPCG(1, 1))
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "hashes", Type: arrow.BinaryTypes.String}, {Name: "words", Type: arrow.BinaryTypes.String},
	}, nil))
	for row := range 8000 {
		var hash string
		for range 8 {
			hash += fmt.Sprintf("%016x", r.Uint64())
		}
		builder.Field(0).(*array.StringBuilder).Append(hash)
		builder.Field(1).(*array.StringBuilder).Append(strings.Repeat(fmt.Sprint("word ", row), 12))
	}
	ours, theirs := writeBothWays(t, e, []arrow.RecordBatch{builder.NewRecordBatch()}, parquet.Options{Codec: parquet.Snappy, GroupBytes: 1 << 40})
	sameRows(t, e, ours, theirs)
	sameAnswer(t, e, ours, theirs, "SELECT total_compressed_size < total_uncompressed_size / 2 FROM parquet_metadata(%s) ORDER BY column_id")
}

func TestOtherTypesAreRefused(t *testing.T) {
	for _, other := range []arrow.DataType{
		arrow.PrimitiveTypes.Int8, arrow.FixedWidthTypes.Timestamp_ms, arrow.ListOf(arrow.ListOf(arrow.PrimitiveTypes.Int64)),
	} {
		schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: other}}, nil)
		records, err := array.NewRecordReader(schema, nil)
		if err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		if _, err := parquet.Write(t.Context(), &out, records, parquet.Options{}); err == nil || out.Len() > 0 || parquet.Supports(schema) {
			t.Errorf("%s: wrote %d bytes: %v", other, out.Len(), err)
		}
	}
}

// writeBothWays returns the files' paths as SQL literals.
func writeBothWays(t *testing.T, e *engine.Engine, records []arrow.RecordBatch, opts parquet.Options) (ours, theirs string) {
	t.Helper()
	dir := t.TempDir()
	file, err := os.Create(dir + "/ours.parquet")
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs = duck.Literal(file.Name()), duck.Literal(dir+"/theirs.parquet")
	rows, ownErr := parquet.Write(t.Context(), file, laketest.ReaderOf(t, records), opts)
	want, err := e.ScanOnce(t.Context(), laketest.ReaderOf(t, records), func(view string) string { return "COPY (FROM " + view + ") TO " + theirs })
	if err := errors.Join(ownErr, err, file.Close()); err != nil || rows != want {
		t.Fatalf("wrote %d rows of %d: %v", rows, want, err)
	}
	return ours, theirs
}

func sameRows(t *testing.T, e *engine.Engine, ours, theirs string) {
	t.Helper()
	differing, err := e.Count(t.Context(), fmt.Sprintf("SELECT count(*) FILTER (a IS DISTINCT FROM b) FROM %s a POSITIONAL JOIN %s b", ours, theirs))
	if err != nil || differing > 0 {
		t.Fatalf("%d rows differ: %v", differing, err)
	}
}

func sameAnswer(t *testing.T, e *engine.Engine, ours, theirs, query string) {
	t.Helper()
	answer := func(file string) (lines []string) {
		var line string
		if err := e.Each(t.Context(), "SELECT r::VARCHAR FROM ("+fmt.Sprintf(query, file)+") r", []any{&line}, func() { lines = append(lines, line) }); err != nil {
			t.Fatal(err)
		}
		return lines
	}
	got, want := answer(ours), answer(theirs)
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("got %d lines, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Errorf("got\n%s\nwant\n%s", got[i], want[i])
		}
	}
}

// findsValues looks a value of each column up, which fails if a Bloom filter or a bound rules it out.
func findsValues(t *testing.T, e *engine.Engine, file string, schema *arrow.Schema) {
	t.Helper()
	for _, field := range schema.Fields() {
		if field.Type.ID() == arrow.LIST {
			continue
		}
		query := strings.NewReplacer("$c", duck.Ident(field.Name), "$file", file).Replace(`
			SET VARIABLE wanted = (SELECT last($c) FILTER ($c IS NOT NULL) FROM $file);
			SELECT count(*) + (getvariable('wanted') IS NULL)::INT FROM $file WHERE $c = getvariable('wanted')`)
		if found, err := e.Count(t.Context(), query); err != nil || found == 0 {
			t.Errorf("a value of %s was not found: %v", field, err)
		}
	}
}
