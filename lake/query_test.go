package lake

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/fault"
)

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
	l := freshLake(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// No memory would hold this result.
	rows, err := l.Query(ctx, "SELECT nullif(range % 3, 0), repeat('x', range % 20) FROM range(1e15::BIGINT)")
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
	writer := openLake(t, Options{Location: location, Create: true})
	inLake(t, writer, "CREATE TABLE lake.t AS FROM range(9)", "INSERT INTO lake.t VALUES (9)", "INSERT INTO lake.t VALUES (10)",
		"DELETE FROM lake.t WHERE range = 1", "DELETE FROM lake.t WHERE range = 2",
		"CREATE VIEW lake.tidy AS FROM ducklake_cleanup_old_files('lake', cleanup_all => true)")
	folder := writer.DataPath() + "main/t/"
	if err := os.WriteFile(folder+"pending.parquet", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	state := "SELECT (SELECT list(file ORDER BY file) FROM glob('" + location + "/data/**')), (SELECT count(*) FROM lake.snapshots()), (SELECT count(*) FROM lake.options())"
	before := answer(t, writer, "SELECT s FROM ("+state+") s")
	reader := openLake(t, Options{Location: location, ReadOnly: true})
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
		if _, err := printed(reader.Query(t.Context(), query)); fault.CodeOf(err) != "query_failed" {
			t.Errorf("%s: %v", query, err)
		}
		if after := answer(t, writer, "SELECT s FROM ("+state+") s"); after != before {
			t.Fatalf("%s changed %s to %s", query, before, after)
		}
	}
	for _, query := range []string{
		`SELECT '"name": "CHECKPOINT"' AS checkpoint FROM t WHERE range::TEXT <> 'ENABLE_X'; -- no harm`, "SHOW ALL TABLES", "SUMMARIZE t", "FROM lake.snapshots()",
		"FROM lake.table_changes('t', 1, 3)", "FROM lake.last_committed_snapshot()",
	} {
		if _, err := printed(reader.Query(t.Context(), query)); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestExecuteIsOneTransaction(t *testing.T) {
	l := freshLake(t)
	for _, c := range []struct{ statements, want, failure string }{
		{statements: "CREATE TABLE t (s TEXT); INSERT INTO t VALUES ('a;'), ($$;b$$); -- c; SELECT 1\n;", want: "2"},
		{statements: "INSERT INTO t /* ; */ VALUES (NULL); FROM t ORDER BY s -- done", want: ";b a; NULL"},
		{statements: "DELETE FROM t; SELECT error('a conflict')", failure: "a conflict"},
		{statements: "DELETE FROM t; COMMIT; SELECT error('late')", failure: "one transaction already"},
		{statements: "DELETE FROM t; -- tidy up\nCHECKPOINT lake", failure: "CHECKPOINT would"},
		{statements: "DELETE FROM t; SELEC", failure: "syntax error"},
		{statements: "DELETE FROM t; DELETE FROM nope", failure: "nope does not exist"},
		{statements: "SELECT count(*) FROM t", want: "3"},
	} {
		got, err := printed(l.Execute(t.Context(), c.statements))
		if got != c.want || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: got %q and %v", c.statements, got, err)
		}
	}
}

func TestSnapshotsAndTimeTravel(t *testing.T) {
	location := filepath.Join(t.TempDir(), "lake")
	l := openLake(t, Options{Location: location, Create: true})
	inLake(t, l, `CREATE TABLE lake."a,dropped_table:1" AS SELECT 1 n`, `ALTER TABLE lake."a,dropped_table:1" RENAME TO b`,
		"UPDATE lake.b SET n = 2", "ALTER TABLE lake.b ADD m INT", "DROP TABLE lake.b")
	snapshots, err := l.Snapshots(t.Context(), 5)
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
		id, err := l.SnapshotAt(t.Context(), at)
		if err != nil {
			t.Fatal(err)
		}
		reader := openLake(t, Options{Location: location, ReadOnly: true, Snapshot: &id})
		if got, err := printed(reader.Query(t.Context(), "FROM b")); got != want {
			t.Errorf("snapshot %d: got %q and %v, want %s", id, got, err, want)
		}
	}
}
