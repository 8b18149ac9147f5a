package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// originalsUpdate is a commit's part in the table that keeps the originals of unfit values.
type originalsUpdate struct {
	table  lake.Table
	create bool
	// outdated holds the entries of the tables whose new copy has logged theirs anew.
	outdated []lake.Region
	// hidden holds the entries that would show a column which is now hidden.
	hidden []lake.Region
	// renamed holds the tables whose entries must follow them to another name, or nothing would find those again.
	renamed []*plan.Table
	added   []*lake.Staged
}

func (a *Applier) prepareOriginals(ctx context.Context, w *Work, c commit) (originalsUpdate, error) {
	u := originalsUpdate{table: lake.Table{Name: a.State.OriginalsTable(), Columns: state.OriginalColumns()}}
	for _, t := range c.tables {
		if len(t.Exposed) > 0 {
			u.hidden = append(u.hidden, originalsShowing(t.Record, cmp.Or(t.Before, &t.Record), t.Exposed)...)
		}
		if b := t.Before; b != nil && c.records[t.Source.OID] != nil && (b.Source.Schema != t.Source.Schema || b.Source.Name != t.Source.Name) {
			u.renamed = append(u.renamed, t)
		}
	}
	for _, p := range c.purgings {
		u.hidden = append(u.hidden, originalsShowing(p.Record, &p.Before, p.Exposed)...)
	}
	logs := a.Options.Unfit == extract.Null
	if !logs && len(u.hidden)+len(u.renamed) == 0 {
		return u, nil
	}
	catalog, err := a.Lake.Catalog(ctx)
	if err != nil {
		return u, err
	}
	_, exists := catalog.Lookup(u.table.Name)
	if !exists {
		u.hidden = nil
		u.renamed = nil
	}
	for _, t := range c.tables {
		u.added = append(u.added, w.Of(t).originals...)
		// The entries of rows that only the lake holds would not be logged again.
		relogged := logs && t.Copies() && w.Of(t).Increment == nil && t.Before != nil && t.Predecessor == nil && len(t.Names()) == 1
		// DuckLake cannot filter by a text that holds a placeholder, so such a table keeps its older entries.
		if exists && relogged && !duck.HasPlaceholder(t.Source.Schema) && !duck.HasPlaceholder(t.Source.Name) {
			u.outdated = append(u.outdated, state.OriginalsOf(t.Source))
		}
	}
	u.table.Folder = catalog.FolderOf(u.table.Name)
	if len(u.hidden) > 0 {
		u.table.Folder = catalog.NewFolder(u.table.Name) // it is made anew
	}
	u.create = !exists && len(u.added) > 0
	return u, nil
}

// originalsShowing describes a table's entries but for those of its visible columns. An entry names its row too, so
// none stays if that takes a column which was exposed.
func originalsShowing(now state.Record, before *state.Record, exposed []string) []lake.Region {
	var visible []string
	for i, c := range now.Columns {
		if c.Mask == "" {
			visible = append(visible, now.SourceName(i))
		}
	}
	if slices.ContainsFunc(now.Source.Names(now.Source.Key), func(name string) bool { return slices.Contains(exposed, name) }) {
		visible = nil
	}
	return []lake.Region{state.OriginalsBut(before.Source, visible), state.OriginalsBut(now.Source, visible)}
}

// rename changes all names at once, so that tables can trade them.
func (u originalsUpdate) rename(ctx context.Context, tx *lake.Tx) error {
	var moving, schemas, names []string
	for _, t := range u.renamed {
		isOf := state.IsOriginalOf(t.Before.Source)
		moving = append(moving, isOf)
		schemas = append(schemas, "WHEN "+isOf+" THEN "+duck.Literal(t.Source.Schema))
		names = append(names, "WHEN "+isOf+" THEN "+duck.Literal(t.Source.Name))
	}
	entries, err := tx.Count(ctx, "SELECT count(*) FROM "+u.table.Name.SQL()+" t WHERE "+strings.Join(moving, " OR "))
	if err != nil || entries == 0 {
		return err
	}
	return refill(ctx, tx, u.table, plan.Refill{Values: map[string]string{
		"source_schema": "CASE " + strings.Join(schemas, " ") + " ELSE t.source_schema END",
		"source_table":  "CASE " + strings.Join(names, " ") + " ELSE t.source_table END",
	}})
}

func (u originalsUpdate) apply(ctx context.Context, tx *lake.Tx) error {
	if len(u.hidden) > 0 {
		if err := remake(ctx, tx, u.table.Name, false, u.table, u.hidden); err != nil {
			return err
		}
	}
	if len(u.renamed) > 0 {
		if err := u.rename(ctx, tx); err != nil {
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
