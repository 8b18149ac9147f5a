package oracle

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// Bank is a pgbench database. Each of its transactions adds one amount to an account, a teller and a branch, so the
// three tables have the same sum unless part of a transaction is missing or doubled.
type Bank struct {
	pgbench, url string
}

// NewBank fills a database of the server with pgbench's tables. It has one branch, and up to 100,000 accounts.
func NewBank(t testenv.T, server *pgserver.Server, url string, accounts int) Bank {
	t.Helper()
	b := Bank{pgbench: server.Bin("pgbench"), url: url}
	if out, err := exec.CommandContext(context.Background(), b.pgbench, "--initialize", "--init-steps=tp", url).CombinedOutput(); err != nil {
		t.Fatalf("pgbench: %v\n%s", err, out)
	}
	testenv.Exec(t, url, fmt.Sprintf(`
		INSERT INTO pgbench_branches VALUES (1, 0);
		INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 1, 0;
		INSERT INTO pgbench_accounts SELECT generate_series(1, %d), 1, 0, ''`, accounts))
	return b
}

// transfer is pgbench's own transaction, on as many accounts as there are.
const transfer = `
\set aid random(0, 99999)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = 1 + :aid % (SELECT max(aid) FROM pgbench_accounts);
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, 1, :aid, :delta, now());
`

// Write has pgbench make rate transactions per second until stop is called or the test ends, and returns once the
// first has committed. Each also runs the extra statements, which may use :aid, :tid and :delta.
func (b Bank) Write(t testenv.T, rate int, extra string) (stop func()) {
	t.Helper()
	conn := testenv.Connect(t, b.url)
	defer conn.Close(context.Background())
	ask := func(query string) (answer string) {
		if err := conn.QueryRow(context.Background(), query).Scan(&answer); err != nil {
			t.Fatalf("%v", err)
		}
		return answer
	}
	const latest = "SELECT concat(max(mtime)) FROM pgbench_history"
	before := ask(latest)

	ctx, cancel := context.WithCancel(context.Background())
	// Without --latency-limit, pgbench would make up at full speed for the time that it has spent behind a lock.
	cmd := exec.CommandContext(ctx, b.pgbench, "--no-vacuum", "--client=2", "--time=86400", "--rate="+strconv.Itoa(rate),
		"--latency-limit=500", "--file=-", b.url)
	var output bytes.Buffer
	cmd.Stdin = strings.NewReader(transfer + extra + "\nEND;\n")
	cmd.Stdout = &output
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		t.Fatalf("pgbench: %v", err)
	}
	kill := sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // Wait reports only the kill.
		if strings.Contains(output.String(), "error") {
			t.Errorf("pgbench has failed:\n%s", &output)
		}
	})
	t.Cleanup(kill)
	waitFor := func(what string, done func() bool) {
		for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("pgbench has not %s", what)
			}
		}
	}
	waitFor("committed", func() bool { return ask(latest) != before })
	return func() {
		kill()
		// A COMMIT that was sent may still be on its way.
		conn = testenv.Connect(t, b.url)
		defer conn.Close(context.Background())
		waitFor("ended", func() bool {
			return ask("SELECT count(*)::text FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()") == "0"
		})
	}
}

// Balance returns the sum that the bank's tables have in a lake, and an error unless they agree. at is empty for the
// latest snapshot, or a clause such as AT (VERSION => 7).
func Balance(db *sql.DB, at string) (int64, error) {
	var accounts, tellers, branches int64
	err := db.QueryRowContext(context.Background(), fmt.Sprintf(`
		SELECT (SELECT sum(abalance)::BIGINT FROM lake.public.pgbench_accounts %[1]s),
			(SELECT sum(tbalance)::BIGINT FROM lake.public.pgbench_tellers %[1]s),
			(SELECT sum(bbalance)::BIGINT FROM lake.public.pgbench_branches %[1]s)`, at)).Scan(&accounts, &tellers, &branches)
	if err == nil && (accounts != tellers || tellers != branches) {
		err = fmt.Errorf("the accounts hold %d, the tellers %d and the branches %d", accounts, tellers, branches)
	}
	return accounts, err
}

// CheckBalances fails the test unless the bank's tables agree in every snapshot of the lake from first on. It returns
// how many different sums it has seen, which shows whether the snapshots were worth checking.
func CheckBalances(t testenv.T, db *sql.DB, first int64) (distinct int) {
	t.Helper()
	snapshots, err := Rows(db, fmt.Sprintf("SELECT snapshot_id::VARCHAR FROM lake.snapshots() WHERE snapshot_id >= %d", first))
	if err != nil || len(snapshots) == 0 {
		t.Fatalf("found no snapshot from %d on: %v", first, err)
	}
	sums := map[int64]bool{}
	for _, id := range snapshots {
		sum, err := Balance(db, "AT (VERSION => "+id[0].String+")")
		if err != nil {
			t.Fatalf("snapshot %s: %v", id[0].String, err)
		}
		sums[sum] = true
	}
	return len(sums)
}
