package loader

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// original is a value that the lake has as NULL.
type original struct{ column, key, value, reason string }

// originalColumns are those of the table that keeps originals, all VARCHAR. lsn is the finish line of the run.
var originalColumns = []string{"source_schema", "source_table", "source_column", "key", "value", "reason", "lsn"}

// flush stages the originals gathered so far.
func (h *unfitHandler) flush(ctx context.Context) error {
	if len(h.originals) == 0 {
		return nil
	}
	columns := make([]arrowconv.Column, len(originalColumns))
	for i, name := range originalColumns {
		columns[i] = arrowconv.Column{Name: name, Type: arrowconv.Type{Kind: arrowconv.Text}}
	}
	builder := arrowconv.NewBuilder(columns, arrowconv.Options{})
	rest, source, line := h.originals, h.table.Source, h.round.line.String()
	reader := builder.Reader(ctx, func() (bool, error) {
		if len(rest) == 0 {
			return false, nil
		}
		o := rest[0]
		rest = rest[1:]
		for i, value := range []string{source.Schema, source.Name, o.column, o.key, o.value, o.reason, line} {
			if err := builder.Append(i, []byte(value)); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	defer reader.Release()
	staged, err := h.round.lake.Stage(ctx, reader)
	h.staged, h.originals, h.bytes = append(h.staged, staged), nil, 0
	return err
}

// originalsUpdate is a commit's part in the table of originals.
type originalsUpdate struct {
	table  lake.Table
	create bool
	// outdated holds the entries of the tables that are copied again with --unfit null, which logs theirs anew.
	outdated []lake.Region
	// hidden holds the entries that would show a column which is now hidden.
	hidden []lake.Region
	added  []*lake.Staged
}

func (r *round) originalsTable(ctx context.Context, tables []*plan.Table, purgings []purging) (originalsUpdate, error) {
	u := originalsUpdate{table: lake.Table{Name: r.state.OriginalsTable()}}
	for _, t := range tables {
		if len(t.Exposed) > 0 {
			u.hidden = append(u.hidden, originalsShowing(t.Record, cmp.Or(t.Before, &t.Record), t.Exposed)...)
		}
	}
	for _, p := range purgings {
		u.hidden = append(u.hidden, originalsShowing(p.Record, &p.Before, p.Exposed)...)
	}
	if r.cfg.Unfit != UnfitNull && len(u.hidden) == 0 {
		return u, nil
	}
	catalog, err := r.lake.Catalog(ctx)
	if err != nil {
		return u, err
	}
	for _, name := range originalColumns {
		u.table.Columns = append(u.table.Columns, lake.Column{Name: name, Type: "VARCHAR"})
	}
	_, exists := catalog.Lookup(u.table.Name)
	if !exists {
		u.hidden = nil
	}
	for _, t := range tables {
		// The entries of rows that only the lake holds would not be logged again.
		relogged := r.cfg.Unfit == UnfitNull && t.Copies() && t.Before != nil && t.Predecessor == nil && len(t.Names()) == 1
		u.added = append(u.added, r.pendingOf(t).originals...)
		// DuckLake cannot filter by a text that holds a placeholder, so such a table keeps its older entries.
		if exists && relogged && !slices.ContainsFunc([]string{t.Source.Schema, t.Source.Name}, lake.HasPlaceholder) {
			u.outdated = append(u.outdated, originalsOf(t.Source))
		}
	}
	u.table.Folder, u.create = catalog.NewFolder(u.table.Name), !exists && len(u.added) > 0
	return u, nil
}

// originalsShowing describes a table's entries but for those of its visible columns. An entry names its row too, so
// none stays if that takes a column which was exposed.
func originalsShowing(now state.Record, before *state.Record, exposed []string) (regions []lake.Region) {
	var visible []string
	for i, c := range now.Columns {
		if c.Mask == "" {
			visible = append(visible, now.SourceName(i))
		}
	}
	if slices.ContainsFunc(now.Source.Names(now.Source.Key), func(name string) bool { return slices.Contains(exposed, name) }) {
		visible = nil
	}
	for _, table := range []source.Table{before.Source, now.Source} {
		regions = append(regions, append(originalsOf(table), lake.Limit{Columns: []int{2}, Operator: "NOT IN", Values: visible}))
	}
	return regions
}

func originalsOf(t source.Table) lake.Region {
	return lake.Region{
		{Columns: []int{0}, Operator: "IN", Values: []string{t.Schema}},
		{Columns: []int{1}, Operator: "IN", Values: []string{t.Name}},
	}
}

func (u originalsUpdate) apply(ctx context.Context, tx *lake.Tx) error {
	if len(u.hidden) > 0 {
		if err := tx.Remake(ctx, u.table.Name, false, u.table, u.hidden); err != nil {
			return err
		}
	}
	if u.create {
		if err := tx.Create(ctx, u.table); err != nil {
			return err
		}
	}
	for _, region := range u.outdated {
		if err := tx.Remove(ctx, u.table, region); err != nil {
			return err
		}
	}
	for _, staged := range u.added {
		if err := tx.Merge(ctx, u.table, lake.Merge{Inserts: staged}); err != nil {
			return err
		}
	}
	return nil
}
