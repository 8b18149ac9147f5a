package export

import (
	"context"
	"errors"
	"fmt"
	"os"
	osexec "os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func exported(t *testing.T, options lake.Options, opts Options) Result {
	t.Helper()
	result, err := Write(t.Context(), options, opts)
	if err != nil {
		t.Fatalf("export as %s: %v", opts.Format, err)
	}
	return result
}

func TestAnExportKeepsEveryValue(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	options := laketest.NewLake(t)
	l := laketest.Open(t, options)
	out := t.TempDir()
	query, columns := laketest.ExtremeRows(30)
	laketest.Exec(t, l, "CREATE TABLE lake.a_extremes AS "+query, "CREATE TABLE lake.b_empty AS FROM lake.a_extremes LIMIT 0",
		`CREATE TABLE lake.c_dates AS SELECT d, [d] AS ds, t AS ts, [t::TIMESTAMPTZ] AS tzs, TIME '23:59:59.999999' AS clock, [d > '2000-01-01'] AS flags
			FROM (VALUES (DATE '4714-11-24 (BC)', TIMESTAMP '4714-11-24 (BC)'), ('9999-12-30', '9999-12-30')) v(d, t)`,
		"CREATE TABLE lake.d_far AS SELECT DATE '5874897-12-31' AS d, TIMESTAMP '294247-01-10 04:00:54.775806' AS ts",
		`CREATE SCHEMA lake."main/../é"`, `CREATE TABLE lake."main/../é".".." AS SELECT 1 AS "$ a.""b", INTERVAL 1 DAY AS t, {'a': 1} AS s`,
		"CREATE SCHEMA lake._lakeferry", "CREATE TABLE lake._lakeferry.state AS SELECT 1 AS n", "CREATE VIEW lake.theirs AS SELECT 1 AS n")
	vortex := lake.Table{Name: lake.Name{Schema: "main", Table: "e_vortex"}, Columns: columns, Folder: l.DataPath() + "main/e_vortex/"}
	laketest.Publish(t, l, vortex, laketest.VortexFile(t, l, vortex, query))
	laketest.Publish(t, l, lake.Table{Name: lake.Name{Schema: "main", Table: "f_no_files"}, Columns: columns[:1]})

	const unfit = "DATE DATE[] TIME TIME[] TIMESTAMP TIMESTAMP[] TIMESTAMPTZ TIMESTAMPTZ[]"
	const unfitInVortex = "BOOLEAN BOOLEAN[] " + unfit + " UUID UUID[] JSON JSON[]"
	wantText := map[Format][]string{
		Parquet: {unfit, "", "", "", unfit, "", "t"},
		Iceberg: {unfit + " JSON JSON[]", "JSON JSON[]", "", "", unfit + " JSON JSON[]", "", "t s"},
		Vortex:  {unfitInVortex, "UUID UUID[] JSON JSON[]", "", "d ts", unfitInVortex, "", "t s"},
	}
	withoutState := func(names []lake.Name) ([]lake.Name, error) {
		return slices.DeleteFunc(names, func(name lake.Name) bool { return name.Schema == "_lakeferry" }), nil
	}
	results := map[Format]Result{}
	for format := range wantText {
		results[format] = exported(t, options, Options{Destination: filepath.Join(out, "to", string(format)), Format: format, Choose: withoutState})
	}
	reread(t, out, results[Parquet], results[Iceberg])
	for format, result := range results {
		var text []string
		for i, table := range result.Tables {
			text = append(text, strings.Join(table.TextColumns, " "))
			got := fmt.Sprintf("read_parquet('%s/%s/%d.parquet')", out, format, i)
			if format == Vortex {
				got = "read_vortex('" + result.Destination + table.Path + "*')"
			}
			want := lake.Name{Schema: table.Schema, Table: table.Table}.SQL()
			names := `SELECT list(replace(column_name, '\', '')) FROM (DESCRIBE FROM %s)` // read_vortex escapes quotes
			laketest.WantAnswer(t, l, fmt.Sprintf(names, got), laketest.Answer(t, l, fmt.Sprintf(names, want)))
			// The insert casts back to the lake's types.
			laketest.Exec(t, l, "CREATE OR REPLACE TABLE memory.back AS FROM "+want+" LIMIT 0", "INSERT INTO memory.back FROM "+got)
			laketest.WantCount(t, l, "SELECT count(*) FROM memory.back", table.Rows)
			laketest.WantCount(t, l, "SELECT count(*) FROM ((FROM memory.back EXCEPT ALL FROM "+want+") UNION ALL (FROM "+want+" EXCEPT ALL FROM memory.back))", 0)
		}
		if !slices.Equal(text, wantText[format]) || len(result.Warnings) != len(strings.Fields(strings.Join(text, " "))) {
			t.Errorf("%s: the text columns are %q, with %d warnings", format, text, len(result.Warnings))
		}
		if path := result.Tables[len(result.Tables)-1].Path; path != "main~2F~2E~2E~2F~C3~A9/~2E~2E/" {
			t.Errorf("%s: an odd name became %q", format, path)
		}
	}
}

