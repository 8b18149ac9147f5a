package maintain

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// addRows commits a query's result to a table as a file of lakeferry's.
func addRows(t *testing.T, l *lake.Lake, name, query string) {
	t.Helper()
	table := lake.Table{Name: lake.Name{Schema: "main", Table: name}, Folder: l.DataPath() + "main/" + name + "/"}
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		files, err := tx.WriteQuery(t.Context(), table, query)
		if err != nil {
			return err
		}
		return tx.AddFiles(t.Context(), table, files)
	})
}

func contents(table string) string { return "SELECT list(r ORDER BY r) FROM (FROM " + table + ") r" }

func liveFiles(table string) string {
	return "SELECT count(*) FROM ducklake_list_files('lake', '" + table + "')"
}

func compactFully(t *testing.T, l *lake.Lake, table string, allow func(context.Context, lake.Name) (bool, error)) []Compaction {
	t.Helper()
	done, err := Compact(t.Context(), l, CompactOptions{Tables: []lake.Name{{Schema: "main", Table: table}}, Thorough: true, Allow: allow})
	if err != nil {
		t.Fatal(err)
	}
	return done
}

func TestCompactKeepsEverySnapshot(t *testing.T) {
	l := laketest.Fresh(t)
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
			laketest.Exec(t, l, fmt.Sprintf(statement, table))
			history[table+" AT (VERSION => "+laketest.Answer(t, l, "FROM lake.current_snapshot()")+")"] = laketest.Answer(t, l, contents(table))
		}
		history[table] = laketest.Answer(t, l, contents(table))

		want := Compaction{Table: lake.Name{Schema: "main", Table: name}, FilesBefore: 2, FilesAfter: 1, Rewritten: 10, Purged: 2}
		if done := compactFully(t, l, name, nil); len(done) != 1 || done[0] != want {
			t.Errorf("%s: got %+v, want %+v", columns, done, want)
		}
		laketest.WantAnswer(t, l, liveFiles(name)+" WHERE delete_file IS NULL AND data_file LIKE '%/lakeferry-%'", "1")
		laketest.WantAnswer(t, l, liveFiles(name), "1")
		for version, rows := range history {
			laketest.WantAnswer(t, l, contents(version), rows)
		}
		if done := compactFully(t, l, name, nil); len(done) != 0 {
			t.Errorf("%s: a second pass did %+v", columns, done)
		}
	}
}

func TestCompactKeepsStatisticsSound(t *testing.T) {
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "CREATE TABLE lake.t (f DOUBLE, b BLOB, s VARCHAR)")
	for _, row := range []string{`0.99, '\xff\x00', '{DATA_PATH}'`, `1.5, '\xff\x00', repeat('語', 90)`} {
		addRows(t, l, "t", "SELECT f::DOUBLE f, b::BLOB b, s FROM (VALUES ("+row+")) v(f, b, s), range(100)")
	}
	compactFully(t, l, "t", nil)
	laketest.WantAnswer(t, l, liveFiles("t"), "1")
	laketest.Exec(t, l, "INSERT INTO lake.t (s) VALUES ('a')")
	laketest.WantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE f < '0.9900000000000001'::DOUBLE", "100")
	laketest.WantAnswer(t, l, `SELECT count(*) FROM lake.t WHERE b = '\xff\x00'::BLOB`, "200")
	laketest.WantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE s = repeat('語', 90)", "100")
	laketest.WantAnswer(t, l, "SELECT count(*) FROM lake.t WHERE s > '{'", "200")
}

func TestCompactKeepsRowsInOrder(t *testing.T) {
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "SET threads = 1", "CREATE TABLE lake.t AS FROM range(500000) r(id)", "DELETE FROM lake.t WHERE id % 40 = 0", "SET threads = 4")
	compactFully(t, l, "t", nil)
	laketest.WantAnswer(t, l, `SELECT [count(*), count(*) FILTER (id < before)]
		FROM (SELECT id, lag(id) OVER (ORDER BY rowid) AS before FROM lake.t WHERE filename LIKE '%/lakeferry-%')`, "[487500, 0]")
}

// Another writer commits after the new file is written, and before the commit that adds it.
func TestCompactBesideAnotherWriter(t *testing.T) {
	l := laketest.Fresh(t)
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
		laketest.Exec(t, l, "CREATE TABLE "+table+" AS FROM (VALUES (1, 0), (2, 0)) v(a, b)", "INSERT INTO "+table+" VALUES (3, 0), (4, 0)")
		asked := 0
		compactFully(t, l, name, func(context.Context, lake.Name) (bool, error) {
			if asked++; asked == 2 {
				laketest.Exec(t, l, fmt.Sprintf(c.meanwhile, table))
			}
			return true, nil
		})
		laketest.WantAnswer(t, l, "SELECT string_agg(a || ' ' || b, ', ' ORDER BY a, b) FROM "+table, c.rows)
		laketest.WantAnswer(t, l, liveFiles(name), c.files)
	}
}

