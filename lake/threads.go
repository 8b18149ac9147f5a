package lake

import (
	"context"
	"fmt"
	"runtime"
	"sync"
)

// threads switches DuckDB between one thread and all.
//
// DuckLake runs about ten small queries on its catalog for each table that a transaction touches. With several threads
// each is handed to another while the caller spins, which doubles its CPU time. So catalog work runs on one.
type threads struct {
	mu sync.Mutex
	// serial counts those who want one thread, and single says that DuckDB has only one.
	serial int
	single bool
	// scans counts the statements that read an Arrow view. Taking threads away waits for their tasks, and such a task may
	// itself be waiting for a query.
	scans int
	// starved keeps it at one for good, to save memory.
	starved bool
	// large holds the folders of the tables that are worth all threads. It is nil until the catalog has been read.
	large map[string]bool
}

// A table, or a merge's rows, are large from these sizes on.
const (
	largeTableRows, largeTableBytes = 2 << 20, 32 << 20
	largeMergeRows                  = 100_000
)

// serially has DuckDB use one thread, if it can, until the returned function is first called.
func (l *Lake) serially(ctx context.Context) (done func()) {
	l.adjustThreads(ctx, func(t *threads) { t.serial++ })
	return sync.OnceFunc(func() { l.adjustThreads(ctx, func(t *threads) { t.serial-- }) })
}

// scanning keeps DuckDB from losing threads until the returned function is called.
func (l *Lake) scanning() (done func()) {
	add := func(n int) {
		l.threads.mu.Lock()
		defer l.threads.mu.Unlock()
		l.threads.scans += n
	}
	add(1)
	return func() { add(-1) }
}

// starve cuts DuckDB down to one thread for good, and reports false if that has been done before.
func (l *Lake) starve(ctx context.Context) (first bool) {
	l.adjustThreads(ctx, func(t *threads) { first, t.starved = !t.starved, true })
	return first
}

func (l *Lake) adjustThreads(ctx context.Context, change func(*threads)) {
	t := &l.threads
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t)
	single, n := t.serial > 0 || t.starved, runtime.GOMAXPROCS(0)
	if n == 1 || single == t.single || single && t.scans > 0 {
		return
	}
	if single {
		n = 1
	}
	// A failure only costs time.
	if exec(context.WithoutCancel(ctx), l.db, fmt.Sprint("SET threads = ", n)) == nil {
		t.single = single
	}
}

// isLarge goes by the last look at the catalog.
func (l *Lake) isLarge(t Table) bool {
	l.threads.mu.Lock()
	defer l.threads.mu.Unlock()
	return l.threads.large == nil || l.threads.large[t.Folder]
}

// mayScan gives the rest of the transaction's statements all threads, if a table or the rows for it are many.
func (tx *Tx) mayScan(t Table, rows int64) {
	if tx.lake.isLarge(t) || rows >= largeMergeRows {
		tx.UseAllThreads()
	}
}