func TestAnExportIsOneSnapshotAndWholeOrGone(t *testing.T) {
	t.Parallel()
	options := laketest.NewLake(t)
	l := laketest.Open(t, options)
	out := t.TempDir()
	laketest.Exec(t, l, "CREATE TABLE lake.a AS FROM range(3)", "CREATE TABLE lake.b AS FROM range(3)")
	entries := func(folder string) string {
		found, _ := filepath.Glob(filepath.Join(out, folder, "[^.]*")) // the pattern is valid
		for i := range found {
			found[i], _, _ = strings.Cut(filepath.Base(found[i]), ".")
		}
		return strings.Join(found, " ")
	}
	changeMeanwhile := func(tables []lake.Name) ([]lake.Name, error) {
		laketest.Exec(t, l, "INSERT INTO lake.b VALUES (3)", "ALTER TABLE lake.b RENAME TO c")
		return tables, nil
	}
	result := exported(t, options, Options{Destination: out + "/whole", Format: Parquet, Choose: changeMeanwhile, Done: func(table Table) {
		if table.Table != "a" {
			return
		}
		if seen := entries("whole"); seen != "INCOMPLETE" {
			t.Errorf("a kill would leave %q", seen)
		}
		_, err := Write(t.Context(), options, Options{Destination: out + "/whole", Format: Parquet})
		laketest.WantFault(t, err, fault.Usage, "destination_not_empty")
	}})
	if b := result.Tables[1]; result.Snapshot != 2 || b.Table != "b" || b.Rows != 3 || b.Files != 1 || entries("whole") != "export main" {
		t.Errorf("exported %+v, as %q", result, entries("whole"))
	}

	ctx, cancel := context.WithCancel(t.Context())
	_, err := Write(ctx, options, Options{Destination: out + "/cut", Format: Parquet, Done: func(Table) { cancel() }})
	if left, _ := os.ReadDir(out + "/cut"); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("cancelled: %v, leaving %v", err, left)
	}

	if err := os.Symlink(l.DataPath(), out+"/link"); err != nil {
		t.Fatal(err)
	}
	_, err = Write(t.Context(), options, Options{Destination: out + "/link/new/export", Format: Parquet})
	laketest.WantFault(t, err, fault.Usage, "destination_invalid")
}

