package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// intact reports whether a record's lake table still has the columns that the record says.
func (in Input) intact(r state.Record) bool {
	return r.Owns(in.Catalog) && in.entry(r.Name()).Reshaped <= r.Settled()
}

// entry is zero for a name that the lake does not have.
func (in Input) entry(name lake.Name) lake.Entry {
	entry, _ := in.Catalog.Lookup(name)
	return entry
}

// ReasonNew is the reason for the first copy of a table that takes the place of no other.
const ReasonNew = "it is new"

// step decides between a copy and a merge. It looks at the lake and at the run, and leaves the fingerprints to decide.
func (in Input) step(t *Table) Step {
	b := t.Before
	switch replaced := t.replaced; {
	case b == nil && replaced != nil && replaced.Foreign && !replaced.Retired:
		return copyFor(Added, "the source is another database than before", "")
	case b == nil && replaced != nil && !replaced.Retired:
		return copyFor(Added, "it replaces a table of the same name", "it was dropped and made again")
	case b == nil:
		return copyFor(Added, ReasonNew, "")
	case b.Retired:
		return copyFor(Added, "it is selected again", "")
	}
	if cause := in.outOfDate(*b); cause.given() {
		return Step{Cause: cause, DDL: in.decide(*b, in.withoutFallbacks(t)).DDL}
	}
	if reason := whySettingsNeedCopy(*b, t.Record); reason != "" {
		return copyFor(Redefined, reason, describeDDL(*b, t.Record))
	}
	if in.SkipRefresh && b.Mode == state.Refresh && t.Mode == state.Refresh && b.SoftDelete == t.SoftDelete && b.SyncedAt == t.SyncedAt &&
		b.Name() == t.Name() && slices.Equal(b.Columns, t.Columns) && in.decide(*b, t.Record).DDL == "" {
		return Step{}
	}
	step := in.decide(*b, t.Record)
	if !step.Cause.given() && t.SoftDelete && !b.SoftDelete {
		step.Alter.Add = append(step.Alter.Add, lake.NewColumn{Column: state.DeletedAt})
	}
	return step
}

// outOfDate says why changes cannot be merged into a record's lake table, whatever its table looks like now.
func (in Input) outOfDate(r state.Record) Cause {
	switch stale := in.Stale[r.Source.OID]; {
	case stale.given():
		return stale
	case r.AsideFor != "":
		return Cause{WasAside, "it was set aside"}
	case !r.Owns(in.Catalog):
		return Cause{Damaged, "its lake table is missing"}
	case !in.intact(r):
		return Cause{Damaged, "somebody altered its lake table"}
	}
	return Cause{}
}

// withoutFallbacks returns the table's record with the earlier types of the columns that have fallen back, which is no DDL.
func (in Input) withoutFallbacks(t *Table) state.Record {
	now := t.Record
	now.Columns = slices.Clone(now.Columns)
	for i, c := range now.Columns {
		if _, fell := in.Fallbacks[ColumnID{t.Source.OID, c.Num}]; fell && t.Before.ColumnOf(c.Num) >= 0 {
			now.Columns[i].Type = t.Before.Columns[t.Before.ColumnOf(c.Num)].Type
		}
	}
	return now
}

// place decides which lake table takes the rows, and what becomes of the earlier ones. One that has the right columns is
// kept, and with it its comments, options and change feed.
func (in Input) place(t *Table) {
	t.Create = true
	t.From = t.Name()
	for _, old := range t.earlierRecords() {
		switch {
		case !old.Owns(in.Catalog):
		case t.wouldLose(old):
			in.keepTable(t, old)
		case old.Vortex != nil:
			t.succeedView(old)
		case t.Create && t.Vortex == nil && (!t.Copies() || t.alters && old == t.Before || in.fits(*old, t)):
			t.Create = false
			t.From = old.Name()
			t.Folder = in.entry(t.From).Folder
		default:
			t.Drop = append(t.Drop, old.Name())
		}
	}
	if t.Create && t.alters {
		t.Alter = lake.Alteration{}
	}
	if t.Folder == "" && in.Catalog.HasSchema(t.LakeSchema) {
		t.Folder = in.Catalog.NewFolder(t.Name())
	}
}

// fits reports whether an earlier record's lake table can take the table's copy. One whose column gets a mask is made
// anew, because its statistics hold values.
func (in Input) fits(old state.Record, t *Table) bool {
	return in.intact(old) && old.LakeSchema == t.LakeSchema && slices.Equal(old.LakeColumns(), t.LakeColumns()) &&
		slices.EqualFunc(old.Columns, t.Columns, func(a, b state.Column) bool { return a.Mask == b.Mask })
}

// succeedView is for an earlier record of a Vortex table. Its view is replaced if it has the table's name, and else
// dropped. A table that stays in Vortex and in its schema keeps its files.
func (t *Table) succeedView(old *state.Record) {
	if t.Vortex != nil && old.Name() == t.Name() {
		t.Create = false
	} else {
		t.DropViews = append(t.DropViews, old.Name())
	}
	if t.Vortex != nil && old == t.Before && old.LakeSchema == t.LakeSchema {
		t.Vortex = old.Vortex
		t.Folder = old.Vortex.Folder
	}
}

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
			if old == t.replaced && t.Before != nil && t.settings.History && side.Name().Folded() == t.historyName().Folded() {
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
	case old.SoftDelete && t.settings.DropDeleted && (old == t.Before || t.Before == nil):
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
	folder := in.entry(from).Folder
	to := lake.Table{Name: name, Columns: columns, Folder: cmp.Or(folder, in.Catalog.NewFolder(name))}
	t.KeptRenames = append(t.KeptRenames, KeptRename{From: from, IsView: folder == "", To: to})
	t.Notes = append(t.Notes, fmt.Sprintf(
		"%s cannot take over all that lake table %s has kept, so that one stays as %s; drop it if you do not need it",
		t.Source, pg.Show(from.Schema, from.Table), pg.Show(name.Schema, name.Table)))
	return name
}
