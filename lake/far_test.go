package lake

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// countWaits counts the requests that look into a catalog's tables or make them. Those of the lock, which also reports its
// progress now and then, do neither.
func countWaits(proxy *testenv.Proxy) *atomic.Int64 {
	var count atomic.Int64
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		// A long request comes in pieces, of which the last ends like this.
		ends := bytes.HasSuffix(m.Data, []byte{0}) || bytes.HasSuffix(m.Data, []byte("S\x00\x00\x00\x04"))
		if m.ToServer && ends && bytes.Contains(m.Data, []byte("ducklake_")) && !bytes.Contains(m.Data, []byte("pg_locks")) {
			count.Add(1)
		}
		return testenv.Pass
	})
	return &count
}

// A limit that is passed may mean that a query has changed, and package pgcatalog has its former scans in a series.
func TestAPostgresCatalogGetsItsQuestionsTogether(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	direct := testenv.Database(t)
	proxy, url := testenv.ProxyURL(t, direct)
	options := Options{Location: url, Data: t.TempDir(), Create: true}
	waits := countWaits(proxy)
	wantWaits := func(what string, most int64) {
		t.Helper()
		if n := waits.Swap(0); n > most {
			t.Errorf("%s has waited for the catalog %d times, want at most %d", what, n, most)
		}
	}
	l := openLake(t, options)
	wantWaits("making the lake", 11)

	tables := make([]Table, 30)
	files := make([][]File, len(tables))
	for i := range tables {
		tables[i] = Table{Name: Name{"main", fmt.Sprint("odd ", i)}, Folder: fmt.Sprint(l.DataPath(), "main/odd_", i, "/")}
		tables[i].Columns = []Column{{"id", "BIGINT"}}
		var err error
		if files[i], err = l.WriteQuery(ctx, tables[i], "SELECT unnest([1, 2])::BIGINT AS id"); err != nil {
			t.Fatal(err)
		}
	}
	create := func(from, to int) {
		transact(t, l, func(tx *Tx) error {
			for i := from; i < to; i++ {
				if err := tx.Create(ctx, tables[i]); err != nil {
					return err
				}
				if err := tx.AddFiles(ctx, tables[i], files[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	create(1, len(tables))
	// Two of these are for the connection that holds the schemas.
	wantWaits("a commit of many new tables", 17)

	// DuckDB words and orders its scans differently once Postgres knows the sizes of the tables.
	testenv.Exec(t, direct, "ANALYZE")
	l = openLake(t, options)
	wantWaits("opening", 5)
	create(0, 1)
	wantWaits("a commit of one more table", 13)
	if _, err := l.Catalog(ctx); err != nil {
		t.Fatal(err)
	}
	wantWaits("listing the tables", 1)
	if err := l.Shield(ctx, Claims{tables[0].Name: Always}); err != nil {
		t.Fatal(err)
	}
	wantWaits("shielding", 1)
	transact(t, l, func(tx *Tx) error { return tx.Exec(ctx, "DELETE FROM "+tables[7].Name.SQL()+" WHERE concat(id) = '1'") })
	wantWaits("a delete", 7)
	wantCount(t, l, "SELECT sum(id) FROM "+tables[7].Name.SQL(), 2)
	wantCount(t, l, "SELECT sum(id) FROM "+tables[0].Name.SQL(), 3)
}

func TestACommitDoesNotTryTheConnectionsThatAFirewallMayHaveDropped(t *testing.T) {
	t.Parallel()
	options, proxy := proxiedLake(t, false)
	options.StallTimeout = 9 * time.Second
	var mu sync.Mutex
	known := map[int]bool{}
	dropped := map[int]bool{}
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		mu.Lock()
		defer mu.Unlock()
		if dropped[m.Conn] {
			return testenv.Swallow
		}
		known[m.Conn] = true
		return testenv.Pass
	})
	l := openLake(t, options)
	table := filledTable(t, l, "t", 10)

	// This firewall says nothing to either side, and has far less patience than a real one.
	time.Sleep(options.StallTimeout / 2)
	mu.Lock()
	for conn := range known {
		dropped[conn] = true
	}
	mu.Unlock()
	transact(t, l, func(tx *Tx) error { return tx.Exec(t.Context(), "DELETE FROM "+table.Name.SQL()+" WHERE id < 4") })
	wantCount(t, l, "SELECT count(*) FROM "+table.Name.SQL()+" WHERE id < 4", 0)
}
