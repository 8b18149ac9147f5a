package vortex_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory/mallocator"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// firstRows yields (1, 'row 1'), (2, 'row 2') and so on.
func firstRows(t *testing.T, n int) array.RecordReader {
	fields := []arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "note", Type: arrow.BinaryTypes.String}}
	builder := array.NewRecordBuilder(mallocator.NewMallocator(), arrow.NewSchema(fields, nil))
	defer builder.Release()
	for id := range n {
		builder.Field(0).(*array.Int64Builder).Append(int64(id + 1))
		builder.Field(1).(*array.StringBuilder).Append(fmt.Sprint("row ", id+1))
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	reader, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Release)
	return reader
}

func stageRows(t *testing.T, l *lake.Lake, n int) *lake.Staged {
	t.Helper()
	staged, err := l.Stage(t.Context(), firstRows(t, n))
	if err != nil {
		t.Fatal(err)
	}
	return staged
}

func TestFilesKeepTheirStoredForm(t *testing.T) {
	for stored, files := range map[string]vortex.Files{
		`null`: nil, `[]`: {}, `[{"path":"a.vortex","rows":1,"bytes":2}]`: {{Path: "a.vortex", Rows: 1, Bytes: 2}},
	} {
		if got, err := json.Marshal(files); err != nil || string(got) != stored {
			t.Errorf("got %s and %v, want %s", got, err, stored)
		}
		var read vortex.Files
		if err := json.Unmarshal([]byte(stored), &read); err != nil || !slices.Equal(read, files) {
			t.Errorf("%s was read as %v, %v", stored, read, err)
		}
	}
}

// wantSameText compares two relations as they are printed, which tells -0 from 0.
func wantSameText(t *testing.T, l *lake.Lake, got, want string) {
	t.Helper()
	laketest.WantAnswer(t, l, fmt.Sprintf(`WITH got AS MATERIALIZED (SELECT COLUMNS(*)::VARCHAR FROM %s), want AS MATERIALIZED (SELECT COLUMNS(*)::VARCHAR FROM %s)
		SELECT count(*) FROM ((FROM got EXCEPT ALL FROM want) UNION ALL (FROM want EXCEPT ALL FROM got))`, got, want), "0")
}

func TestVortexTables(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	l := laketest.Open(t, lake.Options{Location: filepath.Join(t.TempDir(), "it's"), Create: true})
	for name, test := range map[string]func(*testing.T, *lake.Lake){
		"booleans": vortexKeepsBooleansBesideNulls,
		"values":   vortexKeepsEveryValue, "filters": vortexAnswersFilters, "life": vortexGrowsMergesAndIsAltered, "refusals": vortexRefuses,
	} {
		t.Run(name, func(t *testing.T) { test(t, l) })
	}
}

func vortexKeepsEveryValue(t *testing.T, l *lake.Lake) {
	query, columns := laketest.ExtremeRows(2100)
	laketest.Exec(t, l, "CREATE TABLE memory.extremes AS "+query)
	table := lake.Table{Name: lake.Name{Schema: "main", Table: `odd "lake.name"`}, Columns: columns, Folder: l.DataPath() + "main/odd/"}
	types := "SELECT list(column_name || column_type) FROM (DESCRIBE %s)"
	laketest.Publish(t, l, table)
	laketest.WantAnswer(t, l, fmt.Sprintf(types, table.Name.SQL()), laketest.Answer(t, l, fmt.Sprintf(types, "memory.extremes")))
	laketest.WantCount(t, l, "SELECT count(*) FROM "+table.Name.SQL(), 0)

	// A value that is alone in its file takes another way through the extension.
	files := []lake.File{laketest.VortexFile(t, l, table, "FROM memory.extremes WHERE id >= 10")}
	for id := range 10 {
		files = append(files, laketest.VortexFile(t, l, table, fmt.Sprintf("FROM memory.extremes WHERE id = %d", id)))
	}
	laketest.Publish(t, l, table, files...)
	laketest.WantAnswer(t, l, fmt.Sprintf(types, table.Name.SQL()), laketest.Answer(t, l, fmt.Sprintf(types, "memory.extremes")))
	wantSameText(t, l, table.Name.SQL(), "memory.extremes")
}

