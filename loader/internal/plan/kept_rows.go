package plan

import (
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// planKeptRows says what becomes of the rows that only the table's lake table holds: its deleted ones under SoftDelete,
// or in Append mode any. It gives the table a former column wherever a new type may not hold their values.
func (in Input) planKeptRows(t *Table) {
	earlier := t.earlier()
	if earlier == nil {
		return
	}
	old := renumber(earlier.KeptColumns(), earlier, t)
	appends := t.Mode == state.Append && earlier.Mode == state.Append
	switch {
	case !t.Copies():
		t.noteDropped(old)
		t.keepFormer(old)
		t.keepCompanionsLast()
		if appends && len(t.NewLeaves) > 0 {
			t.Predecessor = t.predecessorOf(earlier, old)
			t.Predecessor.Within = t.newRegions()
		}
	case (appends || t.SoftDelete) && in.intact(*earlier):
		t.Predecessor = t.predecessorOf(earlier, old)
	}
}

// noteDropped has the files of a table that is altered in place written anew if a column that they still have is hidden.
func (t *Table) noteDropped(old []state.KeptColumn) {
	t.Refill.Always = t.inheritDropped(t.Before, old)
}

// inheritDropped notes the columns that the files of an earlier record's lake table have, and that the table lacks. If one
// is hidden it notes none, and reports that the files must go. old holds the record's columns, renumbered.
func (t *Table) inheritDropped(earlier *state.Record, old []state.KeptColumn) (exposed bool) {
	t.Dropped = slices.Clone(earlier.Dropped)
	for _, c := range old {
		if c.Origin() == 0 && t.Vortex == nil && !slices.Contains(t.Dropped, c) {
			t.Dropped = append(t.Dropped, c)
		}
	}
	exposed = t.exposure.ofAny(t.Dropped)
	if exposed {
		t.Dropped = nil
	}
	return exposed
}

// keepFormer is for a table that is altered in place. A former column goes with its own, and gives way to a new one.
func (t *Table) keepFormer(old []state.KeptColumn) {
	space := namespaceOf(t.LakeColumns())
	for _, c := range old[len(t.Before.Columns):] {
		if c.Of == 0 {
			t.Alter.Drop = append(t.Alter.Drop, c.LakeName)
			continue
		}
		name := space.freeName(c.LakeName, nil)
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
	isNew := func(c state.Column) bool { return !c.Companion && t.Before.ColumnOf(c.Num) < 0 }
	if t.Vortex != nil || !slices.ContainsFunc(t.Columns, isNew) {
		return
	}
	space := namespaceOf(t.LakeColumns())
	added := t.Alter.Add
	t.Alter.Add = nil
	for _, c := range t.Columns {
		at := t.Before.Counterpart(c)
		if !c.Companion || at < 0 {
			if i := slices.IndexFunc(added, func(a lake.NewColumn) bool { return a.Name == c.LakeName }); i >= 0 {
				t.Alter.Add = append(t.Alter.Add, added[i])
				added = slices.Delete(added, i, i+1)
			}
			continue
		}
		spare := space.freeName(c.LakeName, nil)
		space.take(spare)
		put(&t.Alter.Rename, t.Before.Columns[at].LakeName, spare)
		t.Alter.Add = append(t.Alter.Add, lake.NewColumn{Column: c.Lake()})
		put(&t.Refill.Values, c.LakeName, "t."+duck.Ident(spare))
		t.Refill.Drop = append(t.Refill.Drop, spare)
	}
	t.Alter.Add = append(t.Alter.Add, added...)
}

// predecessorOf maps the old columns of an earlier record's lake table to the table's.
func (t *Table) predecessorOf(earlier *state.Record, old []state.KeptColumn) *kept.Predecessor {
	p := &kept.Predecessor{
		Table: lake.Table{Name: earlier.Name(), Columns: earlier.LakeColumns()}, IsView: earlier.Vortex != nil, ByKeyAlone: t.SoftDelete,
	}
	t.Refiltered = t.Filter != "" && t.Filter != earlier.Filter
	now := t.KeptColumns()
	for _, c := range t.Columns {
		p.Columns = append(p.Columns, t.mapColumn(c, earlier, formsOf(old, c.Num), formsOf(now, c.Num)))
	}
	if t.Copies() {
		p.Columns = append(p.Columns, t.addFormer(earlier, old, now)...)
	} else {
		p.Columns = append(p.Columns, make([]kept.Mapping, len(t.Former))...)
	}
	if t.SoftDelete {
		mark := kept.Mapping{Kind: kept.Extra}
		if earlier.SoftDelete {
			mark.Value = "t." + kept.DeletedAt
		}
		p.Columns = append(p.Columns, mark)
	}
	// Deleted rows are told apart by the key that they had, which a new one need not do.
	p.Key = orElse(t.comparable(t.earlierKey(earlier), p.Columns), t.comparable(t.RowKey(), p.Columns))
	return p
}

// earlierKey returns the present attnums of the key by which an earlier record has kept deleted rows, with 0 for a
// column that is gone.
func (t *Table) earlierKey(earlier *state.Record) (key []int16) {
	if !earlier.SoftDelete {
		return nil
	}
	for _, num := range earlier.RowKey() {
		key = append(key, renumber([]state.KeptColumn{{Column: state.Column{Num: num}}}, earlier, t)[0].Num)
	}
	return key
}

// comparable returns the positions of a key's columns, or nil if old and new rows cannot be compared by one of them.
func (t *Table) comparable(key []int16, mappings []kept.Mapping) (columns []int) {
	for _, num := range key {
		at := t.ColumnOf(num)
		if at < 0 || mappings[at].Kind == kept.Fresh || t.Columns[at].Mask != "" && mappings[at].Unsure {
			return nil
		}
		columns = append(columns, at)
	}
	return columns
}

func (t *Table) mapColumn(c state.Column, earlier *state.Record, old, now []state.KeptColumn) kept.Mapping {
	if len(old) == 0 || c.Mask == state.MaskNull || old[0].Mask == state.MaskNull {
		return kept.Mapping{Kind: kept.Fresh, Value: t.fillBeforeCopy(c.LakeName)}
	}
	unsure := t.mayDiffer(earlier, c.Num)
	if unchanged(old, now) {
		mapping := kept.Mapping{Kind: kept.Same, Value: "t." + duck.Ident(old[0].LakeName), Unsure: unsure}
		if c.Companion {
			mapping.Value = "t." + duck.Ident(old[1].LakeName)
		}
		switch {
		case c.Mask == state.MaskHMAC && earlier.KeyCheck != t.KeyCheck:
			mapping.Kind = kept.Fresh
		case unsure && len(t.RowKey()) == 0:
			mapping.Kind = kept.Converted // or the next copy would no longer find the row
		}
		if unsure && c.Mask == "" && c.Type == (arrowconv.Type{Kind: arrowconv.Text}) && earlier == t.Before {
			mapping.Renamed = renamedLabels(earlier.Source.Attribute(c.Num).TypeFacts, t.Source.Attribute(c.Num).TypeFacts)
		}
		return mapping
	}
	mapping := kept.Mapping{Kind: kept.Converted, Value: t.convert(old, now, c)}
	// A hash is not the source's if the lake's old type has lost how the value was printed.
	from := old[len(old)-1]
	misprinted := c.Mask == state.MaskHMAC && (!recast.Faithful(from.HeldType()) || from.Chosen && from.Type.IsDecimal())
	switch {
	case mapping.Value == "":
		mapping.Kind = kept.Fresh
	case c.Companion:
		mapping.Kind = kept.Companion
		mapping.Of = t.ColumnOf(c.Num)
	}
	mapping.Unsure = unsure || misprinted
	mapping.Lasting = !mapping.Unsure
	return mapping
}

// addFormer gives a table that is copied the former columns that it had, and one for each column that changes its form.
// Those of a column that is dropped or hidden go.
func (t *Table) addFormer(earlier *state.Record, old, now []state.KeptColumn) (mappings []kept.Mapping) {
	space := namespaceOf(t.LakeColumns())
	for _, c := range old {
		at := t.ColumnOf(c.Origin())
		if at < 0 || c.Mask == state.MaskNull || t.exposure.of(c) != "" {
			continue
		}
		mapping := kept.Mapping{Kind: kept.Extra, Value: "t." + duck.Ident(c.LakeName)}
		if c.Num != 0 {
			if unchanged(formsOf(old, c.Num), formsOf(now, c.Num)) {
				continue
			}
			mapping.Kind = kept.Former
			mapping.Of = at
		}
		if to := t.typeLeftBehind(c); to != c.Type {
			mapping.Value = recast.Exact(mapping.Value, c.Type, to)
			c.Type = to
		}
		if c.Num != 0 || space.has(c.LakeName) {
			c.LakeName = space.freeName(c.LakeName, old)
		}
		space.take(c.LakeName)
		if mapping.Kind == kept.Former && sameType(t.earlierAttribute(earlier, c.Num), t.Source.Attribute(c.Num)) {
			put(&t.rechosen, c.LakeName, at)
		}
		t.Former = append(t.Former, c.LeftBehind())
		mappings = append(mappings, mapping)
	}
	return mappings
}

// earlierAttribute returns what one of the table's columns was in an earlier record, which must have had it.
func (t *Table) earlierAttribute(earlier *state.Record, num int16) source.Attribute {
	if earlier != t.Before {
		num = byName(t.Source.Relation, earlier.Source.Relation)(num)
	}
	return earlier.Source.Attribute(num)
}

// mayDiffer reports whether DDL may have given a column other values in rows that have not changed.
func (t *Table) mayDiffer(earlier *state.Record, num int16) bool {
	was := t.earlierAttribute(earlier, num)
	is := t.Source.Attribute(num)
	if earlier != t.Before {
		return was.Modifier != is.Modifier || !sameType(was, is) // no oid or trace carries over
	}
	if recomputed(*earlier, t.Record, num) {
		return true // its changes may lack the value
	}
	if slices.ContainsFunc(was.TypeFacts, func(fact string) bool { return !slices.Contains(is.TypeFacts, fact) }) {
		return true
	}
	if t.Source.ObjectNames.Columns[num] != nil {
		changed, known := t.Source.ObjectNames.Changed(earlier.Source.ObjectNames, num)
		if !known || len(changed) > 0 {
			return true
		}
	}
	kept, _ := compareLeaves(earlier.Source, t.Source)
	rewritten := slices.ContainsFunc(kept, leafPair.rewritten)
	return was.Xmin != is.Xmin && rewritten || was.TypeOID != is.TypeOID && (was.Type != is.Type || !is.Type.Native())
}

// renamedLabels compares two lists of an enum's facts, each of which starts with its label's oid.
func renamedLabels(before, now []string) (renamed map[string]string) {
	labels := map[string]string{}
	for _, fact := range now {
		oid, _, _ := strings.Cut(fact, ":")
		labels[oid] = source.EnumLabel(fact)
	}
	for _, fact := range before {
		oid, _, _ := strings.Cut(fact, ":")
		was := source.EnumLabel(fact)
		if is, stays := labels[oid]; stays && is != was {
			put(&renamed, was, is)
		}
	}
	return renamed
}

// TooNarrow returns the columns that could be widened, and that need a former column although their type at the source
// is what it was. unused names the former columns that no row needs.
func (t *Table) TooNarrow(unused []string) (columns []int) {
	for former, at := range t.rechosen {
		_, widens := t.Columns[at].Type.Widen()
		if widens && !t.Columns[at].Chosen && !slices.Contains(unused, former) && !slices.Contains(columns, at) {
			columns = append(columns, at)
		}
	}
	return columns
}

// DropFormer takes out the former columns, by their lake names, that no kept row has turned out to need.
func (t *Table) DropFormer(unused []string) {
	t.Former = without(t.Former, func(c state.KeptColumn) bool { return slices.Contains(unused, c.LakeName) })
}
