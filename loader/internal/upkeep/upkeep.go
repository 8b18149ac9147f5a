// Package upkeep compacts a pipeline's tables, publishes them for Iceberg and removes their dead files: a little after each
// run's commits, and thoroughly for the maintain command.
package upkeep

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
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
