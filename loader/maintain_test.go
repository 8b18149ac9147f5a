package loader

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	lakequery "github.com/lakeferry/lakeferry/lake/query"

	"github.com/google/uuid"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// keepNothing asks for all that Maintain can remove.
func keepNothing(cfg Config) MaintainConfig {
	return MaintainConfig{Config: cfg, Keep: new(time.Duration(0)), Grace: new(time.Duration(0)), Orphans: true}
}

func mustMaintain(t *testing.T, cfg MaintainConfig) MaintainReport {
	t.Helper()
	report, err := Maintain(t.Context(), cfg)
	if err != nil || len(report.Warnings) > 0 {
		t.Fatalf("maintain: %v, with warnings %q", err, report.Warnings)
	}
	return report
}

func compactedNames(report MaintainReport) (names []string) {
	for _, table := range report.Tables {
		names = append(names, table.LakeTable)
	}
	return names
}

// runInLake writes as somebody else would, and returns the first value of the result.
func runInLake(t *testing.T, cfg Config, statements string) string {
	t.Helper()
	l, err := lake.Open(t.Context(), cfg.lakeOptions(nil))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	rows, err := lakequery.Execute(t.Context(), l, statements)
	if err != nil || !rows.Next() {
		t.Fatalf("%s: %v", statements, err)
	}
	return rows.Values()[0].String
}

func TestMaintenanceKeepsOwnership(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1)")
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "ALTER TABLE a ADD note text DEFAULT 'old'; INSERT INTO a VALUES (2, NULL)")
	mustSync(t, cfg)
	if got := compactedNames(mustMaintain(t, keepNothing(cfg))); !slices.Equal(got, []string{"runs_default", "tables_default", "a"}) {
		t.Errorf("compacted %v", got)
	}
	testenv.Exec(t, cfg.Source, "ALTER TABLE a RENAME note TO remark; INSERT INTO a VALUES (3, 'new')")
	report := mustSync(t, cfg)
	wantActions(t, report, Merged, Unchanged)
	checkMirror(t, cfg, report)

	runInLake(t, cfg, "DROP TABLE b; CREATE TABLE public.b AS SELECT 7 AS id; INSERT INTO b VALUES (8)")
	if got := compactedNames(mustMaintain(t, keepNothing(cfg))); !slices.Equal(got, []string{"runs_default", "a"}) {
		t.Errorf("beside a foreign table, compacted %v", got)
	}
	wantAside(t, cfg, "b", "table_foreign", "public.b")
}

func TestOrphansThatMayStillBeAddedStay(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a AS SELECT 1 AS id")
	report := mustSync(t, cfg)
	ours := report.Tables[0].URL
	theirs := filepath.Join(cfg.Lake, "data", "main", "theirs")
	live, err := filepath.Glob(ours + "*")
	if err := errors.Join(err, os.MkdirAll(theirs, 0o777)); err != nil || len(live) != 1 {
		t.Fatal(live, err)
	}
	id := strings.Split(filepath.Base(live[0]), "-")[1]
	const day = 24 * time.Hour
	// The pipeline last reached a target LSN five days ago, and may have been copying since.
	runInLake(t, cfg, fmt.Sprintf(`UPDATE _lakeferry.state_default SET value = encode(json_merge_patch(decode(value), '{"as_of": %q}')::TEXT)`,
		time.Now().Add(-5*day).Format(time.RFC3339)))

	stays := map[string]bool{}
	plant := func(path string, age time.Duration, stay bool) {
		stays[path] = stay
		file, err := os.OpenFile(path, os.O_CREATE, 0o666)
		if err := errors.Join(err, file.Close(), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
	}
	named := func(folder, prefix string) string {
		return filepath.Join(folder, prefix+"-"+uuid.NewString()+".parquet")
	}
	plant(live[0], 9*day, true)
	plant(named(ours, "lakeferry-"+id), 4*day, true)
	plant(named(ours, "lakeferry-"+id), 9*day, false)
	plant(named(ours, "lakeferry-0"), 2*day, false)
	plant(named(ours, "ducklake"), 2*day, false)
	plant(named(ours, "ducklake"), day/2, true)
	plant(named(ours, "export"), 9*day, true)
	plant(named(theirs, "ducklake"), 9*day, true)

	if done := mustMaintain(t, MaintainConfig{Config: cfg}); done.Orphans.Files != 0 {
		t.Errorf("unasked: %+v", done)
	}
	if done := mustMaintain(t, keepNothing(cfg)); done.Orphans.Files != 3 {
		t.Errorf("asked: %+v", done)
	}
	for path, stay := range stays {
		if _, err := os.Stat(path); (err == nil) != stay {
			t.Errorf("%s: %v, but should stay: %t", path, err, stay)
		}
	}
}

func TestFollowerCompactsAndIsMaintained(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	store := testenv.S3(t)
	cfg.Lake = testenv.Database(t)
	cfg.Data = store.Folder()
	cfg.S3.Endpoint = store.Endpoint()
	testenv.Exec(t, cfg.Source, `CREATE TABLE a (id int PRIMARY KEY, n float8, tags text[], doc jsonb, u uuid, t time);
				INSERT INTO a SELECT g, 0, '{x,NULL}', '[1]', gen_random_uuid(), '24:00' FROM generate_series(1, 1000) g`)
	follower := startFollower(t, cfg)
	first := follower.caughtUp()
	step := 0
	change := func() {
		step++
		testenv.Exec(t, cfg.Source, fmt.Sprintf("UPDATE a SET n = n + 1 WHERE id %% 50 = %d", step%50))
		follower.caughtUp()
	}
	for range 8 + upkeep.LookEvery {
		change()
	}
	follower.until("it had few files", func(Report) bool {
		change()
		return runInLake(t, cfg, "SELECT count(*) < 8 FROM ducklake_list_files('lake', 'a', schema => 'public')") == "true"
	})
	got := runInLake(t, cfg, fmt.Sprintf("SELECT count(*) = 1000 AND sum(n) = 0 FROM a AT (VERSION => %d)", first.Lake.Snapshot))
	if got != "true" {
		t.Error("the first snapshot has changed")
	}

	maintained := make(chan MaintainReport)
	go func() {
		report, _ := Maintain(t.Context(), keepNothing(cfg))
		maintained <- report
	}()
	var done MaintainReport
	for done.Status == "" {
		change()
		select {
		case done = <-maintained:
		default:
		}
	}
	if done.Error != nil || done.ExpiredSnapshots == 0 || done.Dead.Bytes == 0 {
		t.Errorf("maintain: %+v, %v", done, done.Error)
	}
	change()
	report := follower.stop()
	if len(follower.failures) > 0 || len(report.Warnings) > 0 {
		t.Errorf("the follower had failures %v and warnings %q", follower.failures, report.Warnings)
	}
	mirror := lakeOf(cfg, report)
	mirror.Setup = []string{store.Secret()}
	oracle.Check(t, cfg.Source, mirror, mirroredTables(report))
}
