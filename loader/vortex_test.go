package loader

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestVortexTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.TableSettings = []TableSettings{{Match: []string{"log*", "small"}, Format: "vortex"}}
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE log (id int PRIMARY KEY, at timestamptz, u uuid); INSERT INTO log VALUES (1, 'infinity', gen_random_uuid());
		CREATE TABLE small AS SELECT 1 AS v`)
	if message := syncFailing(t, cfg, "setting_unfit", 3).Error.Message; !strings.Contains(message, "no updates or deletes") {
		t.Fatalf("a streamed table was refused with %q", message)
	}
	cfg.Append = []string{"log*"}
	read := func(report Report, query string) string {
		db := oracle.Open(t, lakeOf(cfg, report))
		defer db.Close()
		if _, err := db.ExecContext(t.Context(), "LOAD "+duck.Literal(extension.Path(cfg.ExtensionDir, extension.Vortex))); err != nil {
			t.Fatal(err)
		}
		rows, err := oracle.Rows(db, "SELECT string_agg(v, ' ' ORDER BY v) FROM ("+query+") t (v)")
		if err != nil {
			t.Fatal(err)
		}
		return rows[0][0].String
	}
	first := mustSync(t, cfg)
	var report Report
	for _, s := range []struct {
		sql, table, want string
	}{
		{"INSERT INTO log VALUES (2); DELETE FROM log WHERE id = 1; UPDATE small SET v = 2", "log", "1,infinity 2"},
		{"ALTER TABLE log ADD n int DEFAULT 7; INSERT INTO log VALUES (3, NULL, NULL, 8)", "log", "1,infinity,7 2,7 3,8"},
		{"ALTER TABLE log RENAME TO log2; TRUNCATE log2; INSERT INTO log2 VALUES (4)", "log2", "4,7"},
	} {
		testenv.Exec(t, cfg.Source, s.sql)
		report = mustSync(t, cfg)
		if got := read(report, "SELECT concat_ws(',', *COLUMNS(* EXCLUDE (u))) FROM lake.public."+s.table); got != s.want || report.Tables[0].Action != Merged {
			t.Fatalf("after %s the table was %s, and holds %q", s.sql, report.Tables[0].Action, got)
		}
	}
	past := "SELECT v::VARCHAR FROM lake.public.small AT (VERSION => " + strconv.FormatInt(first.Lake.Snapshot, 10) + ") UNION ALL SELECT (v * 10)::VARCHAR FROM lake.public.small"
	if got := read(report, past); got != "1 20" {
		t.Errorf("the refreshed table, then and now, holds %q", got)
	}
	if entries, err := os.ReadDir(report.Tables[0].URL); err != nil || len(entries) == 0 || !strings.HasSuffix(entries[0].Name(), ".vortex") {
		t.Errorf("the table's folder holds %v: %v", entries, err)
	}
	mustVerifyEqual(t, cfg)

	cfg.TableSettings = []TableSettings{}
	checkMirror(t, cfg, mustSync(t, cfg))
}