// Commits delete rows between the copy and the swap. The copy lands as it is, unless it has rows that nothing tells apart.
func TestCompactionLandsAfterMoreDeletes(t *testing.T) {
	l := laketest.Fresh(t)
	byHalf := lake.Layout{Partition: []lake.Term{{Column: lake.Column{Name: "half", Type: "BIGINT"}, ID: 2}}}
	for i, c := range []struct {
		columns, deleted string
		layout           lake.Layout
		// kept counts the files of the copy that land.
		kept int
	}{
		{columns: "n, 'x' AS mark", deleted: "n % 7 = 1 OR n >= 50", kept: 1},
		{columns: "n % 3 AS file, NULL::INT AS s, [n // 3] AS list, n", deleted: "n % 7 = 1", kept: 1},
		{columns: "n, n // 50 AS half, 'x' AS filename", deleted: "n % 7 = 1", layout: byHalf, kept: 2},
		{columns: "n, n % 2 AS half, 1 AS rowid", deleted: "half = 0 OR n = 7", layout: byHalf, kept: 1},
		{columns: "n, 1 AS rowid, 'x' AS filename", deleted: "n % 7 = 1", kept: 1},
		{columns: "n % 10 AS n", deleted: "rowid % 7 = 1"},
	} {
		name := lake.Name{Schema: "main", Table: fmt.Sprint("t", i)}
		rows := func(from int) string {
			return fmt.Sprintf("SELECT %s FROM range(%d, %d) r(n)", c.columns, from, from+50)
		}
		laketest.Exec(t, l, "CREATE TABLE "+name.SQL()+" AS "+rows(0), "INSERT INTO "+name.SQL()+" "+rows(50), "DELETE FROM "+name.SQL()+" WHERE n = 3")
		written := func() []string {
			files, _ := filepath.Glob(l.DataPath() + "main/" + name.Table + "/lakeferry-*")
			return files
		}
		var copied []string
		var before, want string
		_, err := Compact(t.Context(), l, CompactOptions{
			Tables: []lake.Name{name}, Layouts: map[lake.Name]lake.Layout{name: c.layout}, Thorough: true, Brief: i%2 == 0,
			Await: func(context.Context) {
				copied = written()
				laketest.Exec(t, l, "DELETE FROM "+name.SQL()+" WHERE "+c.deleted)
				before = laketest.Answer(t, l, "FROM lake.current_snapshot()")
				want = laketest.Answer(t, l, contents(name.SQL()))
			},
		})
		laketest.Must(t, err)
		laketest.WantAnswer(t, l, contents(name.SQL()), want)
		laketest.WantAnswer(t, l, contents(name.SQL()+" AT (VERSION => "+before+")"), want)
		laketest.WantAnswer(t, l, liveFiles(name.Table), fmt.Sprint(len(written())))
		if kept := slices.DeleteFunc(written(), func(f string) bool { return !slices.Contains(copied, f) }); len(kept) != c.kept {
			t.Errorf("%s: %d files of the copy have landed, want %d", c.columns, len(kept), c.kept)
		}
		laketest.Exec(t, l, "DELETE FROM "+name.SQL()+" WHERE n = 5")
		laketest.WantAnswer(t, l, contents(name.SQL()+" AT (VERSION => "+before+" + 1)"), want)
	}
}

func TestOnlyMergesCountTowardARewrite(t *testing.T) {
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "CREATE TABLE lake.t AS FROM range(30000) r(id)", "CREATE TABLE lake.other (id INT)", "DELETE FROM lake.t WHERE id < 20000")
	for range 6 {
		laketest.Exec(t, l, "INSERT INTO lake.other VALUES (1)")
	}
	for i, want := range []int{0, 1} {
		laketest.Exec(t, l, fmt.Sprint("DELETE FROM lake.t WHERE id = 20000 + ", i))
		done, err := Compact(t.Context(), l, CompactOptions{Tables: []lake.Name{{Schema: "main", Table: "t"}}})
		if err != nil || len(done) != want {
			t.Errorf("after %d deletes: got %+v and %v, want %d rewrites", i+2, done, err, want)
		}
	}
}

func TestFailedCompactionLeavesNothing(t *testing.T) {
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "CREATE TABLE lake.t AS SELECT 1 a", "INSERT INTO lake.t VALUES (2)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	asked := 0
	done, err := Compact(ctx, l, CompactOptions{Tables: []lake.Name{{Schema: "main", Table: "t"}}, Thorough: true, Allow: func(context.Context, lake.Name) (bool, error) {
		if asked++; asked == 2 {
			cancel()
		}
		return true, nil
	}})
	if files, _ := os.ReadDir(l.DataPath() + "main/t"); err == nil || len(done) > 0 || len(files) != 2 {
		t.Errorf("got %v, %+v and files %v", err, done, files)
	}
	laketest.WantAnswer(t, l, "SELECT list(a ORDER BY a) FROM lake.t", "[1, 2]")
}

