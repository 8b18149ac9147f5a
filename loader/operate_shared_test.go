package loader

import (
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// TestOperatingASharedLake takes a lake with a Postgres catalog and files in S3 from its first check to its removal.
func TestOperatingASharedLake(t *testing.T) {
	t.Parallel()
	cfg, reader := sharedLake(t, testenv.Database(t))
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2), (3); CREATE ROLE catalog_guest LOGIN")
	t.Cleanup(func() { testenv.Exec(t, cfg.Lake, "DROP OWNED BY catalog_guest; DROP ROLE catalog_guest") })
	wantHints := func(change func(*Config), hints ...string) {
		t.Helper()
		changed := cfg
		change(&changed)
		report, _ := Check(t.Context(), changed)
		for i, problem := range report.Problems {
			if i >= len(hints) || !strings.Contains(problem.Hint, hints[i]) {
				t.Errorf("problem %d is %+v, want those with hints %q", i, *problem, hints)
			}
		}
		if len(report.Problems) < len(hints) {
			t.Errorf("got %d problems, want those with hints %q", len(report.Problems), hints)
		}
	}
	asGuest := func(c *Config) { c.Lake = strings.Replace(c.Lake, "postgres@", "catalog_guest@", 1) }
	wantHints(func(*Config) {})
	wantHints(func(c *Config) {
		asGuest(c)
		c.MetadataSchema = "meta"
		c.Data = ""
	}, "GRANT CREATE ON DATABASE", "add Data ")
	wantHints(func(c *Config) {
		asGuest(c)
		c.Lake = strings.Replace(c.Lake, "/test_", "/missing_", 1)
		c.Data = "s3://missing/lake"
	}, "CREATE DATABASE missing_", "bucket")
	var made int
	if err := testenv.Connect(t, cfg.Lake).QueryRow(t.Context(), "SELECT count(*) FROM pg_stat_user_tables").Scan(&made); err != nil || made > 0 {
		t.Errorf("the checks have made %d tables: %v", made, err)
	}

	mustSync(t, cfg)
	cfg.Data = ""
	testenv.Exec(t, cfg.Lake, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO catalog_guest")
	wantHints(func(*Config) {})
	wantHints(asGuest, "GRANT SELECT, INSERT")
	testenv.Exec(t, cfg.Source, "DELETE FROM a WHERE id = 1")
	if _, err := Resync(t.Context(), ResyncConfig{Config: cfg}); err != nil {
		t.Fatal(err)
	}
	watcher := cfg
	asGuest(&watcher)
	status, err := Status(t.Context(), StatusConfig{Config: watcher, MaxLag: time.Hour})
	if err != nil || status.Tables[0].Rows != 2 || time.Since(status.Tables[0].ChangedAt).Abs() > 30*time.Minute || status.LastRun.Command != "resync" {
		t.Errorf("got %+v, %v", status, err)
	}

	if _, err := Destroy(t.Context(), DestroyConfig{Config: cfg, DropData: true}); err != nil {
		t.Fatal(err)
	}
	_, err = Status(t.Context(), StatusConfig{Config: cfg})
	wantErrorCode(t, err, "pipeline_missing")
	report := mustSync(t, cfg)
	reader.Attach = report.Lake.Attach
	oracle.Check(t, cfg.Source, reader, mirroredTables(report))
}
