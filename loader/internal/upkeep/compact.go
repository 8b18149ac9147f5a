package upkeep

import (
	"context"
	"time"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

const (
	// LookEvery spaces out a follower's looks, because a table needs several commits before it needs compaction.
	LookEvery        = 4
	lookAfterFailure = 100
	// leastBudget is the time for the rewrites of a run that ends, unless its commits took longer.
	leastBudget = time.Second
)

// Compact rewrites those of the plan's tables for which that pays. A follower only starts that, and must call Stop before
// it closes the lake. A guest leaves it to its host, whose changes are waiting.
func (u *Schedule) Compact(ctx context.Context, s *session.Session, options Options, p *plan.Plan) error {
	if options.NoCompact || s.Hold.Borrowed() {
		return nil
	}
	if err := u.Attend(); err != nil {
		return err
	}
	if u.skip > 0 || u.Busy() {
		u.skip = max(u.skip-1, 0)
		return nil
	}
	u.skip = LookEvery - 1
	sum := s.Journal.Summary()
	work := maintain.CompactOptions{
		Tables: append(u.changed(p, sum.Outcomes), s.State.OwnTables()...), Layouts: map[lake.Name]lake.Layout{},
		Allow: state.MayCompact(s.Lake, s.State.Pipeline()),
	}
	for _, t := range p.Tables {
		t.AddLayouts(work.Layouts)
	}
	if options.Follow {
		u.running = startBackground(ctx, s, work, sum.Outcomes)
		u.running.folders = foldersOf(p, work.Tables)
		return nil
	}
	defer s.Journal.Time("compact")()
	work.Budget = max(leastBudget, time.Duration(sum.Stages[journal.CommitStage]*float64(time.Second)))
	done, err := maintain.Compact(ctx, s.Lake, work)
	logCompacted(s.Journal, done)
	if err != nil && ctx.Err() == nil {
		u.failed(s.Journal, err)
	}
	return nil
}

func (u *Schedule) failed(j *journal.Journal, err error) {
	u.skip = lookAfterFailure
	j.Warn("the lake is up to date, but was not compacted: %v", err)
}

func logCompacted(j *journal.Journal, done []maintain.Compaction) {
	for _, t := range rewritten(j, done) {
		j.Log.Info("compacted", "table", pg.Show(t.Table.Schema, t.Table.Table),
			"files_before", t.FilesBefore, "files_after", t.FilesAfter, "rows", t.Rewritten)
	}
}

// changed returns the lake tables that the run has merged into since they were last seen.
func (u *Schedule) changed(p *plan.Plan, outcomes map[uint32]journal.Outcome) (names []lake.Name) {
	for _, t := range p.Tables {
		if t.Vortex != nil {
			continue
		}
		now := outcomes[t.Source.OID]
		seen := u.seen[t.Source.OID].Counts
		if now.Action != journal.Merged {
			seen.Copied = now.Copied // a whole copy is in good order
		}
		if now.Counts != seen {
			names = append(names, t.Names()...)
		}
	}
	return names
}

// rewritten returns the compactions that have moved rows, and warns of the tables that needed more memory.
func rewritten(j *journal.Journal, all []maintain.Compaction) (moved []maintain.Compaction) {
	for _, c := range all {
		if c.Oversize > 0 {
			j.Warn("%s has files that are too large to compact within %s; run %s with more",
				pg.Show(c.Table.Schema, c.Table.Table), term.Memory, term.Maintain)
		}
		if c.Rewritten > 0 {
			moved = append(moved, c)
		}
	}
	return moved
}
