package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// FollowOptions holds the settings of a run that follows.
type FollowOptions struct {
	// Interval is the time between commits, and RefreshInterval that between the copies of tables in refresh mode.
	Interval, RefreshInterval time.Duration
	// IcebergInterval is the least time between two snapshots of an Iceberg table.
	IcebergInterval time.Duration
	// IdleFor is the least time before a commit without changes that lets the source free its log.
	IdleFor time.Duration
	// Heartbeat is the time after which a commit is made only to tell the lake's readers how fresh it is.
	Heartbeat time.Duration
}

// errDrained ends a follower that was asked to stop.
var errDrained = errors.New("drained")

// follow alternates between streaming and rounds, until it is asked to stop.
func (p *Pipeline) follow(ctx context.Context) error {
	options := p.runner.options.Follow
	clock := p.runner.progress.clock
	findings := p.Planner.Findings
	replication := p.Session.Replication
	clock.following.Store(true)
	// A refresh that falls due during a round may have been too late for its plan.
	roundBegan := time.Now()
	for {
		began := time.Now()
		if !roundBegan.Before(findings.RefreshDue) {
			findings.RefreshDue = began.Add(options.RefreshInterval)
		}
		err := p.stream(ctx)
		if err != nil && !errors.Is(err, source.ErrChanged) {
			p.runner.progress.upkeep.Stop() // a commit that has failed may have swept its files away
		}
		if ctx.Err() != nil || fault.Transient(err) || endsFollower(err) {
			return err
		}
		if replan, ok := errors.AsType[*plan.Replan](err); ok {
			p.Planner.Revise(replan.Revisions)
		}
		// This also waits until the walsender has let go of the slot.
		if err := replication.Slot().Advance(ctx, p.Session.State.Head.Position); err != nil {
			return err
		}
		switch {
		case errors.Is(err, errDrained):
			return nil
		case errors.Is(err, errAsked):
			began = time.Time{} // the guest need not wait
		case err == nil:
			findings.RetryAside()
		default:
			// The error is either cured by a new plan, or met again by the round.
			p.Session.Journal.Log.Info("planning anew", "why", err.Error())
		}
		// An error that comes at once, and again after each round, must not make rounds follow without a pause.
		clock.sleep(ctx, time.Until(began.Add(min(options.Interval, options.RefreshInterval))))
		if err := p.lendIfAsked(ctx); err != nil {
			return err
		}
		if err := p.bridge(replication.Continue(ctx)); err != nil {
			return err
		}
		if err := p.Planner.RetryCured(ctx); err != nil {
			return err
		}
		// A round that was under way when the run was asked to stop has an earlier target LSN, so a drain must follow it.
		last := clock.stopping.Err() != nil
		roundBegan = time.Now()
		if err := p.playRounds(ctx, GoOn); err != nil || last {
			return err
		}
	}
}

// endsFollower reports whether an error of streaming is one that a round would not meet.
func endsFollower(err error) bool {
	known, ok := errors.AsType[*fault.Error](err)
	return ok && (known.Exit == fault.Busy || known.Code == fault.SourceSynchronous)
}

// stream merges what a walsender sends, from where the last round has ended and for as long as no definition changes.
// It returns nil when the next round is due.
func (p *Pipeline) stream(ctx context.Context) error {
	s := p.Session
	options := p.runner.options.Follow
	planned, err := p.Planner.Plan(ctx, p.selected)
	if err != nil {
		return err
	}
	planned.Tables = slices.DeleteFunc(planned.Tables, func(t *plan.Table) bool { return !t.Streamed() })
	if slices.ContainsFunc(planned.Tables, func(t *plan.Table) bool { return t.Copies() || t.Reshaped() }) {
		return errors.New("the lake has changed")
	}
	if err := source.CheckAsynchronous(ctx, s.Source.Control); err != nil {
		return err
	}
	conn, err := s.Source.Dialer.ConnectReplication(ctx)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn)
	work := p.Applier.NewWork(planned, session.Goal{Shift: s.State.Head.Shift})
	defer p.Applier.Discard(ctx, work) // pieces of a transaction may be staged
	stream := p.Applier.NewStream(ctx, work)
	defer stream.Task.Finish()
	walsender, err := stream.Reader.Stream(ctx, conn, stream.Staged, p.runner.options.Session.StallTimeout)
	if err != nil {
		return err
	}
	defer walsender.Close(ctx) // a failure does no harm, because the slot is moved afterwards anyway
	walsender.ReportTime(s.Journal.Standing().AsOf)
	s.Journal.Log.Info("following", "position", stream.Staged.String())
	feed := &timedFeed{
		StreamFeed: walsender, session: s, stream: stream, stopping: p.runner.progress.clock.stopping, interval: options.Interval,
		nextCut: time.Now().Add(options.Interval), nextRound: p.Planner.Findings.RefreshDue,
	}
	f := &follower{pipeline: p, work: work, stream: stream, feed: feed, lastCommit: time.Now()}
	err = stream.Consume(ctx, feed, func() error { return f.commit(ctx) })
	if stale, ok := errors.AsType[*cdc.ResyncError](err); ok {
		// Under the old fingerprints even harmless DDL looks like this. The round will tell.
		return fmt.Errorf("%s: %s", stream.Table(stale.Table).Source, stale.Reason)
	}
	return err
}

