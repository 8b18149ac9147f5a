package run

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// poll is follow for a pipeline without a slot. It rests for the interval after each round, so that the source is never
// scanned without a pause.
func (p *Pipeline) poll(ctx context.Context) error {
	options := p.runner.options.Follow
	clock := p.runner.progress.clock
	clock.following.Store(true)
	retryAside := time.Now().Add(options.RefreshInterval)
	for {
		if err := p.rest(ctx, time.Now().Add(options.Interval)); err != nil {
			return err
		}
		if time.Now().After(retryAside) {
			p.Planner.Findings.RetryAside()
			retryAside = time.Now().Add(options.RefreshInterval)
		}
		if err := p.Planner.RetryCured(ctx); err != nil {
			return err
		}
		last := clock.stopping.Err() != nil
		if err := p.playRounds(ctx, Poll); err != nil || last {
			return err
		}
		if err := p.renewLakeIfDue(ctx); err != nil {
			return err
		}
	}
}

// rest lends the pipeline to the guests who ask before some time. It returns early if the run is to stop.
func (p *Pipeline) rest(ctx context.Context, until time.Time) error {
	for p.runner.progress.clock.sleep(ctx, min(time.Until(until), listenEvery)) {
		if err := p.lendIfAsked(ctx); err != nil || !time.Now().Before(until) {
			return err
		}
	}
	return ctx.Err()
}

// mayRest reports whether the lake has said recently enough up to when it is complete.
func (p *Pipeline) mayRest(goal session.Goal) bool {
	options := p.runner.options.Follow
	return goal.Before.Sub(p.Session.State.Head.AsOf) < min(options.IdleFor, options.Heartbeat)
}
