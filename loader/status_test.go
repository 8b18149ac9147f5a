package loader

import (
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestStatusOfAnIdleFollower(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY); CREATE ROLE status_watcher LOGIN")
	t.Cleanup(func() { testenv.Exec(t, cfg.Source, "DROP ROLE status_watcher") })
	startFollower(t, cfg)
	conn := testenv.Connect(t, cfg.Source)
	// idleUntil waits for the follower to say that it lacks nothing up to a time from now on.
	idleUntil := func() time.Time {
		since := time.Now()
		for seen := false; !seen; time.Sleep(50 * time.Millisecond) {
			err := conn.QueryRow(t.Context(), `
				SELECT EXISTS (SELECT FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
					WHERE database = current_database() AND reply_time > $1)`, since).Scan(&seen)
			if err != nil || time.Since(since) > 2*time.Minute {
				t.Fatalf("the follower does not answer: %v", err)
			}
		}
		return since
	}
	idleUntil()
	since := idleUntil()
	report, err := Status(t.Context(), StatusConfig{Config: cfg, MaxLag: time.Hour})
	if err != nil || !report.Running || !report.AsOf.After(since) {
		t.Errorf("got %+v, %v; want it running, as of after %s", report, err, since)
	}

	// A role without any right sees only the last commit, and is told so.
	watcher := cfg
	watcher.Source = strings.Replace(cfg.Source, "postgres@", "status_watcher@", 1)
	report, err = Status(t.Context(), StatusConfig{Config: watcher})
	if err != nil || !report.Running || report.AsOf.After(since) || !strings.Contains(strings.Join(report.Warnings, ""), "pg_monitor") {
		t.Errorf("got %+v, %v", report, err)
	}
}
