package loader

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// stockWriter attaches a lake as another program would. A DuckDB catalog admits no sync until it is closed.
func stockWriter(t *testing.T, cfg Config, report Report) *sql.DB {
	t.Helper()
	lake := lakeOf(cfg, report)
	lake.Writable = true
	db := oracle.Open(t, lake)
	db.SetMaxOpenConns(1)
	return db
}

func mustExec(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	if _, err := db.ExecContext(t.Context(), statements); err != nil {
		t.Fatalf("%v\nin: %s", err, statements)
	}
}

func TestAnOpenDeleteOfAnotherProgramDoublesNoRow(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqlite", "postgres"} {
		cfg := onCatalog(t, kind)
		cfg.NoCompact = true
		testenv.Exec(t, cfg.Source, "CREATE TABLE seats (n int PRIMARY KEY); INSERT INTO seats SELECT generate_series(1, 500)")
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, "DELETE FROM seats WHERE n = 10")
		other := stockWriter(t, cfg, mustSync(t, cfg))
		mustExec(t, other, "BEGIN; DELETE FROM lake.public.seats WHERE n > 400")
		testenv.Exec(t, cfg.Source, "DELETE FROM seats WHERE n = 20")
		report := mustSync(t, cfg)
		if _, err := other.ExecContext(t.Context(), "COMMIT"); err == nil {
			t.Errorf("%s: both deletes have landed", kind)
		}
		checkMirror(t, cfg, report)
	}
}

// exposedTables names the tables of a lake that lack one of the options which keep stock maintenance and inlining away.
func exposedTables(t *testing.T, cfg Config, report Report) string {
	t.Helper()
	return lakeText(t, cfg, report, `
		SELECT name FROM (SELECT schema_name || '.' || table_name AS name FROM duckdb_tables() WHERE database_name = 'lake')
		WHERE 2 <> (SELECT count(*) FROM lake.options() WHERE scope_entry = name
			AND option_name || '=' || value IN ('auto_compact=false', 'data_inlining_row_limit=0')) ORDER BY 1`)
}

// asStockWriter runs statements as another program would, and lets go of the lake.
func asStockWriter(t *testing.T, cfg Config, report Report, statements string) {
	t.Helper()
	db := stockWriter(t, cfg, report)
	defer db.Close()
	mustExec(t, db, statements)
}

func TestOnlyOurTablesOptOutOfStockMaintenance(t *testing.T) {
	forEachCatalog(t, func(t *testing.T, cfg Config) {
		cfg.History = new(true)
		cfg.Unfit = UnfitNull
		testenv.Exec(t, cfg.Source, `
			CREATE TABLE "Odd name" (id int PRIMARY KEY, n numeric(4, 1)); INSERT INTO "Odd name" VALUES (1, 'NaN');
			CREATE TABLE empty (id int PRIMARY KEY); CREATE TABLE retired (id int PRIMARY KEY); CREATE TABLE taken (id int PRIMARY KEY)`)
		report := mustSync(t, cfg)
		want := func(when, tables string) {
			t.Helper()
			if got := exposedTables(t, cfg, report); got != tables {
				t.Errorf("%s, the options are missing on %q, want %q", when, got, tables)
			}
		}
		want("at first", "")
		testenv.Exec(t, cfg.Source, `ALTER TABLE "Odd name" ALTER id TYPE bigint; ALTER TABLE empty RENAME TO void; DROP TABLE retired, taken`)
		mustSync(t, cfg)
		want("after DDL", "")

		asStockWriter(t, cfg, report, "DROP TABLE lake.public.taken; CREATE TABLE lake.public.taken (n INT); CREATE TABLE lake.main.own (n INT)")
		// That is how an older lakeferry leaves a lake, or a kill after a commit.
		const forget = "DELETE FROM __ducklake_metadata_lake.ducklake_metadata WHERE scope = 'table'"
		asStockWriter(t, cfg, report, forget+"; CALL lake.set_option('auto_compact', true, schema => 'public', table_name => 'void')")
		mustSync(t, cfg)
		want("after a sync of an older lake", "main.own public.taken")
		asStockWriter(t, cfg, report, forget)
		mustMaintain(t, MaintainConfig{Config: cfg})
		want("after its maintenance", "main.own public.taken")
	})
}

func TestAStockCheckpointCompactsOnlyOtherTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.NoCompact = true
	testenv.Exec(t, cfg.Source, "CREATE TABLE words (word text PRIMARY KEY); INSERT INTO words VALUES ('kept')")
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "INSERT INTO words VALUES ('{SNAPSHOT_ID}')")
	asStockWriter(t, cfg, mustSync(t, cfg), "CREATE TABLE lake.main.own AS FROM range(50); INSERT INTO lake.main.own FROM range(50)")
	report := mustSync(t, cfg)
	asStockWriter(t, cfg, report, "CHECKPOINT lake")
	got := lakeText(t, cfg, report, `SELECT [(SELECT count(*) FROM lake.public.words WHERE word = 'kept'),
		(SELECT count(*) FROM ducklake_list_files('lake', 'words', schema => 'public')),
		(SELECT count(*) FROM ducklake_list_files('lake', 'own'))]::VARCHAR`)
	if got != "[1, 2, 1]" {
		t.Errorf("the rows found, our files and the other table's are %s", got)
	}
}

