package engine

import (
	"context"
	"database/sql/driver"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/lakeferry/lakeferry/fault"
)

// prepareConnection has joins and filters hand on their rows as they come. They would gather up to 2,048 first, however
// wide, and so undo what the size of a row group limits.
func prepareConnection(conn driver.ExecerContext) error {
	_, err := conn.ExecContext(context.Background(), "SET enable_caching_operators = false", nil)
	return Explain(err)
}

// Limit has DuckDB keep to Memory. What it has freed does not count towards that, and its allocator would keep up to 512 MiB
// of it whatever the limit.
func (e *Engine) Limit(ctx context.Context) error {
	if err := e.limitTo(ctx, e.Memory); err != nil {
		return err
	}
	if threads := e.mostThreads(); threads < runtime.GOMAXPROCS(0) {
		if err := e.Exec(ctx, fmt.Sprint("SET threads = ", threads)); err != nil {
			return err
		}
	}
	return e.Exec(ctx, fmt.Sprintf("SET allocator_flush_threshold = '%[1]dB'; SET allocator_bulk_deallocation_flush_threshold = '%[1]dB'",
		min(e.Memory/6, 128<<20)))
}

// threadBytes is the memory that a thread needs to read one file and write another, and for its part of a join or a sort.
const threadBytes = 32 << 20

// mostThreads is the number of threads that Memory is enough for.
func (e *Engine) mostThreads() int {
	return min(runtime.GOMAXPROCS(0), max(int(e.Memory/threadBytes), 2))
}

func (e *Engine) limitTo(ctx context.Context, bytes int64) error {
	return e.Exec(ctx, fmt.Sprintf("SET memory_limit = '%dB'", bytes))
}

// Scarce reports whether Memory is so little that work must not overlap, and that what is freed must go back to the system soon.
func (e *Engine) Scarce() bool { return e.Memory < 256<<20 }

// Admit waits until there is room for work that takes some bytes outside DuckDB's limit. All such work together gets twice
// Memory, and any of it may run alone.
func (e *Engine) Admit(ctx context.Context, bytes int64) (done func(), err error) {
	share := min(1+bytes*outsideShares/(2*e.Memory), outsideShares)
	if err := e.outside.Acquire(ctx, share); err != nil {
		return nil, err
	}
	return func() { e.outside.Release(share) }, nil
}

// outsideShares is the size of Engine.outside.
const outsideShares = 1000

// RowGroupBytes limits a row group, which writers and readers both hold in memory several times over.
func (e *Engine) RowGroupBytes() int64 { return min(e.Memory/16, 64<<20) }

// bytesPerDeletedRow is the most that DuckLake holds, outside DuckDB's memory limit, for each deleted row of a file while
// it writes their list: an entry in each of three trees, and in the list that it has read.
const bytesPerDeletedRow = 200

// DeletableRows is how many of a file's rows may be deleted, if that is to take no more than as much again as Memory.
func (e *Engine) DeletableRows() int64 { return e.Memory / bytesPerDeletedRow }

// RetirableRows is how many rows a file may have, to be deleted whole. That writes no list, and DuckDB itself then needs
// next to nothing.
func (e *Engine) RetirableRows() int64 { return e.Memory / 55 }

// Thrift is what an attempt divides the sizes of its row groups and of its joins' pieces by.
type Thrift int64

// A first attempt is Ample, and those after it Tight.
const (
	Ample Thrift = 1
	Tight Thrift = 8
)

// Persist calls attempt until it no longer runs out of memory, or nothing is left to try. The second attempt has one
// thread, since each holds a row group several times over. The third also has a third of the reserve, which the process
// mostly has room for. The last has all of it, for a single value or row group that cannot be cut. A failed attempt must
// have had no effect.
func (e *Engine) Persist(ctx context.Context, attempt func(Thrift) error) error {
	err := attempt(Ample)
	if fault.CodeOf(err) != fault.MemoryExhausted {
		return err
	}
	e.starve(ctx)
	err = attempt(Tight)
	for _, bytes := range []int64{e.Reserve / 3, e.Reserve} {
		if fault.CodeOf(err) != fault.MemoryExhausted || bytes == 0 {
			break
		}
		giveBack := e.borrow(ctx, bytes)
		err = attempt(Tight)
		giveBack()
	}
	return err
}

// Economize gives an engine, before it is shared, what Persist comes to last. It is for the statements that read an
// Arrow view, which cannot be tried again.
func (e *Engine) Economize(ctx context.Context) {
	e.ViewThrift = Tight
	e.starve(ctx)
	e.borrow(ctx, e.Reserve)
}

func (e *Engine) starve(ctx context.Context) {
	e.adjustThreads(ctx, func(t *threads) { t.starved = true })
}

// loans holds the bytes of the reserve that each attempt has asked for. They share the most.
type loans struct {
	mu    sync.Mutex
	bytes []int64
}

func (e *Engine) borrow(ctx context.Context, bytes int64) (giveBack func()) {
	e.adjustLoans(ctx, func(all []int64) []int64 { return append(all, bytes) })
	return func() {
		e.adjustLoans(ctx, func(all []int64) []int64 {
			i := slices.Index(all, bytes)
			return slices.Delete(all, i, i+1)
		})
	}
}

func (e *Engine) adjustLoans(ctx context.Context, change func([]int64) []int64) {
	e.loans.mu.Lock()
	defer e.loans.mu.Unlock()
	e.loans.bytes = change(e.loans.bytes)
	limit := e.Memory
	for _, bytes := range e.loans.bytes {
		limit = max(limit, e.Memory+bytes)
	}
	// DuckDB keeps the higher limit if other statements hold more than the lower one, which is still within the budget.
	_ = e.limitTo(context.WithoutCancel(ctx), limit)
}
