package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/copier"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// Ending says what comes after a round.
type Ending int

const (
	// EndRun has the round's last commit also add the run's row to the table of runs.
	EndRun Ending = iota
	// GoOn does not record the run, because more follows this round.
	GoOn
	// Poll is GoOn for a round that now and then need not commit, if nothing has changed.
	Poll
	// KeepSnapshot also has the round copy everything under one snapshot, which stays open until the caller releases the goal.
	KeepSnapshot
)

// errUnfinished ends a round that has left ranges of a copy to the next.
var errUnfinished = errors.New("a copy needs another snapshot")

// Round takes the lake to a new target LSN, and returns its work, for the plan and the goal in it. What it has not
// committed is thrown away if it fails. Call it through Repeat.
func (p *Pipeline) Round(ctx context.Context, ending Ending) (*apply.Work, error) {
	p.Planner.Findings.RetryPostponed()
	planned, err := p.plan(ctx)
	if err != nil {
		return nil, err
	}
	planned, goal, err := p.setGoal(ctx, planned, ending)
	if err != nil {
		return nil, err
	}
	work := p.Applier.NewWork(planned, goal)
	work.MayRest = ending == Poll && p.mayRest(goal)
	if err := p.reach(ctx, work, ending); err != nil {
		goal.Release(ctx)
		p.Applier.Discard(ctx, work)
		return nil, err
	}
	p.runner.progress.blocker.passed(goal)
	switch {
	case work.Spoilt != nil:
		goal.Release(ctx)
		if ending != KeepSnapshot {
			p.Planner.Findings.Refreshed()
		}
		return nil, work.Spoilt
	case work.Unfinished():
		goal.Release(ctx)
		return nil, errUnfinished
	}
	return work, nil
}

// plan decides each table's step, and makes the publications match.
func (p *Pipeline) plan(ctx context.Context) (planned *plan.Plan, err error) {
	defer p.Session.Journal.Time("plan")()
	if err := p.Session.Replication.DescribeGiven(ctx); err != nil {
		return nil, err
	}
	if p.selected, err = p.Planner.Select(ctx, nil); err != nil {
		return nil, err
	}
	if planned, err = p.planAgain(ctx); err != nil {
		p.Planner.Withdraw(ctx, p.selected)
		return nil, err
	}
	published, changed, err := p.Planner.Publish(ctx, p.selected)
	if err != nil || !changed {
		return planned, err
	}
	p.selected = published
	return p.planAgain(ctx)
}

// planAgain plans for the same fingerprints, with what has been found and committed since.
func (p *Pipeline) planAgain(ctx context.Context) (*plan.Plan, error) {
	planned, err := p.Planner.Plan(ctx, p.selected)
	if err == nil {
		p.Planner.Announce(planned)
	}
	return planned, err
}

// reach takes the lake to the work's goal: it copies, catches up and commits. It moves the slot only then, when the
// commit is durable.
func (p *Pipeline) reach(ctx context.Context, work *apply.Work, ending Ending) error {
	if err := p.copy(ctx, work, ending); err != nil {
		return err
	}
	if ending != KeepSnapshot && !work.NeedsSnapshot() {
		work.Goal.Release(ctx)
	}
	if err := p.Applier.CatchUp(ctx, work); err != nil {
		return err
	}
	if ending != KeepSnapshot {
		work.Goal.Release(ctx)
	}
	command := ""
	if ending == EndRun {
		command = p.runner.options.Command
	}
	if err := p.Applier.CommitLast(ctx, work, command); err != nil || work.Goal.NewSlot {
		return err
	}
	var moving errgroup.Group
	moving.Go(func() error {
		if work.Goal.NoSlot {
			return p.Session.Replication.Leave(ctx, p.Session.Journal)
		}
		return p.Applier.MoveSlot(ctx, work.Goal.LSN)
	})
	err := p.tidy(ctx, work.Plan)
	return cmp.Or(moving.Wait(), err)
}

// tidy needs nothing of the source.
func (p *Pipeline) tidy(ctx context.Context, planned *plan.Plan) error {
	if err := p.compact(ctx, planned); err != nil {
		return err
	}
	return p.removeDead(ctx, planned)
}

