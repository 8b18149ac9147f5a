package loader

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// spoilLake runs statements in the lake's schema public, as another writer would.
func spoilLake(t *testing.T, cfg Config, statements string) {
	t.Helper()
	writer := oracle.Lake{
		Attach: "ducklake:sqlite:" + filepath.Join(cfg.Lake, "catalog.sqlite"), ExtensionDir: cfg.ExtensionDir,
		Options: []string{"DATA_INLINING_ROW_LIMIT 0"}, Writable: true,
	}
	oracle.Borrow(t, writer, func(db *sql.DB) { mustExec(t, db, "USE lake.public; "+statements+"; USE memory") })
}

// wantVerdicts runs Verify, and checks its exit code and what it says: a line for each table and each named row.
func wantVerdicts(t *testing.T, cfg VerifyConfig, exit int, want ...string) VerifyReport {
	t.Helper()
	report, err := Verify(context.Background(), cfg)
	if failure, _ := errors.AsType[*Error](err); (err == nil) != (exit == 0) || err != nil && failure.ExitCode != exit {
		t.Errorf("got error %v, want exit code %d", err, exit)
	}
	if (report.Status == "ok") != (exit == 0) {
		t.Errorf("the status is %q with exit code %d", report.Status, exit)
	}
	var got []string
	for _, v := range report.Verified {
		line := fmt.Sprintf("%s %s %d", v.SourceTable, v.Result, v.Rows)
		if v.Changed+v.Extra+v.Missing > 0 {
			line += fmt.Sprintf(" ~%d +%d -%d", v.Changed, v.Extra, v.Missing)
		}
		if v.Repaired {
			line += " repaired"
		}
		got = append(got, strings.TrimSpace(line+" "+v.Reason))
		for _, row := range v.Sample {
			got = append(got, strings.TrimSpace(row.Kind+" "+row.Key+" "+strings.Join(row.Columns, ",")))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return report
}

func syncedForVerify(t *testing.T, setup string) VerifyConfig {
	t.Helper()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, setup)
	mustSync(t, cfg)
	return VerifyConfig{Config: cfg}
}

func TestVerifyFindsThreeRowsInAMillion(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, `
		CREATE TABLE big AS SELECT g AS id, g % 1000 AS n, 'row ' || g AS note FROM generate_series(1, 1000000) g;
		ALTER TABLE big ADD PRIMARY KEY (id)`)
	// The count stays as it was.
	spoilLake(t, cfg.Config, `
		UPDATE big SET n = n + 1 WHERE id = 123456; DELETE FROM big WHERE id = 999999; INSERT INTO big FROM big WHERE id = 7`)
	var last Progress
	cfg.Memory = minMemory
	cfg.Progress = func(p Progress) { last = p }
	wantVerdicts(t, cfg, 5, "big differs 1000000 ~1 +1 -1", "changed (id)=(123456) n", "extra (id)=(7)", "missing (id)=(999999)")
	if last.Task != TaskVerify || last.Table != "public.big" || last.Rows != 1000000 || last.Total == 0 || !last.Finished {
		t.Errorf("the last progress was %+v", last)
	}
}

func TestVerifyCountsAllAndNamesFew(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, g FROM generate_series(1, 30000) g")
	spoilLake(t, cfg.Config, "UPDATE t SET n = NULL; UPDATE t SET id = -id WHERE id <= 100")
	report, _ := Verify(context.Background(), cfg)
	if len(report.Verified) != 1 {
		t.Fatalf("got %+v", report)
	}
	if v := report.Verified[0]; v.Changed != 29900 || v.Missing != 100 || v.Extra != 100 || len(v.Sample) != 30 {
		t.Errorf("got %+v", v)
	}
}

