// Package upkeep compacts a pipeline's tables, publishes them for Iceberg and removes their dead files: a little after each
// run's commits, and thoroughly for the maintain command.
package upkeep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Options holds the settings for the upkeep that follows commits.
type Options struct {
	NoCompact bool
	// Follow is set for a run that goes on. It compacts in the background, and leaves a lost connection to its caller.
	Follow bool
}

// Schedule remembers what a run has done since it last looked at the lake's files. The zero value is ready.
//
// Its methods follow a commit that has left nothing pending. So a failure loses nothing, and is only a warning.
type Schedule struct {
	// seen holds, by oid, what had been committed when the table was last found in good order.
	seen map[uint32]journal.Outcome
	// skip counts the calls until the next look.
	skip int
	// running is a follower's compaction whose result has not been taken, or nil.
	running *background
	// cleaned is when dead files were last looked for.
	cleaned time.Time
}

const (
	// DefaultGrace is how long a dead file stays for the queries that are still reading it.
	DefaultGrace = time.Hour
	// A follower looks for dead files this often, and spends about deadBudget on them. A run that ends spends more.
	deadEvery  = 15 * time.Second
	deadBudget = time.Second
)

// RemoveDead removes the pipeline's files that no snapshot needs and whose grace is over, such as the lists of deleted
// rows that each commit replaces.
func (u *Schedule) RemoveDead(ctx context.Context, s *session.Session, options Options, p *plan.Plan) error {
	if time.Since(u.cleaned) < deadEvery {
		return nil
	}
	budget := deadBudget
	if !options.Follow {
		budget *= 10
	}
	removed, err := maintain.RemoveDead(ctx, s.Lake, s.State.Folders(p.Catalog), DefaultGrace, budget)
	u.cleaned = time.Now()
	if removed > 0 {
		s.Journal.Log.Info("removed dead files", "files", removed)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case options.Follow && fault.Transient(err):
		return err // the follower must connect again anyway
	default:
		// Each error names another file, and a follower keeps its warnings for ever.
		s.Journal.Warn("the lake is up to date, but its dead files were not removed; %s says why", term.Maintain)
		s.Journal.Log.Info("dead files were not removed", "why", err.Error())
	}
	return nil
}

// Maintained says what Maintain has done.
type Maintained struct {
	Compacted []maintain.Compaction
	Cleaning  lake.Cleaning
}

// Maintain compacts the tables of all pipelines of a lake, and removes what is no longer needed. It takes the folders
// to clean, and with orphans the test for those, from the pipelines.
func Maintain(ctx context.Context, options lake.Options, how maintain.CleanOptions, orphans bool, published *Iceberg) (done Maintained, err error) {
	j := published.Journal
	l, err := lake.Open(ctx, options)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	held, err := state.ReadHoldings(ctx, l)
	if err != nil {
		return done, err
	}
	if len(held.Pipelines) == 0 {
		j.Warn("the lake has no pipeline, and so no table to compact")
	}
	compacted, compactErr := compactAll(ctx, l, held, how.DryRun)
	done.Compacted = rewritten(j, compacted)
	// Iceberg's snapshots expire before the files that they name can go.
	var icebergErr error
	if !how.DryRun {
		icebergErr = published.maintain(ctx, l, held, how.Grace)
	}
	// Cleaning goes on after a failure, since a full disk is the likeliest.
	how.Folders = held.Folders
	if orphans {
		how.Orphans = held.Abandoned
	}
	done.Cleaning, err = maintain.Clean(ctx, l, how)
	if err == nil && how.Keep != nil && !how.DryRun {
		err = forgetExpired(ctx, l, held, *how.Keep == 0 && how.Grace == 0, j)
	}
	return done, cmp.Or(compactErr, err, icebergErr, published.Err())
}

func compactAll(ctx context.Context, l *lake.Lake, held state.Holdings, dryRun bool) ([]maintain.Compaction, error) {
	if !dryRun {
		if err := l.Shield(ctx, held.Claims); err != nil {
			return nil, err
		}
	}
	return maintain.Compact(ctx, l, maintain.CompactOptions{
		Tables: held.Tables, Layouts: held.Layouts, Thorough: true, DryRun: dryRun, Allow: state.MayCompact(l, held.Pipelines...),
	})
}

// forgetExpired takes expired values out of the catalog's rows, and then out of its file. Routine maintenance can leave
// the file to its next run, as when a long query is in the way. But a run that is to keep nothing must not succeed
// while a value may remain.
func forgetExpired(ctx context.Context, l *lake.Lake, held state.Holdings, keepNothing bool, j *journal.Journal) error {
	if err := maintain.Purge(ctx, l, held.Claims); err != nil {
		return err
	}
	err := l.Vacuum(ctx)
	if err == nil || keepNothing || ctx.Err() != nil {
		return err
	}
	j.Warn("expired values may stay in the catalog's file until the next run: %v", err)
	return nil
}
