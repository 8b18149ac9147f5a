package loader

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// follower merges what a walsender sends for as long as no definition changes. Everything else is left to a round.
//
// It needs no finish line. It reads the fingerprints after it has cut a batch: since they show even DDL that was undone,
// unchanged ones prove that none came before the cut.
type follower struct {
	*stream
	walsender *cdc.StreamFeed
	// awaited is the oldest look at the source that the lake has not caught up with.
	awaited    source.Moment
	lastCommit time.Time
}

// errDrained ends a follower that was asked to stop.
var errDrained = errors.New("drained")

// follow alternates between rounds and streaming, until it is asked to stop.
func (r *run) follow(ctx context.Context, last *round) (err error) {
	r.following.Store(true)
	for {
		began := time.Now()
		if !began.Before(r.refreshDue) {
			r.refreshDue = began.Add(r.cfg.RefreshInterval)
		}
		err = r.streamAfter(ctx, last)
		if ctx.Err() != nil || fault.Transient(err) {
			return err
		}
		if known, ok := errors.AsType[*fault.Error](err); ok && (known.Exit == fault.Busy || known.Code == fault.SourceSynchronous) {
			return err
		}
		// This also waits until the walsender has let go of the slot.
		if err := r.slot().Advance(ctx, r.state.Head.Position); err != nil {
			return err
		}
		if errors.Is(err, errDrained) {
			return nil
		}
		// Any other error is either cured by a new plan, or met again by the round.
		if err != nil {
			r.journal.log.Info("planning anew", "why", err.Error())
		} else {
			clear(r.aside)
		}
		// An error that comes at once, and again after each round, must not make rounds follow without a pause.
		select {
		case <-time.After(time.Until(began.Add(min(r.cfg.Interval, r.cfg.RefreshInterval)))):
		case <-r.draining:
		}
		if err := r.checkSlot(ctx); err != nil {
			return err
		}
		if last, err = r.reach(ctx); err != nil {
			return err
		}
		select {
		case <-r.draining:
			return nil
		default:
		}
	}
}

// streamAfter goes on from where a round has ended. It returns nil when the next round is due.
func (r *run) streamAfter(ctx context.Context, last *round) error {
	steady := &round{run: r, tables: last.tables, line: r.state.Head.Position, witness: r.state.Head.LastCommit, pending: map[uint32]*pending{}}
	defer steady.cleanUp(ctx, true) // pieces of a transaction may be staged
	p, err := r.plan(ctx, last.tables)
	if err != nil {
		return err
	}
	p.Tables = slices.DeleteFunc(p.Tables, func(t *plan.Table) bool { return !t.Streamed() })
	if slices.ContainsFunc(p.Tables, func(t *plan.Table) bool { return t.Copies() || t.Reshaped() }) {
		return errors.New("the lake has changed")
	}
	steady.current = p
	if err := source.CheckAsynchronous(ctx, r.control); err != nil {
		return err
	}
	conn, err := r.source.ConnectStream(ctx)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn)
	f := &follower{stream: steady.newStream(ctx), lastCommit: time.Now()}
	defer f.progress.finish()
	if f.walsender, err = f.reader.Stream(ctx, conn, f.reached, r.cfg.StallTimeout); err != nil {
		return err
	}
	defer f.walsender.Close(ctx)
	f.walsender.ReportTime(r.asOf)
	r.journal.log.Info("following", "position", f.reached.String())
	return f.merge(ctx)
}

// next returns no batch if none comes for a moment.
func (f *follower) next(ctx context.Context) (*cdc.Batch, error) {
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	batch, err := f.walsender.Next(brief)
	if errors.Is(err, context.DeadlineExceeded) && brief.Err() != nil {
		return nil, ctx.Err()
	}
	if stale, ok := errors.AsType[*cdc.StaleError](err); ok {
		// Under the old fingerprints even harmless DDL looks like this. The round will tell.
		return nil, errors.New(f.streamed[stale.Table].Source.String() + ": " + stale.Reason)
	}
	return batch, err
}

