package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// errBlocked ends a round whose exact snapshot an open transaction has held up. The next does without one.
var errBlocked = errors.New("an open transaction holds up a copy")

// setGoal fixes the target LSN, and returns it with a plan whose fingerprints hold there.
func (p *Pipeline) setGoal(ctx context.Context, planned *plan.Plan, ending Ending) (_ *plan.Plan, goal session.Goal, err error) {
	defer p.Session.Journal.Time("set target")()
	request := session.Request{Snapshot: session.ExactSnapshot}
	// Without a slot no table can move, and a comparison needs them all at one position.
	mayWait := ending != KeepSnapshot && !p.Session.Replication.NeedsSlot()
	if mayWait {
		if planned, request, err = p.leastRequest(ctx, planned); err != nil {
			return nil, goal, err
		}
	}
	goal, err = p.Session.SetGoal(ctx, request, planned.Catalog)
	if cause, ok := errors.AsType[*fault.Error](err); ok && mayWait && cause.Code == fault.SourceBlocked && request.Snapshot == session.ExactSnapshot {
		if err = p.runner.progress.blocker.note(ctx, p.Session, cause); err == nil {
			err = errBlocked
		}
	}
	if err != nil {
		return nil, goal, err
	}
	level := slog.LevelInfo
	if ending == Poll {
		level = slog.LevelDebug
	}
	p.Session.Journal.Log.Log(ctx, level, "syncing", "tables", len(planned.Tables), "up to", goal.LSN.String())
	if planned, err = p.settle(ctx, planned, goal); err != nil {
		goal.Release(ctx)
	}
	return planned, goal, err
}

// leastRequest asks for no more of a snapshot than the plan's copies need. While a transaction is known to hold up an exact
// one, the tables that need it wait, and the plan is made anew.
func (p *Pipeline) leastRequest(ctx context.Context, planned *plan.Plan) (*plan.Plan, session.Request, error) {
	blocker := &p.runner.progress.blocker
	kind, tables, err := p.snapshotFor(ctx, planned)
	if err != nil || kind != session.ExactSnapshot {
		*blocker = blocking{}
		return planned, session.Request{Snapshot: kind}, err
	}
	if persists, err := blocker.persists(ctx, p.Session); err != nil || !persists {
		return planned, session.Request{Snapshot: kind, Patience: p.runner.slotPatience()}, err
	}
	for _, t := range tables {
		p.Planner.Findings.Postponed.Add(t.Source.OID, blocker.cause, false)
	}
	if planned, err = p.planAgain(ctx); err != nil {
		return nil, session.Request{}, err
	}
	for _, t := range tables {
		p.Session.Journal.Warn("the copy of %s waits, and the other tables go on: %s", t.Source, blocker.cause.Message)
	}
	kind, _, err = p.snapshotFor(ctx, planned)
	return planned, session.Request{Snapshot: kind}, err
}

// snapshotFor returns the kind of snapshot that a plan's copies need, and the tables that need an exact one.
//
// Those are the streamed tables, since their changes must begin just where their copy ends. But a relation that is
// published and has no block yet is empty in any snapshot, and no transaction can have written to it unseen.
func (p *Pipeline) snapshotFor(ctx context.Context, planned *plan.Plan) (kind session.SnapshotKind, exact []*plan.Table, err error) {
	var streamed []*plan.Table
	var relations []source.Relation
	for _, t := range planned.Tables {
		switch {
		case t.FollowsKeys() && t.Paused():
			kind = max(kind, session.FlushedSnapshot)
		case t.FollowsKeys():
			exact = append(exact, t)
		case len(t.ToCopy()) > 0:
			kind = max(kind, session.OrdinarySnapshot)
			if t.Streamed() {
				streamed = append(streamed, t)
				relations = append(relations, t.ToCopy()...)
			}
		}
	}
	sizes, err := source.Sizes(ctx, p.Session.Source.Control, relations)
	if err != nil {
		return kind, nil, err
	}
	for _, t := range streamed {
		leaves := len(t.ToCopy())
		if slices.ContainsFunc(sizes[:leaves], func(s source.Size) bool { return s.Blocks > 0 }) {
			exact = append(exact, t)
		}
		sizes = sizes[leaves:]
	}
	if len(exact) > 0 {
		kind = session.ExactSnapshot
	}
	return kind, exact, nil
}

// settle returns the plan for the fingerprints at the goal, or an error that wraps source.ErrChanged if the goal does not
// serve for them. The last attempt leaves out the tables that are in its way instead.
func (p *Pipeline) settle(ctx context.Context, planned *plan.Plan, goal session.Goal) (*plan.Plan, error) {
	postponed := p.Planner.Findings.Postponed
	settled, err := p.Planner.Settle(ctx, p.selected, planned, goal)
	if err != nil {
		return nil, err
	}
	for _, race := range settled.Raced {
		if err := p.giveUp(race.Table, !race.NewLeavesOnly); err != nil {
			return nil, err
		}
	}
	if settled.Differs {
		p.selected = settled.Tables
		if planned, err = p.planAgain(ctx); err != nil {
			return nil, err
		}
	}
	if goal.Exact {
		return planned, nil
	}
	// A relation that was empty may have got rows since.
	kind, exact, err := p.snapshotFor(ctx, planned)
	if err != nil || kind == session.NoSnapshot || len(exact) == 0 && goal.Snapshot != nil {
		return planned, err
	}
	for _, t := range planned.Tables {
		needy := slices.Contains(exact, t) || goal.Snapshot == nil && len(t.ToCopy()) > 0
		if needy && postponed.Cause(t.Source.OID) == nil {
			if err := p.giveUp(t.Source, false); err != nil {
				return nil, err
			}
		}
	}
	return p.planAgain(ctx)
}

// checkServes fails if a later plan copies something that the goal of an earlier one has no snapshot for.
func checkServes(goal session.Goal, earlier, later *plan.Plan) error {
	copied := map[uint32]int{}
	for _, t := range earlier.Tables {
		copied[t.Source.OID] = len(t.ToCopy())
	}
	for _, t := range later.Tables {
		if len(t.ToCopy()) > copied[t.Source.OID] && !goal.Exact && (t.Streamed() || goal.Snapshot == nil) {
			return fmt.Errorf("%s %w", t.Source, source.ErrChanged)
		}
	}
	return nil
}

// giveUp is for a table that has changed while the goal was being set. It returns the error that starts the round again,
// or on the last attempt postpones the table.
func (p *Pipeline) giveUp(t source.Table, whole bool) error {
	err := fmt.Errorf("%s %w", t, source.ErrChanged)
	if p.races < maxRaces {
		return err
	}
	p.Planner.Findings.Postponed.Add(t.OID, keptChanging(err), whole)
	p.Session.Journal.Warn("%s is left behind, because DDL kept getting in the way", t)
	return nil
}

func keptChanging(err error) *fault.Error {
	return fault.New(fault.Retry, fault.SourceChanging, "DDL kept getting in the way: %w", err).
		WithHint("run again when the schema is at rest, or leave the table out with %s", term.Tables)
}