func TestVerifyTableShapes(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Append = []string{"log"}
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE bag (a int, b text); ALTER TABLE bag REPLICA IDENTITY FULL;
		INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (1, 'x'), (2, NULL), (3, 'y');
		CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO emptied VALUES (1);
		CREATE TABLE gen (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, n int); INSERT INTO gen (id, n) VALUES (1, 5);
		CREATE TABLE heir () INHERITS (emptied); INSERT INTO heir VALUES (9);
		CREATE TABLE leafless (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE log (line text); INSERT INTO log VALUES ('a');
		CREATE TABLE "odd $'"" name" (c1 text, c0 int, e int[], "h$" int, elements int, PRIMARY KEY (c0, c1));
		INSERT INTO "odd $'"" name" VALUES ('k', 1, '{1}', 2, 3);
		CREATE TABLE parted (id int PRIMARY KEY, a text, b text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (b text, a text, id int NOT NULL); ALTER TABLE parted ATTACH PARTITION high DEFAULT;
		INSERT INTO parted VALUES (1, 'a', 'b'), (11, 'a","b', 'c')`)
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "DELETE FROM log")
	const log = "log not_compared 0 it is in append mode, which leaves out updates and deletes"
	wantVerdicts(t, VerifyConfig{Config: cfg}, 0,
		"bag equal 5", "emptied equal 1", "gen equal 1", "heir equal 1", "leafless equal 0", log, `odd $'" name equal 1`, "parted equal 2")

	spoilLake(t, cfg, `
		DELETE FROM bag WHERE a = 1; INSERT INTO bag VALUES (1, 'x'), (2, NULL), (2, NULL); DELETE FROM emptied; INSERT INTO leafless VALUES (4);
		UPDATE gen SET n = 6; UPDATE "odd $'"" name" SET "h$" = 3, elements = 2; UPDATE parted SET a = 'a', b = 'b","c' WHERE id = 11`)
	wantVerdicts(t, VerifyConfig{Config: cfg}, 5,
		"bag differs 5 ~0 +2 -2", "extra (a, b)=(2, NULL)", "missing (a, b)=(1, x)",
		"emptied differs 1 ~0 +0 -1", "missing (id)=(1)",
		"gen differs 1 ~1 +0 -0", "changed (id)=(1) n",
		"heir equal 1",
		"leafless differs 0 ~0 +1 -0", "extra (id)=(4)",
		log,
		`odd $'" name differs 1 ~1 +0 -0`, "changed (c1, c0)=(k, 1) h$,elements",
		"parted differs 2 ~1 +0 -0", "changed (id)=(11) a,b")
}

func TestVerifyRepair(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, `
		CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 1), (2, 2);
		CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO b TABLE a`)
	spoilLake(t, cfg.Config, "UPDATE a SET n = 0 WHERE id = 2")
	cfg.Repair = true
	report := wantVerdicts(t, cfg, 0, "a differs 2 ~1 +0 -0 repaired", "changed (id)=(2) n", "b equal 2")
	if report.Tables[0].Action != Copied || report.Tables[1].Action != Unchanged {
		t.Errorf("got %+v, want only a copied", report.Tables)
	}
	checkMirror(t, cfg.Config, report.Report)
}

func TestVerifyFailsIfRepairDoesNotHelp(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Tables = []string{"v"}
	// The view's row is the same in all queries of one kind, and another in the copy.
	testenv.Exec(t, cfg.Source, "CREATE VIEW v AS SELECT current_query() LIKE '%hashint4%' AS hashed")
	mustSync(t, cfg)
	wantVerdicts(t, VerifyConfig{Config: cfg, Repair: true}, 5, "v differs 1 ~0 +1 -1", "extra (hashed)=(false)", "missing (hashed)=(t)")
}

func TestVerifyReportsWhatTheCatchUpMends(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, `
		CREATE TABLE altered (id int PRIMARY KEY, n int); INSERT INTO altered VALUES (1, 1), (2, 2);
		CREATE TABLE diverged (LIKE altered INCLUDING ALL); INSERT INTO diverged TABLE altered;
		CREATE TABLE dropped (LIKE altered INCLUDING ALL); INSERT INTO dropped TABLE altered`)
	for _, step := range []struct {
		repair bool
		exit   int
	}{{false, 5}, {true, 0}} {
		spoilLake(t, cfg.Config, "ALTER TABLE altered DROP n; DELETE FROM diverged WHERE id = 1; DROP TABLE dropped")
		testenv.Exec(t, cfg.Source, "UPDATE diverged SET n = n + 1")
		cfg.Repair = step.repair
		wantVerdicts(t, cfg, step.exit,
			"altered differs 2 repaired somebody altered its lake table",
			"diverged differs 2 repaired its lake table did not match the source's changes",
			"dropped differs 2 repaired its lake table is missing")
	}
}

func TestVerifyReportsALostFile(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	for _, spoil := range []func(string) error{os.Remove, func(file string) error { return os.Truncate(file, 20) }} {
		files, _ := filepath.Glob(filepath.Join(cfg.Lake, "data", "public", "t", "*.parquet"))
		for _, file := range files {
			if err := spoil(file); err != nil {
				t.Fatal(err)
			}
		}
		cfg.Repair = false
		if report, _ := Verify(context.Background(), cfg); report.Error == nil || report.Error.Code != "differs" {
			t.Fatalf("got %+v, want a difference", report.Error)
		}
		cfg.Repair = true
		report, err := Verify(context.Background(), cfg)
		if err != nil || !report.Verified[0].Repaired || !strings.Contains(report.Verified[0].Reason, ".parquet") {
			t.Fatalf("got %+v, %v", report.Verified, err)
		}
		checkMirror(t, cfg.Config, report.Report)
	}
}

func TestVerifyWhileTheSourceIsWrittenTo(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, `
		CREATE TABLE streamed (id int PRIMARY KEY, n int); INSERT INTO streamed SELECT g, 0 FROM generate_series(1, 5000) g;
		CREATE TABLE refreshed AS SELECT 0 AS n`)
	conn := testenv.Connect(t, cfg.Source)
	write := func() {
		_, err := conn.Exec(context.Background(), `
			UPDATE streamed SET n = n + 1 WHERE id = (SELECT 1 + (random() * 4999)::int); UPDATE refreshed SET n = n + 1`)
		if err != nil {
			t.Error(err)
		}
	}
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				write()
			}
		}
	})
	defer writer.Wait()
	defer close(stop)
	// However the writer is scheduled, this commits between the target LSN and the comparison.
	cfg.Progress = func(p Progress) {
		if p.Task == TaskVerify && p.Done == 0 {
			testenv.Exec(t, cfg.Source, "UPDATE streamed SET n = n + 1 WHERE id = 1")
		}
	}
	for range 3 {
		wantVerdicts(t, cfg, 0, "refreshed equal 1", "streamed equal 5000")
	}
}

func TestVerifyStartsOverAfterDDL(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	var once sync.Once
	cfg.Progress = func(p Progress) {
		if p.Task == TaskVerify {
			once.Do(func() { testenv.Exec(t, cfg.Source, "TRUNCATE t; INSERT INTO t VALUES (3)") })
		}
	}
	wantVerdicts(t, cfg, 0, "t equal 1")
}
