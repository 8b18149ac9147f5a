package run

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// followIceberg comes after each of a follower's commits, and after each of its rounds.
func (p *Pipeline) followIceberg(ctx context.Context) error {
	return p.runner.progress.iceberg.Follow(ctx, p.Session.Lake, p.Session.State, p.runner.options.Follow.IcebergInterval)
}

// finishIceberg publishes what a run has committed, even if that has then failed or run out of time. ended is its error.
// A guest leaves that to its host.
func (r *runner) finishIceberg(ctx context.Context, ended error) error {
	progress := r.progress
	defer progress.iceberg.Stop()
	l := r.connector.Lake()
	if l == nil || progress.hold == nil || !progress.hold.Held() || progress.hold.Borrowed() {
		return nil
	}
	if ended != nil && (ctx.Err() != nil || !mayCommitAfter(fault.Classify(ctx, ended))) {
		return nil
	}
	if limit := r.options.MaxDuration; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, progress.journal.Began.Add(limit))
		defer cancel()
	}
	err := progress.iceberg.Finish(ctx, l, progress.state)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fault.New(fault.Retry, fault.OutOfTime, "the Iceberg tables could not be brought up to date within %s", r.options.MaxDuration).
			WithHint("run again, or run %s, which has no such limit", term.Maintain)
	}
	return err
}
