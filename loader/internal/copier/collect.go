package copier

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/increment"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

const (
	// tablesEvery spaces out the commits of a first run, so that a thousand small tables do not make a thousand snapshots.
	tablesEvery = 2 * time.Second
	// manyTables take the lake so long that their commit had better run beside the other copies than wait.
	manyTables = 50
	// rangesEvery spaces out the commits of finished ranges. A copy that takes less time needs no partial copy.
	rangesEvery = 30 * time.Second
)

// collect takes the finished tables. On a first run it commits the new ones, apart from those that finish last.
func (c *Copier) collect(ctx context.Context, w *apply.Work, copies []*tableCopy, finished <-chan *tableCopy) error {
	a := c.Applier
	rangesDue := time.NewTicker(min(rangesEvery, max(c.Options.SnapshotFor/4, 100*time.Millisecond)))
	defer rangesDue.Stop()
	firstRun := !a.State.Head.Complete && !a.Replication.Replacing
	var ready []*plan.Table
	var tablesDue <-chan time.Time
	left := len(copies)
	committed := 0
	for {
		select {
		case tc, open := <-finished:
			left--
			if !open && (len(ready) == 0 || lastCommitFollows(w)) {
				return nil
			}
			if !open {
				return a.CommitCopies(ctx, w, ready)
			}
			whole, err := c.finish(tc)
			if err != nil {
				return err
			}
			if whole && firstRun && tc.table.Independent && !tc.table.Mends() {
				ready = append(ready, tc.table)
				if len(finished) == 0 && worthCommitting(len(ready), committed, left) {
					tablesDue = time.After(0)
				} else if tablesDue == nil {
					tablesDue = time.After(tablesEvery)
				}
			}
		case <-tablesDue:
			if err := a.CommitCopies(ctx, w, ready); err != nil {
				return err
			}
			committed += len(ready)
			ready = nil
			tablesDue = nil
		case <-rangesDue.C:
			// A table whose last range is done is about to be committed whole.
			worthIt := func(tc *tableCopy) bool { return tc.left.Load() > 0 || tc.resumed() }
			if err := c.commitRanges(ctx, w, copies, worthIt); err != nil {
				return err
			}
		}
	}
}

// worthCommitting reports whether the tables that are ready should not wait for their time. A commit also costs a little
// for each table that the lake has, so each early one at least doubles their number.
func worthCommitting(ready, committed, left int) bool {
	return ready >= max(manyTables, committed) && left >= 2*manyTables
}

// finish takes a table whose last range is done, and reports whether all of its copy is now pending. The last ranges of a
// partial copy are committed like the others instead, and the round's last commit gives it its name.
func (c *Copier) finish(tc *tableCopy) (bool, error) {
	if tc.givenUp() {
		return false, nil
	}
	tc.task.Finish()
	if tc.resumed() {
		return false, nil
	}
	tc.takeLeading()
	tc.pending.Progress = apply.Copied
	if rows := lake.CountRows(tc.pending.Files); rows > 0 || !tc.watch.Narrows() {
		c.Applier.Journal.Log.Info("copied", "table", tc.table.Source.String(), "rows", rows)
	}
	return true, tc.remember()
}

// lastCommitFollows reports whether the round has nothing left to copy and no change to read.
func lastCommitFollows(w *apply.Work) bool {
	return !w.Goal.HasBacklog() && !slices.ContainsFunc(w.Plan.Tables, func(t *plan.Table) bool { return w.Of(t).Progress < apply.Copied })
}

// commitRanges adds to the tables' partial copies the ranges that are done without a gap.
func (c *Copier) commitRanges(ctx context.Context, w *apply.Work, copies []*tableCopy, worthIt func(*tableCopy) bool) error {
	var partials, tables []*plan.Table
	var rows []int64
	for _, tc := range copies {
		if !tc.resumable || tc.pending.Progress >= apply.Copied || tc.givenUp() || !worthIt(tc) {
			continue
		}
		if more := tc.takeLeading(); len(more) > 0 {
			if tc.watch != nil {
				tc.pending.Seen = tc.watch.First()
			}
			partials = append(partials, tc.table.Unfinished(w.Goal.LSN, more))
			tables = append(tables, tc.table)
			rows = append(rows, lake.CountRows(tc.pending.Files))
		}
	}
	if len(tables) == 0 {
		return nil
	}
	if err := c.Applier.CommitCopies(ctx, w, partials); err != nil {
		return err
	}
	for i, t := range tables {
		t.Resume(c.Applier.State.Records[t.Source.OID])
		c.Applier.Journal.Log.Info("kept", "table", t.Source.String(), "rows", rows[i])
	}
	return nil
}

// tableCopy gathers the files of one table, from any number of lanes.
type tableCopy struct {
	table   *plan.Table
	task    *journal.Task
	ranges  []source.Range
	urgency urgency
	// resumable is set if its leading ranges are committed as they finish, and the others may wait for another snapshot.
	resumable bool
	// watch and lookout are nil unless the table's record is to remember the snapshot.
	watch   *increment.Watch
	lookout *lookout
	// left counts the ranges that are not done.
	left atomic.Int64

	// pending has been given the outputs of the first taken ranges. No lane touches either.
	pending *apply.Pending
	taken   int

	mu sync.Mutex
	// outputs holds one for each range.
	outputs []output
	// The copy is given up once its columns need other types, as revisions says, or the table has been set aside or postponed.
	revisions []plan.Revision
	aside     bool
}

// output is what a range has become. done says whether that is all of it.
type output struct {
	files     []lake.File
	originals []*lake.Staged
	done      bool
}

// resumed reports whether the ranges are added to a partial copy that the lake has. Only the goroutine that commits may ask.
func (tc *tableCopy) resumed() bool { return tc.table.Phase == plan.Resuming && !tc.table.Mends() }

// givenUp reports whether the rest of the copy would be of no use.
func (tc *tableCopy) givenUp() bool {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	return len(tc.revisions) > 0 || tc.aside
}

// takeLeading passes on the outputs up to the first range that is not done, and returns their ranges.
func (tc *tableCopy) takeLeading() []source.Range {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	first := tc.taken
	for ; tc.taken < len(tc.ranges) && tc.outputs[tc.taken].done; tc.taken++ {
		tc.pending.AddCopy(tc.outputs[tc.taken].files, tc.outputs[tc.taken].originals)
	}
	return tc.ranges[first:tc.taken]
}

// end follows the last lane. Only a copy that has failed has outputs left, and they are passed on to be thrown away.
func (tc *tableCopy) end() {
	if tc.left.Load() > 0 {
		tc.pending.Progress = apply.Deferred
	}
	for _, out := range tc.outputs[tc.taken:] {
		tc.pending.AddCopy(out.files, out.originals)
	}
}
