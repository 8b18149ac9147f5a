package run

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Pipeline is one that a run holds, for as long as its session lasts.
type Pipeline struct {
	Session *session.Session
	Planner *planner.Planner
	Applier *apply.Applier

	runner *runner
	// selected holds the tables of the latest round.
	selected planner.Selected
}

// open connects to both sides, starts the pipeline if it is new, locks it, and checks that it can go on.
func (r *runner) open(ctx context.Context) (*Pipeline, error) {
	defer r.progress.journal.Time("open")()
	pipeline := r.progress.state
	mayStart := !r.options.MustExist && !r.connector.HasLocked()
	if err := r.connector.OpenLake(ctx, false); err != nil && (!mayStart || !errors.Is(err, lake.ErrMissing)) {
		return nil, err
	}
	if r.options.MustExist && pipeline.Head.Position == 0 {
		return nil, fault.New(fault.Usage, fault.PipelineMissing, "the lake holds no table of a pipeline named %s", pipeline.Pipeline()).
			WithHint("check %s, or run %s first", term.Name, term.Sync)
	}
	replication, err := r.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if !pipeline.Exists() {
		if err := r.start(ctx, replication); err != nil {
			return nil, err
		}
	}
	if err := replication.CheckOrigin(r.options.OnGap.ReplaceSlot); err != nil {
		return nil, err
	}
	s, err := r.connector.Lock(ctx)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{Session: s, Applier: &apply.Applier{Session: s, Options: r.options.Apply, Findings: r.progress.findings}, runner: r}
	if p.Planner, err = r.newPlanner(ctx, replication); err != nil {
		return nil, err
	}
	if err := p.bridge(replication.Continue(ctx)); err != nil {
		return nil, err
	}
	restored, err := replication.IsRestored(ctx)
	if restored {
		pipeline.ForgetOIDs()
	}
	return p, err
}

func (r *runner) newPlanner(ctx context.Context, replication *session.Replication) (*planner.Planner, error) {
	return planner.New(ctx, r.options.Planner, replication, r.connector.Lake, r.progress.findings, r.progress.journal)
}

// bridge follows the policy for a gap in the changes, and returns any other error as it is.
func (p *Pipeline) bridge(err error) error {
	return p.runner.options.OnGap.Bridge(err, p.Session.Replication, p.Planner.Findings, p.Session.Journal)
}

// start commits a new pipeline's state and schemas. It first tries the plan, so that a mistake leaves nothing behind on
// either side.
func (r *runner) start(ctx context.Context, replication *session.Replication) error {
	trial, err := r.newPlanner(ctx, replication)
	if err != nil {
		return err
	}
	selected, err := trial.Select(ctx, nil)
	if err != nil {
		return err
	}
	planned, err := trial.Plan(ctx, selected)
	if err != nil {
		return err
	}
	pipeline := r.progress.state
	if r.connector.Lake() == nil {
		// Another run may have started the pipeline meanwhile.
		if err := r.connector.OpenLake(ctx, true); err != nil || pipeline.Exists() {
			return err
		}
	}
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it cannot fail
	head := state.Head{
		ID: hex.EncodeToString(id), Origin: replication.Source.Origin(), Selection: planned.Selection, Publication: r.options.Session.Publication,
	}
	return pipeline.Commit(ctx, r.connector.Lake(), head, nil, "start pipeline "+pipeline.Pipeline(), func(tx *lake.Tx) error {
		return apply.CreateSchemas(ctx, tx, apply.MissingSchemas(planned))
	})
}
