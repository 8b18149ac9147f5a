// Package loader mirrors a Postgres database into a DuckLake.
//
// The first [Sync] copies every table. Each later one merges what has changed since, and returns. A run may be killed
// at any instant: the next one loses nothing and doubles nothing.
package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Sync brings the lake up to the source's present position. The error, if any, is an *Error, and the report then says
// what was committed before it. Cancelling ctx stops the run at its last commit; but see Config.Follow.
func Sync(ctx context.Context, cfg Config) (Report, error) {
	return newRun(cfg).execute(ctx)
}

// run is one call of Sync.
type run struct {
	cfg     Config
	journal *journal

	source   *source.Source
	server   source.Server
	system   cdc.System
	encoding *source.Encoding
	// control is the session that holds the pipeline's lock and works on its slot.
	control *pgx.Conn
	// side is nil until sideSession is called.
	side *pgx.Conn
	// locked is set while control holds that lock, and started once any attempt has held it.
	locked, started bool
	// given holds the options of a publication that a DBA has made, and unpublished the tables left out for not being in it.
	given       cdc.Options
	unpublished []source.Table

	lake      *lake.Lake
	state     *state.State
	selector  *plan.Selector
	compactor compactor
	// judges holds, by oid, what applies the tables' filters.
	judges map[uint32]source.Predicate
	// attach is what the lake, if it is closed, was attached with.
	attach string
	// catalog is the lake's, as of the last plan.
	catalog lake.Catalog
	// isCatalog finds the tables of the lake's own catalog, which must not be mirrored into it.
	isCatalog func(schema, table string) bool

	// resync is set if the slot is to be made anew although the lake has a position.
	resync bool
	// stale and fallbacks hold what earlier rounds have learnt. See plan.Input.
	stale     map[uint32]plan.Cause
	fallbacks map[plan.ColumnID]arrowconv.Type
	// anew holds the tables that a resync has yet to copy. See plan.Input.
	anew map[uint32]bool
	// renewing is set once a copy has outlasted a snapshot.
	renewing bool
	// atOnce holds the tables whose copy has turned out not to be resumable.
	atOnce map[uint32]bool
	// aside holds why tables are set aside. Only a copy's lanes, which add to it side by side, need asideMu.
	aside   map[uint32]*Error
	asideMu sync.Mutex

	// progress counts the steps that have brought the lake forward, and commits those of a follower.
	progress, commits int64
	// asOf is the latest time up to which the lake is known to lack nothing. caughtUp says that a round has finished.
	asOf     time.Time
	caughtUp bool
	// deadline is zero unless Config.MaxDuration is set.
	deadline time.Time
	// refreshDue is when a follower next copies its tables in refresh mode. Until then its rounds leave them alone.
	refreshDue time.Time
	// draining is closed when a follower is to stop. It gets the time for that only once following is set.
	draining  <-chan struct{}
	following atomic.Bool
	// command names the run in its record. recorded says that the run's last commit has carried that, and recordedIn
	// is otherwise the snapshot that did.
	command    string
	recorded   bool
	recordedIn int64

	// budgeted is set if Config.Memory was given. If not, doublings counts how often DuckDB's share has had to grow.
	budgeted  bool
	doublings int

	// existing is set for a run that must not make a lake or start a pipeline.
	existing bool
	// opened, if set, is called once the pipeline is locked, before anything is changed.
	opened func(ctx context.Context) error
	// atLine, if set, is called after the last commit, while the snapshot at the lake's position is still open.
	atLine func(ctx context.Context, p *plan.Plan, snapshot *source.Snapshot) error
}

func newRun(cfg Config) *run {
	r := &run{
		cfg: cfg, journal: newJournal(cfg), state: state.New(cmp.Or(cfg.Name, "default")), command: "sync", budgeted: cfg.Memory != 0,
		stale: map[uint32]plan.Cause{}, fallbacks: map[plan.ColumnID]arrowconv.Type{}, aside: map[uint32]*Error{},
		judges: map[uint32]source.Predicate{}, atOnce: map[uint32]bool{}, anew: map[uint32]bool{},
	}
	if cfg.Follow {
		r.command = "follow"
	}
	return r
}

func (r *run) execute(ctx context.Context) (Report, error) {
	work, release := r.limit(ctx)
	defer release()
	err := r.persist(work)
	if err != nil && (errors.Is(err, errTimeUp) || errors.Is(context.Cause(work), errTimeUp)) {
		err = r.outOfTime()
	}
	if err == nil {
		// The end of ctx was no interruption, if a follower has ended well by it.
		ctx, err = context.WithoutCancel(ctx), r.asideError()
	}
	report := r.conclusion(ctx, errors.Join(err, r.close(ctx, err)))
	if report.Error != nil {
		return report, report.Error
	}
	return report, nil
}

func (r *run) sync(ctx context.Context) error {
	if err := r.open(ctx); err != nil {
		return err
	}
	if r.opened != nil {
		if err := r.opened(ctx); err != nil {
			return err
		}
	}
	last, err := r.reach(ctx)
	if err != nil || !r.cfg.Follow {
		return err
	}
	return r.follow(ctx, last)
}

// maxRaces limits how often DDL may spoil a round before the run gives up.
const maxRaces = 10

// reach plays rounds until one takes every table to its finish line, and returns that one.
func (r *run) reach(ctx context.Context) (*round, error) {
	for races := 0; ; {
		attempt := &round{run: r}
		err := attempt.play(ctx)
		switch {
		case err == nil && attempt.unfinished():
			races, r.renewing = 0, true
			r.journal.log.Info("going on under a new snapshot")
		case err == nil:
			r.observe(ctx, nil)
			return attempt, nil
		case errors.Is(err, errLearnt), attempt.blame(ctx, err):
		case errors.Is(err, cdc.ErrUnreadable):
			if err := r.lostSlot(err.Error()); err != nil {
				return nil, err
			}
		case !errors.Is(err, source.ErrChanged):
			return nil, err
		case races == maxRaces:
			return nil, fault.New(fault.Retry, fault.SourceChanging, "DDL kept getting in the way: %w", err).
				WithHint("run again when the schema is at rest, or leave the table out with --tables")
		default:
			races++
			r.journal.log.Info("drawing the finish line again", "why", err.Error())
			if err := sleep(ctx, time.Duration(races*races)*10*time.Millisecond); err != nil {
				return nil, err
			}
		}
	}
}

// errLearnt ends a round that has added to run.stale. That table's changes are skipped from then on, so it cannot
// end another.
var errLearnt = errors.New("a table needs a copy that was not planned")

// markStale has the table copied, and returns the error that ends the round.
func (r *run) markStale(t *plan.Table, kind plan.CauseKind, reason string) error {
	r.stale[t.Source.OID] = plan.Cause{Kind: kind, Text: reason}
	return fmt.Errorf("%w: %s: %s", errLearnt, t.Source, reason)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
