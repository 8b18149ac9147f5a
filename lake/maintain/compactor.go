package maintain

import (
	"cmp"
	"context"
	"path"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// compactor carries out the rewrites of one call of Compact, in batches that share a commit.
type compactor struct {
	lake  *lake.Lake
	opts  CompactOptions
	began time.Time
	// copies is how many batches may be under way.
	copies int
	// memory is shared by the copies, unless one needs all of it.
	memory sync.RWMutex
	// swapping keeps the batches from waiting for each other at the catalog lock, and guards the rest and the outcomes.
	swapping sync.Mutex
	failure  error
	// added holds the names of the files that its commits have added.
	added map[string]bool
}

func newCompactor(l *lake.Lake, opts CompactOptions) *compactor {
	return &compactor{lake: l, opts: opts, began: time.Now(), copies: 1, added: map[string]bool{}}
}

func (c *compactor) compact(ctx context.Context) (done []Compaction, err error) {
	queue, outcomes, err := planRewrites(ctx, c.lake, c.opts)
	failure := cmp.Or(err, c.run(ctx, queue))
	for _, outcome := range outcomes {
		if outcome.Rewritten > 0 || outcome.Oversize > 0 {
			done = append(done, *outcome)
		}
	}
	return done, failure
}

const (
	// maxRewrites limits how many rewrites one commit holds the catalog lock for.
	maxRewrites = 32
	// briefRows limits the rows of several rewrites that share a brief commit.
	briefRows = 256 << 10
	// copyMemory is how much of DuckDB's memory each copy that runs at the same time should have.
	copyMemory = 96 << 20
)

// run returns the first failure.
func (c *compactor) run(ctx context.Context, queue []*rewrite) error {
	// A copy that keeps its rows' order runs on one thread, while DuckDB has its caller spin on another. Only a sort gains
	// from DuckDB's threads, so the others run side by side instead.
	if len(queue) > 0 && !slices.ContainsFunc(queue, func(r *rewrite) bool { return r.table.Layout.Arranges() }) {
		defer c.lake.Serially(ctx)()
		if !c.opts.Brief {
			c.copies = max(1, min(runtime.GOMAXPROCS(0), int(c.lake.Engine().Memory/copyMemory)))
		}
	}
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(c.copies)
	for i, batch := range c.batches(queue) {
		group.Go(func() error { return c.commit(working, c.prepare(working, batch, i == 0)) })
	}
	_ = group.Wait() // failure has the first
	return cmp.Or(ctx.Err(), c.failure)
}

// batches lets small rewrites share a commit.
func (c *compactor) batches(queue []*rewrite) (batches [][]*rewrite) {
	most := maxRewrites
	mostRows := c.lake.Engine().DeletableRows() / 4
	if c.opts.Brief {
		most = min(most, max(4, len(queue)/4))
		mostRows = min(mostRows, briefRows)
	}
	var rows int64
	for _, r := range queue {
		rows += r.files.Rows()
		if len(batches) == 0 || len(batches[len(batches)-1]) == most || rows > mostRows {
			batches = append(batches, nil)
			rows = r.files.Rows()
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], r)
	}
	return batches
}

// prepare writes the new files of a batch for as long as there is time, and returns the rewrites that are ready. There
// is always time for the very first.
func (c *compactor) prepare(ctx context.Context, batch []*rewrite, first bool) (ready []*rewrite) {
	// A sync's commit has fetched the small files already.
	if c.opts.Thorough && !c.opts.DryRun && ctx.Err() == nil {
		c.note(c.lake.Prefetch(ctx, tablesOf(batch)))
	}
	for i, r := range batch {
		spent := c.opts.Budget > 0 && time.Since(c.began) >= c.opts.Budget
		if ctx.Err() != nil || spent && (i > 0 || !first) {
			break
		}
		if err := c.prepareOne(ctx, r); err != nil && ctx.Err() == nil {
			// A table that cannot be read must not keep the others from being compacted.
			c.note(unlessGone(ctx, c.lake, r, err))
		} else if err == nil && len(r.files) > 0 {
			ready = append(ready, r)
		}
	}
	return ready
}

func (c *compactor) prepareOne(ctx context.Context, r *rewrite) error {
	c.memory.RLock()
	err := r.prepare(ctx, c.lake, c.opts)
	c.memory.RUnlock()
	if fault.CodeOf(err) != fault.MemoryExhausted || c.copies == 1 {
		return err
	}
	c.memory.Lock()
	defer c.memory.Unlock()
	return r.prepare(ctx, c.lake, c.opts)
}

func (c *compactor) note(failure error) {
	if failure == nil {
		return
	}
	c.swapping.Lock()
	defer c.swapping.Unlock()
	c.failure = cmp.Or(c.failure, failure)
}

func (c *compactor) commit(ctx context.Context, batch []*rewrite) error {
	c.swapping.Lock()
	defer c.swapping.Unlock()
	if len(batch) > 0 && !c.opts.DryRun {
		if c.opts.Await != nil {
			c.opts.Await(ctx)
		}
		if err := commitRewrites(ctx, c.lake, batch, c.opts); err != nil {
			c.failure = cmp.Or(c.failure, err)
			return err
		}
	}
	for _, r := range batch {
		r.count()
		for _, f := range r.written {
			c.added[path.Base(f.Path)] = true
		}
	}
	return nil
}
