// Package apply takes copies and changes into the lake. A [Stream] stages each batch in the targets of its tables, a
// [Work] holds what is pending, and the [Applier] commits that together with the pipeline's state.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/increment"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Work is what one round has yet to commit.
type Work struct {
	// Plan is replaced when the round plans again under the same goal. The tables keep what they have pending.
	Plan *plan.Plan
	Goal session.Goal
	// Spoilt, unless it is nil, is the error of a copy that DDL has spoilt, and that another round is to make.
	Spoilt error
	// SyncedAt is the stamp of the rows that the round copies. No earlier commit has given a row one as late.
	SyncedAt time.Time
	// MayRest spares the round its last commit if that would only say that nothing has changed.
	MayRest bool

	// tables is indexed by the oid of the source table.
	tables map[uint32]*Pending
	// lastCommit is the latest source transaction that has been read.
	lastCommit cdc.Commit
	// room returns the bytes that temporary files can still take, and roomBefore is its answer when nothing was staged.
	room       func() int64
	roomBefore int64
}

// NewWork starts from the lake's position.
func (a *Applier) NewWork(p *plan.Plan, goal session.Goal) *Work {
	return &Work{
		Plan: p, Goal: goal, SyncedAt: nowAfter(a.State.Head.SyncedAt), tables: map[uint32]*Pending{}, lastCommit: a.State.Head.LastCommit,
		room: a.Lake.TempRoom, roomBefore: a.Lake.TempRoom(),
	}
}

// nowAfter returns the present time in whole microseconds, or the first after some others if the clock is behind them.
func nowAfter(earlier ...time.Time) time.Time {
	now := time.Now().UTC().Truncate(time.Microsecond)
	if last := slices.MaxFunc(earlier, time.Time.Compare); !now.After(last) {
		return last.Add(time.Microsecond)
	}
	return now
}

// Crowded reports whether so much is staged that a commit should come before more is: all that one DELETE can take of a
// table, or a third of the room for temporary files, since the commit needs some too.
func (w *Work) Crowded() bool {
	for _, p := range w.tables {
		if slices.ContainsFunc(p.targets, target.full) {
			return true
		}
	}
	return w.room() < w.roomBefore-w.roomBefore/3
}

// Of returns what a table has pending.
func (w *Work) Of(t *plan.Table) *Pending {
	if w.tables[t.Source.OID] == nil {
		w.tables[t.Source.OID] = &Pending{}
	}
	return w.tables[t.Source.OID]
}

// Unfinished reports whether the round leaves copies, or some of their ranges, to one that follows at once.
func (w *Work) Unfinished() bool {
	deferred := func(t *plan.Table) bool { return w.Of(t).Progress == Deferred && !t.Paused() }
	return w.Spoilt != nil || slices.ContainsFunc(w.Plan.Tables, deferred)
}

// NeedsSnapshot reports whether the catch-up will read rows again under the goal's snapshot.
func (w *Work) NeedsSnapshot() bool {
	return w.Goal.HasBacklog() && slices.ContainsFunc(w.Plan.Tables, (*plan.Table).FollowsKeys)
}

// Changed returns the tables that have changes waiting. A partial copy stands in for its table.
func (w *Work) Changed() (tables []*plan.Table) {
	for _, t := range w.Plan.Tables {
		switch {
		case !w.Of(t).changed:
		case t.Phase == plan.Resuming:
			tables = append(tables, t.Unfinished(w.Goal.LSN, nil))
		default:
			tables = append(tables, t)
		}
	}
	return tables
}

// stamp dates a version or a soft delete.
func (w *Work) stamp(position cdc.LSN, at time.Time) history.Stamp {
	return history.Stamp{Position: uint64(position) + w.Goal.Shift, Time: at}
}

// Progress says how far a table has come in one round. What the round is to do with it is its plan.Phase.
type Progress int

const (
	// Waiting is a table that has nothing to copy, whose copy is under way, or whose copy is resumed.
	Waiting Progress = iota
	// Deferred is a table of which the round leaves ranges to the next.
	Deferred
	// Copied is a table of which Pending.Files holds all that the plan has it copy.
	Copied
	// Committed is a table whose copy is in the lake. The round is done with it.
	Committed
)

// Pending is what one table has waiting for the next commit.
type Pending struct {
	Progress Progress
	// Files holds copied rows, and the originals hold their unfit values and those of the changes.
	Files     []lake.File
	originals []*lake.Staged
	// Increment is nil unless Files leaves out rows that the lake has. Seen, unless it is nil, goes into the table's record.
	Increment *increment.Increment
	Seen      *state.Seen
	// counts holds the rows that were read from the source, whatever has become of them, or the difference of a copy.
	counts journal.Counts
	// changed is set once targets holds a batch of changes, and differs once a copy has been found to change the lake's rows.
	changed, differs bool
	targets          []target
}

