package forget

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// holder is a lake table with rows of a source table: its mirror, its history or a kept table.
type holder struct {
	table    lake.Table
	isMirror bool
	// columns leaves out those that lakeferry fills.
	columns []state.KeptColumn
	// following is the condition that a row still follows the source, and so must stay.
	following string
	// values holds, for each of the table's own columns, the expression for it over the row t, or "" if this lake table lacks it.
	values []string
	// parts holds the relations that together have its rows, each with a lake.RowID.
	parts []string

	// matching holds the lake.RowID, stays and keyText of the rows that match. going counts those that do not stay.
	matching *lake.Staged
	going    int64
}

// These name columns that stand beside a table's own. They are longer than a name in Postgres can be.
const (
	stays   = lake.RowID + "_stays"
	keyText = lake.RowID + "_key"
)

func (h *holder) String() string { return pg.Show(h.table.Name.Schema, h.table.Name.Table) }

func (h *holder) goingRows() string { return "(FROM " + h.matching.SQL() + " WHERE NOT " + stays + ")" }

// holdersOf returns the lake tables that are still a record's, the mirror first.
func holdersOf(ctx context.Context, w lake.Workspace, r state.Record, catalog lake.Catalog) (all []*holder, err error) {
	follows := !r.Retired && r.Mode != state.Append
	add := func(h *holder, columns []state.KeptColumn) error {
		h.table.Folder = catalog.FolderOf(h.table.Name)
		all = append(all, h)
		return h.read(ctx, w, r, columns)
	}
	if r.Owns(catalog) {
		h := &holder{table: lake.Table{Name: r.Name(), Layout: r.LakeLayout()}, isMirror: true, following: "false"}
		if follows {
			h.following = kept.Live(r.SoftDelete)
		}
		if err := add(h, r.KeptColumns()); err != nil {
			return nil, err
		}
	}
	for _, side := range r.Reclaimed(catalog).SideTables() {
		h := &holder{table: lake.Table{Name: side.Name(), Layout: r.HistoryLayout()}, following: "false"}
		if follows && r.KeepsHistory() && side.Name() == r.History.Name() {
			h.following = history.OpenVersions
		}
		if err := add(h, side.Columns); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// read takes the columns that the record has for the lake table.
func (h *holder) read(ctx context.Context, w lake.Workspace, r state.Record, columns []state.KeptColumn) (err error) {
	if h.table.Columns, err = lake.Columns(ctx, w, h.table.Name); err != nil {
		return err
	}
	h.columns = slices.DeleteFunc(slices.Clone(columns), func(c state.KeptColumn) bool { return !h.table.Has(c.LakeName) })
	for _, own := range ownOf(r) {
		h.values = append(h.values, valueOf(own, h.columns))
	}
	if h.isMirror && r.Vortex != nil {
		h.table.Folder = r.Vortex.Folder
		h.parts, err = vortexParts(ctx, w.Lake(), h.table, r.Vortex.Files)
		return err
	}
	rows, err := w.Numbered(ctx, h.table.Name, "true")
	h.parts = []string{rows}
	return err
}

// selectOwn is the query for a part's rows with the table's own columns, and with those that matching has.
func (h *holder) selectOwn(r state.Record, part string) string {
	own := lake.SelectAs(lake.Table{Columns: ownColumns(r)}, func(column int) string { return h.values[column] })
	return fmt.Sprintf("%s, %s, %s AS %s, %s AS %s FROM %s t", own, lake.RowID, h.following, stays, keyOf(r).print(h.values), keyText, part)
}
