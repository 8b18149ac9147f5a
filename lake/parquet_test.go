package lake

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// TestOwnWriterAgreesWithDuckDB has both writers write the same random records. LAKEFERRY_PARQUET_SEEDS runs more.
func TestOwnWriterAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	l := freshLake(t)
	// DuckDB's writer keeps the order of rows only on one thread.
	if err := l.Exec(t.Context(), "SET threads = 1"); err != nil {
		t.Fatal(err)
	}
	sizes := []int{1, 9, 130, 1025, 2049, 6000}
	seeds, _ := strconv.Atoi(os.Getenv("LAKEFERRY_PARQUET_SEEDS"))
	for seed := range max(seeds, len(sizes)) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			records := randomRecords(t, r, everyArrowType(), sizes[seed%len(sizes)], seed%2 == 1)
			ours, theirs := writeBothWays(t, l, records, 1<<40)
			sameRows(t, l, ours, theirs)
			sameAnswer(t, l, ours, theirs, `SELECT * EXCLUDE (file_name) FROM parquet_schema(%s) OFFSET 1`)
			// The format wants bounds to cover both zeros, which DuckDB's do not. Those of blobs are removed later.
			sameAnswer(t, l, ours, theirs, `
				SELECT path_in_schema, num_values, stats_null_count,
					[if(bound = '-0.0', '0.0', bound) FOR bound IN [stats_min_value, stats_max_value] IF NOT blob]
				FROM (SELECT *, column_id IN (32, 33) AS blob FROM parquet_metadata(%s)) ORDER BY column_id`)
			if seed%len(sizes) >= 4 {
				findsValues(t, l, ours, records[0].Schema())
			}
		})
	}
}

func TestOwnWriterCutsRowGroups(t *testing.T) {
	t.Parallel()
	l := freshLake(t)
	if err := l.Exec(t.Context(), "SET threads = 1"); err != nil {
		t.Fatal(err)
	}
	all := everyArrowType().Fields()
	schema := arrow.NewSchema([]arrow.Field{all[14], all[34], all[35]}, nil)
	records := randomRecords(t, rand.New(rand.NewPCG(1, 1)), schema, 50_000, false)
	for groupBytes, want := range map[int64]int64{1: int64(len(records)), 1 << 40: 1} {
		ours, theirs := writeBothWays(t, l, records, groupBytes)
		sameRows(t, l, ours, theirs)
		if groups, err := l.Count(t.Context(), "SELECT num_row_groups FROM parquet_file_metadata("+ours+")"); groups != want {
			t.Errorf("a limit of %d bytes gave %d row groups, want %d: %v", groupBytes, groups, want, err)
		}
	}
}

func TestWriteFileLeavesNothingAfterAnError(t *testing.T) {
	t.Parallel()
	l, table := freshLake(t), Table{Folder: t.TempDir() + "/"}
	records := randomRecords(t, rand.New(rand.NewPCG(1, 1)), everyArrowType(), 10, false)
	broken := errors.New("broken")
	reader := array.ReaderFromIter(records[0].Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		records[0].Retain()
		_ = yield(records[0], nil) && yield(nil, broken)
	})
	if _, err := l.WriteFiles(t.Context(), table, reader); !errors.Is(err, broken) {
		t.Errorf("got %v, want the reader's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.WriteFiles(ctx, table, readerOf(t, records)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if left, err := os.ReadDir(table.Folder); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

// randomRecords cuts some rows into up to three records.
func randomRecords(t *testing.T, r *rand.Rand, schema *arrow.Schema, rows int, longTexts bool) (records []arrow.RecordBatch) {
	columns := make([]arrow.Array, schema.NumFields())
	for i, field := range schema.Fields() {
		columns[i] = randomColumn(r, field, rows, longTexts)
		defer columns[i].Release()
	}
	whole := array.NewRecordBatch(schema, columns, int64(rows))
	defer whole.Release()
	for from, step := 0, rows/3+1; from < rows; from += step {
		records = append(records, whole.NewSlice(int64(from), int64(min(from+step, rows))))
		t.Cleanup(records[len(records)-1].Release)
	}
	return records
}

func readerOf(t *testing.T, records []arrow.RecordBatch) array.RecordReader {
	t.Helper()
	reader, err := array.NewRecordReader(records[0].Schema(), records)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Release)
	return reader
}

// writeBothWays returns the files' paths as SQL literals.
func writeBothWays(t *testing.T, l *Lake, records []arrow.RecordBatch, groupBytes int64) (ours, theirs string) {
	t.Helper()
	dir := t.TempDir()
	file, err := os.Create(dir + "/ours.parquet")
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs = duck.Literal(file.Name()), duck.Literal(dir+"/theirs.parquet")
	rows, ownErr := parquet.Write(t.Context(), file, readerOf(t, records), groupBytes)
	want, err := l.ScanOnce(t.Context(), readerOf(t, records), func(view string) string { return "COPY (FROM " + view + ") TO " + theirs })
	if err := errors.Join(ownErr, err, file.Close()); err != nil || rows != want {
		t.Fatalf("wrote %d rows of %d: %v", rows, want, err)
	}
	return ours, theirs
}

func sameRows(t *testing.T, l *Lake, ours, theirs string) {
	t.Helper()
	differing, err := l.Count(t.Context(), fmt.Sprintf("SELECT count(*) FILTER (a IS DISTINCT FROM b) FROM %s a POSITIONAL JOIN %s b", ours, theirs))
	if err != nil || differing > 0 {
		t.Fatalf("%d rows differ: %v", differing, err)
	}
}

func sameAnswer(t *testing.T, l *Lake, ours, theirs, query string) {
	t.Helper()
	answer := func(file string) (lines []string) {
		var line string
		if err := l.Each(t.Context(), "SELECT r::VARCHAR FROM ("+fmt.Sprintf(query, file)+") r", []any{&line}, func() { lines = append(lines, line) }); err != nil {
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
func findsValues(t *testing.T, l *Lake, file string, schema *arrow.Schema) {
	t.Helper()
	for _, field := range schema.Fields() {
		if field.Type.ID() == arrow.LIST {
			continue
		}
		query := strings.NewReplacer("$c", duck.Ident(field.Name), "$file", file).Replace(`
			SET VARIABLE wanted = (SELECT last($c) FILTER ($c IS NOT NULL) FROM $file);
			SELECT count(*) + (getvariable('wanted') IS NULL)::INT FROM $file WHERE $c = getvariable('wanted')`)
		if found, err := l.Count(t.Context(), query); err != nil || found == 0 {
			t.Errorf("a value of %s was not found: %v", field, err)
		}
	}
}
