package run

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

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
	if worth {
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
		return f.tidyUp(ctx, changed > 0)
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

func (f *follower) tidyUp(ctx context.Context, changed bool) error {
	p := f.pipeline
	if err := p.removeDead(ctx, f.work.Plan); err != nil || !changed {
		return err
	}
	if err := p.compact(ctx, f.work.Plan); err != nil {
		return err
	}
	p.runner.progress.followerCommits++
	if p.runner.progress.followerCommits%renewEvery != 0 {
		return nil
	}
	return p.runner.connector.RenewLake(ctx, p.Session)
}
