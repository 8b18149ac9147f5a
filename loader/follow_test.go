package loader

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// following is a follower that a test has started.
type following struct {
	t      *testing.T
	cfg    Config
	cancel func()
	done   chan struct{}

	mu       sync.Mutex
	latest   Report
	failures []string
	err      error
}

func startFollower(t *testing.T, cfg Config) *following {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	f := &following{t: t, cancel: cancel, done: make(chan struct{})}
	cfg.Follow = true
	if cfg.Interval == 0 {
		cfg.Interval = 100 * time.Millisecond
	}
	cfg.Observe = func(report Report) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.latest = report
		if report.Error != nil {
			f.failures = append(f.failures, report.Error.Code)
		}
	}
	f.cfg = cfg
	go func() {
		defer close(f.done)
		report, err := Sync(ctx, cfg)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.latest = report
		f.err = err
	}()
	t.Cleanup(func() {
		cancel()
		<-f.done
	})
	return f
}

// until waits for a report that is as wanted.
func (f *following) until(what string, wanted func(Report) bool) Report {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; {
		f.mu.Lock()
		report := f.latest
		f.mu.Unlock()
		if wanted(report) {
			return report
		}
		select {
		case <-f.done:
			f.t.Fatalf("the follower ended before %s: %v", what, f.err)
		case <-time.After(30 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting until %s; the last report: %+v, error %v", what, report, report.Error)
		}
	}
}

// caughtUp waits until the lake has all that was committed before the call.
func (f *following) caughtUp() Report {
	f.t.Helper()
	now := time.Now() // the server is on this machine
	return f.until("it had caught up", func(r Report) bool { return r.AsOf.After(now) })
}

func (f *following) stop() Report {
	f.t.Helper()
	f.cancel()
	<-f.done
	if f.err != nil {
		f.t.Fatalf("the follower ended with: %v", f.err)
	}
	return f.latest
}

func tableNamed(t *testing.T, report Report, name string) TableReport {
	t.Helper()
	i := slices.IndexFunc(report.Tables, func(table TableReport) bool { return table.SourceTable == name })
	if i < 0 {
		t.Fatalf("the report has no table %s: %+v", name, report.Tables)
	}
	return report.Tables[i]
}

// lakeText returns the rows of a query with one VARCHAR column, joined by spaces.
func lakeText(t *testing.T, cfg Config, report Report, query string) string {
	t.Helper()
	rows, err := oracle.Query(t, lakeOf(cfg, report), query)
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for _, row := range rows {
		texts = append(texts, row[0].String)
	}
	return strings.Join(texts, " ")
}

func sourceText(t *testing.T, url, query string) string {
	t.Helper()
	conn := testenv.Connect(t, url)
	defer conn.Close(context.Background())
	var text string
	if err := conn.QueryRow(context.Background(), query).Scan(&text); err != nil {
		t.Fatalf("%v\nin: %s", err, query)
	}
	return text
}

func TestFollowerTakesChangesDDLAndNewTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.limits.batchBytes = 20_000
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE a (id int PRIMARY KEY, v text); INSERT INTO a SELECT i, 'x' FROM generate_series(1, 100) i;
		CREATE TABLE b (id int PRIMARY KEY, v int); INSERT INTO b VALUES (1, 1); CREATE TABLE keyless AS SELECT 1 AS v`)
	f := startFollower(t, cfg)
	f.caughtUp()
	for _, sql := range []string{
		"UPDATE a SET v = 'y' WHERE id < 50; DELETE FROM a WHERE id = 70; INSERT INTO a SELECT i, repeat('z', 50) FROM generate_series(101, 2000) i",
		"ALTER TABLE a ADD COLUMN w int DEFAULT 7; UPDATE a SET w = 8 WHERE id = 1; CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1)",
		"ALTER TABLE b ALTER COLUMN v TYPE int USING v + 1", // no event tells of this
		"INSERT INTO c VALUES (2); UPDATE a SET id = -id WHERE id < 10",
	} {
		testenv.Exec(t, cfg.Source, sql)
		checkMirror(t, cfg, f.caughtUp())
	}
	report := f.stop()
	if a := tableNamed(t, report, "a"); a.Copied != 100 || a.Inserted != 1900 || a.Updated != 59 || a.Deleted != 1 {
		t.Errorf("table a was not copied once and then merged: %+v", a)
	}
	if keyless := tableNamed(t, report, "keyless"); keyless.Copied != 1 {
		t.Errorf("DDL on other tables had the refresh table copied before its time: %+v", keyless)
	}
	if got := lakeText(t, cfg, report, "SELECT concat_ws(':', command, status, inserted) FROM lake._lakeferry.runs_default"); got != "follow:ok:1901" {
		t.Errorf("the runs are %q", got)
	}
}

func TestFollowerDrainsWhenStopped(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Interval = time.Hour
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY)")
	f := startFollower(t, cfg)
	f.until("it had caught up", func(r Report) bool { return r.CaughtUp })
	testenv.Exec(t, cfg.Source, "INSERT INTO a SELECT generate_series(1, 1000)")
	report := f.stop()
	checkMirror(t, cfg, report)
	if at := sourceText(t, cfg.Source, "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE database = current_database()"); at != report.LSN {
		t.Errorf("the slot is at %s and the lake at %s", at, report.LSN)
	}
}

func TestFollowerRefreshesOnItsOwnInterval(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.RefreshInterval = 500 * time.Millisecond
	testenv.Exec(t, cfg.Source, "CREATE TABLE keyless (v int)")
	f := startFollower(t, cfg)
	f.caughtUp()
	testenv.Exec(t, cfg.Source, "INSERT INTO keyless VALUES (1), (1)")
	f.until("the table was refreshed", func(r Report) bool { return r.Tables[0].Copied > 0 })
	checkMirror(t, cfg, f.stop())
}

func TestFollowerOnAnIdleSource(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{Settings: map[string]string{"autovacuum": "off"}})
	cfg := configFor(t, server.URL("postgres"))
	cfg.limits.idleFor = time.Millisecond
	cfg.limits.heartbeat = time.Hour
	cfg.Tables = []string{"a"}
	cfg.StallTimeout = 10 * time.Second
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE other (v int); SELECT pg_switch_wal()")
	f := startFollower(t, cfg)

	first := f.caughtUp()
	for range 5 {
		testenv.Exec(t, cfg.Source, "INSERT INTO other VALUES (1)")
		f.caughtUp()
	}
	if now := f.caughtUp(); now.Lake.Snapshot != first.Lake.Snapshot {
		t.Errorf("with nothing to merge and no WAL to free, the lake went from snapshot %d to %d", first.Lake.Snapshot, now.Lake.Snapshot)
	}

	end := sourceText(t, cfg.Source, "SELECT pg_switch_wal()::text")
	f.until("the slot let go of the segment", func(Report) bool {
		testenv.Exec(t, cfg.Source, "INSERT INTO other VALUES (1)")
		testenv.Exec(t, cfg.Source, "CHECKPOINT")
		return sourceText(t, cfg.Source, fmt.Sprintf("SELECT (restart_lsn > '%s')::text FROM pg_replication_slots", end)) == "true"
	})

	// Postgres shuts down only when its walsender's client has taken all.
	testenv.Exec(t, cfg.Source, "INSERT INTO other VALUES (1)")
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Exec(t, cfg.Source, "INSERT INTO a VALUES (1)")
	f.caughtUp()
	checkMirror(t, cfg, f.stop())
}

func TestFollowerDoesNotHoldUpAShutdown(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{})
	cfg := configFor(t, server.URL("postgres"))
	cfg.Interval = time.Hour
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY)")
	f := startFollower(t, cfg)
	f.until("it streamed", func(Report) bool {
		return sourceText(t, cfg.Source, "SELECT count(*)::text FROM pg_stat_replication WHERE state = 'streaming'") == "1"
	})
	testenv.Exec(t, cfg.Source, "INSERT INTO a VALUES (1)")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	if err := server.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	checkMirror(t, cfg, f.until("it had reconnected", func(r Report) bool { return r.Tables[0].Inserted == 1 }))

	testenv.Exec(t, cfg.Source, "ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (standby, *)'")
	if err := server.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	<-f.done
	if f.latest.Error == nil || f.latest.Error.Code != "source_synchronous" {
		t.Errorf("a follower that would be a synchronous standby ended with %v", f.err)
	}
}

func TestFollowerSurvivesACutAndAFrozenConnection(t *testing.T) {
	t.Parallel()
	direct := newConfig(t)
	testenv.Exec(t, direct.Source, "CREATE TABLE a (id int PRIMARY KEY)")
	cfg := direct
	var proxy *testenv.Proxy
	proxy, cfg.Source = testenv.ProxyURL(t, direct.Source)
	cfg.StallTimeout = 2 * time.Second
	cfg.Interval = 200 * time.Millisecond
	f := startFollower(t, cfg)
	f.caughtUp()
	for i, fail := range []func(){proxy.Cut, proxy.Freeze} {
		f.mu.Lock()
		failures := len(f.failures)
		f.mu.Unlock()
		fail()
		testenv.Exec(t, direct.Source, fmt.Sprintf("INSERT INTO a VALUES (%d)", i))
		f.until("it had noticed", func(Report) bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			return len(f.failures) > failures
		})
		proxy.Thaw()
		f.caughtUp()
	}
	checkMirror(t, direct, f.stop())
}
