// Package iceberg publishes tables of a lake as Iceberg v2 tables over the same data files.
//
// The lake is the truth. [Publish] gives each table that has changed a snapshot which equals it, and may be killed at any
// instant. [Catalog.Send] then brings a REST catalog up to date, and [Record] notes how far that got. [Needed] tells
// whoever removes the lake's dead files which of them a snapshot still names, and [Release] gives those up.
package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
)

// Table is a lake table that is to be published.
type Table struct {
	Name lake.Name
	// Claim is as in lake.Claims. A table that got the name later is not published.
	Claim int64
	// Owner is any word for whoever looks after the table.
	Owner string
	// Source is any word for where its rows come from. A snapshot from another source does not stand in for it.
	Source string
	// Hidden has a word for each thing that is kept out of the table. If a new word comes, no earlier snapshot stays, not even
	// for a table that cannot be published or a catalog that is behind.
	Hidden []string
}

// Options says what to publish.
type Options struct {
	// Tables is called under the catalog lock. The tables that are published and that it does not return are withdrawn.
	Tables func(ctx context.Context) ([]Table, error)
	// Owner, unless it is "", leaves the tables of other owners alone.
	Owner string
	// Grace is how long a snapshot stays after the next has come, for the queries that are still reading it.
	Grace time.Duration
	// Catalog is the one that is to list the tables. Without one, a catalog that has listed them falls behind.
	Catalog Catalog
	// Thorough looks at every table, even if it should need nothing.
	Thorough bool
}

// Result says how the tables stand.
type Result struct {
	Tables []Outcome
	// Backlog is what Options.Catalog lacks.
	Backlog Backlog
	// Withdrawn names the tables that were published until now.
	Withdrawn []lake.Name
	// Behind counts the tables that an earlier catalog may show otherwise than they are, if none was given.
	Behind int
}

// Outcome says how one table stands.
type Outcome struct {
	Name lake.Name
	// Metadata is the path of its current metadata file, or "" if it has none.
	Metadata string
	// Err says why that file does not show the table as it is.
	Err error
	// Outdated, beside an error, names the data files that are in the way until they are written again.
	Outdated []string
}

// mostSnapshots limits the size of a metadata file, whatever the grace.
const mostSnapshots = 100

// Publish brings the Iceberg tables up to the lake's latest snapshot, and removes what they no longer need. It holds the
// catalog lock meanwhile, and makes no snapshot of the lake. One table's failure is in its outcome, and stops no other.
func Publish(ctx context.Context, l *lake.Lake, opts Options) (result Result, err error) {
	err = l.Exclusively(ctx, func() error {
		defer l.Serially(ctx)()
		g, err := readLedger(ctx, l)
		if err != nil {
			return err
		}
		tables, err := opts.Tables(ctx)
		if err != nil {
			return err
		}
		sources, err := readSources(ctx, l, tables)
		if err != nil {
			return err
		}
		result, err = publisher{opts: opts, ledger: g}.run(ctx, sources)
		return err
	})
	return result, err
}

// publisher is one call of Publish.
type publisher struct {
	opts   Options
	ledger *ledger
}

func (p publisher) run(ctx context.Context, sources []*source) (result Result, err error) {
	tasks, leaving := p.enter(sources)
	for _, e := range leaving {
		if e.Version != 0 {
			result.Withdrawn = append(result.Withdrawn, e.Name)
		}
		e.Withdrawn = cmp.Or(e.Withdrawn, time.Now().UTC())
		e.forgetSnapshots()
	}
	if err := p.ledger.save(ctx); err != nil {
		return result, err
	}
	if err := readNames(ctx, p.ledger.lake, changed(tasks)); err != nil {
		return result, err
	}
	// A new name may differ from one that goes only by its letter case, and so have the same folder.
	withdrawing := p.withdraw(ctx, leaving, tasks)
	result.Tables = make([]Outcome, len(tasks))
	inParallel(len(tasks), func(i int) { result.Tables[i] = tasks[i].run(ctx) })
	result.Backlog = p.backlog(tasks, leaving)
	for _, e := range p.ledger.Tables {
		if p.opts.Catalog.URL == "" && p.owns(e) && e.lags() {
			result.Behind++
		}
	}
	return result, cmp.Or(p.ledger.save(ctx), withdrawing, ctx.Err())
}

func (p publisher) owns(e *entry) bool { return p.opts.Owner == "" || e.Owner == p.opts.Owner }

// enter puts the sources into the ledger, and finds the entries that have none.
func (p publisher) enter(sources []*source) (tasks []*task, leaving []*entry) {
	g := p.ledger
	entries := g.byName()
	for _, s := range sources {
		e := entries[s.Name]
		delete(entries, s.Name)
		if e == nil {
			e = &entry{Name: s.Name, Source: s.Source, Hidden: s.Hidden}
			g.Tables = append(g.Tables, e)
		}
		e.Owner = s.Owner
		e.Origin = s.id
		e.revive()
		e.Folders = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(e.Folders, maps.Keys(s.folders)))))
		s.place(g.location(e))
		tasks = append(tasks, &task{publisher: p, entry: e, source: s, digest: s.content.Digest()})
	}
	for _, e := range g.Tables {
		if !p.owns(e) {
			continue
		}
		e.turnTo(p.opts.Catalog)
		if entries[e.Name] != nil {
			leaving = append(leaving, e)
		}
	}
	return tasks, leaving
}

func changed(tasks []*task) (sources []*source) {
	for _, t := range tasks {
		if t.opts.Thorough || t.entry.Digest != t.digest {
			sources = append(sources, t.source)
		}
	}
	return sources
}

// withdraw takes tables from their readers. Their other files go once the grace is over and no catalog lists them.
func (p publisher) withdraw(ctx context.Context, leaving []*entry, tasks []*task) error {
	taken := map[lake.Name]bool{}
	for _, t := range tasks {
		taken[t.entry.Name.Folded()] = true
	}
	failures := make([]error, len(leaving))
	inParallel(len(leaving), func(i int) {
		e := leaving[i]
		if err := p.ledger.bury(ctx, e, taken[e.Name.Folded()] || e.Listed == nil && time.Since(e.Withdrawn) >= p.opts.Grace); err != nil {
			failures[i] = fmt.Errorf("withdraw the Iceberg table %s: %w", pg.Show(e.Name.Schema, e.Name.Table), err)
		}
	})
	p.ledger.dropBuried()
	return cmp.Or(failures...)
}

// bury withdraws an entry's table, and if whole is set removes all its files. It does nothing once they are gone.
func (g *ledger) bury(ctx context.Context, e *entry, whole bool) error {
	if e.Swept == icetable.All {
		return nil
	}
	t := g.table(e)
	e.forgetSnapshots()
	if err := t.Withdraw(ctx); err != nil || !whole {
		return err
	}
	if err := t.Sweep(ctx, icetable.All); err != nil {
		return err
	}
	e.Swept = icetable.All
	return nil
}

func (g *ledger) dropBuried() {
	g.Tables = slices.DeleteFunc(g.Tables, func(e *entry) bool { return !e.Withdrawn.IsZero() && e.Swept == icetable.All && e.Listed == nil })
}

// inParallel calls do with the numbers below n. A table's time goes mostly to waiting for the disk or the store.
func inParallel(n int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// InUse reports whether a lake has an Iceberg table, or the remains of one.
func InUse(ctx context.Context, l *lake.Lake) (bool, error) {
	g, err := readLedger(ctx, l)
	return err == nil && len(g.Tables) > 0, err
}
