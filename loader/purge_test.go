package loader

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// catalogHolds reports whether a catalog's files, or the rows of one in Postgres, hold a text.
func catalogHolds(t *testing.T, cfg Config, text string) bool {
	t.Helper()
	if strings.HasPrefix(cfg.Lake, "postgres") {
		return scalar[bool](t, cfg.Lake, `SELECT strpos(schema_to_xml('public', true, false, '')::text, $1) > 0`, text)
	}
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(cfg.Data), "catalog.*")) // the pattern is sound
	// Closing the file in this process would drop the locks of its SQLite.
	output, err := exec.CommandContext(t.Context(), "grep", append([]string{"-l", "-a", "-F", text}, files...)...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
		t.Fatalf("grep: %v: %s", err, output)
	}
	return err == nil
}

func TestExpiryLeavesNoValueInTheCatalog(t *testing.T) {
	forEachCatalog(t, func(t *testing.T, cfg Config) {
		testenv.Exec(t, cfg.Source, `
			CREATE TABLE staff (id int PRIMARY KEY, pin text, aliases text[], motto text);
			INSERT INTO staff SELECT g, 'HUSH-pin' || g, ARRAY['HUSH-alias'], 'stays' FROM generate_series(1, 300) g;
			CREATE TABLE remade (id int PRIMARY KEY, pin text); INSERT INTO remade VALUES (1, 'HUSH-remade');
			CREATE TABLE emptied (pin text PRIMARY KEY); INSERT INTO emptied VALUES ('HUSH-emptied')`)
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, "ALTER TABLE staff ADD code text DEFAULT 'HUSH-default', ADD rank text DEFAULT 'novice'")
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, `
			ALTER TABLE staff DROP pin, DROP aliases, DROP code; ALTER TABLE staff RENAME rank TO grade;
			ALTER TABLE remade ALTER pin TYPE int USING 0; TRUNCATE emptied; INSERT INTO emptied VALUES ('other')`)
		report := mustSync(t, cfg)
		// An open connection keeps SQLite from removing its log by itself.
		if !strings.HasPrefix(cfg.Lake, "duckdb:") {
			mustExec(t, oracle.Open(t, lakeOf(cfg, report)), "FROM lake.public.staff")
		}

		mustMaintain(t, MaintainConfig{Config: cfg, Keep: new(time.Hour)})
		if !catalogHolds(t, cfg, "HUSH-default") || !catalogHolds(t, cfg, "HUSH-pin") {
			t.Fatal("what a snapshot still shows has left the catalog")
		}
		mustMaintain(t, keepNothing(cfg))
		for _, text := range []string{"HUSH-pin", "HUSH-alias", "HUSH-default", "HUSH-remade", "HUSH-emptied"} {
			if catalogHolds(t, cfg, text) {
				t.Errorf("the catalog still holds %s", text)
			}
		}
		// The new column must not get the id, and so the values, of a dropped one.
		testenv.Exec(t, cfg.Source, "ALTER TABLE staff ADD extra text; DELETE FROM staff WHERE id = 7; INSERT INTO emptied VALUES ('more')")
		report = mustSync(t, cfg)
		wantActions(t, report, Merged, Unchanged, Merged)
		checkMirror(t, cfg, report)
	})
}

func TestClearingTheCatalogWaitsForAReaderAndMovesNoRow(t *testing.T) {
	t.Parallel()
	cfg := onCatalog(t, "sqlite")
	cfg.StallTimeout = 8 * time.Second
	testenv.Exec(t, cfg.Source, "CREATE TABLE staff (pin text, id int PRIMARY KEY); INSERT INTO staff VALUES ('HUSH', 1)")
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "ALTER TABLE staff DROP pin")
	report := mustSync(t, cfg)
	const rowIDs = `SELECT (SELECT min(rowid) FROM __ducklake_metadata_lake.ducklake_delete_file) || ' ' || max(rowid)
		FROM __ducklake_metadata_lake.ducklake_file_column_stats WHERE min_value = '1' AND table_id IN (
			SELECT table_id FROM __ducklake_metadata_lake.ducklake_table WHERE table_name = 'staff')`
	before := lakeText(t, cfg, report, rowIDs)

	reader := oracle.Open(t, lakeOf(cfg, report))
	reader.SetMaxOpenConns(1)
	mustExec(t, reader, "BEGIN; FROM lake.public.staff")
	_, err := Maintain(t.Context(), keepNothing(cfg))
	wantErrorCode(t, err, "lake_locked")
	if done, err := Maintain(t.Context(), MaintainConfig{Config: cfg, Keep: new(time.Hour)}); err != nil || len(done.Warnings) != 1 {
		t.Errorf("routine maintenance gives %v with the warnings %q", err, done.Warnings)
	}
	mustExec(t, reader, "FROM lake.public.staff; COMMIT")
	mustMaintain(t, keepNothing(cfg))
	if catalogHolds(t, cfg, "HUSH") {
		t.Error("the catalog still holds the value")
	}
	if after := lakeText(t, cfg, report, rowIDs); after != before || !strings.HasPrefix(after, "-1 ") {
		t.Errorf("the row ids %s have become %s", before, after)
	}
}

func TestACatalogInAnotherSchemaIsShieldedAndPurged(t *testing.T) {
	t.Parallel()
	cfg := onCatalog(t, "duckdb")
	cfg.MetadataSchema = "My Lake"
	testenv.Exec(t, cfg.Source, "CREATE TABLE staff (id int PRIMARY KEY, pin text); INSERT INTO staff VALUES (1, 'HUSH')")
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "ALTER TABLE staff DROP pin")
	mustSync(t, cfg)
	mustMaintain(t, keepNothing(cfg))
	if catalogHolds(t, cfg, "HUSH") {
		t.Error("the catalog still holds the value")
	}
	got := runInLake(t, cfg, "SELECT [(SELECT sum(id) FROM staff), (SELECT count(*) FROM lake.options() WHERE scope_entry = 'public.staff')]")
	if got != "[1, 2]" {
		t.Errorf("the table's rows and options are %s", got)
	}
}
