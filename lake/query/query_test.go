package query

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// printed reads a result as words.
func printed(rows *Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var words []string
	for rows.Next() {
		for _, value := range rows.Values() {
			words = append(words, map[bool]string{true: value.String, false: "NULL"}[value.Valid])
		}
	}
	return strings.Join(words, " "), rows.Err()
}

func TestQueryStreams(t *testing.T) {
	l := laketest.Fresh(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// No memory would hold this result.
	rows, err := Run(ctx, l, "SELECT nullif(range % 3, 0), repeat('x', range % 20) FROM range(1e15::BIGINT)")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	for i := range 5000 {
		if !rows.Next() || rows.Values()[0].Valid != (i%3 > 0) || rows.Values()[1].String != strings.Repeat("x", i%20) {
			t.Fatalf("row %d is %v: %v", i, rows.Values(), rows.Err())
		}
	}
	for cancel(); rows.Next(); {
	}
	if !errors.Is(rows.Err(), context.Canceled) {
		t.Errorf("after cancelling: %v", rows.Err())
	}
}

func TestQueryChangesNothing(t *testing.T) {
	location := filepath.Join(t.TempDir(), "lake")
	writer := laketest.Open(t, lake.Options{Location: location, Create: true})
	laketest.Exec(t, writer, "CREATE TABLE lake.t AS FROM range(9)", "INSERT INTO lake.t VALUES (9)", "INSERT INTO lake.t VALUES (10)",
		"DELETE FROM lake.t WHERE range = 1", "DELETE FROM lake.t WHERE range = 2",
		"CREATE VIEW lake.tidy AS FROM ducklake_cleanup_old_files('lake', cleanup_all => true)")
	folder := writer.DataPath() + "main/t/"
	if err := os.WriteFile(folder+"pending.parquet", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	state := "SELECT (SELECT list(file ORDER BY file) FROM glob('" + location + "/data/**')), (SELECT count(*) FROM lake.snapshots()), (SELECT count(*) FROM lake.options())"
	before := laketest.Answer(t, writer, "SELECT s FROM ("+state+") s")
	reader := laketest.Open(t, lake.Options{Location: location, ReadOnly: true})
	for _, query := range []string{
		"DELETE FROM t", "SELECT 1; DELETE FROM t", "CHECKPOINT", "COPY t TO '" + folder + "copy.csv'", "FROM tidy",
		"FROM ducklake_delete_orphaned_files('lake', cleanup_all => true)",
		"SELECT (SELECT count(*) FROM system.main.ducklake_cleanup_old_files('lake', cleanup_all => true))",
		"FROM json_execute_serialized_sql(json_serialize_sql('FROM lake.tidy'))",
		"FROM ducklake_expire_snapshots('lake', versions => [1])",
		"FROM ducklake_merge_adjacent_files('lake')",
		"FROM ducklake_rewrite_data_files('lake', 't', delete_threshold => 0)",
		"FROM lake.set_option('parquet_compression', 'zstd')",
		"FROM checkpoint('lake')",
		"FROM enable_logging(storage_path = '" + folder + "log')",
	} {
		if _, err := printed(Run(t.Context(), reader, query)); fault.CodeOf(err) != "query_failed" {
			t.Errorf("%s: %v", query, err)
		}
		if after := laketest.Answer(t, writer, "SELECT s FROM ("+state+") s"); after != before {
			t.Fatalf("%s changed %s to %s", query, before, after)
		}
	}
	for _, query := range []string{
		`SELECT '"name": "CHECKPOINT"' AS checkpoint FROM t WHERE range::TEXT <> 'ENABLE_X'; -- no harm`, "SHOW ALL TABLES", "SUMMARIZE t", "FROM lake.snapshots()",
		"FROM lake.table_changes('t', 1, 3)", "FROM lake.last_committed_snapshot()",
	} {
		if _, err := printed(Run(t.Context(), reader, query)); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestExecuteIsOneTransaction(t *testing.T) {
	l := laketest.Fresh(t)
	for _, c := range []struct{ statements, want, failure string }{
		{statements: "CREATE TABLE t (s TEXT); INSERT INTO t VALUES ('a;'), ($$;b$$); -- c; SELECT 1\n;", want: "2"},
		{statements: "INSERT INTO t /* ; */ VALUES (NULL); FROM t ORDER BY s -- done", want: ";b a; NULL"},
		{statements: "DELETE FROM t; SELECT error('a conflict')", failure: "a conflict"},
		{statements: "DELETE FROM t; COMMIT; SELECT error('late')", failure: "one transaction already"},
		{statements: "DELETE FROM t; -- tidy up\nCHECKPOINT lake", failure: "CHECKPOINT would"},
		{statements: "DELETE FROM t; SELEC", failure: "syntax error"},
		{statements: "DELETE FROM t; DELETE FROM nope", failure: "nope does not exist"},
		{statements: "DELETE FROM t; BEGIN", failure: "one transaction already"},
		{statements: "DELETE FROM t; FORCE CHECKPOINT lake", failure: "CHECKPOINT would"},
		{statements: "DELETE FROM t; INSERT INTO t VALUES (?)", failure: "arameter"},
		{statements: "DELETE FROM t; SELECT (1;", failure: `syntax error at or near ";"`},
		{statements: "SELECT count(*) FROM t;; -- the end", want: "3"},
		{statements: "CREATE TABLE p AS PIVOT (FROM range(2) r(n)) ON n; FROM p", want: "1 1"},
		{statements: "UPDATE t SET s = 'x' WHERE s IS NULL; DELETE FROM p; PIVOT t ON s", want: "2"},
		{statements: "ALTER TABLE t ADD n INT DEFAULT 2; CALL lake.set_commit_message('me', 'checkpoint'); SELECT max(n) FROM t", want: "2"},
		{statements: "-- nothing", want: "0"},
	} {
		got, err := printed(Execute(t.Context(), l, c.statements))
		if got != c.want || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: got %q and %v", c.statements, got, err)
		}
	}
}

// Each text is one statement, and DuckDB must cut a run of them where cutAtSemicolons does.
func TestOnlyTheSemicolonsBetweenStatementsCount(t *testing.T) {
	conn, err := laketest.Fresh(t).Engine().Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Discard(conn)
	handle, err := engine.Handle(conn)
	if err != nil {
		t.Fatal(err)
	}
	values := []string{
		`';'`, `''';'`, `'\'`, `E'\';'`, `e'\\'`, `E''';\';'`, "E'a'\n '\\';'", `date'\'`, `1 AS ";"";'"`, `$$;'$$`, `$é$;$$;$é$`, `1 AS a$b$`,
		`$1`, `1 /* ; /* ' */ ; */`, `1 /*/ ; */`, "1 -- ;'\n", "1 -- ;\r", "1 +-- ;\n1", `'--;'`, `'/*'`, `1 AS é$$`,
	}
	for _, first := range values {
		for _, second := range values {
			want := []string{"SELECT " + first + ";", "SELECT " + second + ";", "SELECT 1"}
			text := strings.Join(want, "")
			var extracted bindings.ExtractedStatements
			n := bindings.ExtractStatements(handle, text, &extracted)
			bindings.DestroyExtracted(&extracted)
			if got := cutAtSemicolons(text); n != 3 || !slices.Equal(got, want) {
				t.Fatalf("%q has %d statements, and was cut into %q", text, n, got)
			}
		}
	}
}

func TestExecuteCanBeCancelled(t *testing.T) {
	l := laketest.Fresh(t)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := Execute(ctx, l, "CREATE TABLE t (n INT); CREATE TABLE u AS SELECT max(hash(range)) AS n FROM range(1e15::BIGINT)")
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	laketest.WantCount(t, l, "SELECT count(*) FROM duckdb_tables() WHERE database_name = 'lake'", 0)
}

func TestSnapshotsAndTimeTravel(t *testing.T) {
	location := filepath.Join(t.TempDir(), "lake")
	l := laketest.Open(t, lake.Options{Location: location, Create: true})
	laketest.Exec(t, l, `CREATE TABLE lake."a,dropped_table:1" AS SELECT 1 n`, `ALTER TABLE lake."a,dropped_table:1" RENAME TO b`,
		"UPDATE lake.b SET n = 2", "ALTER TABLE lake.b ADD m INT", "DROP TABLE lake.b")
	snapshots, err := Snapshots(t.Context(), l, 5)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, s := range snapshots {
		for _, table := range s.Tables {
			got = append(got, table.Table+" "+strings.Join(table.Changes, "+"))
		}
	}
	if want := "a,dropped_table:1 created+inserted; b renamed; b deleted+inserted; b altered; b dropped"; strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	for at, want := range map[time.Time]string{snapshots[2].Time: "2", snapshots[2].Time.Add(-time.Microsecond): "1"} {
		id, err := SnapshotAt(t.Context(), l, at)
		if err != nil {
			t.Fatal(err)
		}
		reader := laketest.Open(t, lake.Options{Location: location, ReadOnly: true, Snapshot: &id})
		if got, err := printed(Run(t.Context(), reader, "FROM b")); got != want {
			t.Errorf("snapshot %d: got %q and %v, want %s", id, got, err, want)
		}
	}
}
