package plan

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/recast"
	"github.com/lakeferry/lakeferry/lake"
)

// planHeritage says what becomes of the rows that only the table's lake table holds: its deleted ones under SoftDelete,
// or in Append mode any. It gives the table a former column wherever a new type may not hold their values.
func (in Input) planHeritage(t *Table, replaced *Record) {
	earlier := cmp.Or(t.Before, replaced)
	if earlier == nil {
		return
	}
	old := renumber(earlier.keptColumns(), earlier, t)
	archives := t.Mode == Append && earlier.Mode == Append
	switch {
	case t.Copy == "":
		t.noteDropped(old)
		t.keepFormer(old)
		t.keepCompanionsLast()
		if archives && len(t.NewLeaves) > 0 {
			t.Predecessor = t.heirsOf(earlier, formsOnly(old))
			t.Predecessor.Within = t.newRegions()
		}
	case (archives || t.SoftDelete) && in.intact(*earlier):
		t.Predecessor = t.heirsOf(earlier, old)
	}
}

func formsOnly(columns []KeptColumn) []KeptColumn {
	return slices.DeleteFunc(slices.Clone(columns), func(c KeptColumn) bool { return c.Num == 0 })
}

func (t *Table) columnSpace() namespace {
	space := namespace{}
	for _, c := range t.LakeColumns() {
		space.take(c.Name)
	}
	return space
}

// noteDropped has the files of a table that is altered in place written anew if a column that they still have is hidden.
func (t *Table) noteDropped(old []KeptColumn) {
	t.Dropped = slices.Clone(t.Before.Dropped)
	for _, c := range old {
		if c.origin() == 0 && t.Vortex == nil && !slices.Contains(t.Dropped, c) {
			t.Dropped = append(t.Dropped, c)
		}
	}
	if t.exposure.ofAny(t.Dropped) {
		t.Refill.Always = true
		t.Dropped = nil
	}
}

// keepFormer is for a table that is altered in place. A former column goes with its own, and gives way to a new one.
func (t *Table) keepFormer(old []KeptColumn) {
	space := t.columnSpace()
	for _, c := range old[len(t.Before.Columns):] {
		if c.Of == 0 {
			t.Alter.Drop = append(t.Alter.Drop, c.LakeName)
			continue
		}
		name := freeName(c.LakeName, space)
		if name != c.LakeName {
			put(&t.Alter.Rename, c.LakeName, name)
		}
		c.LakeName = name
		space.take(name)
		t.Former = append(t.Former, c)
	}
}

// keepCompanionsLast moves the companions behind the columns that are added. DuckLake can only append a column, so each
// is made anew and takes over the values of the old one.
func (t *Table) keepCompanionsLast() {
	if t.Vortex != nil || len(t.NewOwnColumns()) == 0 {
		return
	}
	space := t.columnSpace()
	added := t.Alter.Add
	t.Alter.Add = nil
	for _, c := range t.Columns {
		at := slices.IndexFunc(t.Before.Columns, func(old Column) bool { return old.Companion && old.Num == c.Num })
		if !c.Companion || at < 0 {
			if i := slices.IndexFunc(added, func(a lake.NewColumn) bool { return a.Name == c.LakeName }); i >= 0 {
				t.Alter.Add = append(t.Alter.Add, added[i])
				added = slices.Delete(added, i, i+1)
			}
			continue
		}
		spare := freeName(c.LakeName, space)
		space.take(spare)
		put(&t.Alter.Rename, t.Before.Columns[at].LakeName, spare)
		t.Alter.Add = append(t.Alter.Add, lake.NewColumn{Column: c.lake()})
		put(&t.Refill.Values, c.LakeName, "t."+duck.Ident(spare))
		t.Refill.Drop = append(t.Refill.Drop, spare)
	}
	t.Alter.Add = append(t.Alter.Add, added...)
}

// NewOwnColumns returns the columns that the source has added to a table which is altered in place.
func (t *Table) NewOwnColumns() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Companion || t.Before.columnOf(c.Num) >= 0 })
}

