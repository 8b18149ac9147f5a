package loader

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func startPair(t *testing.T) (*pgserver.Server, *testenv.Standby) {
	t.Helper()
	primary := testenv.StartPostgres(t, pgserver.Options{Settings: map[string]string{"autovacuum": "off"}})
	return primary, testenv.StartStandby(t, primary)
}

func awaitTrue(t *testing.T, url, condition string, meanwhile func()) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); sourceText(t, url, "SELECT coalesce("+condition+", false)::text") != "true"; meanwhile() {
		time.Sleep(50 * time.Millisecond)
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", condition)
		}
	}
}

// replicate runs statements on the primary, and waits until the standby has them.
func replicate(t *testing.T, primary, standby, sql string) {
	t.Helper()
	testenv.Exec(t, primary, sql)
	end := sourceText(t, primary, "SELECT pg_current_wal_flush_lsn()::text")
	awaitTrue(t, standby, fmt.Sprintf("pg_last_wal_replay_lsn() >= '%s'", end), func() {})
}

func TestReadingFromAStandby(t *testing.T) {
	t.Parallel()
	server, replica := startPair(t)
	primary := server.URL("postgres")
	cfg := configFor(t, replica.URL("postgres"))
	replicate(t, primary, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (v int); INSERT INTO t VALUES (1)")
	refusal := syncFailing(t, cfg, "source_standby", 3)
	if server.Version() < 16 {
		return
	}
	followHint(t, primary, refusal)
	replicate(t, primary, cfg.Source, "INSERT INTO t VALUES (2)")
	cfg.Publication = "lakeferry"

	stopServing := replica.ServeSlots(t)
	mustSync(t, cfg)
	stopServing()

	primaryCfg := cfg
	primaryCfg.Source = primary // the oracle writes temporary tables
	replicate(t, primary, cfg.Source, "DELETE FROM t WHERE id = 1; ALTER TABLE t ADD COLUMN v int; INSERT INTO t VALUES (3, 3); INSERT INTO keyless VALUES (1)")
	report := mustSync(t, cfg)
	checkMirror(t, primaryCfg, report)

	f := startFollower(t, cfg)
	f.caughtUp()
	replicate(t, primary, cfg.Source, "INSERT INTO t VALUES (4, 4)")
	checkMirror(t, primaryCfg, f.caughtUp())
	if err := replica.Promote(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Exec(t, cfg.Source, "INSERT INTO t VALUES (5, 5)")
	f.caughtUp()
	checkMirror(t, cfg, f.stop())
	if action := tableNamed(t, mustSync(t, cfg), "t").Action; action != Unchanged {
		t.Errorf("after the promotion t was %s", action)
	}
}

func TestAPromotedStandbyTakesOver(t *testing.T) {
	t.Parallel()
	server, replica := startPair(t)
	cfg := configFor(t, server.URL("postgres"))
	standby := replica.URL("postgres")
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	mustSync(t, cfg)
	if server.Version() >= 17 {
		// A standby keeps a copy of the slot only once that has passed the standby's own horizon.
		awaitTrue(t, standby, "(SELECT NOT temporary FROM pg_replication_slots WHERE synced)", func() {
			testenv.Exec(t, cfg.Source, "SELECT pg_log_standby_snapshot()")
			mustSync(t, cfg)
			replicate(t, cfg.Source, standby, "SELECT")
			testenv.Exec(t, standby, "SELECT pg_sync_replication_slots()")
		})
		early := cfg
		early.Source = standby
		early.RetryFor = -1
		early.OnLostSlot = LostSlotResync
		syncFailing(t, early, "source_behind", 1)
	}
	// The copy of the slot stays behind the lake.
	testenv.Exec(t, cfg.Source, "INSERT INTO t VALUES (2)")
	mustSync(t, cfg)
	replicate(t, cfg.Source, standby, "INSERT INTO t VALUES (3)")
	if err := replica.Promote(t.Context()); err != nil {
		t.Fatal(err)
	}
	cfg.Source = standby
	testenv.Exec(t, cfg.Source, "DELETE FROM t WHERE id = 1")
	if server.Version() < 17 {
		syncFailing(t, cfg, "slot_lost", 3)
		return
	}
	for _, want := range []Action{Merged, Unchanged} {
		report := mustSync(t, cfg)
		checkMirror(t, cfg, report)
		if report.Tables[0].Action != want {
			t.Errorf("after the promotion t was %s, want %s", report.Tables[0].Action, want)
		}
	}
}
