package loader

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/lake/maintain"

	"github.com/lakeferry/lakeferry/fault"
)

const (
	// defaultGrace is how long a dead file stays for the queries that are still reading it.
	defaultGrace = time.Hour
	// A follower looks for dead files this often, and spends about deadBudget on them. A run that ends spends more.
	deadEvery  = 15 * time.Second
	deadBudget = time.Second
)

// removeDead removes the pipeline's files that no snapshot needs and whose grace is over, such as the lists of deleted
// rows that each commit replaces. It follows a commit, so a failure loses nothing, and is only a warning.
func (r *run) removeDead(ctx context.Context) error {
	if time.Since(r.compactor.cleaned) < deadEvery {
		return nil
	}
	budget := deadBudget
	if !r.cfg.Follow {
		budget *= 10
	}
	removed, err := maintain.RemoveDead(ctx, r.lake, r.state.Folders(r.catalog), defaultGrace, budget)
	r.compactor.cleaned = time.Now()
	if removed > 0 {
		r.journal.log.Info("removed dead files", "files", removed)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case r.cfg.Follow && fault.Transient(err):
		return err // the follower must connect again anyway
	default:
		// Each error names another file, and a follower keeps its warnings for ever.
		r.journal.warn("the lake is up to date, but its dead files were not removed; `lakeferry maintain` says why")
		r.journal.log.Info("dead files were not removed", "why", err.Error())
	}
	return nil
}
