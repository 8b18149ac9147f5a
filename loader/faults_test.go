package loader

import (
	"database/sql"
	"strings"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// The tests of faults share two small tables. churnLedger changes both, in a way that shows if it is lost or doubled.
const (
	createLedger = `
		CREATE TABLE accounts (id int PRIMARY KEY, balance int);
		CREATE TABLE entries (amount int); ALTER TABLE entries REPLICA IDENTITY FULL;
		INSERT INTO accounts SELECT generate_series(1, 100), 0; INSERT INTO entries VALUES (1);`
	churnLedger = `
		INSERT INTO accounts SELECT max(id) + 1, 0 FROM accounts; DELETE FROM accounts WHERE id = (SELECT min(id) FROM accounts);
		UPDATE accounts SET balance = balance + 1 WHERE id % 10 = 0; INSERT INTO entries VALUES (1);`
)

// syncedLedger returns a pipeline that has copied the ledger from a source.
func syncedLedger(t *testing.T, source string) (Config, Report) {
	t.Helper()
	cfg := configFor(t, source)
	testenv.Exec(t, source, createLedger)
	return cfg, mustSync(t, cfg)
}

// wantRecovery runs a sync that must treat the tables as it says, and leave them equal to the source.
func wantRecovery(t *testing.T, cfg Config, actions ...Action) Report {
	t.Helper()
	report := mustSync(t, cfg)
	if len(actions) > 0 {
		wantActions(t, report, actions...)
	}
	oracle.Borrow(t, lakeOf(cfg, report), func(db *sql.DB) {
		if found := oracle.Compare(t, oracle.Connect(t, cfg.Source), db, mirroredTables(report)); len(found) > 0 {
			t.Fatalf("the lake differs from the source:\n%s", strings.Join(found, "\n"))
		}
	})
	return report
}

// during has a run call do once, when a task has handled its first rows. The run waits meanwhile.
func during(cfg Config, task Task, do func()) Config {
	var once sync.Once
	cfg.Progress = func(p Progress) {
		if p.Task == task && p.Rows > 0 {
			once.Do(do)
		}
	}
	return cfg
}

// wantAtSource checks how many slots and publications a source database has.
func wantAtSource(t *testing.T, source string, slots, publications int) {
	t.Helper()
	// A temporary slot goes a moment after its session.
	waitFor(t, source, `SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) = $1
		AND (SELECT count(*) FROM pg_publication) = $2`, slots, publications)
}
