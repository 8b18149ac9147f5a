package lake

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// proxiedLake returns the options of a new lake whose catalog is behind a proxy, with its files in S3 or in a folder.
func proxiedLake(t *testing.T, inS3 bool) (Options, *testenv.Proxy) {
	proxy, url := testenv.ProxyURL(t, testenv.Database(t))
	options := Options{Location: url, Data: t.TempDir(), Create: true}
	if inS3 {
		options.Data, options.S3.Endpoint = testenv.S3(t).Folder(), testenv.S3(t).Endpoint()
	}
	return options, proxy
}

// failCommit gives a verdict on the COMMIT of the next snapshot, or on its reply.
func failCommit(proxy *testenv.Proxy, request bool, verdict testenv.Verdict) {
	var mu sync.Mutex
	var conn int
	var sent, done bool
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		mu.Lock()
		defer mu.Unlock()
		if m.ToServer && bytes.Contains(m.Data, []byte("ducklake_snapshot_changes VALUES")) {
			conn = m.Conn
		}
		if m.Conn != conn || done {
			return testenv.Pass
		}
		if sent = sent || m.ToServer && bytes.HasSuffix(m.Data, []byte("COMMIT\x00")); sent && m.ToServer == request {
			done = true
			return verdict
		}
		return testenv.Pass
	})
}

// ledger is a table to which each batch does all that makes files: it deletes a row, inserts 5 and adds a file of 7.
// A second table counts the batches in the same transaction.
type ledger struct {
	*Lake
	t       *testing.T
	table   Table
	batches int64
	// snapshot is the one that the last batch has made.
	snapshot int64
}

var counter = Name{"main", "batches"}

func newLedger(t *testing.T, options Options) *ledger {
	g := &ledger{t: t}
	g.reopen(options)
	g.table = filledTable(t, g.Lake, "t", 1000)
	transact(t, g.Lake, func(tx *Tx) error {
		return tx.Create(t.Context(), Table{Name: counter, Columns: []Column{{Name: "n", Type: "BIGINT"}}})
	})
	return g
}

// reopen does what the next run would.
func (g *ledger) reopen(options Options) {
	g.t.Helper()
	if g.Lake != nil {
		if err := g.Close(); err != nil {
			g.t.Fatal(err)
		}
	}
	g.Lake = openLake(g.t, options)
	if g.table.Folder == "" {
		return
	}
	ctx := g.t.Context()
	err := g.Read(ctx, func(s Session) (err error) {
		g.batches, err = s.Count(ctx, "SELECT coalesce(max(n), 0) FROM "+counter.SQL())
		return err
	})
	if err := errors.Join(err, g.Sweep(ctx, []Table{g.table})); err != nil {
		g.t.Fatal(err)
	}
}

func (g *ledger) batch(last func()) error {
	ctx := g.t.Context()
	file, err := g.WriteFiles(ctx, g.table, firstRows(g.t, 7))
	if err != nil {
		return err
	}
	staged := stageRows(g.t, g.Lake, 5)
	g.snapshot, err = g.Transact(ctx, "batch", func(tx *Tx) error {
		if err := tx.Exec(ctx, "DELETE FROM "+counter.SQL(), fmt.Sprintf("INSERT INTO %s VALUES (%d)", counter.SQL(), g.batches+1)); err != nil {
			return err
		}
		if err := tx.Remove(ctx, g.table, Region{{Columns: []int{0}, Operator: "IN", Values: []string{fmt.Sprint(1000 - g.batches)}}}); err != nil {
			return err
		}
		if err := tx.Merge(ctx, g.table, Merge{Inserts: staged}); err != nil {
			return err
		}
		defer last()
		return tx.AddFiles(ctx, g.table, file)
	})
	if err == nil {
		g.batches++
	}
	return err
}

// check reads every file, which a count alone would not.
func (g *ledger) check() {
	g.t.Helper()
	n := g.batches
	wantCount(g.t, g.Lake, "SELECT sum(id)::BIGINT FROM lake.main.t", (1000-n)*(1001-n)/2+n*(15+28))
}

func TestALostCommitLosesAndDoublesNothing(t *testing.T) {
	for _, inS3 := range []bool{false, true} {
		t.Run(fmt.Sprint("S3=", inS3), func(t *testing.T) {
			t.Parallel()
			options, proxy := proxiedLake(t, inS3)
			options.StallTimeout = 6 * time.Second
			g := newLedger(t, options)
			for _, c := range []struct {
				name    string
				request bool
				verdict testenv.Verdict
				lands   int64
			}{
				{"the reply is cut off", false, testenv.Sever, 1},
				{"the reply never comes", false, testenv.Swallow, 1},
				{"the request is cut off", true, testenv.Sever, 0},
				{"the request arrives after the next run's sweep", true, testenv.Delay, 0},
			} {
				before := g.batches
				failCommit(proxy, c.request, c.verdict)
				wantFault(t, g.batch(func() {}), fault.Retry, "lake_unreachable")
				g.reopen(options)
				if proxy.Thaw(); g.batches != before+c.lands {
					t.Fatalf("%s: the lake went from batch %d to %d", c.name, before, g.batches)
				}
				if err := g.batch(func() {}); err != nil {
					t.Fatalf("%s: %v", c.name, err)
				}
				g.check()
			}
		})
	}
}

func TestADelayedCommitFindsItsFiles(t *testing.T) {
	t.Parallel()
	options, proxy := proxiedLake(t, false)
	g := newLedger(t, options)
	observer := testenv.Connect(t, options.Location)
	failCommit(proxy, true, testenv.Delay)
	wantFault(t, g.batch(func() {}), fault.Retry, "lake_unreachable")
	if err := g.Close(); err != nil {
		t.Fatal(err)
	}
	proxy.Thaw()
	if _, err := observer.Exec(t.Context(), "BEGIN; LOCK ducklake_snapshot; COMMIT"); err != nil {
		t.Fatal(err)
	}
	if g.reopen(options); g.batches != 1 {
		t.Fatalf("the delayed commit did not land: the lake has %d batches", g.batches)
	}
	g.check()
}

// The catalog goes away at one message of a commit after another. LAKEFERRY_EVERY_MESSAGE=1 leaves none out.
func TestACommitSurvivesLosingTheCatalogAnywhere(t *testing.T) {
	t.Parallel()
	options, proxy := proxiedLake(t, false)
	g := newLedger(t, options)
	var left atomic.Int64
	arm := func(messages int64) func() {
		return func() {
			left.Store(messages)
			proxy.Intercept(func(testenv.Message) testenv.Verdict {
				if left.Add(-1) == 0 {
					proxy.Down()
				}
				return testenv.Pass
			})
		}
	}
	if err := g.batch(arm(0)); err != nil {
		t.Fatal(err)
	}
	total := -left.Load()
	step := total/4 + 1
	if os.Getenv("LAKEFERRY_EVERY_MESSAGE") != "" {
		step = 1
	}
	t.Logf("the end of a commit has %d messages", total)
	for at := total - 3; at > 0; at -= step {
		before := g.batches
		err := g.batch(arm(at))
		if err != nil && !fault.Transient(err) {
			t.Errorf("at message %d: %v", at, err)
		}
		proxy.Intercept(nil)
		proxy.Thaw()
		if g.reopen(options); err == nil && g.batches != before+1 {
			t.Errorf("at message %d a commit that succeeded is gone", at)
		}
		g.check()
	}
}
