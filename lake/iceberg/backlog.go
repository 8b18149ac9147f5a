package iceberg

import (
	"cmp"
	"context"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/lakeferry/lakeferry/lake"
)

// Backlog is what a catalog lacks. It needs no open lake.
type Backlog struct {
	// lake is the data path.
	lake           string
	updates, drops []errand
}

// errand is one name in a catalog.
type errand struct {
	name lake.Name
	// metadata is nil for a table that goes.
	metadata table.Metadata
	span     span
	// former, unless it is nil, is a table that goes and whose place this one takes.
	former *lake.Name
}

// Empty reports whether there is nothing to send.
func (b Backlog) Empty() bool { return len(b.updates)+len(b.drops) == 0 }

func (p publisher) backlog(tasks []*task, leaving []*entry) Backlog {
	b := Backlog{lake: p.ledger.lake.DataPath()}
	if !p.opts.Catalog.lists() {
		return b
	}
	going := map[int64]*entry{}
	for _, e := range leaving {
		if e.Listed != nil {
			going[e.Origin] = e
		}
	}
	for _, t := range tasks {
		switch e := t.entry; {
		case e.Listed == nil:
		case e.Version == 0:
			b.drops = append(b.drops, errand{name: e.Name})
		case t.table != nil && (e.lags() || p.opts.Thorough):
			next := errand{name: e.Name, metadata: t.table.Metadata, span: e.span}
			if former := going[e.Origin]; former != nil {
				next.former = &former.Name
			}
			b.updates = append(b.updates, next)
		}
	}
	for _, e := range leaving {
		if e.Listed != nil {
			b.drops = append(b.drops, errand{name: e.Name})
		}
	}
	return b
}

// Receipt is the part of a backlog that a catalog has taken.
type Receipt struct {
	catalog string
	done    []errand
}

// Record notes a receipt in the lake, and removes the files that only the catalog has still named.
func Record(ctx context.Context, l *lake.Lake, receipt Receipt, grace time.Duration) error {
	if len(receipt.done) == 0 {
		return nil
	}
	return l.Exclusively(ctx, func() error {
		g, err := readLedger(ctx, l)
		if err != nil {
			return err
		}
		entries := g.byName()
		failures := make([]error, len(receipt.done))
		inParallel(len(receipt.done), func(i int) {
			done := receipt.done[i]
			if e := entries[done.name]; e != nil && e.Listed != nil && e.Listed.Catalog == receipt.catalog {
				failures[i] = g.record(ctx, e, done, grace)
			}
		})
		g.dropBuried()
		return cmp.Or(g.save(ctx), cmp.Or(failures...))
	})
}

// record allows for the table having changed since the errand was made.
func (g *ledger) record(ctx context.Context, e *entry, done errand, grace time.Duration) error {
	switch {
	case done.metadata == nil && e.Version == 0:
		e.Listed = nil
		return g.bury(ctx, e, e.Withdrawn.IsZero() || time.Since(e.Withdrawn) >= grace)
	case done.metadata == nil:
		e.Listed.Current = 0
	case done.span.Current >= e.Listed.Current && done.span.Oldest >= e.Swept:
		e.Listed.span = done.span
	}
	if e.Version == 0 || e.Swept == e.floor() {
		return nil
	}
	t := g.table(e)
	if err := t.Load(ctx); err != nil {
		return err
	}
	return sweep(ctx, t, e, false)
}