func TestColumnsOfNullsHaveNoInvertedBoundsAndHideNoRow(t *testing.T) {
	forEachCatalog(t, func(t *testing.T, cfg Config) {
		cfg.NoCompact = true
		// Each partition becomes a file that has no value in one of the columns, so one of them is the table's first.
		cfg.TableSettings = []TableSettings{{Match: []string{"*"}, PartitionBy: []string{"side"}}}
		const table = `CREATE TABLE %s (id int PRIMARY KEY, side int, a int, b int, never date, tags int[], note text);`
		const rows = `INSERT INTO %s VALUES (1, 1, 5, NULL), (2, 2, NULL, 5);`
		testenv.Exec(t, cfg.Source, fmt.Sprintf(table+rows+table, "copied", "copied", "streamed"))
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, fmt.Sprintf(rows, "streamed"))
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, "INSERT INTO copied VALUES (3, 1, 90, 90); INSERT INTO streamed VALUES (3, 1, 90, 90)")
		report := mustSync(t, cfg)
		for _, name := range []string{"copied", "streamed"} {
			got := lakeText(t, cfg, report, fmt.Sprintf(`SELECT concat_ws(' ', (SELECT count(*) FROM %[1]s WHERE a = 5),
				(SELECT count(*) FROM %[1]s WHERE b = 5), (SELECT (min(a), min(b), max(never)) FROM %[1]s))`, "lake.public."+name))
			if got != "1 1 (5, 5, NULL)" {
				t.Errorf("%s answers %s", name, got)
			}
		}
		bounded := lakeText(t, cfg, report, `SELECT path_in_schema FROM parquet_metadata('`+cfg.Data+`/public/**/*.parquet')
			WHERE stats_null_count = num_values AND coalesce(stats_min_value, stats_max_value, stats_min, stats_max) IS NOT NULL`)
		if bounded != "" {
			t.Errorf("without any value, there are bounds for %s", bounded)
		}
	})
}

// replaceDeleteLists makes commits that each replace the list of deleted rows of one file, and returns the first's report.
func replaceDeleteLists(t *testing.T, cfg Config) Report {
	t.Helper()
	testenv.Exec(t, cfg.Source, "CREATE TABLE seats (n int PRIMARY KEY); INSERT INTO seats SELECT generate_series(1, 500)")
	mustSync(t, cfg)
	var reports []Report
	for n := 1; n <= 3; n++ {
		testenv.Exec(t, cfg.Source, fmt.Sprint("DELETE FROM seats WHERE n = ", n))
		reports = append(reports, mustSync(t, cfg))
	}
	return reports[0]
}

func deleteLists(cfg Config, folder string) int {
	files, _ := filepath.Glob(filepath.Join(cfg.Data, folder, "*-delete.parquet")) // the pattern is sound
	return len(files)
}

func ageDeadFiles(by time.Duration) string {
	return fmt.Sprintf("UPDATE __ducklake_metadata_lake.ducklake_files_scheduled_for_deletion SET schedule_start = '%s'",
		time.Now().UTC().Add(-by).Format("2006-01-02 15:04:05+00"))
}

func TestSyncRemovesItsOwnDeadFilesAfterAnHour(t *testing.T) {
	forEachCatalog(t, func(t *testing.T, cfg Config) {
		cfg.NoCompact = true
		first := replaceDeleteLists(t, cfg)
		asStockWriter(t, cfg, first, `CREATE TABLE lake.main.own AS FROM range(500);
			DELETE FROM lake.main.own WHERE range < 50; DELETE FROM lake.main.own WHERE range < 100`)
		for _, c := range []struct {
			age  time.Duration
			want int
		}{{55 * time.Minute, 3}, {65 * time.Minute, 1}} {
			asStockWriter(t, cfg, first, ageDeadFiles(c.age))
			mustSync(t, cfg)
			ours := deleteLists(cfg, "public/seats")
			theirs := deleteLists(cfg, "main/own")
			if ours != c.want || theirs != 2 {
				t.Errorf("after %s there are %d lists of ours and %d of another's, want %d and 2", c.age, ours, theirs, c.want)
			}
		}
		if got := lakeText(t, cfg, first, fmt.Sprintf("SELECT min(n)::VARCHAR FROM lake.public.seats AT (VERSION => %d)", first.Lake.Snapshot)); got != "2" {
			t.Errorf("an earlier snapshot starts at %s", got)
		}
	})
}

func TestAnIdleFollowerRemovesDeadFiles(t *testing.T) {
	t.Parallel()
	cfg := onCatalog(t, "sqlite")
	first := replaceDeleteLists(t, cfg)
	follower := startFollower(t, cfg)
	follower.caughtUp()
	asStockWriter(t, cfg, first, ageDeadFiles(2*time.Hour))
	for deadline := time.Now().Add(2 * time.Minute); deleteLists(cfg, "public/seats") > 1; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the dead files stay")
		}
	}
	checkMirror(t, cfg, follower.stop())
}