// heirsOf maps the old columns of an earlier record's lake table to the table's.
func (t *Table) heirsOf(earlier *Record, old []KeptColumn) *lake.Predecessor {
	p := &lake.Predecessor{
		Name: earlier.Name(), IsView: earlier.Vortex != nil, Has: lake.Table{Columns: earlier.LakeColumns()}.Has, OnlyMarked: earlier.Filter != t.Filter,
	}
	now := formsOnly(t.keptColumns())
	for _, c := range t.Columns {
		p.Columns = append(p.Columns, t.heir(c, earlier, formsOf(old, c.Num), formsOf(now, c.Num)))
	}
	if t.Copy == "" {
		p.Columns = append(p.Columns, make([]lake.Heir, len(t.Former))...)
	} else {
		p.Columns = append(p.Columns, t.addFormer(old, now)...)
	}
	if t.SoftDelete {
		mark := lake.Heir{Kind: lake.Extra}
		if earlier.SoftDelete {
			mark.Value = "t." + lake.DeletedAt
		}
		p.Columns = append(p.Columns, mark)
	}
	key := t.Key
	if len(key) == 0 {
		key = t.Source.Key
	}
	for _, num := range key {
		at := t.columnOf(num)
		if at < 0 || p.Columns[at].Kind == lake.Fresh || t.Columns[at].Mask != "" && p.Columns[at].Unsure {
			// No old row can be told from a new one by its key, so a row that the copy seems to lack may well be in it.
			p.Key = nil
			p.OnlyMarked = true
			break
		}
		p.Key = append(p.Key, at)
	}
	return p
}

func (t *Table) heir(c Column, earlier *Record, old, now []KeptColumn) lake.Heir {
	if len(old) == 0 || c.Mask == MaskNull || old[0].Mask == MaskNull {
		return lake.Heir{Kind: lake.Fresh}
	}
	unsure := t.mayDiffer(earlier, c.Num)
	if unchanged(old, now) {
		heir := lake.Heir{Kind: lake.Same, Value: "t." + duck.Ident(old[0].LakeName), Unsure: unsure}
		if c.Companion {
			heir.Value = "t." + duck.Ident(old[1].LakeName)
		}
		if c.Mask == MaskHMAC && earlier.KeyCheck != t.KeyCheck {
			heir.Kind = lake.Fresh
		}
		return heir
	}
	heir := lake.Heir{Kind: lake.Converted, Value: t.convert(old, now, c), Unsure: true}
	// A hash is not the source's if the lake's old type has lost how the value was printed.
	misprinted := c.Mask == MaskHMAC && !recast.Faithful(old[len(old)-1].heldType())
	switch {
	case heir.Value == "":
		heir.Kind = lake.Fresh
	case c.Companion:
		heir.Kind = lake.Companion
		heir.Of = t.columnOf(c.Num)
	case c.Mask == MaskHMAC:
		heir.Unsure = unsure || misprinted
	}
	heir.Lasting = earlier == t.Before && !unsure && !misprinted
	return heir
}

// addFormer gives a table that is copied the former columns that it had, and one for each column that changes its form.
// Those of a column that is dropped or hidden go.
func (t *Table) addFormer(old, now []KeptColumn) (heirs []lake.Heir) {
	space := t.columnSpace()
	// A former column that keeps its name must not lose it to a new one.
	held := namespace{}
	for _, c := range old {
		held.take(c.LakeName)
	}
	for _, c := range old {
		at := t.columnOf(c.origin())
		if at < 0 || c.Mask == MaskNull || t.exposure.of(c) != "" {
			continue
		}
		heir := lake.Heir{Kind: lake.Extra, Value: "t." + duck.Ident(c.LakeName)}
		if c.Num != 0 {
			if unchanged(formsOf(old, c.Num), formsOf(now, c.Num)) {
				continue
			}
			heir.Kind = lake.Former
			heir.Of = at
		}
		if c.Num != 0 || space[duck.Fold(c.LakeName)] {
			c.LakeName = freeName(c.LakeName, space, held)
		}
		space.take(c.LakeName)
		t.Former = append(t.Former, c.leftBehind())
		heirs = append(heirs, heir)
	}
	return heirs
}

// mayDiffer reports whether DDL may have given a column other values in rows that have not changed.
func (t *Table) mayDiffer(earlier *Record, num int16) bool {
	if earlier != t.Before || int(num) > len(earlier.Source.Attributes) {
		return false
	}
	was, is := earlier.Source.Attribute(num), t.Source.Attribute(num)
	lost := slices.ContainsFunc(was.TypeFacts, func(fact string) bool { return !slices.Contains(is.TypeFacts, fact) })
	if was.TypeOID != is.TypeOID || was.Modifier != is.Modifier && was.Type != is.Type || lost {
		return true
	}
	if t.Source.ObjectNames.Columns[num] != nil {
		changed, known := t.Source.ObjectNames.Changed(earlier.Source.ObjectNames, num)
		if !known || len(changed) > 0 {
			return true
		}
	}
	kept, _ := compareLeaves(earlier.Source, t.Source)
	return was.Xmin != is.Xmin && slices.ContainsFunc(kept, func(l leafPair) bool { return l.before.FileNode != l.now.FileNode })
}

// DropFormer takes out the former columns, by their lake names, that no kept row has turned out to need.
func (t *Table) DropFormer(unused []string) {
	t.Former = slices.DeleteFunc(slices.Clone(t.Former), func(c KeptColumn) bool { return slices.Contains(unused, c.LakeName) })
}
