// Package copier copies tables under the snapshot of a round's goal. It cuts them into ranges of blocks, which parallel
// lanes turn into files, in this process or in workers. One goroutine commits what can be committed early.
package copier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Options holds the settings of a copy.
type Options struct {
	// Workers is the number of lanes, and RangeBytes limits what each reads with one query.
	Workers    int
	RangeBytes int64
	// SnapshotFor is how long a copy that can be resumed reads under one snapshot.
	SnapshotFor time.Duration
	// Delegate, if it is not nil, has a worker do a job. The other fields are what the job passes on to the worker.
	Delegate    func(ctx context.Context, job []byte, progress func(bytes, rows int64)) (result []byte, err error)
	MaxRate     int64
	LockTimeout time.Duration
}

// Copier keeps no progress of its own.
type Copier struct {
	Options Options
	Applier *apply.Applier
	// SetAside reports whether an error concerns just one table, which the next plan leaves out.
	SetAside func(ctx context.Context, err error) bool
	// Postpone reports whether the next plan does without a table whose copy DDL has spoilt. Lanes call it side by side, so
	// it reads nothing of the table that a commit changes.
	Postpone func(t *plan.Table, resumable bool, err error) bool
}

// Allowance limits the ranges that a round takes of the copies which another snapshot can go on with.
type Allowance struct {
	// until is zero for no limit.
	until time.Time
	// owed counts the ranges that are taken however late it is, so that every round gets somewhere.
	owed int
}

// Allow starts the time of a round's snapshot. Under a deadline, half of the time is left for the ranges that are under
// way, and for the changes.
func (c *Copier) Allow(deadline time.Time) *Allowance {
	span := c.Options.SnapshotFor
	if !deadline.IsZero() {
		span = min(span, time.Until(deadline)/2)
	}
	return &Allowance{until: time.Now().Add(span), owed: c.Options.Workers}
}

func (a *Allowance) take() bool {
	a.owed--
	return a.owed >= 0 || a.until.IsZero() || time.Now().Before(a.until)
}

// Copy copies what the plan calls for and w does not have yet. If it has given up some tables, it reports that a new plan is
// needed, with the revisions for it. The other tables keep their copies, so Copy can be called again for the same goal.
func (c *Copier) Copy(ctx context.Context, w *apply.Work, allowance *Allowance) (revisions []plan.Revision, again bool, err error) {
	copies, err := c.split(ctx, w)
	if err != nil || len(copies) == 0 {
		return nil, false, err
	}
	if err := c.run(ctx, w, copies, allowance); err != nil {
		return nil, false, err
	}
	if err := c.conclude(ctx, copies); err != nil {
		return nil, false, err
	}
	for _, tc := range copies {
		if !tc.givenUp() {
			continue
		}
		again = true
		revisions = append(revisions, tc.revisions...)
		if err := c.Applier.DropCopy(ctx, tc.pending); err != nil {
			return nil, false, err
		}
	}
	return revisions, again, nil
}

// split cuts the tables that are still to be copied into ranges.
func (c *Copier) split(ctx context.Context, w *apply.Work) ([]*tableCopy, error) {
	var tables []*plan.Table
	var relations []source.Relation
	for _, t := range w.Plan.Tables {
		if t.Paused() {
			w.Of(t).Progress = apply.Deferred
		} else if w.Of(t).Progress < apply.Copied && (t.Copies() || len(t.NewLeaves) > 0) {
			tables = append(tables, t)
			relations = append(relations, t.ToCopy()...)
		}
	}
	if len(tables) == 0 {
		return nil, nil
	}
	sizes, err := source.Sizes(ctx, c.Applier.Source.Control, relations)
	if err != nil {
		return nil, err
	}
	lookout, err := newLookout(ctx, w.Goal.Snapshot, tables)
	if err != nil {
		return nil, err
	}
	copies := make([]*tableCopy, len(tables))
	for i, t := range tables {
		leaves := len(t.ToCopy())
		if copies[i], err = c.splitTable(ctx, t, w.Of(t), sizes[:leaves], lookout); err != nil {
			return nil, err
		}
		sizes = sizes[leaves:]
	}
	// Large tables go first among equals, so that the small ones fill the gaps at the end.
	slices.SortStableFunc(copies, func(a, b *tableCopy) int {
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(len(b.ranges), len(a.ranges)))
	})
	return copies, nil
}

// urgency orders the copies of a round.
type urgency int

const (
	// volatile is for a table that a job may soon take from the snapshot.
	volatile urgency = iota
	// begun is for a partial copy, which is finished before another is started.
	begun
	// following is for a table for whose sake the round may start again.
	following
	ordinary
)

func (c *Copier) urgencyOf(t *plan.Table) urgency {
	switch {
	case t.Volatile() || c.Applier.Findings.Postponed.Spoilt(t.Source) > 0:
		return volatile
	case t.Phase == plan.Resuming:
		return begun
	case t.Follows():
		return following
	}
	return ordinary
}