func vortexKeepsBooleansBesideNulls(t *testing.T, l *lake.Lake) {
	laketest.Exec(t, l, `CREATE TABLE memory.flags AS SELECT id, if(hash(id, 1) % 3 = 0, NULL, hash(id) % 2 = 0) AS flag,
		[flag, NULL, false][:(hash(id) % 4)::INTEGER] AS flags FROM range(20000) r(id)`)
	table := lake.Table{Name: lake.Name{Schema: "main", Table: "flags"}, Columns: []lake.Column{{Name: "id", Type: "BIGINT"}, {Name: "flag", Type: "BOOLEAN"}, {Name: "flags", Type: "BOOLEAN[]"}}, Folder: l.DataPath() + "main/flags/"}
	laketest.Publish(t, l, table, laketest.VortexFile(t, l, table, "FROM memory.flags"))
	wantSameText(t, l, "lake.flags", "memory.flags")
}

func vortexAnswersFilters(t *testing.T, l *lake.Lake) {
	laketest.Exec(t, l, `CREATE TABLE memory.filtered AS SELECT id, (['nan', '-nan', '-0.0', '0', '1.5', NULL]::DOUBLE[])[id % 6 + 1] AS x,
		['a', '', NULL, repeat('語', 300) || id, repeat('z', 300)][id % 5 + 1] AS s FROM range(100) r(id)`)
	table := lake.Table{Name: lake.Name{Schema: "main", Table: "filtered"}, Columns: []lake.Column{{Name: "id", Type: "BIGINT"}, {Name: "x", Type: "DOUBLE"}, {Name: "s", Type: "VARCHAR"}}, Folder: l.DataPath() + "main/filtered/"}
	laketest.Publish(t, l, table, laketest.VortexFile(t, l, table, "FROM memory.filtered"))
	queries := []string{
		"SELECT count(*) FROM $", "SELECT max(x) FROM $", "SELECT max(s) FROM $", "SELECT x::VARCHAR LIKE '%nan' FROM $ ORDER BY x DESC LIMIT 1",
		"SELECT count(*) FROM $ JOIN (SELECT 'nan'::DOUBLE AS x UNION SELECT 0) USING (x)",
		"SELECT [(SELECT sum(id) FROM $ WHERE s LIKE 'a%'), (SELECT sum(id) FROM $ WHERE s LIKE '%z'), (SELECT count(*) FROM $), (SELECT count(x) FROM $)]",
	}
	for _, filter := range []string{
		"x = 'nan'", "x > 2", "x = 0", "x < 0", "x IN (0, 'nan')", "x IS NULL", "s NOT IN ('a', 'b')", "id NOT IN (1, NULL)",
		"s IS DISTINCT FROM 'a'", "s = repeat('語', 300) || 3", "s >= repeat('z', 300)",
	} {
		queries = append(queries, "SELECT coalesce(sum(id), -1) FROM $ WHERE "+filter)
	}
	for _, query := range queries {
		laketest.WantAnswer(t, l, duck.Fill(query, "lake.filtered"), laketest.Answer(t, l, duck.Fill(query, "memory.filtered")))
	}
}

