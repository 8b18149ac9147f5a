package loader

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// pipelineLock finds the lock that a run holds on its pipeline.
const pipelineLock = ` FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// holdRun starts a sync and returns while it is between reading its changes and committing them.
func holdRun(t *testing.T, cfg Config) (finish func() error) {
	t.Helper()
	held := make(chan struct{})
	release := make(chan struct{})
	done := make(chan error, 1)
	go func() {
		_, err := Sync(t.Context(), during(cfg, TaskCatchUp, func() { close(held); <-release }))
		done <- err
	}()
	finish = sync.OnceValue(func() error { close(release); return <-done })
	select {
	case <-held:
		t.Cleanup(func() { _ = finish() }) // the test has seen the result, or has failed already
	case err := <-done:
		t.Fatalf("the run ended before it read a change: %v", err)
	}
	return finish
}

func TestASecondRunIsTurnedAway(t *testing.T) {
	t.Parallel()
	cfg, _ := syncedLedger(t, testenv.Database(t))
	testenv.Exec(t, cfg.Source, churnLedger)
	finish := holdRun(t, cfg)
	wantFailure(t, cfg, 4, "pipeline_busy", scalar[string](t, cfg.Source, "SELECT 'pid ' || pid"+pipelineLock))
	if err := finish(); err != nil {
		t.Fatal(err)
	}
	wantRecovery(t, cfg, Unchanged, Unchanged)
}

func TestTheFenceHoldsWithoutTheLock(t *testing.T) {
	t.Parallel()
	cfg, _ := syncedLedger(t, testenv.Database(t))
	// Inserts would go in twice without a word, where a delete would miss its row.
	testenv.Exec(t, cfg.Source, "INSERT INTO entries VALUES (2)")
	finish := holdRun(t, cfg)
	testenv.Exec(t, cfg.Source, "SELECT pg_terminate_backend(pid, 60000)"+pipelineLock)
	// On one machine the second run would also remove the changes that the first has staged.
	slot := slotOf(t, cfg.Source)
	staged := filepath.Join(os.TempDir(), "lakeferry-"+slot[strings.LastIndex(slot, "_")+1:])
	move := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	move(staged, staged+"-elsewhere")
	wantActions(t, mustSync(t, cfg), Unchanged, Merged)
	move(staged+"-elsewhere", staged)
	if failure, _ := errors.AsType[*Error](finish()); failure == nil || failure.ExitCode != 4 {
		t.Errorf("the run that lost its lock ended with %#v", failure)
	}
	wantRecovery(t, cfg, Unchanged, Unchanged)
}

func TestFirstRunsAtOnceMakeOnePipeline(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, createLedger)
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			if report, err := Sync(t.Context(), cfg); err != nil && report.Error.ExitCode != 4 {
				t.Errorf("%#v", err)
			}
		})
	}
	runs.Wait()
	wantRecovery(t, cfg, Unchanged, Unchanged)
	wantAtSource(t, cfg.Source, 1, 2)
}

func TestWhoeverIsInTheWayIsNamed(t *testing.T) {
	t.Parallel()
	// An open transaction holds up the slots of its whole server, so this test has its own.
	cfg := configFor(t, testenv.StartPostgres(t, pgserver.Options{}).URL("postgres"))
	testenv.Exec(t, cfg.Source, createLedger)
	blocker := testenv.Connect(t, cfg.Source)
	pid := fmt.Sprintf("pid %d ", blocker.PgConn().PID())
	block := func(sql string) {
		if _, err := blocker.Exec(t.Context(), sql); err != nil {
			t.Error(err)
		}
	}
	hasty := cfg
	hasty.LockTimeout = 300 * time.Millisecond

	block("BEGIN; INSERT INTO entries VALUES (2)")
	wantFailure(t, hasty, 1, "source_blocked", "create slot", pid)
	wantAtSource(t, cfg.Source, 0, 0)

	block("COMMIT; BEGIN; LOCK accounts IN SHARE MODE")
	wantFailure(t, hasty, 1, "source_blocked", "publication", pid)
	wantAtSource(t, cfg.Source, 0, 0)

	// A copy is announced after the slot is made, which this lock would have held up too.
	block("COMMIT")
	var once sync.Once
	hasty.Progress = func(Progress) { once.Do(func() { block("BEGIN; LOCK accounts") }) }
	wantFailure(t, hasty, 1, "source_blocked", "read public.accounts", pid)

	block("COMMIT")
	wantRecovery(t, cfg)

	// Catching up waits for nobody, and takes the transaction when it has committed.
	block("BEGIN;" + churnLedger + "LOCK accounts")
	wantActions(t, mustSync(t, hasty), Unchanged, Unchanged)
	block("COMMIT")
	wantRecovery(t, cfg, Merged, Merged)
}
