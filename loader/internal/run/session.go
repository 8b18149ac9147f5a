package run

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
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
	selected []source.Table
	// races counts the rounds that DDL has cost since a catch-up last got on.
	races int
}

// open connects to both sides, starts the pipeline if it is new, locks it, and checks that it can go on.
func (r *runner) open(ctx context.Context) (*Pipeline, error) {
	defer r.progress.journal.Time("open")()
	pipeline := r.progress.state
	mayStart := !r.options.MustExist && !r.connector.HasLocked
	var early func(context.Context, *session.Guess) error
	// The other jobs copy first. A later attempt ends all earlier sessions, and would take the forks for some.
	if mayStart {
		early = r.options.Apply.Pace.DecodeAhead
	}
	if err := r.connector.Dial(ctx, early); err != nil {
		return nil, err
	}
	var tried *plan.Plan
	err := r.connector.OpenLake(ctx)
	if mayStart && errors.Is(err, lake.ErrMissing) {
		err = r.connector.MakeLake(ctx, func() (err error) {
			tried, err = r.tryPlan(ctx)
			return err
		})
	}
	if err != nil {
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
		if err := r.start(ctx, replication, tried); err != nil {
			return nil, err
		}
	}
	if err := replication.CheckOrigin(ctx, r.options.OnGap.ReplaceSlot); err != nil {
		return nil, err
	}
	s, err := r.connector.Lock(ctx)
	if err != nil {
		return nil, err
	}
	r.progress.hold = s.Hold
	p := &Pipeline{Session: s, Applier: &apply.Applier{Session: s, Options: r.options.Apply, Findings: r.progress.findings}, runner: r}
	return p, p.resume(ctx)
}

// resume goes on from the state that the session has just read under its lock.
func (p *Pipeline) resume(ctx context.Context) (err error) {
	replication := p.Session.Replication
	if err := replication.Choose(ctx); err != nil {
		return err
	}
	if p.Planner, err = p.runner.newPlanner(ctx, replication); err != nil {
		return err
	}
	if err := p.bridge(replication.Continue(ctx)); err != nil {
		return err
	}
	restored, err := replication.IsRestored(ctx)
	if restored {
		p.Session.State.ForgetOIDs()
	}
	return err
}

func (r *runner) newPlanner(ctx context.Context, replication *session.Replication) (*planner.Planner, error) {
	return planner.New(ctx, r.options.Planner, replication, r.connector.Lake, r.progress.findings, r.progress.journal)
}

// bridge follows the policy for a gap in the changes, and returns any other error as it is.
func (p *Pipeline) bridge(err error) error {
	return p.runner.options.OnGap.Bridge(err, p.Session.Replication, p.Planner.Findings, p.Session.Journal)
}

// tryPlan plans for a pipeline that does not exist yet, so that a mistake leaves nothing behind on either side.
func (r *runner) tryPlan(ctx context.Context) (*plan.Plan, error) {
	replication, err := r.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	trial, err := r.newPlanner(ctx, replication)
	if err != nil {
		return nil, err
	}
	selected, err := trial.Select(ctx, nil)
	if err != nil {
		return nil, err
	}
	return trial.Plan(ctx, selected)
}

// start commits a new pipeline's state and schemas. planned is nil unless the lake was missing a moment ago.
func (r *runner) start(ctx context.Context, replication *session.Replication, planned *plan.Plan) error {
	if planned == nil {
		predecessor, err := planner.Predecessor(ctx, r.options.Planner, replication.Source, r.connector.Lake())
		if err != nil {
			return err
		}
		if predecessor != nil {
			return r.connector.TakeOver(ctx, predecessor)
		}
		if planned, err = r.tryPlan(ctx); err != nil {
			return err
		}
	}
	pipeline := r.progress.state
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it cannot fail
	head := state.Head{
		ID: hex.EncodeToString(id), Origin: replication.Source.Origin(), Selection: planned.Selection,
		Publication: replication.GivenName(), NoSlot: replication.NoSlot,
	}
	return pipeline.Commit(ctx, r.connector.Lake(), head, nil, "start pipeline "+pipeline.Pipeline(), func(tx *lake.Tx) error {
		if err := pipeline.PublishFreshness(ctx, tx); err != nil {
			return err
		}
		return apply.CreateSchemas(ctx, tx, apply.MissingSchemas(planned))
	})
}

// close ends a run whose error, if any, is err.
func (r *runner) close(ctx context.Context, err error) error {
	failure := &fault.Error{}
	if err != nil {
		failure = fault.Classify(ctx, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	p := r.progress
	if l := r.connector.Lake(); l != nil {
		// What is left to do is not worth keeping somebody waiting who has asked for the end.
		defer context.AfterFunc(p.clock.asked, l.Hurry)()
	}
	if r.connector.Unclaimed() {
		if err := r.connector.Abandon(ctx); err != nil {
			p.journal.Warn("slot %s may still hold WAL at the source until the next run: %v", session.SlotName(p.state), err)
		}
	}
	if mayCommitAfter(failure) {
		if err := r.record(ctx, failure.Code); err != nil {
			p.journal.Log.Info("the run could not be recorded in the lake", "why", err.Error())
		}
	}
	return r.connector.Close(ctx)
}

func mayCommitAfter(failure *fault.Error) bool {
	return failure.Exit != fault.Usage && failure.Exit != fault.Busy && !slices.Contains(unrecorded, failure.Code)
}

// unrecorded holds the codes of the failures after which a run commits nothing more.
var unrecorded = []fault.Code{
	// These refusals promise that the lake stays as it is.
	fault.SchemaChanged, fault.ValueUnfit, fault.SlotLost, fault.SourceDiffers, fault.TableForeign,
	// After these, a commit would fail too.
	fault.DiskFull, fault.LakeAuth, fault.LakeInvalid, fault.LakeLocked, fault.LakeMissing, fault.LakeMoved, fault.LakeNotShared,
	fault.LakeUnreachable, fault.LakeUnsupported, fault.LakeUnusable, fault.LakeUnwritable,
	fault.StoreAuth, fault.StoreMissing, fault.StoreRefused, fault.StoreUnreachable,
}

// record adds the run to the lake's table of runs, unless its last commit has done so. code is "" for success.
func (r *runner) record(ctx context.Context, code fault.Code) error {
	p := r.progress
	sum := p.journal.Summary()
	l := r.connector.Lake()
	if sum.RecordedIn != 0 || l == nil || p.state.Head.Position == 0 {
		return nil
	}
	var catalog lake.Catalog
	if sum.Plan != nil {
		catalog = sum.Plan.Catalog
	}
	row := p.journal.Row(r.options.Command, p.state.Head.Position, nil)
	row.Code = code
	snapshot, err := p.state.RecordRun(ctx, l, catalog, row)
	p.journal.Advance(func(s *journal.Standing) { s.RecordedIn = snapshot })
	return err
}
