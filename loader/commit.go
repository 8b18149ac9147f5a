package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// pending is what one table has waiting for a commit.
type pending struct {
	// copied is set once files holds all that the plan has this table copy.
	copied bool
	files  []lake.File
	// deleted holds the rows that soft delete keeps beside them, and keptRows counts those by which files differs from
	// what was read, once a table in append mode has been reconciled.
	deleted  []lake.File
	keptRows int64
	// vortex holds the copied files of a Vortex table, for which files has only their rows. published is what its view
	// shows after the commit at hand, if that changes.
	vortex    []lake.File
	published *state.Vortex
	// merges apply in order.
	merges    []change
	changes   counts
	originals []*lake.Staged
	// deferred is set for a table of which the round leaves ranges to the next.
	deferred bool
	// committed is set for a table that a first run has committed ahead of the last commit.
	committed bool
}

func (r *round) pendingOf(t *plan.Table) *pending {
	if r.pending[t.Source.OID] == nil {
		r.pending[t.Source.OID] = &pending{}
	}
	return r.pending[t.Source.OID]
}

func (p *pending) take(out output) {
	p.files, p.vortex, p.originals = append(p.files, out.Files...), append(p.vortex, out.Vortex...), append(p.originals, out.originals...)
}

// copiedRows counts those that were read from the source.
func (p *pending) copiedRows() int64 { return countRows(p.files) - p.keptRows }

func (p *pending) dropMerges(ctx context.Context) (err error) {
	for _, m := range p.merges {
		err = errors.Join(err, m.drop(ctx))
	}
	p.merges = nil
	return err
}

// drop frees what is staged.
func (p *pending) drop(ctx context.Context) error {
	err := p.dropMerges(ctx)
	for _, staged := range p.originals {
		err = errors.Join(err, staged.Drop(ctx))
	}
	p.originals, p.changes = nil, counts{}
	return err
}

// headAt returns the head for a commit that takes the lake to a position.
func (r *round) headAt(position cdc.LSN) state.Head {
	head := r.state.Head
	head.Position, head.Selection, head.Schemas = position, r.selector.Selection, r.current.Schemas
	if r.asOf.After(head.AsOf) {
		head.AsOf = r.asOf
	}
	switch {
	case r.fresh && position == r.line:
		head.Origin, head.LastCommit, head.Publication, head.Ahead = r.origin(), cdc.Commit{}, r.givenName(), 0
		head.Shift = r.shift()
	case !r.fresh:
		// checkSlot has made sure that the source's timeline continues the one before.
		head.Origin.Timeline, head.LastCommit = r.system.Timeline, r.witness
	}
	return head
}

// commitMerges commits the changes up to a position before the finish line. The tables' records stay as they are,
// which is right because no streamed table is waiting to be reshaped or replaced.
func (r *round) commitMerges(ctx context.Context, position cdc.LSN) error {
	return r.commit(ctx, r.headAt(position), r.merged(), map[uint32]*state.Record{}, closing{})
}

// merged returns the tables that have changes waiting.
func (r *round) merged() (tables []*plan.Table) {
	for _, t := range r.current.Tables {
		switch {
		case len(r.pendingOf(t).merges) == 0:
		case t.Phase == plan.Resuming:
			tables = append(tables, t.Unfinished(r.line, nil))
		default:
			tables = append(tables, t)
		}
	}
	return tables
}

// commitCopies commits new tables of a first run, or parts of a table, as they finish, so that a restart copies only the rest.
func (r *round) commitCopies(ctx context.Context, tables []*plan.Table) error {
	position := r.state.Head.Position
	if r.fresh {
		position = r.line
	}
	return r.commit(ctx, r.headAt(position), tables, r.recordsOf(tables), closing{})
}

