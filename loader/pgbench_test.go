package loader

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestSyncWhilePgbenchWrites(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.limits.rangeBytes = 1 << 20
	cfg.limits.commitEvery = 1
	stopWriting := oracle.NewBank(t, testenv.Postgres(t), cfg.Source, 100_000).Write(t, 200, "")
	made := func() int64 { return scalar[int64](t, cfg.Source, "SELECT count(*) FROM pgbench_history") }
	transfers := func(n int64) { waitFor(t, cfg.Source, "SELECT count(*) >= $1 FROM pgbench_history", made()+n) }

	// The copy is held up half-way, so that its later ranges are read after rows in them have changed.
	copied := mustSync(t, during(cfg, TaskCopy, func() { transfers(100) }))
	stopReading := readBalances(t, oracle.Open(t, lakeOf(cfg, copied)))

	var synced int64
	for _, ddl := range []string{"", "", "ALTER TABLE pgbench_tellers ALTER tbalance TYPE bigint"} {
		testenv.Exec(t, cfg.Source, ddl)
		transfers(200)
		// Each run takes a few batches. With a fixed size, a slow machine would fall ever further behind.
		backlog := made() - synced
		cfg.limits.batchBytes = 80 * backlog
		synced += backlog
		report := mustSync(t, cfg)
		tellers := Merged
		if ddl != "" {
			tellers = Copied
		}
		wantActions(t, report, Merged, Merged, Refreshed, tellers)
	}
	stopWriting()
	cfg.limits.batchBytes = 0
	last := mustSync(t, cfg)
	stopReading()

	checkMirror(t, cfg, last)
	if sums := oracle.CheckBalances(t, oracle.Open(t, lakeOf(cfg, last)), copied.Lake.Snapshot); sums < 6 {
		t.Errorf("the snapshots show %d balances, so few runs have committed before their target LSN", sums)
	}
}

// readBalances has a reader check the lake's latest snapshot again and again, until stop is called.
func readBalances(t *testing.T, db *sql.DB) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	sums := map[int64]bool{}
	reader.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			sum, err := oracle.Balance(db, "")
			if err != nil {
				t.Errorf("a reader during a sync: %v", err)
				return
			}
			sums[sum] = true
			time.Sleep(2 * time.Since(began))
		}
	})
	t.Cleanup(reader.Wait)
	return func() {
		cancel()
		reader.Wait()
		if len(sums) < 2 {
			t.Errorf("the reader has seen %d balances", len(sums))
		}
	}
}
