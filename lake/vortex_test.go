package lake

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// extremes holds, for each type that a mirror can have, values that an ordinary one would not stand in for.
var extremes = []struct{ kind, values string }{
	{"BOOLEAN", "true|false"},
	{"SMALLINT", "-32768|32767"},
	{"INTEGER", "-2147483648|2147483647"},
	{"BIGINT", "-9223372036854775808|9223372036854775807"},
	{"UINTEGER", "0|4294967295"},
	{"FLOAT", "nan|-nan|inf|-inf|0|-0.0|1e-45|3.4028235e38"},
	{"DOUBLE", "nan|-nan|inf|-inf|0|-0.0|5e-324|1.7976931348623157e308|1.5"},
	{"DECIMAL(1,1)", "0.9|-0.9"},
	{"DECIMAL(2,0)", "99|-99"},
	{"DECIMAL(3,1)", "99.9|-99.9|0"},
	{"DECIMAL(9,2)", "9999999.99|-9999999.99|0"},
	{"DECIMAL(18,0)", "999999999999999999|-999999999999999999|1"},
	{"DECIMAL(38,9)", "99999999999999999999999999999.999999999|-99999999999999999999999999999.999999999|0.000000001"},
	{"DECIMAL(38,38)", "0.99999999999999999999999999999999999999|0"},
	{"DATE", "infinity|-infinity|4714-11-24 (BC)|5874897-12-31|2030-01-31"},
	{"TIME", "00:00:00|23:59:59.999999|24:00:00"},
	{"TIMESTAMP", "infinity|-infinity|4714-11-24 (BC) 00:00:00|294247-01-10 04:00:54.775806|9999-12-31 23:59:59|1969-12-31 23:59:59.999999"},
	{"TIMESTAMPTZ", "infinity|-infinity|4714-11-24 (BC) 00:00:00+00|287395-12-31 23:59:59.999999+00|9999-12-31 23:59:59+00"},
	{"UUID", "00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff|80000000-0000-4000-8000-000000000001"},
	{"BLOB", `|\x00|` + strings.Repeat(`\xFF`, 300)},
	{"VARCHAR", "|a|{DATA_PATH}|" + strings.Repeat("語", 300) + "|" + strings.Repeat("\U0010FFFF", 100)},
	{"JSON", `null|{"a": [1, 2.50]}`},
}

// extremeRows returns a query with an id, and for each type a column of its extremes and NULL, and one of lists of those.
func extremeRows(rows int) (query string, columns []Column) {
	values := []string{"id"}
	columns = []Column{{"id", "BIGINT"}}
	for _, e := range extremes {
		all := fmt.Sprintf("string_split('%s', '|')::%s[]", e.values, e.kind)
		n := strings.Count(e.values, "|") + 2
		values = append(values, fmt.Sprintf(`(%s)[id %% %d + 1] AS "%s"`, all, n, e.kind),
			fmt.Sprintf(`CASE id %% 3 WHEN 0 THEN list_append(%s, NULL) WHEN 1 THEN [] END AS "%s[]"`, all, e.kind))
		columns = append(columns, Column{e.kind, e.kind}, Column{e.kind + "[]", e.kind + "[]"})
	}
	return fmt.Sprintf("SELECT %s FROM range(%d) r(id)", strings.Join(values, ", "), rows), columns
}

// wantSameText compares two relations as they are printed, which tells -0 from 0.
func wantSameText(t *testing.T, l *Lake, got, want string) {
	t.Helper()
	wantAnswer(t, l, fmt.Sprintf(`WITH got AS MATERIALIZED (SELECT COLUMNS(*)::VARCHAR FROM %s), want AS MATERIALIZED (SELECT COLUMNS(*)::VARCHAR FROM %s)
		SELECT count(*) FROM ((FROM got EXCEPT ALL FROM want) UNION ALL (FROM want EXCEPT ALL FROM got))`, got, want), "0")
}