// copy copies what the plan says. A table whose copy is given up is planned anew under the same snapshot, so that the
// others keep theirs.
func (p *Pipeline) copy(ctx context.Context, work *apply.Work, ending Ending) (err error) {
	defer p.Session.Journal.Time("copy")()
	if err := p.clearWay(ctx, work); err != nil {
		return err
	}
	p.runner.progress.upkeep.MakeWay(work.Plan)
	if err := p.Applier.Sweep(ctx, work.Plan); err != nil {
		return err
	}
	c := &copier.Copier{Options: p.runner.options.Copy, Applier: p.Applier, SetAside: func(ctx context.Context, err error) bool {
		aside, _ := p.Planner.SetAside(ctx, err, p.selected)
		return aside
	}}
	spoiler := newSpoiler(p, work.Plan)
	c.Postpone = spoiler.postpone
	allowance := &copier.Allowance{}
	if ending != KeepSnapshot {
		allowance = c.Allow(p.runner.progress.clock.deadline)
	}
	for {
		revisions, again, err := c.Copy(ctx, work, allowance)
		work.Spoilt = spoiler.first
		if err != nil || !again {
			return err
		}
		p.Planner.Revise(revisions)
		if err := p.replacePlan(ctx, work); err != nil {
			return err
		}
		if err := p.clearWay(ctx, work); err != nil {
			return err
		}
	}
}

// clearWay makes the commits that must come before a plan's copies.
func (p *Pipeline) clearWay(ctx context.Context, work *apply.Work) error {
	for _, commit := range []func(context.Context, *apply.Work) (bool, error){p.Applier.DropAbandoned, p.Applier.CommitSchemas} {
		committed, err := commit(ctx, work)
		if committed && err == nil {
			err = p.replacePlan(ctx, work)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) replacePlan(ctx context.Context, work *apply.Work) error {
	planned, err := p.planAgain(ctx)
	if err == nil {
		err = checkServes(work.Goal, work.Plan, planned)
	}
	if err == nil {
		work.Plan = planned
	}
	return err
}

func (p *Pipeline) compact(ctx context.Context, planned *plan.Plan) error {
	return p.runner.progress.upkeep.Compact(ctx, p.Session, p.runner.options.Upkeep, planned)
}

func (p *Pipeline) removeDead(ctx context.Context, planned *plan.Plan) error {
	return p.runner.progress.upkeep.RemoveDead(ctx, p.Session, p.runner.options.Upkeep, planned)
}

// maxRaces limits how often DDL may cost another round. The last one leaves behind the tables that are still in its way.
const maxRaces = 10

// Repeat calls step, which plays a round, until it succeeds or fails in a way that another plan cannot cure.
func (p *Pipeline) Repeat(ctx context.Context, step func() error) error {
	log := p.Session.Journal.Log
	defer p.Planner.Findings.CaughtUp()
	defer p.runner.progress.blocker.passed(session.Goal{})
	for p.races = 0; ; {
		err := step()
		if err != nil {
			p.runner.progress.upkeep.Stop() // a round that has failed may have swept a compaction's files away
		}
		switch replan, isReplan := errors.AsType[*plan.Replan](err); {
		case err == nil:
			p.runner.observe(ctx, nil)
			return nil
		case errors.Is(err, errUnfinished):
			p.races = 0
			p.runner.progress.outlastedSnapshot = true
			log.Info("going on under a new snapshot")
		case errors.Is(err, errBlocked):
		case isReplan:
			p.Planner.Revise(replan.Revisions)
		case p.setsAside(ctx, err):
		case errors.Is(err, cdc.ErrUnreadable):
			if err := p.bridge(err); err != nil {
				return err
			}
		case !errors.Is(err, source.ErrChanged):
			return err
		case p.races == maxRaces:
			if fault.CodeOf(err) == fault.SourceChanging {
				return err
			}
			return keptChanging(err)
		default:
			p.races++
			log.Info("setting another target LSN", "why", err.Error())
			if err := sleep(ctx, time.Duration(p.races*p.races)*10*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// setsAside reports whether err concerns a table that the next plan leaves out, and that the last one did not.
func (p *Pipeline) setsAside(ctx context.Context, err error) bool {
	_, first := p.Planner.SetAside(ctx, err, p.selected)
	return first
}

// playRounds plays whole rounds until one has taken every table to its target LSN. Applier.CatchUp is one step of each.
func (p *Pipeline) playRounds(ctx context.Context, ending Ending) error {
	err := p.Repeat(ctx, func() error {
		_, err := p.Round(ctx, ending)
		return err
	})
	if err != nil || p.runner.options.Follow == nil {
		return err
	}
	return p.followIceberg(ctx)
}
