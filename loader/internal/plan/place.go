package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/lake"
)

// Owns reports whether the lake table under a record's name is the one that the record was written for. Every commit
// that makes or renames a table writes its record, so a table that got the name later is somebody else's.
func (r Record) Owns(catalog lake.Catalog) bool {
	entry, exists := catalog.Lookup(r.Name())
	return exists && (entry.Folder == "") == (r.Vortex != nil) && entry.Named <= r.Settled()
}

// intact reports whether a record's lake table still has the columns that the record says.
func (in Input) intact(r Record) bool {
	entry, _ := in.Catalog.Lookup(r.Name())
	return r.Owns(in.Catalog) && entry.Reshaped <= r.Settled()
}

func (in Input) step(t *Table, replaced *Record) Step {
	b := t.Before
	switch {
	case b == nil && replaced != nil && replaced.Foreign && !replaced.Retired:
		return Step{Copy: "the source is another database than before"}
	case b == nil && replaced != nil && !replaced.Retired:
		return Step{Copy: "it replaces a table of the same name", DDL: "it was dropped and made again"}
	case b == nil:
		return Step{Copy: "it is new"}
	case b.Retired:
		return Step{Copy: "it is selected again"}
	}
	reason, stale := in.Stale[t.Source.OID]
	switch {
	case stale:
	case b.Behind != "":
		reason = "it was set aside"
	case !b.Owns(in.Catalog):
		reason = "its lake table is missing"
	case !in.intact(*b):
		reason = "somebody altered its lake table"
	case reshapes(*b, t.Record) != "":
		return Step{Copy: reshapes(*b, t.Record), DDL: describeDDL(*b, t.Record)}
	case in.Rested && b.SoftDelete == t.SoftDelete && b.Mode == Refresh && t.Mode == Refresh && b.Name() == t.Name() && slices.Equal(b.Columns, t.Columns) && describeDDL(*b, t.Record) == "":
		return Step{}
	default:
		step := decide(*b, t.Record, in.Text)
		if step.Copy == "" && t.SoftDelete && !b.SoftDelete {
			step.Alter.Add = append(step.Alter.Add, lake.NewColumn{Column: deletedAt})
		}
		return step
	}
	// A fallback type is no DDL, so the fingerprints are compared as if there were none.
	now := t.Record
	now.Columns = slices.Clone(now.Columns)
	for i, c := range now.Columns {
		if _, fell := in.Fallbacks[ColumnID{t.Source.OID, c.Num}]; fell && b.columnOf(c.Num) >= 0 {
			now.Columns[i].Type = b.Columns[b.columnOf(c.Num)].Type
		}
	}
	return Step{Copy: reason, DDL: decide(*b, now, in.Text).DDL}
}

// place decides which lake table takes the rows. One that has the right columns is kept, and with it its comments,
// options and change feed.
func (in Input) place(t *Table, replaced *Record) {
	if t.Vortex != nil {
		in.placeVortex(t, replaced)
		return
	}
	t.Create, t.From = true, t.Name()
	for _, old := range []*Record{t.Before, replaced} {
		if old == nil || !old.Owns(in.Catalog) {
			continue
		}
		if t.strands(old) {
			in.shelve(t, old)
			continue
		}
		if old.Vortex != nil {
			t.DropViews = append(t.DropViews, old.Name())
			continue
		}
		fits := in.intact(*old) && old.LakeSchema == t.LakeSchema && slices.Equal(old.LakeColumns(), t.LakeColumns()) && sameMasks(*old, t.Record)
		if t.Create && (t.Copy == "" || fits) {
			entry, _ := in.Catalog.Lookup(old.Name())
			t.Create, t.From, t.Folder = false, old.Name(), entry.Folder
		} else {
			t.Drop = append(t.Drop, old.Name())
		}
	}
	if t.Create && in.Catalog.HasSchema(t.LakeSchema) {
		t.Folder = in.Catalog.NewFolder(t.Name())
	}
}

// sameMasks compares by position. A lake table whose column gets a mask is made anew, because its statistics hold values.
func sameMasks(a, b Record) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y Column) bool { return x.Mask == y.Mask })
}