func TestCompactionSurvivesALostCommitReply(t *testing.T) {
	proxy, catalog := testenv.ProxyURL(t, testenv.Database(t))
	opts := lake.Options{Location: catalog, Data: t.TempDir(), Create: true}
	l := laketest.Open(t, opts)
	laketest.Exec(t, l, "CREATE TABLE lake.t AS SELECT 1 a", "INSERT INTO lake.t VALUES (2)")
	var writing, committing atomic.Int64
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		switch conn := int64(m.Conn); {
		case m.ToServer && bytes.Contains(m.Data, []byte("'"+meta.CompactionMessage+"'")):
			writing.Store(conn)
		case m.ToServer && conn == writing.Load() && bytes.Contains(m.Data, []byte("COMMIT")):
			committing.Store(conn)
		case !m.ToServer && conn == committing.Load():
			return testenv.Sever
		}
		return testenv.Pass
	})
	if _, err := Compact(t.Context(), l, CompactOptions{Tables: []lake.Name{{Schema: "main", Table: "t"}}, Thorough: true}); err == nil {
		t.Fatal("the reply was not lost")
	}
	l = laketest.Open(t, opts)
	laketest.WantAnswer(t, l, liveFiles("t"), "1")
	laketest.WantAnswer(t, l, "SELECT list(a ORDER BY a) FROM lake.t", "[1, 2]")
}

func TestCompactWritesOnlyDeltasThatAllCanRead(t *testing.T) {
	l := laketest.Fresh(t)
	for i, c := range []struct{ values, deltas string }{
		{"range::INT n, DATE '2030-01-01' + n AS d", "2"},
		{"if(range % 2 = 0, -2147483648 + range, 2147483647 - range)::INT n", "0"},
		{"if(range = 9, 'infinity', DATE '2030-01-01' + range::INT) AS d", "0"},
	} {
		name, rows := fmt.Sprint("t", i), " SELECT "+c.values+" FROM range(30000)"
		laketest.Exec(t, l, "CREATE TABLE lake."+name+" AS"+rows, "INSERT INTO lake."+name+rows+" LIMIT 1")
		compactFully(t, l, name, nil)
		laketest.WantAnswer(t, l, "SELECT count(*) FILTER (contains(encodings, 'DELTA')) FROM parquet_metadata('"+l.DataPath()+"main/"+name+"/lakeferry-*')", c.deltas)
	}
}

func TestCompactionBringsInANewLayout(t *testing.T) {
	l := laketest.Fresh(t)
	name := lake.Name{Schema: "main", Table: "t"}
	laketest.Exec(t, l, "CREATE TABLE memory.t AS SELECT range % 2 AS p, hash(range) AS v FROM range(300000)", "CREATE TABLE lake.t AS FROM memory.t LIMIT 0")
	addRows(t, l, "t", "FROM memory.t")
	layout := lake.Layout{Partition: []lake.Term{{Column: lake.Column{Name: "p", Type: "BIGINT"}, ID: 1}}, Sort: []lake.Term{{Column: lake.Column{Name: "v"}, ID: 2, Descending: true}}, Compression: "zstd", FileBytes: 512 << 10}
	for i, step := range []struct {
		thorough bool
		rows     int64
	}{{false, 0}, {true, 300000}, {true, 0}} {
		done, err := Compact(t.Context(), l, CompactOptions{Tables: []lake.Name{name}, Layouts: map[lake.Name]lake.Layout{name: layout}, Thorough: step.thorough})
		if err != nil || append(done, Compaction{})[0].Rewritten != step.rows {
			t.Fatalf("step %d: got %+v and %v, want %d rows rewritten", i, done, err, step.rows)
		}
	}
	laketest.WantAnswer(t, l, "SELECT [count(*), sum(hash(p, v))] FROM lake.t", laketest.Answer(t, l, "SELECT [count(*), sum(hash(p, v))] FROM memory.t"))
	laketest.WantAnswer(t, l, "SELECT count(*) FROM (SELECT p <> lag(p) OVER w OR v > lag(v) OVER w AS wrong FROM lake.t "+
		"WINDOW w AS (PARTITION BY filename ORDER BY file_row_number)) WHERE wrong", "0")
	laketest.WantAnswer(t, l, "SELECT bool_and(data_file_size_bytes BETWEEN 256 * 1024 AND 640 * 1024) FROM ducklake_list_files('lake', 't')", "true")
	laketest.WantAnswer(t, l, "SELECT DISTINCT compression FROM parquet_metadata('"+l.DataPath()+"main/t/*_*_*.parquet')", "ZSTD")
}
