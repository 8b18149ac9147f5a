package pgcatalog

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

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