func TestSmallTablesAreWrittenTogetherAndReportedInOrder(t *testing.T) {
	t.Parallel()
	options := laketest.NewLake(t)
	l := laketest.Open(t, options)
	laketest.Exec(t, l, "CREATE TABLE lake.a AS FROM range(1)", "CREATE TABLE lake.b AS FROM range(2)",
		"CREATE TABLE lake.c AS SELECT hash(range) FROM range(150000)", "CREATE TABLE lake.d AS FROM range(0)")
	out := t.TempDir()
	var got []string
	exported(t, options, Options{Destination: out, Format: Parquet, Done: func(table Table) {
		written, _ := filepath.Glob(out + "/*/main/*")
		got = append(got, fmt.Sprintf("%s has %d rows, after %d", table.Table, table.Rows, len(written)))
	}})
	want := []string{"a has 1 rows, after 2", "b has 2 rows, after 2", "c has 150000 rows, after 3", "d has 0 rows, after 4"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAnExportToAStore(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	s3 := testenv.S3(t)
	options := laketest.NewLake(t)
	options.Data = s3.Folder()
	options.S3.Endpoint = s3.Endpoint()
	l := laketest.Open(t, options)
	laketest.Exec(t, l, "CREATE TABLE lake.a AS FROM range(5) r(n)", "CREATE TABLE lake.b AS FROM range(1) r(n)")
	root := s3.Folder()
	files := func(folder string) string {
		return "SELECT coalesce(string_agg(parse_filename(file), ' ' ORDER BY file), '') FROM glob('" + root + folder + "')"
	}
	for _, format := range []Format{Parquet, Iceberg, Vortex} {
		result := exported(t, options, Options{Destination: root + string(format), Format: format, Done: func(Table) {
			laketest.WantAnswer(t, l, files(string(format)+"/**/*.json"), "")
		}})
		if a := result.Tables[0]; a.Rows != 5 || a.Files != 1 || a.Bytes == 0 {
			t.Errorf("%s: %+v", format, a)
		}
		laketest.WantAnswer(t, l, files(string(format)+"/*"), "export.json")
	}
	if err := l.Engine().Load(t.Context(), extension.Iceberg()...); err != nil {
		t.Fatal(err)
	}
	laketest.WantCount(t, l, "SELECT sum(n)::BIGINT FROM iceberg_scan("+duck.Literal(root+"iceberg/main/a")+")", 10)
	laketest.WantCount(t, l, "SELECT sum(n)::BIGINT FROM "+duck.Literal(root+"parquet/main/a/*.parquet"), 10)
	laketest.WantAnswer(t, l, files("vortex/main/a/*"), "data_0.vortex")

	for destination, code := range map[string]string{root: "destination_not_empty", strings.Replace(l.DataPath(), "s3:", "s3a:", 1) + "x": "destination_invalid"} {
		_, err := Write(t.Context(), options, Options{Destination: destination, Format: Parquet})
		laketest.WantFault(t, err, fault.Usage, fault.Code(code))
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Write(ctx, options, Options{Destination: root + "cut", Format: Parquet, Done: func(Table) { cancel() }}); err == nil {
		t.Error("a cancelled export succeeded")
	}
	laketest.WantAnswer(t, l, files("cut/**"), "")
}

func TestWideRowsAreExportedForIcebergInLittleMemory(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	options := laketest.NewLake(t)
	l := laketest.Open(t, options)
	laketest.Exec(t, l, "CREATE TABLE lake.docs (id INT, body VARCHAR, tags UUID[])")
	for first := 0; first < 2400; first += 200 {
		laketest.Exec(t, l, fmt.Sprintf("INSERT INTO lake.docs SELECT i, repeat(md5(i::VARCHAR), 1000), [uuid()] FROM range(%d, %d) r(i)", first, first+200))
	}
	options.Memory = 64 << 20
	out := t.TempDir()
	result := exported(t, options, Options{Destination: filepath.Join(out, "to"), Format: Iceberg})
	if table := result.Tables[0]; table.Rows != 2400 {
		t.Errorf("the export has %+v", table)
	}
	reread(t, out, result)
	const sum = "SELECT sum(hash(id, body, tags::UUID[]) % 1000)::BIGINT FROM "
	want, err := l.Count(t.Context(), sum+"lake.docs")
	laketest.Must(t, errors.Join(err, l.Engine().Load(t.Context(), extension.Iceberg()...)))
	laketest.WantCount(t, l, sum+"iceberg_scan("+duck.Literal(result.Destination+"main/docs")+")", want)
}

// reread has pyiceberg and pyarrow read the exports, and write what they find to out.
func reread(t *testing.T, out string, results ...Result) {
	t.Helper()
	args := []string{"testdata/reread.py", out}
	for _, result := range results {
		args = append(args, result.Destination)
	}
	if output, err := osexec.CommandContext(t.Context(), engines.Python(), args...).CombinedOutput(); err != nil {
		t.Fatalf("pyiceberg (from `make peers`, or LAKEFERRY_READERS): %v\n%s", err, output)
	}
}