// follower commits the batches of one walsender.
//
// It needs no target LSN. It reads the fingerprints after a batch has been cut. They show even DDL that was undone, so
// unchanged ones prove that none came before the cut.
type follower struct {
	pipeline   *Pipeline
	work       *apply.Work
	stream     *apply.Stream
	feed       *timedFeed
	lastCommit time.Time
}

// renewEvery is the number of commits after which a follower starts a new DuckDB, because each Arrow view leaks a little.
const renewEvery = 500

// commit is called whenever all that is staged is whole transactions.
func (f *follower) commit(ctx context.Context) error {
	p := f.pipeline
	s := p.Session
	if err := p.Planner.CheckStreamable(ctx, p.selected); err != nil {
		return err
	}
	changed := len(f.work.Changed())
	worth, err := f.worthCommitting(ctx, changed > 0)
	if err != nil {
		return err
	}
	asOf := f.feed.completeAsOf()
	if worth || f.heartbeatDue(asOf) {
		if err := p.Applier.CommitChanges(ctx, f.work, f.stream.Staged, asOf); err != nil {
			return err
		}
		f.lastCommit = time.Now()
		s.Journal.Log.Info("merged", "position", f.stream.Staged.String(), "tables", changed)
	}
	s.Journal.Advance(func(standing *journal.Standing) {
		standing.Steps++
		standing.AsOf = asOf
	})
	f.feed.ReportTime(asOf)
	if err := f.feed.Confirm(ctx, s.State.Head.Position); err != nil {
		return err
	}
	p.runner.observe(ctx, nil)
	switch {
	case f.feed.drainTo == 0:
		if err := f.tidyUp(ctx, changed > 0); err != nil {
			return err
		}
		return p.runner.progress.blocker.watch(ctx, s)
	case f.stream.Staged >= f.feed.drainTo:
		return errDrained
	}
	return nil
}

// worthCommitting reports whether to commit. The slot may never pass the lake's position, so without changes that takes
// a commit too: one is made now and then if it lets the source free a segment of its log.
func (f *follower) worthCommitting(ctx context.Context, changed bool) (bool, error) {
	s := f.pipeline.Session
	tooSoon := f.feed.drainTo == 0 && time.Since(f.lastCommit) < f.pipeline.runner.options.Follow.IdleFor
	if changed || tooSoon || f.stream.Staged <= s.State.Head.Position {
		return changed, nil
	}
	status, err := s.Replication.Slot().Status(ctx)
	return status.Holding, err
}

// heartbeatDue reports whether the lake has gone too long without saying that it is complete up to a later time.
func (f *follower) heartbeatDue(asOf time.Time) bool {
	p := f.pipeline
	return time.Since(f.lastCommit) >= p.runner.options.Follow.Heartbeat && asOf.After(p.Session.State.Head.AsOf)
}

func (f *follower) tidyUp(ctx context.Context, changed bool) error {
	p := f.pipeline
	progress := p.runner.progress
	if err := p.followIceberg(ctx); err != nil {
		return err
	}
	if err := p.removeDead(ctx, f.work.Plan); err != nil {
		return err
	}
	if err := progress.upkeep.Attend(); err != nil || !changed {
		return err
	}
	if err := p.renewLakeIfDue(ctx); err != nil {
		return err
	}
	return p.compact(ctx, f.work.Plan)
}

// renewLakeIfDue follows each of a follower's commits.
func (p *Pipeline) renewLakeIfDue(ctx context.Context) error {
	progress := p.runner.progress
	progress.followerCommits++
	if progress.followerCommits < renewEvery || progress.upkeep.Busy() {
		return nil
	}
	progress.followerCommits = 0
	return p.runner.connector.RenewLake(ctx, p.Session)
}
