package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// KeptRename gives a lake table another name, instead of dropping it. A view of Vortex files becomes a table.
type KeptRename struct {
	From   lake.Name
	IsView bool
	To     lake.Table
}

// takeOverSideTables has a table take over the kept tables and histories of the records that it succeeds, as far as they are
// still the pipeline's. planHistory takes back the one that goes on.
func (in Input) takeOverSideTables(t *Table) {
	for _, old := range t.earlierRecords() {
		for _, side := range old.SideTables() {
			entry, owned := in.Catalog.Claimed(side.Name(), old.Settled())
			if !owned {
				continue
			}
			side.Versions = side.Versions && entry.Reshaped <= old.Settled() // one that somebody has altered cannot go on
			side.Columns = renumber(side.Columns, old, t)
			// A table that takes the name of another brings its own history, which needs that name too.
			if old == t.replaced && t.Before != nil && t.settings.History && folded(side.Name()) == folded(t.historyName()) {
				side.LakeTable = in.renameToKept(t, side.Name(), nil).Table
				side.Versions = false
			}
			t.KeptTables = append(t.KeptTables, side)
		}
	}
}

// wouldLose reports whether an earlier record's lake table has rows or values that only the lake holds, that the user
// has not given up, and that the table cannot be sure to keep.
func (t *Table) wouldLose(old *state.Record) bool {
	switch {
	case old.Mode != state.Append && !old.SoftDelete, old == t.Before && !t.Copies(), old != t.Before && old.Retired:
		return false
	case old.SoftDelete && t.settings.Unmarked && (old == t.Before || t.Before == nil):
		return false
	case t.Predecessor == nil || t.Predecessor.Table.Name != old.Name() || (old.Mode == state.Append) != (t.Mode == state.Append):
		return true
	}
	// A column that a restored table lacks may only have been renamed.
	lacks := old.Foreign && slices.ContainsFunc(renumber(old.KeptColumns(), old, t), func(c state.KeptColumn) bool {
		return c.Origin() == 0 && c.Mask == ""
	})
	// Under a looser key, a deleted row would go as soon as a live one with that key is written.
	looser := slices.ContainsFunc(t.earlierKey(old), func(num int16) bool { return !slices.Contains(t.RowKey(), num) })
	return lacks || looser
}

// keepTable keeps an earlier record's lake table under a name of its own.
func (in Input) keepTable(t *Table, old *state.Record) {
	name := in.renameToKept(t, old.Name(), old.LakeColumns())
	columns := renumber(append(old.KeptColumns(), old.Dropped...), old, t)
	table := state.SideTable{LakeSchema: name.Schema, LakeTable: name.Table, Columns: columns}
	t.KeptTables = append(t.KeptTables, state.KeptTable{SideTable: table})
}

// renameToKept has a lake table renamed, so that another can take its name, and returns the new one.
func (in Input) renameToKept(t *Table, from lake.Name, columns []lake.Column) lake.Name {
	name := lake.Name{Schema: from.Schema, Table: from.Table + "__kept"}
	for n := 2; ; n++ {
		if _, taken := in.Catalog.Lookup(name); !taken {
			break
		}
		name.Table = fmt.Sprintf("%s__kept_%d", from.Table, n)
	}
	entry, _ := in.Catalog.Lookup(from)
	to := lake.Table{Name: name, Columns: columns, Folder: cmp.Or(entry.Folder, in.Catalog.NewFolder(name))}
	t.KeptRenames = append(t.KeptRenames, KeptRename{From: from, IsView: entry.Folder == "", To: to})
	t.Notes = append(t.Notes, fmt.Sprintf(
		"%s cannot take over all that lake table %s has kept, so that one stays as %s; drop it if you do not need it",
		t.Source, pg.Show(from.Schema, from.Table), pg.Show(name.Schema, name.Table)))
	return name
}
