package lake

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// inLake runs statements that name lake tables.
func inLake(t *testing.T, l *Lake, statements ...string) {
	t.Helper()
	if err := l.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
}

func answer(t *testing.T, l *Lake, query string) string {
	t.Helper()
	var text string
	if err := l.db.QueryRowContext(t.Context(), "SELECT coalesce(("+query+")::VARCHAR, 'NULL')").Scan(&text); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return text
}

func wantAnswer(t *testing.T, l *Lake, query, want string) {
	t.Helper()
	if got := answer(t, l, query); got != want {
		t.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func contents(table string) string { return "SELECT list(r ORDER BY r) FROM (FROM " + table + ") r" }

func liveFiles(table string) string {
	return "SELECT count(*) FROM ducklake_list_files('lake', '" + table + "')"
}

func compactFully(t *testing.T, l *Lake, table string, allow func(context.Context, Name) (bool, error)) []Compaction {
	t.Helper()
	done, err := l.Compact(t.Context(), CompactOptions{Tables: []Name{{"main", table}}, Thorough: true, Allow: allow})
	if err != nil {
		t.Fatal(err)
	}
	return done
}

func TestCompactKeepsEverySnapshot(t *testing.T) {
	l := freshLake(t)
	for i, columns := range []string{"id INT, v INT", "id INT, FileName INT", "rowid INT, filename INT"} {
		name := fmt.Sprint("t", i)
		table, key := "lake."+name, strings.Fields(columns)[0]
		history := map[string]string{}
		for _, statement := range []string{
			"CREATE TABLE %[1]s (" + columns + ")",
			"INSERT INTO %[1]s SELECT range, 1 FROM range(10)",
			"DELETE FROM %[1]s WHERE " + key + " = 3",
			"ALTER TABLE %[1]s ADD COLUMN snapshot_id VARCHAR DEFAULT 'old'",
			"INSERT INTO %[1]s VALUES (20, 2, NULL), (20, 2, NULL)",
			"DELETE FROM %[1]s WHERE " + key + " = 5",
		} {
			inLake(t, l, fmt.Sprintf(statement, table))
			history[table+" AT (VERSION => "+answer(t, l, "FROM lake.current_snapshot()")+")"] = answer(t, l, contents(table))
		}
		history[table] = answer(t, l, contents(table))

		want := Compaction{Table: Name{"main", name}, FilesBefore: 2, FilesAfter: 1, Rewritten: 10, Purged: 2}
		if done := compactFully(t, l, name, nil); len(done) != 1 || done[0] != want {
			t.Errorf("%s: got %+v, want %+v", columns, done, want)
		}
		wantAnswer(t, l, liveFiles(name)+" WHERE delete_file IS NULL AND data_file LIKE '%/lakeferry-%'", "1")
		wantAnswer(t, l, liveFiles(name), "1")
		for version, rows := range history {
			wantAnswer(t, l, contents(version), rows)
		}
		if done := compactFully(t, l, name, nil); len(done) != 0 {
			t.Errorf("%s: a second pass did %+v", columns, done)
		}
	}
}

func TestCompactKeepsStatisticsSound(t *testing.T) {
	l := freshLake(t)
	inLake(t, l, "CREATE TABLE lake.t (f DOUBLE, b BLOB, s VARCHAR)")
	table := Table{Name: Name{"main", "t"}, Folder: l.data + "main/t/"}
	for _, row := range []string{`0.99, '\xff\x00', '{DATA_PATH}'`, `1.5, '\xff\x00', repeat('語', 90)`} {
		err := l.transact(t.Context(), func(tx *Tx) error {
			file, err := tx.WriteQuery(t.Context(), table, "SELECT f::DOUBLE f, b::BLOB b, s FROM (VALUES ("+row+")) v(f, b, s), range(100)")
			if err != nil {
				return err
			}
			return tx.AddFiles(t.Context(), table, file)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	compactFully(t, l, "t", nil)
	wantAnswer(t, l, liveFiles("t"), "1")
	inLake(t, l, "INSERT INTO lake.t (s) VALUES ('a')")
	wantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE f < '0.9900000000000001'::DOUBLE", "100")
	wantAnswer(t, l, `SELECT count(*) FROM lake.t WHERE b = '\xff\x00'::BLOB`, "200")
	wantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE s = repeat('語', 90)", "100")
	wantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE s > '{'", "200")
}

func TestCompactKeepsRowsInOrder(t *testing.T) {
	l := freshLake(t)
	inLake(t, l, "SET threads = 1", "CREATE TABLE lake.t AS FROM range(500000) r(id)", "DELETE FROM lake.t WHERE id % 40 = 0", "SET threads = 4")
	compactFully(t, l, "t", nil)
	wantAnswer(t, l, `SELECT [count(*), count(*) FILTER (id < before)]
		FROM (SELECT id, lag(id) OVER (ORDER BY rowid) AS before FROM lake.t WHERE filename LIKE '%/lakeferry-%')`, "[487500, 0]")
}

// Another writer commits after the new file is written, and before the commit that adds it.
func TestCompactBesideAnotherWriter(t *testing.T) {
	l := freshLake(t)
	for i, c := range []struct{ meanwhile, rows, files string }{
		{"DELETE FROM %s WHERE a = 1", "2 0, 3 0, 4 0", "1"},
		{"DELETE FROM %s WHERE a < 3", "3 0, 4 0", "1"},
		{"UPDATE %s SET b = 9 WHERE a = 4", "1 0, 2 0, 3 0, 4 9", "2"},
		{"INSERT INTO %s VALUES (5, 0)", "1 0, 2 0, 3 0, 4 0, 5 0", "2"},
		{"ALTER TABLE %[1]s RENAME a TO c; ALTER TABLE %[1]s RENAME b TO a; ALTER TABLE %[1]s RENAME c TO b", "0 1, 0 2, 0 3, 0 4", "2"},
		{"CREATE OR REPLACE TABLE %s AS SELECT 7 a, 7 b FROM range(4)", "7 7, 7 7, 7 7, 7 7", "1"},
	} {
		name := fmt.Sprint("t", i)
		table := "lake." + name
		inLake(t, l, "CREATE TABLE "+table+" AS FROM (VALUES (1, 0), (2, 0)) v(a, b)", "INSERT INTO "+table+" VALUES (3, 0), (4, 0)")
		asked := 0
		compactFully(t, l, name, func(context.Context, Name) (bool, error) {
			if asked++; asked == 2 {
				inLake(t, l, fmt.Sprintf(c.meanwhile, table))
			}
			return true, nil
		})
		wantAnswer(t, l, "SELECT string_agg(a || ' ' || b, ', ' ORDER BY a, b) FROM "+table, c.rows)
		wantAnswer(t, l, liveFiles(name), c.files)
	}
}

func TestFailedCompactionLeavesNothing(t *testing.T) {
	l := freshLake(t)
	inLake(t, l, "CREATE TABLE lake.t AS SELECT 1 a", "INSERT INTO lake.t VALUES (2)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	asked := 0
	done, err := l.Compact(ctx, CompactOptions{Tables: []Name{{"main", "t"}}, Thorough: true, Allow: func(context.Context, Name) (bool, error) {
		if asked++; asked == 2 {
			cancel()
		}
		return true, nil
	}})
	if files, _ := os.ReadDir(l.data + "main/t"); err == nil || len(done) > 0 || len(files) != 2 {
		t.Errorf("got %v, %+v and files %v", err, done, files)
	}
	wantAnswer(t, l, "SELECT list(a ORDER BY a) FROM lake.t", "[1, 2]")
}

func TestCompactionSurvivesALostCommitReply(t *testing.T) {
	proxy, catalog := testenv.ProxyURL(t, testenv.Database(t))
	opts := Options{Location: catalog, Data: t.TempDir(), Create: true}
	l := openLake(t, opts)
	inLake(t, l, "CREATE TABLE lake.t AS SELECT 1 a", "INSERT INTO lake.t VALUES (2)")
	var writing, committing atomic.Int64
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		switch conn := int64(m.Conn); {
		case m.ToServer && bytes.Contains(m.Data, []byte("'"+compactionMessage+"'")):
			writing.Store(conn)
		case m.ToServer && conn == writing.Load() && bytes.Contains(m.Data, []byte("COMMIT")):
			committing.Store(conn)
		case !m.ToServer && conn == committing.Load():
			return testenv.Sever
		}
		return testenv.Pass
	})
	if _, err := l.Compact(t.Context(), CompactOptions{Tables: []Name{{"main", "t"}}, Thorough: true}); err == nil {
		t.Fatal("the reply was not lost")
	}
	l = openLake(t, opts)
	wantAnswer(t, l, liveFiles("t"), "1")
	wantAnswer(t, l, "SELECT list(a ORDER BY a) FROM lake.t", "[1, 2]")
}

func TestRemoveGoesFileByFile(t *testing.T) {
	l := freshLake(t)
	l.memory = 2 * bytesPerDeletedRow * 10
	for _, column := range []string{"n", "filename"} {
		table := Table{Name: Name{"main", column}, Columns: []Column{{column, "BIGINT"}}, Folder: l.data}
		insert := "INSERT INTO lake." + column + " FROM range(8)"
		inLake(t, l, "CREATE TABLE lake."+column+" ("+column+" BIGINT)", insert, insert)
		err := l.transact(t.Context(), func(tx *Tx) error {
			if err := tx.Exec(t.Context(), insert); err != nil {
				return err
			}
			if parts, err := splitByFile(t.Context(), tx.conn, table.Has, "FROM "+table.Name.SQL()+" t WHERE true", 10); len(parts) != 3 {
				t.Errorf("%s: got %q, %v", column, parts, err)
			}
			return tx.Remove(t.Context(), table, Region{{Columns: []int{0}, Operator: ">", Values: []string{"1"}}})
		})
		if err != nil {
			t.Fatal(err)
		}
		wantAnswer(t, l, "SELECT list(v ORDER BY v) FROM lake."+column+" t(v)", "[0, 0, 0, 1, 1, 1]")
	}
}

func TestCompactKeepsEveryValue(t *testing.T) {
	l := freshLake(t)
	random := rand.New(rand.NewPCG(1, 2))
	table := Table{Name: Name{"main", "t"}, Folder: l.data + "main/t/"}
	var files []File
	for _, rows := range []int{4000, 1, 2500} {
		file, err := l.WriteFiles(t.Context(), table, readerOf(t, randomRecords(t, random, everyArrowType(), rows, false)))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file...)
	}
	inLake(t, l, "CREATE TABLE lake.t AS FROM '"+files[0].Path+"' LIMIT 0")
	if err := l.transact(t.Context(), func(tx *Tx) error { return tx.AddFiles(t.Context(), table, files) }); err != nil {
		t.Fatal(err)
	}
	const digest = "SELECT [count(*), sum(hash(r::VARCHAR))] FROM (FROM lake.t) r"
	before := answer(t, l, digest)
	compactFully(t, l, "t", nil)
	wantAnswer(t, l, liveFiles("t"), "1")
	wantAnswer(t, l, digest, before)
}

func TestCompactWritesOnlyDeltasThatAllCanRead(t *testing.T) {
	l := freshLake(t)
	for i, c := range []struct{ values, deltas string }{
		{"range::INT n, DATE '2030-01-01' + n AS d", "2"},
		{"if(range % 2 = 0, -2147483648 + range, 2147483647 - range)::INT n", "0"},
		{"if(range = 9, 'infinity', DATE '2030-01-01' + range::INT) AS d", "0"},
	} {
		name, rows := fmt.Sprint("t", i), " SELECT "+c.values+" FROM range(30000)"
		inLake(t, l, "CREATE TABLE lake."+name+" AS"+rows, "INSERT INTO lake."+name+rows+" LIMIT 1")
		compactFully(t, l, name, nil)
		wantAnswer(t, l, "SELECT count(*) FILTER (contains(encodings, 'DELTA')) FROM parquet_metadata('"+l.data+"main/"+name+"/lakeferry-*')", c.deltas)
	}
}