// commitLast takes every table to the finish line at once, apart from those that are not wholly copied yet.
func (r *round) commitLast(ctx context.Context) error {
	var tables []*plan.Table
	for _, t := range r.current.Tables {
		switch p := r.pendingOf(t); {
		case p.deferred && t.Phase == plan.Resuming:
			tables = append(tables, t.Unfinished(r.line, nil))
		case !p.deferred && !p.committed:
			tables = append(tables, t)
		}
	}
	records := r.recordsOf(tables)
	for _, record := range r.current.Retiring {
		record = record.Amended()
		record.Retired = true
		records[record.Source.OID] = &record
	}
	for _, record := range r.current.Replaced {
		records[record.Source.OID] = nil
	}
	head, whole := r.headAt(r.line), !r.unfinished()
	if whole {
		head.Complete, head.AsOf = true, r.drawn
	}
	purgings, err := r.preparePurging(ctx, records)
	if err != nil {
		return err
	}
	var last *state.StagedRun
	// A run that goes on after this commit is recorded when it ends.
	if whole && !r.cfg.Follow && r.atLine == nil && !r.recorded {
		code := ""
		if len(r.current.Aside) > 0 {
			code = "tables_set_aside"
		}
		if last, err = r.state.StageRun(ctx, r.lake, r.catalog, r.runRow(r.line, code, r.journal.totals(r.uncommitted(tables)))); err != nil {
			return err
		}
	}
	if err := r.commit(ctx, head, tables, records, closing{purgings, last}); err != nil {
		return err
	}
	if r.resync, r.recorded = false, r.recorded || last != nil; whole {
		r.caughtUp, r.asOf = true, r.drawn
	}
	clear(r.stale)
	clear(r.anew)
	r.journal.finished(r.current)
	return nil
}

// uncommitted returns, by oid, what a commit of the tables will add to the report.
func (r *round) uncommitted(tables []*plan.Table) map[uint32]outcome {
	outcomes := map[uint32]outcome{}
	for _, t := range tables {
		if p := r.pendingOf(t); p.copied || len(p.merges) > 0 || t.Reshaped() {
			outcomes[t.Source.OID] = outcome{copied: p.copiedRows(), counts: p.changes}
		}
	}
	return outcomes
}

// recordsOf returns those of the tables' records that must be written.
func (r *round) recordsOf(tables []*plan.Table) map[uint32]*state.Record {
	records := map[uint32]*state.Record{}
	for _, t := range tables {
		record := t.Stored()
		if t.Copies() && t.Streamed() && t.Partial == nil {
			record.CopiedAt = r.line
		}
		// A record that is older than its table's name or columns would disown the table.
		if t.Reshaped() || !r.state.Unchanged(record) {
			records[t.Source.OID] = &record
		}
	}
	return records
}

// closing is what only a round's last commit does.
type closing struct {
	purgings []purging
	run      *state.StagedRun
}

// commit applies what the tables have pending, and the state, in one lake transaction.
func (r *round) commit(ctx context.Context, head state.Head, tables []*plan.Table, records map[uint32]*state.Record, last closing) error {
	defer r.journal.time("commit")()
	if err := r.checkTimeline(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(tables, func(t *plan.Table) bool { return t.Copies() }) {
		head.Ahead = r.line
	}
	if head.Ahead <= head.Position {
		head.Ahead = 0
	}
	// No commit may pass a table's changes by without saying so.
	for _, record := range r.current.Aside {
		if record.Behind != "" && !r.state.Unchanged(record) {
			records[record.Source.OID] = &record
		}
	}
	if err := r.prepareKept(ctx, tables, records); err != nil {
		return err
	}
	if err := r.prepareVortex(ctx, tables, records); err != nil {
		return err
	}
	originals, err := r.originalsTable(ctx, tables, last.purgings)
	if err != nil {
		return err
	}
	message := state.PositionMessage(r.cfg.Name, head.Position)
	err = r.state.Commit(ctx, r.lake, head, records, message, func(tx *lake.Tx) error {
		if err := r.apply(ctx, tx, tables); err != nil {
			return err
		}
		// Comments go with the record that notes them, or the next plan could not tell what the lake has.
		for _, t := range tables {
			if records[t.Source.OID] == nil {
				continue
			}
			if err := tx.Comment(ctx, t.Name(), t.NewComments); err != nil {
				return r.explain(t, err)
			}
		}
		if err := originals.apply(ctx, tx); err != nil {
			return err
		}
		for _, p := range last.purgings {
			if err := p.apply(ctx, tx); err != nil {
				return fmt.Errorf("hide columns of %s in the lake: %w", p.Record.Source, err)
			}
		}
		return last.run.Apply(ctx, tx)
	})
	if err != nil {
		return err
	}
	r.progress++
	for _, t := range tables {
		p := r.pendingOf(t)
		r.journal.committed(t, p)
		if p.committed = p.copied; p.copied {
			delete(r.stale, t.Source.OID)
		}
		err = errors.Join(err, p.drop(ctx))
	}
	return err
}
