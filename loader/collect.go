package loader

import (
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// commitEvery spaces out the commits of a first run, so that a thousand small tables do not make a thousand snapshots.
const commitEvery = 2 * time.Second

// collect takes the finished tables. On a first run it commits the new ones, apart from those that finish last.
func (r *round) collect(ctx context.Context, copies []*tableCopy, finished <-chan *tableCopy) error {
	keeping := time.NewTicker(min(keepEvery, max(r.cfg.SnapshotFor/4, 100*time.Millisecond)))
	defer keeping.Stop()
	early := !r.state.Head.Complete && !r.resync
	var ready []*plan.Table
	var due <-chan time.Time
	for {
		select {
		case c, open := <-finished:
			if !open {
				if len(ready) == 0 || r.allCopied() {
					return nil
				}
				return r.commitCopies(ctx, ready)
			}
			if c.givenUp() {
				continue
			}
			c.progress.finish()
			if c.table.Phase == plan.Resuming {
				continue // its last ranges are kept like the others, and the last commit gives it its name
			}
			c.takeLeading()
			c.result.copied = true
			r.journal.log.Info("copied", "table", c.table.Source.String(), "rows", countRows(c.result.files))
			if t := c.table; early && t.Independent {
				if ready = append(ready, t); due == nil {
					due = time.After(commitEvery)
				}
			}
		case <-due:
			if err := r.commitCopies(ctx, ready); err != nil {
				return err
			}
			ready, due = nil, nil
		case <-keeping.C:
			if err := r.keep(ctx, slices.DeleteFunc(slices.Clone(copies), func(c *tableCopy) bool { return c.left.Load() == 0 && c.table.Phase != plan.Resuming })); err != nil {
				return err
			}
		}
	}
}

// allCopied reports whether the last commit can follow at once.
func (r *round) allCopied() bool {
	return r.fresh && !slices.ContainsFunc(r.current.Tables, func(t *plan.Table) bool { return !r.pendingOf(t).copied })
}
