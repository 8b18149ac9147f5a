package loader

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/lake/maintain"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// compactor remembers what a run has done since it last looked for files to compact. The zero value is ready.
type compactor struct {
	// seen holds, by oid, what had been committed when the table was last found in good order.
	seen map[uint32]outcome
	// committing is the time that the run had spent on commits by the last look.
	committing time.Duration
	// skip counts the calls until the next look.
	skip int
	// cleaned is when dead files were last looked for.
	cleaned time.Time
}

const (
	// A table needs several commits before it needs compaction, so a follower does not look after each.
	lookEvery        = 4
	lookAfterFailure = 100
	// leastBudget is the time for a call's rewrites, unless the commits since the last look took longer.
	leastBudget = time.Second
)

// compact rewrites those of the tables for which that pays. It follows a commit that has left nothing pending, so a
// failure loses nothing, and is only a warning.
func (r *run) compact(ctx context.Context, tables []*plan.Table) error {
	if r.cfg.NoCompact {
		return nil
	}
	return r.compactor.look(ctx, r, tables)
}

func (c *compactor) look(ctx context.Context, r *run, tables []*plan.Table) error {
	if c.skip > 0 {
		c.skip--
		return nil
	}
	defer r.journal.time("compact")()
	changed, outcomes, committing := c.changed(r.journal, tables)
	budget, began := max(leastBudget, committing-c.committing), time.Now()
	if r.following.Load() {
		budget = max(r.cfg.Interval, leastBudget) / 4 // changes are waiting meanwhile
	}
	layouts := map[lake.Name]lake.Layout{}
	for _, t := range tables {
		t.AddLayouts(layouts)
	}
	done, err := maintain.Compact(ctx, r.lake, maintain.CompactOptions{
		Tables: append(changed, r.state.OwnTables()...), Layouts: layouts, Budget: budget, Brief: r.cfg.Follow,
		Allow: state.MayCompact(r.lake, r.cfg.Name),
	})
	for _, t := range done {
		if warnOversize(r.journal, t); t.Rewritten > 0 {
			r.journal.log.Info("compacted", "table", pg.Show(t.Table.Schema, t.Table.Table),
				"files_before", t.FilesBefore, "files_after", t.FilesAfter, "rows", t.Rewritten)
		}
	}
	c.committing, c.skip = committing, lookEvery-1
	switch {
	case ctx.Err() != nil:
	case r.cfg.Follow && fault.Transient(err):
		return err // the follower must connect again anyway
	case err != nil:
		c.skip = lookAfterFailure
		r.journal.warn("the lake is up to date, but was not compacted: %v", err)
	case time.Since(began) < budget:
		c.seen = outcomes
	default:
		c.skip = 0
	}
	return nil
}

// changed returns the tables that the run has merged into since they were last seen, and the journal's present figures.
func (c *compactor) changed(j *journal, tables []*plan.Table) (names []lake.Name, outcomes map[uint32]outcome, committing time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	outcomes = make(map[uint32]outcome, len(tables))
	for _, t := range tables {
		o, seen := j.outcomes[t.Source.OID], c.seen[t.Source.OID]
		if o == nil || !t.Streamed() && !t.KeepsHistory() || t.Vortex != nil {
			continue
		}
		if outcomes[t.Source.OID] = *o; o.counts != seen.counts || o.action == Merged && o.copied != seen.copied {
			names = append(names, t.Names()...)
		}
	}
	return names, outcomes, time.Duration(j.stages["commit"] * float64(time.Second))
}

func warnOversize(j *journal, c maintain.Compaction) {
	if c.Oversize > 0 {
		j.warn("%s has files that are too large to compact within --memory; run `lakeferry maintain` with more", pg.Show(c.Table.Schema, c.Table.Table))
	}
}
