package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// task publishes one table.
type task struct {
	publisher
	entry  *entry
	source *source
	// digest is that of the source's content.
	digest string
	// table is nil unless it has been loaded and saved.
	table *icetable.Table
}

func (t *task) run(ctx context.Context) Outcome {
	e := t.entry
	var err error
	if t.isDue() {
		err = t.publish(ctx)
	}
	if e.Digest == t.digest {
		e.Source = t.source.Source
		if err == nil {
			e.Hidden = t.source.Hidden
		}
	} else if t.hidesMore() || e.Source != t.source.Source {
		err = cmp.Or(t.ledger.bury(ctx, e, true), err)
	}
	outcome := Outcome{Name: e.Name, Err: err}
	if e.Version != 0 {
		outcome.Metadata = icetable.MetadataFile(t.ledger.location(e), e.Version)
	}
	if outdated, ok := errors.AsType[*icetable.OutdatedError](err); ok {
		outcome.Outdated = outdated.Paths
	}
	if err != nil && fault.CodeOf(err) != fault.IcebergUnfit {
		outcome.Err = fmt.Errorf("publish %s: %w", pg.Show(e.Name.Schema, e.Name.Table), err)
	}
	return outcome
}

func (t *task) hidesMore() bool {
	return slices.ContainsFunc(t.source.Hidden, func(word string) bool { return !slices.Contains(t.entry.Hidden, word) })
}

func (t *task) isDue() bool {
	e := t.entry
	expiring := !e.Replaced.IsZero() && time.Since(e.Replaced) >= t.opts.Grace
	unlisted := t.opts.Catalog.lists() && (e.Listed == nil || e.lags())
	return t.opts.Thorough || e.Digest != t.digest || e.Swept != e.floor() || expiring || unlisted || t.hidesMore()
}

// publish looks after the snapshots that the table has, even if it cannot get a new one.
func (t *task) publish(ctx context.Context) error {
	e := t.entry
	table, err := t.load(ctx)
	if err != nil {
		return err
	}
	var refusal error
	if table.Summary(icetable.DigestKey) != t.digest {
		refusal = t.commit(ctx, table)
	}
	if table.Metadata == nil {
		e.forgetSnapshots()
		return refusal
	}
	most := mostSnapshots
	if t.hidesMore() {
		most = 1
	}
	if err := table.Expire(time.Now().Add(-t.opts.Grace), most); err != nil {
		return err
	}
	if err := table.Save(ctx); err != nil {
		return err
	}
	t.table = table
	e.note(table)
	// The catalog may get any of these snapshots before the ledger learns of it.
	switch {
	case e.Listed != nil && t.hidesMore():
		e.overruleCatalog()
	case e.Listed != nil:
		e.Listed.Oldest = min(e.Listed.Oldest, e.Oldest)
	case t.opts.Catalog.lists():
		e.Listed = &listing{Catalog: t.opts.Catalog.id(), span: span{Oldest: e.Oldest}}
	}
	return cmp.Or(refusal, sweep(ctx, table, e, t.opts.Thorough))
}

// load starts the table anew if the lake was moved or copied, since its metadata names the files of the former place.
func (t *task) load(ctx context.Context) (*icetable.Table, error) {
	table := t.ledger.table(t.entry)
	if err := table.Load(ctx); err != nil || !table.Moved() {
		return table, err
	}
	err := t.ledger.bury(ctx, t.entry, true)
	t.entry.revive()
	return t.ledger.table(t.entry), err
}

// sweep removes the files of the snapshots that have expired in the table and in its catalog.
func sweep(ctx context.Context, table *icetable.Table, e *entry, always bool) error {
	floor := e.floor()
	if e.Swept == floor && !always {
		return nil
	}
	if err := table.Sweep(ctx, floor); err != nil {
		return err
	}
	e.Swept = floor
	return nil
}

func (t *task) commit(ctx context.Context, table *icetable.Table) error {
	if err := t.source.checkTypes(); err != nil {
		return err
	}
	// That spares a table which still has such a value the look at all its new files.
	content := t.source.content
	suspects := slices.DeleteFunc(slices.Clone(content.Columns), func(c meta.Column) bool {
		return c.Name != t.entry.Infinite || !icetable.HasInfinity(c)
	})
	if err := t.checkFinite(ctx, suspects); err != nil {
		return err
	}
	content.Check = t.checkFinite
	return table.Commit(ctx, content)
}

func (t *task) checkFinite(ctx context.Context, columns []meta.Column) (err error) {
	if t.entry.Infinite, err = t.source.findInfinite(ctx, columns); err != nil || t.entry.Infinite == "" {
		return err
	}
	return t.source.unfit(t.entry.Infinite, "has an infinite value, which Iceberg cannot hold").
		WithHint("change that value at the source, or give the table a setting: VARCHAR for the column in types, an omit of it, or iceberg: false")
}
