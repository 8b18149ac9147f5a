package lake

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// countRequests counts the messages to a proxy's server that start with a prefix.
func countRequests(proxy *testenv.Proxy, prefixes ...string) *atomic.Int64 {
	var count atomic.Int64
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		for _, prefix := range prefixes {
			if m.ToServer && bytes.HasPrefix(m.Data, []byte(prefix)) {
				count.Add(1)
			}
		}
		return testenv.Pass
	})
	return &count
}

func TestATransactionSeldomWaitsForAFarLake(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	options, catalog := proxiedLake(t, true)
	store, endpoint := testenv.ProxyURL(t, options.S3.Endpoint)
	options.S3.Endpoint = endpoint
	l := openLake(t, options)
	var tables []Table
	var names []Name
	for i := range 3 {
		tables = append(tables, filledTable(t, l, fmt.Sprint("t", i), 100))
		names = append(names, tables[i].Name)
	}

	l = openLake(t, options)
	keys, err := l.StageQuery(ctx, "SELECT 7::BIGINT AS c0")
	if err != nil {
		t.Fatal(err)
	}
	files := make([][]File, len(tables))
	for i, table := range tables {
		if files[i], err = l.WriteFiles(ctx, table, firstRows(t, 1)); err != nil {
			t.Fatal(err)
		}
	}
	if err := l.Prefetch(ctx, names); err != nil {
		t.Fatal(err)
	}
	l.store.AwaitPrefetches()

	reads := countRequests(store, "GET ", "HEAD ")
	questions := countRequests(catalog, "Q", "P", "D")
	transact(t, l, func(tx *Tx) error {
		for i, table := range tables {
			questions.Store(0)
			if err := tx.Merge(ctx, table, Merge{Key: []int{0}, Deletes: keys}); err != nil {
				return err
			}
			if err := tx.AddFiles(ctx, table, files[i]); err != nil {
				return err
			}
			// The holder of the lock reports its progress now and then.
			if n := questions.Load(); i > 0 && n > 5 {
				t.Errorf("table %d has waited for the catalog %d times", i, n)
			}
		}
		return nil
	})
	if n := reads.Load(); n > 0 {
		t.Errorf("the transaction has read from the store %d times", n)
	}
	wantCount(t, l, "SELECT count(*) FROM "+names[2].SQL()+" WHERE id IN (1, 7)", 2)

	// What DuckDB never forgets must not grow for as long as a follower runs.
	if err := l.store.CacheRemoteFiles(ctx, 0); err != nil {
		t.Fatal(err)
	}
	if err := l.Prefetch(ctx, names); err != nil {
		t.Fatal(err)
	}
	l.store.AwaitPrefetches()
	wantCount(t, l, "SELECT current_setting('enable_http_metadata_cache')::BIGINT", 0)
	transact(t, l, func(tx *Tx) error {
		return tx.Merge(ctx, tables[0], Merge{Key: []int{0}, Deletes: keys, Lenient: true})
	})
	wantCount(t, l, "SELECT count(*) FROM "+names[0].SQL(), 100)
}
