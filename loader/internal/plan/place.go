package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// intact reports whether a record's lake table still has the columns that the record says.
func (in Input) intact(r state.Record) bool {
	entry, _ := in.Catalog.Lookup(r.Name())
	return r.Owns(in.Catalog) && entry.Reshaped <= r.Settled()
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
		return Step{Cause: cause, DDL: decide(*b, in.withoutFallbacks(t), in.Text).DDL}
	}
	if reason := reshapes(*b, t.Record); reason != "" {
		return copyFor(Redefined, reason, describeDDL(*b, t.Record))
	}
	if in.SkipRefresh && b.Mode == state.Refresh && t.Mode == state.Refresh && b.SoftDelete == t.SoftDelete && b.Name() == t.Name() &&
		slices.Equal(b.Columns, t.Columns) && describeDDL(*b, t.Record) == "" {
		return Step{}
	}
	step := decide(*b, t.Record, in.Text)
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
		case t.Create && t.Vortex == nil && (!t.Copies() || in.fits(*old, t)):
			entry, _ := in.Catalog.Lookup(old.Name())
			t.Create = false
			t.From = old.Name()
			t.Folder = entry.Folder
		default:
			t.Drop = append(t.Drop, old.Name())
		}
	}
	if t.Folder == "" && in.Catalog.HasSchema(t.LakeSchema) {
		t.Folder = in.Catalog.NewFolder(t.Name())
	}
}

// fits reports whether an earlier record's lake table can take the table's copy.
func (in Input) fits(old state.Record, t *Table) bool {
	return in.intact(old) && old.LakeSchema == t.LakeSchema && slices.Equal(old.LakeColumns(), t.LakeColumns()) && sameMasks(old, t.Record)
}

// sameMasks compares by position. A lake table whose column gets a mask is made anew, because its statistics hold values.
func sameMasks(a, b state.Record) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y state.Column) bool { return x.Mask == y.Mask })
}
