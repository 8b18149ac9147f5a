package pgcatalog

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func catalogAt(t *testing.T, url string, stall time.Duration) *Catalog {
	t.Helper()
	address, err := Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	c := New(address, "", stall)
	t.Cleanup(c.Close)
	return c
}

func TestTheTurnOutlastsSilenceButNotAFrozenHolder(t *testing.T) {
	const stall = 2 * time.Second
	direct := testenv.Database(t)
	proxy, url := testenv.ProxyURL(t, direct)
	takerAt := func(url string) *lock.Taker {
		return lock.NewTaker(catalogAt(t, url, stall).Lock(), "test", stall, slog.New(slog.DiscardHandler))
	}
	release, err := takerAt(url).Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	// The lock's transaction must not be one that a new slot waits for.
	testenv.Exec(t, direct, "SET lock_timeout = '20s'; SELECT pg_create_logical_replication_slot('beside_a_turn', 'pgoutput', true)")
	if release, err := takerAt(direct).Take(t.Context()); err == nil {
		release()
		t.Fatal("two hold the catalog lock")
	} else if !strings.Contains(err.Error(), "has held the lake's lock") {
		t.Fatal(err)
	}
	proxy.Freeze()
	defer proxy.Down()
	releaseOther, err := takerAt(direct).Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	releaseOther()
}

func TestTheRelayServesOnlyItsOwnProcess(t *testing.T) {
	url := testenv.Database(t)
	// The first of two hosts is down, and the role's default would lose commits.
	closed, _ := testenv.ProxyURL(t, url)
	closed.Down()
	c := catalogAt(t, strings.Replace(url, "@", "@"+closed.Addr()+",", 1)+"&options=-c%20synchronous_commit%3Doff", time.Minute)
	relay, err := c.StartRelay(t.Context(), func(bool) { t.Error("the relay reports a failure") }, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	address := "sslmode=disable host=127.0.0.1 port=" + strings.TrimPrefix(relay.listener.Addr().String(), "127.0.0.1:")
	if conn, err := pgconn.Connect(t.Context(), address+" password=guess"); err == nil {
		hangUp(conn)
		t.Error("a wrong password is let in")
	}
	conn, err := pgconn.Connect(t.Context(), address+" password="+relay.password)
	if err != nil {
		t.Fatal(err)
	}
	defer hangUp(conn)
	rows, err := c.run(t.Context(), conn, "SELECT current_setting('synchronous_commit'), repeat('x', 100000) FROM generate_series(1, 3)")
	if err != nil || len(rows) != 3 || string(rows[2][0]) != "on" || len(rows[2][1]) != 100000 {
		t.Errorf("got %.20q (%v)", rows, err)
	}
}

func TestADatabaseIsKnownWithoutTheRightToReadItsCluster(t *testing.T) {
	url, elsewhere := testenv.Database(t), testenv.Database(t)
	testenv.Exec(t, url, "CREATE ROLE plain LOGIN; REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC")
	defer testenv.Exec(t, url, "DROP ROLE plain")
	found, _, err := catalogAt(t, strings.Replace(url, "postgres@", "plain@", 1), time.Minute).Look(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for other, want := range map[string]bool{url: true, elsewhere: false} {
		identity, err := Identify(t.Context(), testenv.Connect(t, other).PgConn())
		if err != nil || identity.cluster == "" || identity.Same(found) != want {
			t.Errorf("got %+v and %+v (%v), want same = %t", identity, found, err, want)
		}
	}
}

func TestTheRelayAsksOnlyWhatItCannotKnow(t *testing.T) {
	direct := testenv.Database(t)
	testenv.Exec(t, direct, "CREATE TABLE ducklake_x (table_id int, n int); INSERT INTO ducklake_x VALUES (1, 10), (2, 20)")
	proxy, url := testenv.ProxyURL(t, direct)
	c := catalogAt(t, url+"&options=-c%20synchronous_commit%3Doff", time.Minute)
	relay, err := c.StartRelay(t.Context(), func(bool) {}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	conn, err := pgconn.Connect(t.Context(), fmt.Sprintf("postgres://:%s@%s?sslmode=disable", relay.password, relay.listener.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer hangUp(conn)
	var asked atomic.Int64
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if m.ToServer {
			asked.Add(int64(bytes.Count(m.Data, []byte("COPY (")) + bytes.Count(m.Data, []byte("SELECT 1\x00"))))
		}
		return testenv.Pass
	})
	run := func(statements ...string) (rows [][][]byte) {
		t.Helper()
		for _, statement := range statements {
			if rows, err = c.run(t.Context(), conn, statement); err != nil {
				t.Fatal(err)
			}
		}
		return rows
	}
	read := func(value string, table int, want string, queries int64) {
		t.Helper()
		var got strings.Builder
		_, err := conn.CopyTo(t.Context(), &got, fmt.Sprintf(`COPY (SELECT %s FROM ducklake_x WHERE "table_id" = '%d') TO STDOUT`, value, table))
		if n := asked.Swap(0); err != nil || got.String() != want+"\n" || n != queries {
			t.Fatalf("%s of table %d is %q after %d queries (%v), want %s after %d", value, table, got.String(), n, err, want, queries)
		}
	}
	const begin = "BEGIN TRANSACTION ISOLATION LEVEL REPEATABLE READ"

	if rows := run("SELECT 1", "DISCARD ALL", "SHOW synchronous_commit"); string(rows[0][0]) != "on" {
		t.Errorf("the pool's reset has left synchronous_commit %s", rows[0][0])
	}
	run(begin)
	read("n", 1, "10", 1)
	read("-n", 1, "-10", 1)
	read("n", 1, "10", 0)
	read("n", 2, "20", 2)
	read("-n", 2, "-20", 0)
	run("UPDATE ducklake_x SET n = n + 1")
	read("n", 1, "11", 1)
	run("ROLLBACK", begin)
	read("n", 1, "10", 1)
	testenv.Exec(t, direct, "UPDATE ducklake_x SET n = n + 2")
	run("COMMIT", begin)
	read("n", 1, "12", 1)

	// The error of a foreseen query keeps its class, and the connection lasts.
	read("1 / (n - 22)", 1, "0", 1)
	_, err = conn.CopyTo(t.Context(), io.Discard, `COPY (SELECT n FROM ducklake_x WHERE "table_id" = '2') TO STDOUT`)
	if pg.Code(err) != "22012" {
		t.Errorf("a failure of a foreseen query gives %v", err)
	}
	asked.Store(0)
	run("ROLLBACK", begin)
	read("n", 1, "12", 1)

	// So does that of a statement which has waited for others.
	run("COMMIT", begin, `CREATE TABLE public.ducklake_metadata(n int);`, `CREATE TABLE public.ducklake_x(n int);`)
	if _, err := conn.Exec(t.Context(), "COMMIT").ReadAll(); err == nil || !strings.Contains(err.Error(), `"ducklake_x" already exists`) {
		t.Errorf("making a table that exists gives %v", err)
	}
}
