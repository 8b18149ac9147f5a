package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// commit is what one lake transaction does.
type commit struct {
	head   state.Head
	tables []*plan.Table
	// records holds, by oid, those to store. A nil one is removed.
	records map[uint32]*state.Record
	// Only a round's last commit has these.
	purgings  []purging
	run       *state.StagedRun
	mendsView bool
	// command, unless it is "", has the commit record the run under that name.
	command string
	// optional is set if the commit need not be made unless it changes something.
	optional bool
}

// headAt returns the head for a commit that takes the lake to a position.
func (a *Applier) headAt(w *Work, position cdc.LSN) state.Head {
	head := a.State.Head
	head.Position = position
	head.Selection = w.Plan.Selection
	head.Schemas = w.Plan.Schemas
	head.Absent = w.Plan.Absent
	if asOf := a.Journal.Standing().AsOf; asOf.After(head.AsOf) {
		head.AsOf = asOf
	}
	switch {
	case w.Goal.HasBacklog():
		// Replication.Continue has made sure that the source's timeline continues the one before.
		head.Origin.Timeline = a.Source.System.Timeline
		head.LastCommit = w.lastCommit
	case position == w.Goal.LSN:
		head.Origin = a.Source.Origin()
		head.LastCommit = cdc.Commit{}
		head.Publication = a.Replication.GivenName()
		head.NoSlot = w.Goal.NoSlot
		head.Ahead = 0
		head.Shift = w.Goal.Shift
	}
	return head
}

// CommitChanges commits the staged changes, which end at a position before the target LSN. The tables' records stay as
// they are, which is right because no streamed table is waiting to be reshaped or replaced. asOf is the time up to
// which nothing is missing then, or zero if that is not known.
func (a *Applier) CommitChanges(ctx context.Context, w *Work, position cdc.LSN, asOf time.Time) error {
	head := a.headAt(w, position)
	if asOf.After(head.AsOf) {
		head.AsOf = asOf
	}
	return a.commit(ctx, w, commit{head: head, tables: w.Changed(), records: map[uint32]*state.Record{}})
}

// CommitCopies commits new tables of a first run, or partial copies, as they finish, so that a restart copies only the rest.
func (a *Applier) CommitCopies(ctx context.Context, w *Work, tables []*plan.Table) error {
	position := a.State.Head.Position
	if w.Goal.NewSlot || position == 0 {
		position = w.Goal.LSN
	}
	return a.commit(ctx, w, commit{head: a.headAt(w, position), tables: tables, records: a.recordsOf(w, tables)})
}

// CommitLast takes every table to the target LSN at once, apart from those that are not wholly copied yet. If none is
// left and command is not empty, the commit also records the run under that name.
func (a *Applier) CommitLast(ctx context.Context, w *Work, command string) (err error) {
	c := commit{head: a.headAt(w, w.Goal.LSN)}
	for _, t := range w.Plan.Tables {
		switch progress := w.Of(t).Progress; {
		case progress == Deferred && t.Phase == plan.Resuming:
			c.tables = append(c.tables, t.Unfinished(w.Goal.LSN, nil))
		case progress == Waiting || progress == Copied:
			c.tables = append(c.tables, t)
		}
	}
	c.records = a.recordsOf(w, c.tables)
	for _, record := range w.Plan.Retiring {
		record = record.Amended()
		record.Retired = true
		c.records[record.Source.OID] = &record
	}
	for _, record := range w.Plan.Replaced {
		c.records[record.Source.OID] = nil
	}
	if c.purgings, err = a.preparePurging(ctx, w.Plan, c.records); err != nil {
		return err
	}
	c.dateRound(w)
	c.mendsView = state.FreshnessOutdated(w.Plan.Catalog)
	whole := !w.Unfinished()
	if whole {
		c.head.Complete = true
		c.head.AsOf = w.Goal.Before
	}
	if whole && a.Journal.Standing().RecordedIn == 0 {
		c.command = command
	}
	c.optional = w.MayRest
	if err := a.commit(ctx, w, c); err != nil {
		return err
	}
	a.Replication.Replacing = false
	a.Findings.AllCopied()
	a.Journal.Retired(w.Plan.Leaving())
	if whole {
		a.Journal.Advance(func(s *journal.Standing) {
			s.CaughtUp = true
			s.AsOf = w.Goal.Before
		})
	}
	return nil
}

// stageRun prepares the row of a run that ends with a commit of these tables.
func (a *Applier) stageRun(ctx context.Context, w *Work, tables []*plan.Table, command string) (*state.StagedRun, error) {
	uncommitted := map[uint32]journal.Counts{}
	for _, t := range tables {
		if p := w.Of(t); p.Progress == Copied || p.changed || t.Reshaped() {
			uncommitted[t.Source.OID] = p.counts
		}
	}
	run := a.Journal.Row(command, w.Goal.LSN, uncommitted)
	if len(a.Findings.LeftBehind(w.Plan)) > 0 {
		run.Code = fault.TablesSetAside
	}
	return a.State.StageRun(ctx, a.Lake, w.Plan.Catalog, run)
}

