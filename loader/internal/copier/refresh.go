package copier

import (
	"context"
	"slices"
	"sync"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/increment"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// lookout is the snapshot of one call of Copy, as the tables in refresh mode remember it.
type lookout struct {
	snapshot *source.Snapshot
	horizon  source.Horizon
	// flushed waits until that is safe from a crash of the source, and reports false if it has waited in vain.
	flushed func() (bool, error)
}

// newLookout returns nil if none of the tables can be watched.
func newLookout(ctx context.Context, snapshot *source.Snapshot, tables []*plan.Table) (*lookout, error) {
	if !slices.ContainsFunc(tables, func(t *plan.Table) bool { return t.Watched }) {
		return nil, nil //nolint:nilnil // there is nothing to look out for
	}
	horizon, err := snapshot.Horizon(ctx)
	if err != nil || horizon.Life == "" {
		return nil, err
	}
	flushed := sync.OnceValues(func() (bool, error) { return snapshot.AwaitFlush(ctx, horizon) })
	return &lookout{snapshot: snapshot, horizon: horizon, flushed: flushed}, nil
}

// censusBytes limits a range whose rows are counted, and so the list of those that have been written, which Postgres holds.
const censusBytes = 128 << 20

// watch has a copy note its snapshot, and leave out the rows that it can. It returns the most bytes for one of its ranges.
func (c *Copier) watch(tc *tableCopy, l *lookout, sizes []source.Size) (rangeBytes int64) {
	t := tc.table
	if tc.resumed() && !t.Streamed() && (l == nil || !l.horizon.Follows(t.Begun().Horizon)) {
		const why = "the source has been restarted, or has had too many transactions"
		tc.revisions = []plan.Revision{{Table: t.Record, Cause: plan.Cause{Kind: plan.Unmergeable, Text: why}}}
	}
	if l == nil || !t.Watched || tc.resumed() {
		return c.Options.RangeBytes
	}
	tc.lookout = l
	tc.watch = increment.Start(t, l.horizon, sizes, c.Options.RangeBytes>>10)
	if tc.watch.Narrows() {
		return min(c.Options.RangeBytes, censusBytes)
	}
	return c.Options.RangeBytes
}

// remember gives the table's record the snapshot that all its ranges have been read under.
func (tc *tableCopy) remember() error {
	if tc.watch == nil {
		return nil
	}
	seen := tc.watch.Seen()
	if seen != tc.table.Since {
		if flushed, err := tc.lookout.flushed(); !flushed {
			return err
		}
	}
	tc.pending.Seen = seen
	return nil
}

// conclude follows the lanes. It works out what the copies stand for that have left out rows, and sees to the partial ones
// of tables in refresh mode.
func (c *Copier) conclude(ctx context.Context, copies []*tableCopy) error {
	a := c.Applier
	sessions := a.Source.Dialer.NewPool(c.Options.Workers)
	defer sessions.Close(ctx)
	for _, tc := range copies {
		var err error
		switch {
		case tc.givenUp() || tc.table.Streamed() || tc.pending.Progress == apply.Deferred:
		case tc.resumed() && tc.watch == nil:
			tc.pending.Progress = apply.Deferred // its earlier ranges are from another snapshot, and the next round mends them
		case tc.resumed():
			err = tc.remember()
		case tc.watch.Narrows():
			sides := increment.Sides{Sessions: sessions, Snapshot: tc.lookout.snapshot, Encoding: a.Source.Encoding, Lake: a.Lake}
			tc.pending.Increment, err = tc.watch.Conclude(ctx, sides, tc.ranges, tc.pending.Files)
			err = c.bear(ctx, tc, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