func publish(t *testing.T, l *Lake, table Table, files ...VortexFile) (snapshot int64) {
	t.Helper()
	snapshot, err := l.Transact(t.Context(), "", func(tx *Tx) error { return tx.PublishVortex(t.Context(), table, files) })
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func vortexOf(t *testing.T, l *Lake, table Table, query string) VortexFile {
	t.Helper()
	file, err := l.writeVortexFrom(t.Context(), table, "("+query+")")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestVortexTables(t *testing.T) {
	t.Parallel()
	needFormats(t)
	l := openLake(t, Options{Location: filepath.Join(t.TempDir(), "it's"), Create: true})
	for name, test := range map[string]func(*testing.T, *Lake){
		"booleans": vortexKeepsBooleansBesideNulls,
		"values":   vortexKeepsEveryValue, "filters": vortexAnswersFilters, "life": vortexGrowsMergesAndIsAltered, "refusals": vortexRefuses,
	} {
		t.Run(name, func(t *testing.T) { test(t, l) })
	}
}

func vortexKeepsEveryValue(t *testing.T, l *Lake) {
	query, columns := extremeRows(2100)
	inLake(t, l, "CREATE TABLE memory.extremes AS "+query)
	table := Table{Name: Name{"main", `odd "lake.name"`}, Columns: columns, Folder: l.data + "main/odd/"}
	types := "SELECT list(column_name || column_type) FROM (DESCRIBE %s)"
	publish(t, l, table)
	wantAnswer(t, l, fmt.Sprintf(types, table.Name.SQL()), answer(t, l, fmt.Sprintf(types, "memory.extremes")))
	wantCount(t, l, "SELECT count(*) FROM "+table.Name.SQL(), 0)

	// A value that is alone in its file takes another way through the extension.
	files := []VortexFile{vortexOf(t, l, table, "FROM memory.extremes WHERE id >= 10")}
	for id := range 10 {
		files = append(files, vortexOf(t, l, table, fmt.Sprintf("FROM memory.extremes WHERE id = %d", id)))
	}
	publish(t, l, table, files...)
	wantAnswer(t, l, fmt.Sprintf(types, table.Name.SQL()), answer(t, l, fmt.Sprintf(types, "memory.extremes")))
	wantSameText(t, l, table.Name.SQL(), "memory.extremes")
}

func vortexKeepsBooleansBesideNulls(t *testing.T, l *Lake) {
	inLake(t, l, `CREATE TABLE memory.flags AS SELECT id, if(hash(id, 1) % 3 = 0, NULL, hash(id) % 2 = 0) AS flag,
		[flag, NULL, false][:(hash(id) % 4)::INTEGER] AS flags FROM range(20000) r(id)`)
	table := Table{Name: Name{"main", "flags"}, Columns: []Column{{"id", "BIGINT"}, {"flag", "BOOLEAN"}, {"flags", "BOOLEAN[]"}}, Folder: l.data + "main/flags/"}
	publish(t, l, table, vortexOf(t, l, table, "FROM memory.flags"))
	wantSameText(t, l, "lake.flags", "memory.flags")
}

func vortexAnswersFilters(t *testing.T, l *Lake) {
	inLake(t, l, `CREATE TABLE memory.filtered AS SELECT id, (['nan', '-nan', '-0.0', '0', '1.5', NULL]::DOUBLE[])[id % 6 + 1] AS x,
		['a', '', NULL, repeat('語', 300) || id, repeat('z', 300)][id % 5 + 1] AS s FROM range(100) r(id)`)
	table := Table{Name: Name{"main", "filtered"}, Columns: []Column{{"id", "BIGINT"}, {"x", "DOUBLE"}, {"s", "VARCHAR"}}, Folder: l.data + "main/filtered/"}
	publish(t, l, table, vortexOf(t, l, table, "FROM memory.filtered"))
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
		wantAnswer(t, l, fill(query, "lake.filtered"), answer(t, l, fill(query, "memory.filtered")))
	}
}

func vortexGrowsMergesAndIsAltered(t *testing.T, l *Lake) {
	table := numberedTable(t, l, "log")
	first, err := l.WriteVortex(t.Context(), table, firstRows(t, 5000))
	if info, _ := os.Stat(first.Path); err != nil || first.Rows != 5000 || info.Size() != first.Bytes {
		t.Fatalf("wrote %+v, %v", first, err)
	}
	if none, err := l.WriteVortex(t.Context(), table, firstRows(t, 0)); err != nil || none != (VortexFile{}) {
		t.Fatalf("without rows: %+v, %v", none, err)
	}
	wantCount(t, l, "SELECT count(*) FROM glob('"+strings.ReplaceAll(table.Folder, "'", "''")+"*')", 1)
	then := publish(t, l, table, first, VortexFile{})
	wantSameText(t, l, "lake.log", stageRows(t, l, 5000).table)

	files, staged := []VortexFile{first}, stageRows(t, l, 3)
	for range smallVortexFiles - 1 {
		if same, err := l.MergeVortex(t.Context(), table, files); err != nil || !slices.Equal(same, files) {
			t.Fatalf("%d files became %d, %v", len(files), len(same), err)
		}
		file, err := l.WriteVortexStaged(t.Context(), table, staged)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	unmerged := publish(t, l, table, files...)
	if files, err = l.MergeVortex(t.Context(), table, files); err != nil || len(files) > 2 {
		t.Fatalf("merged into %+v, %v", files, err)
	}
	publish(t, l, table, files...)
	wantSameText(t, l, "lake.log", fmt.Sprintf("lake.log AT (VERSION => %d)", unmerged))
	wantCount(t, l, "SELECT count(*) FROM lake.log", 5045)

	added := NewColumn{Column{"day", "DATE"}, new("infinity")}
	before := table.Columns
	table.Columns = []Column{{"renamed", "VARCHAR"}, added.Column}
	alteration := Alteration{Drop: []string{"id"}, Rename: map[string]string{before[1].Name: "renamed"}, Add: []NewColumn{added}}
	altered, err := l.AlterVortex(t.Context(), before, table, files, alteration)
	if err != nil {
		t.Fatal(err)
	}
	publish(t, l, table, altered)
	wantSameText(t, l, "(SELECT renamed, day FROM lake.log)", fmt.Sprintf("(SELECT #2 AS a, 'infinity' AS b FROM lake.log AT (VERSION => %d))", unmerged))

	gone := vortexOf(t, l, table, "SELECT 'a', NULL")
	publish(t, l, table, altered, gone)
	l.DiscardVortex([]VortexFile{gone})
	for _, query := range []string{"SELECT count(*) FROM lake.log", "SELECT length(renamed) FROM lake.log LIMIT 1"} {
		if _, err := l.Count(t.Context(), query); err == nil || !strings.Contains(err.Error(), "is missing") {
			t.Errorf("%s, without one of its files: %v", query, err)
		}
	}
	if err := l.transact(t.Context(), func(tx *Tx) error { return tx.DropView(t.Context(), table.Name) }); err != nil {
		t.Fatal(err)
	}
	wantCount(t, l, "SELECT count(*) FROM duckdb_views() WHERE view_name = 'log'", 0)
	wantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.log AT (VERSION => %d)", then), 5000)
}

func vortexRefuses(t *testing.T, l *Lake) {
	wantFault(t, l.CheckVortex(Table{Columns: []Column{{"span", "INTERVAL"}}}), fault.Usage, "format_unsupported")
	wantFault(t, l.CheckVortex(Table{Folder: l.data + "my lake/"}), fault.Usage, "format_unsupported")
	inLake(t, l, "CREATE TABLE lake.theirs AS SELECT 1 AS id")
	err := l.transact(t.Context(), func(tx *Tx) error { return tx.PublishVortex(t.Context(), numberedTable(t, l, "theirs"), nil) })
	if err == nil {
		t.Error("a view replaced a table")
	}
}

func TestVortexInAStoreNeedsTheEnvironmentToNameIt(t *testing.T) {
	needFormats(t)
	s3 := testenv.S3(t)
	l := openLake(t, Options{Location: t.TempDir(), Data: s3.Folder(), S3: S3{Endpoint: s3.Endpoint()}, Create: true})
	table := numberedTable(t, l, "log")
	_, err := l.WriteVortex(t.Context(), table, firstRows(t, 10))
	if hint := fault.Classify(t.Context(), err).Hint; hint != "set AWS_ENDPOINT_URL="+s3.Endpoint()+" AWS_ALLOW_HTTP=true" {
		t.Fatalf("%v, with the hint %q", err, hint)
	}
	t.Setenv("AWS_ENDPOINT_URL", s3.Endpoint())
	t.Setenv("AWS_ALLOW_HTTP", "true")
	file, err := l.WriteVortex(t.Context(), table, firstRows(t, 10))
	if err != nil || !strings.HasPrefix(file.Path, table.Folder) {
		t.Fatalf("wrote %+v, %v", file, err)
	}
	publish(t, l, table, file)
	wantSameText(t, l, "lake.log", stageRows(t, l, 10).table)
}
