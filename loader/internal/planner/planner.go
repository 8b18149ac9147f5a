// Package planner gathers what package plan decides from: the tables' fingerprints, the lake's catalog, and what
// earlier rounds have found. It then checks the plan against rights and policies, and makes the publications match.
package planner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Options holds the settings that choose tables, and the policies that can stop them.
type Options struct {
	Selection state.Selection
	MaskKey   string
	// StopAtDDL refuses a table whose definition has changed.
	StopAtDDL bool
	// KeepGoing sets a table aside also in a first run, after a change of its settings, and instead of a policy's stop.
	KeepGoing bool
	// Audit is set for a run that is there to look. It sets no table aside that the pipeline has not set aside before.
	Audit bool
	// MaxTables and MaxPartitions limit the selection.
	MaxTables, MaxPartitions int

	// intent is nil unless the run keeps the pipeline's selection.
	intent *state.Selection
}

// KeepSelection has the run mirror what the last one did, in the same way. It then fails rather than let in what Selection keeps out.
func (o *Options) KeepSelection() {
	given := o.Selection
	o.intent = &state.Selection{Tables: given.Tables, Rules: given.Rules}
	o.Selection = state.Selection{}
	if given.NewTables == state.SkipNewTables { // which neither lets more in nor takes anything out
		o.Selection.NewTables = given.NewTables
	}
}

// Planner plans the rounds of one session. It also works before there is a lake or a pipeline.
type Planner struct {
	Findings *Findings

	options     Options
	selector    *plan.Selector
	intent      *plan.Selector
	replication *session.Replication
	journal     *journal.Journal
	// lake returns the lake that is open at that moment, or nil while there is none.
	lake func() *lake.Lake
	// database identifies the source, whose tables may include those of the lake's own catalog.
	database lake.Database
	footing  footing
	// hindsight grows with each plan, so that all plans for the same fingerprints agree.
	hindsight source.Hindsight
}

// New applies the options to the selection that the pipeline's state remembers.
func New(ctx context.Context, options Options, r *session.Replication, l func() *lake.Lake, f *Findings, j *journal.Journal) (*Planner, error) {
	selector, err := plan.NewSelector(options.Selection, r.State.Head.Selection)
	if err != nil {
		return nil, err
	}
	selector.NoSlot = r.NoSlot
	p := &Planner{Findings: f, options: options, selector: selector, replication: r, journal: j, lake: l}
	if options.intent != nil {
		if p.intent, err = plan.NewSelector(*options.intent, r.State.Head.Selection); err != nil {
			return nil, err
		}
	}
	if p.database, err = lake.IdentifyDatabase(ctx, r.Source.Control.PgConn()); err != nil {
		return nil, pg.Explain(err, "identify the source database")
	}
	return p, r.DescribeGiven(ctx)
}

// Plan decides what to do with the tables, and fails if a right or a policy forbids it. It changes nothing.
func (p *Planner) Plan(ctx context.Context, selected []source.Table) (*plan.Plan, error) {
	if err := cmp.Or(p.checkSelection(selected)...); err != nil {
		return nil, err
	}
	if err := p.spareNames(ctx, selected); err != nil {
		return nil, err
	}
	if err := p.lookBack(ctx, selected); err != nil {
		return nil, err
	}
	catalog, err := p.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	for {
		p.takeFooting()
		made, err := p.make(ctx, selected, catalog)
		problems := []error{err}
		if err == nil {
			if again, err := p.Findings.setAsidePostponed(made, selected); err != nil {
				return nil, err
			} else if again {
				continue
			}
			problems = p.firstProblems(ctx, made)
		}
		if len(problems) == 0 {
			return made, nil
		}
		for _, problem := range problems {
			if aside, _ := p.SetAside(ctx, problem, selected); !aside {
				return nil, problem
			}
		}
	}
}

// Try is Plan for a dry run: it passes every problem to report, and plans all the tables that it can. It does not scan
// tables for renamed objects. The plan is nil if none can be made.
func (p *Planner) Try(ctx context.Context, selected []source.Table, report func(error)) *plan.Plan {
	for _, err := range p.checkSelection(selected) {
		report(err)
	}
	if err := p.lookBack(ctx, selected); err != nil {
		report(err)
	}
	catalog, err := p.readCatalog(ctx)
	if err != nil {
		report(err)
		return nil
	}
	for {
		made, err := p.make(ctx, selected, catalog)
		if err == nil {
			for _, t := range made.Tables {
				for _, err := range p.checkTable(ctx, t) {
					report(err)
				}
				p.adviseGrant(t)
			}
			return made
		}
		report(err)
		failure, ok := errors.AsType[*source.TableError](err)
		if !ok || !p.Findings.aside.add(source.Table{Relation: source.Relation{OID: failure.OID}}, fault.Classify(ctx, err)) {
			return nil
		}
	}
}