// inOnePiece reports whether each leaf is to be read with one query. A job that has twice got in between a table's ranges
// must wait for that.
func (c *Copier) inOnePiece(t *plan.Table) bool {
	return c.Applier.Findings.Postponed.Spoilt(t.Source) >= 2
}

// splitTable takes the size of each leaf that is to be copied.
func (c *Copier) splitTable(ctx context.Context, t *plan.Table, p *apply.Pending, sizes []source.Size, l *lookout) (tc *tableCopy, err error) {
	p.Progress = apply.Waiting
	tc = &tableCopy{table: t, pending: p, urgency: c.urgencyOf(t)}
	rangeBytes := c.watch(tc, l, sizes)
	var total int64
	for i, leaf := range t.ToCopy() {
		switch first := t.CopiedBlocks(leaf.OID); {
		case first == state.AllBlocks:
		case c.inOnePiece(t):
			tc.ranges = append(tc.ranges, source.Range{Relation: leaf, First: first, Bytes: sizes[i].Bytes})
		default:
			tc.ranges = append(tc.ranges, source.Split(leaf, sizes[i], first, c.Options.Workers, rangeBytes)...)
		}
		total += sizes[i].Bytes
	}
	if tc.ranges, err = t.Source.Fit(ctx, c.Applier.Source.Control, tc.ranges, t.ReadColumns()); err != nil {
		return nil, err
	}
	// A lane meets such a change too, and deals with it.
	if tc.resumable, err = c.mayResume(ctx, tc); err != nil && !errors.Is(err, source.ErrChanged) {
		return nil, err
	}
	tc.outputs = make([]output, len(tc.ranges))
	tc.left.Store(int64(len(tc.ranges)))
	tc.task = c.Applier.Journal.Begin(journal.Copy, t.Source.String(), total)
	if tc.resumed() {
		for _, part := range tc.ranges {
			total -= part.Bytes
		}
		tc.task.Add(total, 0)
	}
	return tc, nil
}

// mayResume reports whether a copy is to commit its ranges as they finish. While the slot is being replaced, the lake
// has no position from which changes could be made up for.
func (c *Copier) mayResume(ctx context.Context, tc *tableCopy) (bool, error) {
	a := c.Applier
	t := tc.table
	if tc.resumed() {
		return true, nil
	}
	oneSnapshot := a.Replication.Replacing || a.Findings.NeedsOneSnapshot(t.Source.OID) || c.inOnePiece(t)
	switch {
	case !t.Resumable() || t.Mends() || len(tc.ranges) < 2 || oneSnapshot, !t.Streamed() && tc.watch == nil:
		return false, nil
	case !t.Streamed():
		return tc.lookout.flushed()
	}
	_, err := source.NewFinder(ctx, a.Source.Control, tc.ranges[0].Relation, t.Source.Names(t.Key))
	if errors.Is(err, source.ErrUnfindable) {
		a.Journal.Log.Info("the copy cannot be resumed", "table", t.Source.String(), "why", err.Error())
		return false, nil
	}
	return err == nil, err
}

// run has lanes take ranges from one queue, while one goroutine commits.
func (c *Copier) run(ctx context.Context, w *apply.Work, copies []*tableCopy, allowance *Allowance) error {
	q := &queue{allowance: allowance}
	finished := make(chan *tableCopy, len(copies))
	for _, tc := range copies {
		for i := range tc.ranges {
			q.units = append(q.units, unit{tc, i})
		}
		if len(tc.ranges) == 0 {
			finished <- tc
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	var lanes sync.WaitGroup
	for number := range min(c.Options.Workers, len(q.units)) {
		l := &lane{copier: c, goal: w.Goal, syncedAt: w.SyncedAt, pipeline: c.Applier.State.Head.ID, number: number}
		lanes.Add(1)
		group.Go(func() error {
			defer lanes.Done()
			return l.work(groupCtx, q, finished)
		})
	}
	group.Go(func() error {
		lanes.Wait()
		c.Applier.Lake.Engine().Shed() // the commit needs the room of the lanes' buffers
		close(finished)
		return nil
	})
	// What has finished is worth committing even if a lane fails, so this is not stopped with the lanes.
	var collectErr error
	group.Go(func() error {
		collectErr = c.collect(ctx, w, copies, finished)
		return collectErr
	})
	err := group.Wait()
	if collectErr == nil {
		// A copy that fails this early has too little to be worth a partial copy, and a slot that stays.
		worthIt := func(tc *tableCopy) bool { return err == nil || tc.resumed() }
		err = cmp.Or(err, c.commitRanges(ctx, w, copies, worthIt))
	}
	for _, tc := range copies {
		tc.end()
	}
	return err
}
