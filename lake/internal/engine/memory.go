package engine

import (
	"context"
	"database/sql/driver"
	"fmt"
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
	return e.Exec(ctx, fmt.Sprintf("SET allocator_flush_threshold = '%[1]dB'; SET allocator_bulk_deallocation_flush_threshold = '%[1]dB'",
		min(e.Memory/6, 128<<20)))
}

func (e *Engine) limitTo(ctx context.Context, bytes int64) error {
	return e.Exec(ctx, fmt.Sprintf("SET memory_limit = '%dB'", bytes))
}

// RowGroupBytes limits a row group, which writers and readers both hold in memory several times over.
func (e *Engine) RowGroupBytes() int64 { return min(e.Memory/16, 64<<20) }

// bytesPerDeletedRow is what DuckLake holds, outside DuckDB's memory limit, for each row of a DELETE.
const bytesPerDeletedRow = 64

// DeletableRows is how many rows one DELETE should take at most.
func (e *Engine) DeletableRows() int64 { return e.Memory / 2 / bytesPerDeletedRow }

// Thrift is what an attempt divides the sizes of its row groups and of its joins' pieces by.
type Thrift int64

// A first attempt is Ample, and those after it Tight.
const (
	Ample Thrift = 1
	Tight Thrift = 8
)

// Persist calls attempt until it no longer runs out of memory, or nothing is left to try. The second attempt has one
// thread, since each holds a row group several times over. The third also has the reserve, for a single value or
// row group that cannot be cut. A failed attempt must have had no effect.
func (e *Engine) Persist(ctx context.Context, attempt func(Thrift) error) error {
	err := attempt(Ample)
	if fault.CodeOf(err) != fault.MemoryExhausted {
		return err
	}
	e.starve(ctx)
	err = attempt(Tight)
	if fault.CodeOf(err) != fault.MemoryExhausted || e.Reserve == 0 {
		return err
	}
	e.borrow(ctx, 1)
	defer e.borrow(ctx, -1)
	return attempt(Tight)
}

// Economize gives an engine, before it is shared, what Persist comes to last. It is for the statements that read an
// Arrow view, which cannot be tried again.
func (e *Engine) Economize(ctx context.Context) {
	e.ViewThrift = Tight
	e.starve(ctx)
	e.borrow(ctx, 1)
}

func (e *Engine) starve(ctx context.Context) {
	e.adjustThreads(ctx, func(t *threads) { t.starved = true })
}

// borrowers counts the attempts that use the reserve.
type borrowers struct {
	mu    sync.Mutex
	count int
}

func (e *Engine) borrow(ctx context.Context, change int) {
	e.borrowers.mu.Lock()
	defer e.borrowers.mu.Unlock()
	e.borrowers.count += change
	limit := e.Memory
	if e.borrowers.count > 0 {
		limit += e.Reserve
	}
	// DuckDB keeps the higher limit if other statements hold more than the lower one, which is still within the budget.
	_ = e.limitTo(context.WithoutCancel(ctx), limit)
}
