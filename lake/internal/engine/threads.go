package engine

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
}

// Serially has DuckDB use one thread, if it can, until the returned function is first called.
func (e *Engine) Serially(ctx context.Context) (done func()) {
	e.adjustThreads(ctx, func(t *threads) { t.serial++ })
	return sync.OnceFunc(func() { e.adjustThreads(ctx, func(t *threads) { t.serial-- }) })
}

// scanning keeps DuckDB from losing threads until the returned function is called.
func (e *Engine) scanning() (done func()) {
	add := func(n int) {
		e.threads.mu.Lock()
		defer e.threads.mu.Unlock()
		e.threads.scans += n
	}
	add(1)
	return func() { add(-1) }
}

// Starve cuts DuckDB down to one thread for good, and reports false if that has been done before.
func (e *Engine) Starve(ctx context.Context) (first bool) {
	e.adjustThreads(ctx, func(t *threads) {
		first = !t.starved
		t.starved = true
	})
	return first
}

func (e *Engine) adjustThreads(ctx context.Context, change func(*threads)) {
	t := &e.threads
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t)
	single := t.serial > 0 || t.starved
	n := runtime.GOMAXPROCS(0)
	if n == 1 || single == t.single || single && t.scans > 0 {
		return
	}
	if single {
		n = 1
	}
	// A failure only costs time.
	if e.Exec(context.WithoutCancel(ctx), fmt.Sprint("SET threads = ", n)) == nil {
		t.single = single
	}
}