// recordsOf returns those of the tables' records that must be written.
func (a *Applier) recordsOf(w *Work, tables []*plan.Table) map[uint32]*state.Record {
	records := map[uint32]*state.Record{}
	for _, t := range tables {
		record := t.Stored()
		if t.Copies() && t.Streamed() && t.Partial == nil {
			record.CopiedAt = w.Goal.LSN
		}
		record.Seen = cmp.Or(w.Of(t).Seen, record.Seen)
		// A record that is older than its table's name or columns would disown the table.
		if t.Reshaped() || !a.State.Unchanged(record) {
			records[t.Source.OID] = &record
		}
	}
	return records
}

// commit applies what the tables have pending, and the state, in one lake transaction.
func (a *Applier) commit(ctx context.Context, w *Work, c commit) error {
	defer a.Journal.Time(journal.CommitStage)()
	if err := a.Source.CheckTimeline(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(c.tables, (*plan.Table).Copies) {
		c.head.Ahead = max(c.head.Ahead, w.Goal.Ahead)
	}
	if c.head.Ahead <= c.head.Position {
		c.head.Ahead = 0
	}
	// No commit may pass a table's changes by without saying so.
	for _, record := range w.Plan.Behind() {
		if !a.State.Unchanged(record) {
			c.records[record.Source.OID] = &record
		}
	}
	if slices.ContainsFunc(c.tables, func(t *plan.Table) bool { return t.SyncedAt }) {
		c.head.SyncedAt = nowAfter(c.head.SyncedAt, w.SyncedAt)
	}
	c.head.Published = c.head.Published || slices.ContainsFunc(w.Plan.Tables, func(t *plan.Table) bool { return t.Layout.Iceberg })
	if err := a.prepare(ctx, w, &c); err != nil {
		return err
	}
	if c.optional && a.isEmpty(w, c) {
		return a.committed(ctx, w, c)
	}
	originals, err := a.prepareOriginals(ctx, w, c)
	if err != nil {
		return err
	}
	c.dateCopies(w)
	message := state.PositionMessage(a.State.Pipeline(), c.head.Position)
	err = a.State.Commit(ctx, a.Lake, c.head, c.records, message, func(tx *lake.Tx) error {
		if err := a.applyTables(ctx, tx, w, c); err != nil {
			return err
		}
		if err := originals.apply(ctx, tx); err != nil {
			return err
		}
		for _, p := range c.purgings {
			if err := p.apply(ctx, tx); err != nil {
				return fmt.Errorf("hide columns of %s in the lake: %w", p.Record.Source, err)
			}
		}
		if c.mendsView {
			if err := a.State.PublishFreshness(ctx, tx); err != nil {
				return err
			}
		}
		return c.run.Apply(ctx, tx)
	})
	if err != nil {
		return err
	}
	return a.committed(ctx, w, c)
}

// applyTables is the tables' part of a commit's transaction.
func (a *Applier) applyTables(ctx context.Context, tx *lake.Tx, w *Work, c commit) error {
	if err := freeNames(ctx, tx, c.tables); err != nil {
		return err
	}
	for _, t := range c.tables {
		for _, purge := range t.Purges {
			if err := purgeColumns(ctx, tx, purge.Table, purge.Drop); err != nil {
				return a.explain(t, err)
			}
		}
	}
	if err := a.eachTarget(w, c, func(t target, s tableCommit) error { return t.shape(ctx, tx, s) }); err != nil {
		return err
	}
	if err := a.eachTarget(w, c, func(t target, s tableCommit) error { return t.fill(ctx, tx, s) }); err != nil {
		return err
	}
	// Comments go with the record that notes them, or the next plan could not tell what the lake has.
	for _, t := range c.tables {
		if c.records[t.Source.OID] == nil {
			continue
		}
		if err := tx.Comment(ctx, t.Name(), t.NewComments); err != nil {
			return a.explain(t, err)
		}
	}
	return nil
}

func (a *Applier) eachTarget(w *Work, c commit, do func(target, tableCommit) error) error {
	for _, t := range c.tables {
		s := tableCommit{applier: a, work: w, table: t, pending: w.Of(t), records: c.records, syncedAt: c.head.SyncedAt}
		for _, target := range s.pending.targetsOf(t) {
			if err := do(target, s); err != nil {
				return a.explain(t, err)
			}
		}
	}
	return nil
}

// committed notes a commit that has landed, and frees what was staged for it.
func (a *Applier) committed(ctx context.Context, w *Work, c commit) (err error) {
	a.Journal.Advance(func(s *journal.Standing) {
		s.Steps++
		if c.run != nil {
			s.RecordedIn = a.State.Snapshot()
		}
	})
	for _, t := range c.tables {
		p := w.Of(t)
		a.Journal.Committed(t, p.counts, p.changed)
		if p.Progress == Copied {
			p.Progress = Committed
			a.Findings.Copied(t.Source.OID)
		}
		err = errors.Join(err, p.discard(ctx, a.Lake))
	}
	w.roomBefore = w.room()
	return err
}