func vortexGrowsMergesAndIsAltered(t *testing.T, l *lake.Lake) {
	table := laketest.NumberedTable(t, l, "log")
	written, err := vortex.Write(t.Context(), l, table, firstRows(t, 5000))
	laketest.Must(t, err)
	first := written[0]
	if info, _ := os.Stat(first.Path); len(written) != 1 || first.Rows != 5000 || info.Size() != first.Bytes {
		t.Fatalf("wrote %+v", written)
	}
	if none, err := vortex.Write(t.Context(), l, table, firstRows(t, 0)); err != nil || len(none) > 0 {
		t.Fatalf("without rows: %+v, %v", none, err)
	}
	laketest.WantCount(t, l, "SELECT count(*) FROM glob('"+strings.ReplaceAll(table.Folder, "'", "''")+"*')", 1)
	then := laketest.Publish(t, l, table, first, lake.File{})
	wantSameText(t, l, "lake.log", stageRows(t, l, 5000).SQL())

	files, staged := []lake.File{first}, stageRows(t, l, 3)
	for range vortex.SmallFiles - 1 {
		if same, err := vortex.Merge(t.Context(), l, table, files); err != nil || !slices.Equal(same, files) {
			t.Fatalf("%d files became %d, %v", len(files), len(same), err)
		}
		written, err := vortex.WriteQuery(t.Context(), l, table, "FROM "+staged.SQL())
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, written...)
	}
	unmerged := laketest.Publish(t, l, table, files...)
	if files, err = vortex.Merge(t.Context(), l, table, files); err != nil || len(files) > 2 {
		t.Fatalf("merged into %+v, %v", files, err)
	}
	laketest.Publish(t, l, table, files...)
	wantSameText(t, l, "lake.log", fmt.Sprintf("lake.log AT (VERSION => %d)", unmerged))
	laketest.WantCount(t, l, "SELECT count(*) FROM lake.log", 5045)

	added := lake.NewColumn{Column: lake.Column{Name: "day", Type: "DATE"}, Fill: new("infinity")}
	before := table.Columns
	table.Columns = []lake.Column{{Name: "renamed", Type: "VARCHAR"}, added.Column}
	alteration := lake.Alteration{Drop: []string{"id"}, Rename: map[string]string{before[1].Name: "renamed"}, Add: []lake.NewColumn{added}}
	altered, err := vortex.Alter(t.Context(), l, before, table, files, vortex.Alteration{Alteration: alteration})
	if err != nil {
		t.Fatal(err)
	}
	laketest.Publish(t, l, table, altered...)
	wantSameText(t, l, "(SELECT renamed, day FROM lake.log)", fmt.Sprintf("(SELECT #2 AS a, 'infinity' AS b FROM lake.log AT (VERSION => %d))", unmerged))

	gone := laketest.VortexFile(t, l, table, "SELECT 'a', NULL")
	laketest.Publish(t, l, table, append(altered, gone)...)
	l.Discard([]lake.File{gone})
	for _, query := range []string{"SELECT count(*) FROM lake.log", "SELECT length(renamed) FROM lake.log LIMIT 1"} {
		if _, err := l.Count(t.Context(), query); err == nil || !strings.Contains(err.Error(), "is missing") {
			t.Errorf("%s, without one of its files: %v", query, err)
		}
	}
	laketest.Transact(t, l, func(tx *lake.Tx) error { return tx.DropView(t.Context(), table.Name) })
	laketest.WantCount(t, l, "SELECT count(*) FROM duckdb_views() WHERE view_name = 'log'", 0)
	laketest.WantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.log AT (VERSION => %d)", then), 5000)
}

func vortexRefuses(t *testing.T, l *lake.Lake) {
	laketest.WantFault(t, vortex.Check(l, lake.Table{Columns: []lake.Column{{Name: "span", Type: "INTERVAL"}}}), fault.Usage, "format_unsupported")
	laketest.WantFault(t, vortex.Check(l, lake.Table{Folder: l.DataPath() + "my lake/"}), fault.Usage, "format_unsupported")
	laketest.Exec(t, l, "CREATE TABLE lake.theirs AS SELECT 1 AS id")
	_, err := l.Transact(t.Context(), "", func(tx *lake.Tx) error {
		return vortex.Publish(t.Context(), tx, laketest.NumberedTable(t, l, "theirs"), nil)
	})
	if err == nil {
		t.Error("a view replaced a table")
	}
}

func TestVortexInAStoreNeedsTheEnvironmentToNameIt(t *testing.T) {
	laketest.NeedFormats(t)
	s3 := testenv.S3(t)
	l := laketest.Open(t, lake.Options{Location: t.TempDir(), Data: s3.Folder(), S3: lake.S3{Endpoint: s3.Endpoint()}, Create: true})
	table := laketest.NumberedTable(t, l, "log")
	_, err := vortex.Write(t.Context(), l, table, firstRows(t, 10))
	if hint := fault.Classify(t.Context(), err).Hint; hint != "set AWS_ENDPOINT_URL="+s3.Endpoint()+" AWS_ALLOW_HTTP=true" {
		t.Fatalf("%v, with the hint %q", err, hint)
	}
	t.Setenv("AWS_ENDPOINT_URL", s3.Endpoint())
	t.Setenv("AWS_ALLOW_HTTP", "true")
	files, err := vortex.Write(t.Context(), l, table, firstRows(t, 10))
	if err != nil || !strings.HasPrefix(files[0].Path, table.Folder) {
		t.Fatalf("wrote %+v, %v", files, err)
	}
	laketest.Publish(t, l, table, files...)
	wantSameText(t, l, "lake.log", stageRows(t, l, 10).SQL())
}
