package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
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
	added  []*lake.Staged
}

func (a *Applier) prepareOriginals(ctx context.Context, w *Work, c commit) (originalsUpdate, error) {
	u := originalsUpdate{table: lake.Table{Name: a.State.OriginalsTable(), Columns: state.OriginalColumns()}}
	for _, t := range c.tables {
		if len(t.Exposed) > 0 {
			u.hidden = append(u.hidden, originalsShowing(t.Record, cmp.Or(t.Before, &t.Record), t.Exposed)...)
		}
	}
	for _, p := range c.purgings {
		u.hidden = append(u.hidden, originalsShowing(p.Record, &p.Before, p.Exposed)...)
	}
	logs := a.Options.Unfit == extract.Null
	if !logs && len(u.hidden) == 0 {
		return u, nil
	}
	catalog, err := a.Lake.Catalog(ctx)
	if err != nil {
		return u, err
	}
	_, exists := catalog.Lookup(u.table.Name)
	if !exists {
		u.hidden = nil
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

func (u originalsUpdate) apply(ctx context.Context, tx *lake.Tx) error {
	if len(u.hidden) > 0 {
		if err := remake(ctx, tx, u.table.Name, false, u.table, u.hidden); err != nil {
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
