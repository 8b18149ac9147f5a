package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Checked is what Check has found.
type Checked struct {
	Problems []*fault.Error
	Server   source.Server
	Provider admin.Provider
	// Attach is "" if there is no lake yet.
	Attach   string
	Snapshot int64
	// Plan is nil if none could be made. Estimates holds the sizes of its tables' leaves, by oid.
	Plan      *plan.Plan
	Estimates map[uint32]admin.Estimate
	Withheld  []state.Withheld
}

// checkup is one call of Check.
type checkup struct {
	options  run.Options
	journal  *journal.Journal
	findings *planner.Findings
	found    *Checked
}

// Check finds all that would stop a run with these options, and says what that run would do. It changes nothing on
// either side and takes no lock. Without a lake's location it looks only at the source.
func Check(ctx context.Context, options run.Options, j *journal.Journal) Checked {
	c := checkup{options: options, journal: j, findings: planner.NewFindings(), found: &Checked{}}
	s := state.New(options.Pipeline)
	l := c.checkLake(ctx, s)
	err := withSource(ctx, options.Session, func(dialer *source.Source, conn *pgx.Conn) error {
		if pooled, err := admin.Pooled(ctx, conn, dialer.Connect); pooled || err != nil {
			return cmp.Or(err, source.ErrPooler)
		}
		if replication := c.checkServer(ctx, dialer, conn, l, s); replication != nil {
			defer replication.Source.Encoding.Close(ctx)
			c.checkTables(ctx, replication, l)
		}
		return nil
	})
	if errors.Is(err, source.ErrPooler) {
		err = fault.New(fault.Usage, fault.SourcePooler, "the source is a connection pooler, through which a session's locks and settings do not hold").
			WithHint("connect to Postgres itself, usually on port 5432; on Supabase, use the direct connection string")
	}
	c.passes(ctx, err)
	if l != nil {
		c.passes(ctx, l.Close())
	}
	if ctx.Err() != nil {
		c.found.Problems = []*fault.Error{Advice.Classify(ctx, ctx.Err())}
	}
	return *c.found
}

// passes notes err as a problem, and reports whether it is nil.
func (c checkup) passes(ctx context.Context, err error) bool {
	if err == nil {
		return true
	}
	problem := Advice.Classify(ctx, err)
	if !slices.ContainsFunc(c.found.Problems, func(p *fault.Error) bool { return p.Message == problem.Message }) {
		c.found.Problems = append(c.found.Problems, problem)
	}
	return false
}

// checkLake returns the lake, open for reading, or nil if there is none that can be read.
func (c checkup) checkLake(ctx context.Context, s *state.State) *lake.Lake {
	options := c.options.Session.Lake
	if options.Location == "" {
		return nil
	}
	options.Shared = false
	l, problems := lake.Probe(ctx, options)
	for _, err := range problems {
		c.passes(ctx, err)
	}
	if l != nil && c.passes(ctx, s.Read(ctx, l)) {
		c.found.Attach = l.Attach()
		c.found.Snapshot = s.Snapshot()
	}
	return l
}

func (c checkup) checkTables(ctx context.Context, replication *session.Replication, l *lake.Lake) {
	p, err := planner.New(ctx, c.options.Planner, replication, func() *lake.Lake { return l }, c.findings, c.journal)
	if !c.passes(ctx, err) {
		return
	}
	selected, err := p.Select(ctx, nil)
	if !c.passes(ctx, err) {
		return
	}
	planned := p.Try(ctx, selected, func(err error) { c.passes(ctx, err) })
	if planned == nil {
		return
	}
	p.Announce(planned)
	c.found.Withheld = replication.State.Skipped()
	c.found.Plan = planned
	var oids []uint32
	for _, t := range planned.Tables {
		for _, leaf := range t.Source.Leaves() {
			oids = append(oids, leaf.OID)
		}
	}
	c.found.Estimates, err = admin.Estimates(ctx, replication.Source.Control, oids)
	c.passes(ctx, err)
}
