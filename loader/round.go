package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// round is one attempt to reach a finish line. What it has not committed is thrown away when it ends.
type round struct {
	*run
	// tables holds the fingerprints at the finish line, and current the plan made from them.
	tables  []source.Table
	current *plan.Plan

	line cdc.LSN
	// drawn is the source's time just before the line, and lineTime just after it.
	drawn, lineTime time.Time
	// witness is the latest source transaction that has been read.
	witness cdc.Commit
	// snapshot shows the source at the finish line, for as long as exporter is open. It is nil if nothing is copied.
	snapshot *source.Snapshot
	exporter *pgconn.PgConn
	// fresh is set if the pipeline's slot was made at the finish line, and so has no change before it.
	fresh bool

	// newShift is the head's Shift for a slot that is fresh.
	newShift uint64
	// pending holds, by oid, what waits for a commit.
	pending map[uint32]*pending
}

func (r *round) play(ctx context.Context) (err error) {
	r.pending, r.witness = map[uint32]*pending{}, r.state.Head.LastCommit
	defer func() { r.cleanUp(ctx, err != nil) }()
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if err := r.drawLine(ctx); err != nil {
		return err
	}
	if err := r.copyTables(ctx); err != nil {
		return err
	}
	if r.atLine == nil && !r.rereads() {
		r.releaseSnapshot(ctx)
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	if r.atLine != nil {
		return r.atLine(ctx, r.current, r.snapshot)
	}
	return nil
}

// prepare plans the round and makes the publications match.
func (r *round) prepare(ctx context.Context) (err error) {
	defer r.journal.time("plan")()
	if err := r.describeGiven(ctx); err != nil {
		return err
	}
	if r.tables, err = r.inspect(ctx, ""); err != nil {
		return err
	}
	if err := r.replan(ctx); err != nil {
		r.withdraw(ctx, r.tables)
		return err
	}
	if r.newSlot() {
		// The old slot goes first, because a slot must not be older than its publications.
		if err := r.slot().Drop(ctx); err != nil {
			return err
		}
	}
	if changed, err := r.publish(ctx, r.tables); err != nil || !changed {
		return err
	}
	if r.tables, err = r.inspect(ctx, ""); err != nil {
		return err
	}
	// A table that came or changed in between may be missing from the publications, or be harmed by them.
	if changed, err := r.publish(ctx, r.tables); err != nil {
		return err
	} else if changed {
		return fmt.Errorf("a table %w", source.ErrChanged)
	}
	return r.replan(ctx)
}

func (r *round) replan(ctx context.Context) error {
	p, err := r.plan(ctx, r.tables)
	if err == nil {
		r.current = p
		r.journal.planned(p, r.unpublished, r.state.Withheld)
	}
	return err
}

// drawLine fixes the position at which the round ends, and makes sure that the fingerprints hold there.
func (r *round) drawLine(ctx context.Context) (err error) {
	defer r.journal.time("finish line")()
	copies := slices.ContainsFunc(r.current.Tables, func(t *plan.Table) bool { return len(t.ToCopy()) > 0 })
	now, err := source.Now(ctx, r.control)
	if err != nil {
		return err
	}
	r.drawn = now.Time
	name := ""
	if r.fresh = r.newSlot(); r.fresh || copies || r.atLine != nil {
		name, err = r.exportSnapshot(ctx)
	} else {
		r.line, err = r.mark(ctx)
	}
	if err != nil {
		return err
	}
	if now, err = source.Now(ctx, r.control); err != nil {
		return err
	}
	r.lineTime = now.Time
	if r.fresh {
		if r.newShift, err = r.shiftAfter(ctx, r.line); err != nil {
			return err
		}
	}
	after, err := r.inspect(ctx, name)
	if err != nil {
		return err
	}
	r.journal.log.Info("syncing", "tables", len(r.current.Tables), "up to", r.line.String())
	return sameTables(r.tables, after, source.Table.Equal)
}

// mark returns a position after every transaction that has committed, up to which the slot can be read.
func (r *run) mark(ctx context.Context) (cdc.LSN, error) {
	if !r.server.Standby {
		return r.slot().Mark(ctx, r.server.Version)
	}
	now, err := source.Now(ctx, r.control)
	return cdc.LSN(now.Position), err
}

// sameTables returns an error that wraps source.ErrChanged, and names the first table that differs.
func sameTables(before, after []source.Table, same func(a, b source.Table) bool) error {
	for i, t := range after {
		if i == len(before) || !same(before[i], t) {
			return fmt.Errorf("%s %w", t, source.ErrChanged)
		}
	}
	if len(after) < len(before) {
		return fmt.Errorf("%s %w", before[len(after)], source.ErrChanged)
	}
	return nil
}

func (r *round) cleanUp(ctx context.Context, failed bool) {
	r.releaseSnapshot(ctx)
	if !failed || r.current == nil {
		return
	}
	var err error
	for _, p := range r.pending {
		err = errors.Join(err, p.drop(ctx))
	}
	if err := errors.Join(err, r.sweep(context.WithoutCancel(ctx))); err != nil {
		r.journal.log.Info("files that were not committed are left for the next run to remove", "why", err.Error())
	}
}
