package loader

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// open connects to both sides, starts the pipeline if it is new, locks it, and checks that it can go on.
func (r *run) open(ctx context.Context) error {
	defer r.journal.time("open")()
	if err := r.cfg.complete(); err != nil {
		return err
	}
	var err error
	if r.source == nil {
		if r.source, err = source.New(r.cfg.Source, r.cfg.LockTimeout); err != nil {
			return err
		}
		r.source.Limit(source.Limits{Silence: r.cfg.StallTimeout, Rate: r.cfg.MaxRate})
	}
	r.resync = false
	if err := r.openLake(ctx, false); err != nil && (r.existing || r.started || !errors.Is(err, lake.ErrMissing)) {
		return err
	}
	if r.existing && r.state.Head.Position == 0 {
		return fault.New(fault.Usage, fault.PipelineMissing, "the lake holds no table of a pipeline named %s", r.cfg.Name).
			WithHint("check --name, or run `lakeferry sync` first")
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	if r.state.Head.ID == "" {
		if err := r.start(ctx); err != nil {
			return err
		}
	}
	if err := r.checkOrigin(); err != nil {
		return err
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	if err := r.lake.Claim(ctx, r.state.Head.ID); err != nil {
		return err
	}
	if r.selector, err = r.newSelector(); err != nil {
		return err
	}
	if err := r.describeGiven(ctx); err != nil {
		return err
	}
	if err := r.checkSlot(ctx); err != nil {
		return err
	}
	restored, err := r.isRestored(ctx)
	if restored {
		r.state.ForgetOIDs()
	}
	return err
}

func (r *run) connect(ctx context.Context) (err error) {
	if r.control, err = r.source.Connect(ctx); err != nil {
		return err
	}
	if r.server, err = source.Describe(ctx, r.control); err != nil {
		return err
	}
	if r.server.Standby && !r.server.Feedback {
		r.journal.warn("the standby has hot_standby_feedback off, so vacuum on the primary can invalidate the slot; turn it on")
	}
	r.encoding = r.source.Encoding(r.server)
	if r.isCatalog, err = r.catalogTables(ctx); err != nil {
		return err
	}
	r.system, err = r.identify(ctx)
	return err
}

// sideSession returns a session for questions that come up while control is reading the next batch.
func (r *run) sideSession(ctx context.Context) (_ *pgx.Conn, err error) {
	if r.side == nil || r.side.IsClosed() {
		r.side, err = r.source.Connect(ctx)
	}
	return r.side, err
}

func (r *run) identify(ctx context.Context) (cdc.System, error) {
	replication, err := r.source.ConnectReplication(ctx)
	if err != nil {
		return cdc.System{}, err
	}
	defer source.Close(ctx, replication)
	return cdc.Identify(ctx, replication)
}

func (r *run) newSelector() (*plan.Selector, error) {
	return plan.NewSelector(state.Selection{
		Tables: r.cfg.Tables, Refresh: r.cfg.Refresh, Append: r.cfg.Append, Targets: r.cfg.TargetSchemas,
		History: r.cfg.History, Rules: rulesOf(r.cfg.TableSettings),
	}, r.state.Head.Selection)
}

// start commits a new pipeline's state and schemas. It first tries the plan, so that a mistake
// leaves nothing behind on either side.
func (r *run) start(ctx context.Context) (err error) {
	if r.selector, err = r.newSelector(); err != nil {
		return err
	}
	if err := r.describeGiven(ctx); err != nil {
		return err
	}
	tables, err := r.inspect(ctx, "")
	if err != nil {
		return err
	}
	p, err := r.plan(ctx, tables)
	if err != nil {
		return err
	}
	if r.lake == nil {
		if err := r.openLake(ctx, true); err != nil || r.state.Head.ID != "" {
			return err // another run has started the pipeline meanwhile
		}
	}
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it cannot fail
	head := state.Head{ID: hex.EncodeToString(id), Origin: r.origin(), Selection: r.selector.Selection, Publication: r.cfg.Publication}
	return r.state.Commit(ctx, r.lake, head, nil, "start pipeline "+r.cfg.Name, func(tx *lake.Tx) error {
		return createSchemas(ctx, tx, missingSchemas(p))
	})
}

// lock takes the pipeline's lock, and then reads the state again: the run that held it may have committed.
func (r *run) lock(ctx context.Context) error {
	if r.started {
		if err := r.source.EndOthers(ctx, r.control); err != nil {
			return err
		}
	}
	if err := source.Lock(ctx, r.control, advisoryKey(r.state.Head.ID), r.cfg.Name); err != nil {
		return err
	}
	r.locked, r.started = true, true
	before := r.state.Snapshot()
	if err := r.state.Read(ctx, r.lake); err != nil || r.state.Snapshot() == before {
		return err
	}
	// That run may have been killed before it could shield a table that it had made.
	return r.lake.Shield(ctx, r.state.Claims())
}