func (p *Planner) readCatalog(ctx context.Context) (lake.Catalog, error) {
	if l := p.lake(); l != nil {
		return l.Catalog(ctx)
	}
	return lake.Catalog{}, nil
}

func (p *Planner) make(ctx context.Context, selected []source.Table, catalog lake.Catalog) (*plan.Plan, error) {
	s := p.replication.State
	f := p.Findings
	return plan.Make(f.Postponed.addTo(plan.Input{
		Tables: selected, Version: p.sendsLike(), Selector: p.selector, MaskKey: p.options.MaskKey,
		Text: p.replication.Source.Encoding.Options(ctx), Catalog: catalog, Hindsight: p.hindsight,
		Schemas: s.Head.Schemas, Shift: s.Head.Shift, Records: s.Records,
		Stale: f.stale, Fallbacks: f.fallbacks, Retyped: f.retyped, Aside: f.aside.codes(),
		SkipRefresh: !p.selector.NoSlot && (f.refreshed || time.Now().Before(f.RefreshDue)),
	}))
}

// firstProblems returns a *source.TableError for each table that fails a check.
func (p *Planner) firstProblems(ctx context.Context, made *plan.Plan) (problems []error) {
	for _, t := range made.Tables {
		if err := cmp.Or(p.checkTable(ctx, t)...); err != nil {
			problems = append(problems, &source.TableError{OID: t.Source.OID, Err: err})
		}
	}
	return problems
}

// sendsLike is the version of Postgres whose choice of columns the source makes for this pipeline.
func (p *Planner) sendsLike() int {
	r := p.replication
	if r.GivenName() != "" && r.Given.Exists && !r.Given.Generated {
		return min(r.Source.Server.Version, 17)
	}
	return r.Source.Server.Version
}

func (p *Planner) treat(t source.Table) plan.Treatment {
	return plan.Treat(t, p.selector, p.sendsLike())
}

// Announce notes a plan in the journal, with the tables that were left out before it.
func (p *Planner) Announce(planned *plan.Plan) {
	p.journal.Planned(planned, p.Findings.Unpublished, p.replication.State.Skipped())
}

// lookBack asks the source what has happened to the catalog rows that differ from the tables' records.
func (p *Planner) lookBack(ctx context.Context, tables []source.Table) error {
	r := p.replication
	var spans []source.Span
	for _, t := range tables {
		if before, known := r.State.Records[t.OID]; known && before.Streamed() {
			spans = append(spans, source.Span{Before: before.Source, Now: t})
		}
	}
	return p.hindsight.Read(ctx, r.Source.Control, r.Slot().Name, spans)
}

// spareNames marks the columns in which no row has an object that was renamed or dropped since the last run. That takes
// one scan at the source, and spares the table a copy.
func (p *Planner) spareNames(ctx context.Context, tables []source.Table) error {
	for _, t := range tables {
		before, known := p.replication.State.Records[t.OID]
		if _, stale := p.Findings.stale[t.OID]; !known || !before.Streamed() || stale {
			continue
		}
		for num := range t.ObjectNames.Columns {
			changed, _ := t.ObjectNames.Changed(before.Source.ObjectNames, num)
			if len(changed) == 0 {
				continue
			}
			held, err := holdsObjects(ctx, p.replication.Source.Control, t, num, changed)
			if err != nil {
				return err
			}
			t.ObjectNames.Spared[num] = !held
		}
	}
	return nil
}

// holdsObjects takes a table that the source refuses to read for one that holds them. Its copy then says what is wrong.
func holdsObjects(ctx context.Context, conn *pgx.Conn, t source.Table, num int16, objects map[uint32][]uint32) (bool, error) {
	for _, leaf := range t.Leaves() {
		held, err := source.Holds(ctx, conn, leaf, t.Attribute(num).Name, t.ObjectNames.Columns[num], objects)
		if err != nil && (pg.Code(err) == "" || conn.IsClosed()) {
			return false, pg.Explain(err, "look for renamed objects in "+leaf.String())
		}
		if held || err != nil {
			return true, nil
		}
	}
	return false, nil
}
