package loader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// syncFailing returns the report of a run that must fail with this code and exit code.
func syncFailing(t *testing.T, cfg Config, code string, exit int) Report {
	t.Helper()
	report, err := Sync(context.Background(), cfg)
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != code || failure.ExitCode != exit {
		t.Fatalf("got %+v, want %s with exit code %d", report.Error, code, exit)
	}
	return report
}

func TestKeepGoingSetsTablesAsideAndCopiesThemLater(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.KeepGoing = true
	cfg.Unfit = UnfitStop
	cfg.OnSchemaChange = SchemaChangeStop
	cfg.Tables = []string{"public.*", "broken"}
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE good (id int PRIMARY KEY); CREATE TABLE altered (id int PRIMARY KEY);
		CREATE TABLE unfit_later (id int PRIMARY KEY, n numeric(5, 2)); CREATE TABLE unfit_now (LIKE unfit_later INCLUDING ALL);
		INSERT INTO unfit_now VALUES (1, 'NaN'); INSERT INTO good VALUES (0); CREATE VIEW broken AS SELECT 1 / id AS v FROM good`)
	aside := func(report Report) string {
		var found []string
		for _, table := range report.Tables {
			if table.Error != nil {
				found = append(found, fmt.Sprint(table.SourceTable, ":", table.Action, ":", table.Error.Code))
			}
		}
		return strings.Join(found, " ")
	}
	report := syncFailing(t, cfg, "tables_set_aside", 3)
	if got := aside(report); got != "broken:skipped:failed unfit_now:skipped:value_unfit" {
		t.Fatalf("set aside: %s", got)
	}

	testenv.Exec(t, cfg.Source, `
		UPDATE good SET id = 1; DELETE FROM unfit_now; INSERT INTO unfit_later VALUES (1, 1), (2, 'NaN');
		ALTER TABLE altered ADD COLUMN v int; INSERT INTO altered VALUES (1, 1)`)
	report = syncFailing(t, cfg, "tables_set_aside", 3)
	if got := aside(report); got != "altered:skipped:schema_changed unfit_later:skipped:value_unfit" {
		t.Fatalf("set aside: %s", got)
	}
	checkMirror(t, cfg, report)
	if at := sourceText(t, cfg.Source, "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE database = current_database()"); at != report.LSN {
		t.Errorf("the slot is at %s and the lake at %s", at, report.LSN)
	}

	// The changes that were passed by are gone from the slot, so only a copy can bring them.
	testenv.Exec(t, cfg.Source, "DELETE FROM unfit_later WHERE id = 2")
	cfg.OnSchemaChange = SchemaChangeApply
	report = mustSync(t, cfg)
	checkMirror(t, cfg, report)
	a := tableNamed(t, report, "altered")
	b := tableNamed(t, report, "unfit_later")
	c := tableNamed(t, report, "good")
	if a.Action != Copied || b.Action != Copied || c.Action != Unchanged {
		t.Errorf("the actions are %s, %s and %s", a.Action, b.Action, c.Action)
	}
	got := lakeText(t, cfg, report, "SELECT concat_ws(':', status, error_code, tables_changed, updated) FROM lake._lakeferry.runs_default ORDER BY started_at")
	if want := "failed:tables_set_aside:3:0 failed:tables_set_aside:3:1 ok:3:0"; got != want {
		t.Errorf("the runs are %q, want %q", got, want)
	}
}

func TestMaxDurationEndsAtACommit(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY, v text)")
	first := mustSync(t, cfg)
	conn := testenv.Connect(t, cfg.Source)
	for i := range 400 {
		if _, err := conn.Exec(t.Context(), "INSERT INTO a SELECT $1 * 10 + i, repeat('x', 1000) FROM generate_series(0, 9) i", i); err != nil {
			t.Fatal(err)
		}
	}

	limited := cfg
	limited.MaxDuration = time.Millisecond
	syncFailing(t, limited, "out_of_time", 1)

	// At this rate the 4 MB take a minute at least. A machine that is busy may need a longer window for one commit.
	limited.MaxRate = 64 << 10
	var report Report
	for limited.MaxDuration = 4 * time.Second; report.Status != "ok" && limited.MaxDuration < time.Minute; limited.MaxDuration *= 2 {
		report, _ = Sync(t.Context(), limited)
	}
	if report.Status != "ok" || report.CaughtUp || report.LSN == first.LSN || len(report.Warnings) != 1 {
		t.Fatalf("the limited run gave %+v, error %v", report, report.Error)
	}
	if partial := lakeText(t, cfg, report, "SELECT (count(*) % 10)::VARCHAR FROM lake.public.a"); partial != "0" {
		t.Errorf("the lake has %s rows of a transaction", partial)
	}
	rest := mustSync(t, cfg)
	checkMirror(t, cfg, rest)
	if got := report.Tables[0].Inserted + rest.Tables[0].Inserted; got != 4000 || !rest.CaughtUp {
		t.Errorf("the two runs inserted %d rows", got)
	}
}

func TestTargetSchemasFitTwoDatabasesInOneLake(t *testing.T) {
	t.Parallel()
	east := newConfig(t)
	west := east
	west.Source = testenv.Database(t)
	west.Name = "west"
	for i, cfg := range []Config{east, west} {
		testenv.Exec(t, cfg.Source, fmt.Sprintf(`
			CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (%d);
			CREATE SCHEMA audit; CREATE TABLE audit.t (id int PRIMARY KEY); INSERT INTO audit.t VALUES (1%[1]d)`, i))
	}
	mustSync(t, east)
	syncFailing(t, west, "table_foreign", 3)
	west.TargetSchemas = []string{"pubic=west"}
	syncFailing(t, west, "pattern_unmatched", 2)
	west.TargetSchemas = []string{`public="We,st", *=west_*`}
	checkMirror(t, west, mustSync(t, west))

	east.TargetSchemas = []string{"east"}
	report := mustSync(t, east)
	checkMirror(t, east, report)
	west.TargetSchemas = nil
	testenv.Exec(t, west.Source, "INSERT INTO t VALUES (2)")
	checkMirror(t, west, mustSync(t, west))
	got := lakeText(t, east, report, `
		SELECT table_schema || '.' || table_name FROM information_schema.tables
		WHERE table_catalog = 'lake' AND table_schema <> '_lakeferry' ORDER BY 1`)
	if want := "We,st.t east.t east.t_e3b98a west_audit.t"; got != want {
		t.Errorf("the lake has %q, want %q", got, want)
	}
}

func TestARunThatCannotReachTheSourceIsRecorded(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY)")
	var proxy *testenv.Proxy
	proxy, cfg.Source = testenv.ProxyURL(t, cfg.Source)
	mustSync(t, cfg)
	proxy.Down()
	report := syncFailing(t, cfg, "source_unreachable", 1)
	got := lakeText(t, cfg, report, "SELECT concat_ws(':', command, status, error_code) FROM lake._lakeferry.runs_default ORDER BY started_at")
	if want := "sync:ok sync:failed:source_unreachable"; got != want {
		t.Errorf("the runs are %q, want %q", got, want)
	}
}