func (f *follower) merge(ctx context.Context) error {
	tick := time.NewTicker(f.cfg.Interval)
	defer tick.Stop()
	due := time.NewTimer(time.Until(f.refreshDue))
	defer due.Stop()
	draining := f.draining
	// Once it is asked to stop, the follower catches up with that moment, or with what it has read when patience ends.
	var patience <-chan time.Time
	var last cdc.LSN
	for {
		select {
		case <-tick.C:
			if last != 0 {
				continue
			}
			if err := f.look(ctx); err != nil {
				return err
			}
			f.walsender.Cut(0)
		case <-due.C:
			if last == 0 {
				return nil
			}
		case <-draining:
			var err error
			if last, err = f.mark(ctx); err != nil {
				return err
			}
			draining, patience = nil, time.After(drainFor/4)
			f.walsender.Cut(last)
		case <-patience:
			last = 1
			f.walsender.Cut(last)
		default:
			batch, err := f.next(ctx)
			if err != nil {
				return err
			}
			if batch == nil {
				continue
			}
			end := batch.End
			if err := f.take(ctx, batch, last != 0); err != nil {
				return err
			}
			if last != 0 && end >= last {
				return errDrained
			}
		}
	}
}

// look notes where the source is, unless the lake has yet to reach the last such note.
func (f *follower) look(ctx context.Context) (err error) {
	if cdc.LSN(f.awaited.Position) > f.reached {
		return nil
	}
	f.caughtUpWithAwaited()
	f.awaited, err = source.Now(ctx, f.control)
	return err
}

func (f *follower) caughtUpWithAwaited() {
	if cdc.LSN(f.awaited.Position) <= f.reached && f.awaited.Time.After(f.asOf) {
		f.asOf = f.awaited.Time
	}
}

// take stages a batch, and commits all that is staged if the batch ends between two transactions.
func (f *follower) take(ctx context.Context, batch *cdc.Batch, closing bool) error {
	end, witness := batch.End, batch.Last
	f.line = max(f.line, end)
	rows, err := f.stageBatch(ctx, batch)
	if f.progress.add(0, rows); err != nil || end == 0 {
		return err
	}
	if err := f.checkDefinitions(ctx); err != nil {
		return err
	}
	merged := f.merged()
	worth, err := f.worthCommitting(ctx, end, len(merged) > 0, closing)
	if err != nil {
		return err
	}
	before := f.asOf
	f.note(end, witness)
	f.caughtUpWithAwaited()
	if worth {
		if err := f.commitMerges(ctx, end); err != nil {
			f.asOf = before
			return err
		}
		f.lastCommit = time.Now()
		f.journal.log.Info("merged", "position", end.String(), "tables", len(merged))
	}
	f.round.progress++
	if err := f.walsender.Confirm(ctx, f.state.Head.Position); err != nil {
		return err
	}
	f.walsender.ReportTime(f.asOf)
	f.observe(ctx, nil)
	if closing {
		return nil
	}
	if err := f.removeDead(ctx); err != nil || len(merged) == 0 {
		return err
	}
	if err := f.compact(ctx, f.current.Tables); err != nil {
		return err
	}
	return f.renewLake(ctx)
}

// checkDefinitions fails if a table has come, gone or changed. One that is copied on every round anyway can wait.
func (f *follower) checkDefinitions(ctx context.Context) error {
	now, err := f.inspect(ctx, "")
	if err != nil {
		return err
	}
	refreshed := func(t source.Table) bool { return f.treat(t).Mode == state.Refresh }
	return sameTables(f.tables, now, func(a, b source.Table) bool {
		return a.Equal(b) && maps.Equal(a.Comments, b.Comments) || a.OID == b.OID && refreshed(a) && refreshed(b)
	})
}

// worthCommitting reports whether to commit. The slot may never pass the lake's position, so without changes that takes
// a commit too: one is made now and then if it lets the source free a segment of its log.
func (f *follower) worthCommitting(ctx context.Context, end cdc.LSN, changed, closing bool) (bool, error) {
	idleFor := min(max(10*f.cfg.Interval, 10*time.Second), time.Minute)
	if changed || end <= f.state.Head.Position || !closing && time.Since(f.lastCommit) < cmp.Or(f.cfg.idleFor, idleFor) {
		return changed, nil
	}
	status, err := f.slot().Status(ctx)
	return status.Holding, err
}

// renewEvery is the number of commits after which a follower starts a new DuckDB, because each Arrow view leaks a little.
const renewEvery = 500

func (r *run) renewLake(ctx context.Context) error {
	if r.commits++; r.commits%renewEvery != 0 {
		return nil
	}
	old := r.lake
	r.lake = nil
	err := old.Close()
	if err == nil {
		err = r.openLake(ctx, false)
	}
	if err == nil {
		err = r.lake.Claim(ctx, r.state.Head.ID)
	}
	if err != nil {
		// Only opening everything anew can cure this, which a transient error brings about.
		return fault.New(fault.Retry, fault.LakeUnreachable, "open the lake again: %w", err).WithHint("run again")
	}
	return nil
}