// noteDifference takes the outcome of comparing a table's copy. A first copy has no earlier rows that a reader would know.
func (p *Pending) noteDifference(t *plan.Table, d diff.Difference) {
	p.differs = d.Removed+d.Added > 0
	if !t.Mends() {
		p.counts = journal.Counts{Copied: p.counts.Copied, Inserted: d.Inserted, Updated: d.Updated, Deleted: d.Deleted}
	}
}

// AddCopy takes over what a range of the table's copy has become.
func (p *Pending) AddCopy(files []lake.File, originals []*lake.Staged) {
	p.Files = append(p.Files, files...)
	p.originals = append(p.originals, originals...)
	p.counts.Copied += lake.CountRows(files)
}

// targetsOf makes the table's targets when they are first needed. They last until the next commit.
func (p *Pending) targetsOf(t *plan.Table) []target {
	if p.targets == nil {
		p.targets = newTargets(t)
	}
	return p.targets
}

// discard frees what is staged, and forgets all but the progress.
func (p *Pending) discard(ctx context.Context, l *lake.Lake) error {
	l.DiscardDrafts(p.Files)
	err := p.Increment.Drop(ctx)
	for _, target := range p.targets {
		err = errors.Join(err, target.discard(ctx))
	}
	for _, staged := range p.originals {
		err = errors.Join(err, staged.Drop(ctx))
	}
	*p = Pending{Progress: p.Progress}
	return err
}

// DropCopy throws away a table's copy, so that it can be made again.
func (a *Applier) DropCopy(ctx context.Context, p *Pending) error {
	a.Lake.Discard(p.Files)
	p.Progress = Waiting
	return p.discard(ctx, a.Lake)
}

// Options holds the settings that apply to changes and commits.
type Options struct {
	Unfit extract.Policy
	// NoCompact leaves small Vortex files as they are.
	NoCompact bool
	// BatchBytes limits a batch of changes in memory.
	BatchBytes int64
	Pace       Pace
}

// Applier makes all commits of a round. It keeps no progress of its own.
type Applier struct {
	*session.Session
	Options  Options
	Findings *planner.Findings

	// swept holds the folders of the tables in refresh mode that hold no file of an earlier session.
	swept map[string]bool
}

// Discard drops what a failed round has staged, and removes the files that it has written.
func (a *Applier) Discard(ctx context.Context, w *Work) {
	var err error
	for _, p := range w.tables {
		err = errors.Join(err, p.discard(ctx, a.Lake))
	}
	clear(a.swept)
	if err := errors.Join(err, a.Sweep(context.WithoutCancel(ctx), w.Plan)); err != nil {
		a.Journal.Log.Info("files that were not committed are left for the next run to remove", "why", err.Error())
	}
}

// Sweep removes the files that an unfinished copy has left in the folders of the tables to copy. For a table in refresh
// mode it does so only once, since a follower may be compacting that beside its rounds.
func (a *Applier) Sweep(ctx context.Context, p *plan.Plan) error {
	var tables []lake.Table
	swept := map[string]bool{}
	for _, t := range p.Tables {
		copied := t.Folder != "" && len(t.ToCopy()) > 0
		if copied && (t.Streamed() || !a.swept[t.Folder]) {
			tables = append(tables, lake.Table{Folder: t.Folder})
		}
		swept[t.Folder] = copied || a.swept[t.Folder]
	}
	a.swept = swept
	return a.Lake.Sweep(ctx, tables)
}

// explain has a table copied again if its changes did not fit it, and otherwise says which table an error is about.
func (a *Applier) explain(t *plan.Table, err error) error {
	_, isReplan := errors.AsType[*plan.Replan](err)
	switch {
	case isReplan:
		return err
	case !errors.Is(err, lake.ErrDiverged):
		return &source.TableError{OID: t.Source.OID, Err: fmt.Errorf("write %s to the lake: %w", t.Source, err)}
	case t.Rekeyed && t.Filter == "":
		return t.CopyAgain(plan.Unmergeable, plan.ReasonRekeyed)
	case t.Filter != "" && len(t.Key) > 0:
		const why = "a row came into its filter without its out-of-line values"
		a.Journal.Warn("%[1]s is copied again, because %[2]s; ALTER TABLE %[1]s REPLICA IDENTITY FULL would spare that", t.Source, why)
		return t.CopyAgain(plan.Unmergeable, why)
	}
	const why = "its lake table did not match the source's changes"
	a.Journal.Warn("%s is copied again, because %s; has somebody written to it?", t.Source, why)
	return t.CopyAgain(plan.Diverged, why)
}
