package plan

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// HistoryStep says how the table of versions gets the shape that the record gives it.
type HistoryStep struct {
	Create bool
	// From is its name so far, unless it is made.
	From  lake.Name
	Alter lake.Alteration
	// Refill fills the new columns that take over the values of older ones, and drops those that are hidden.
	Refill Refill
	// Behind is set if its open versions are not the mirror's rows.
	Behind bool
	Folder string
}

func (s HistoryStep) changes(name lake.Name) bool {
	return s.Create || s.Behind || s.From != name || len(s.Refill.Drop)+len(s.Alter.Rename)+len(s.Alter.Add) > 0
}

// LakeHistory describes the table of versions as it is afterwards.
func (t *Table) LakeHistory() history.History {
	table := lake.Table{Name: t.History.Name(), Columns: history.VersionColumns(), Folder: t.HistoryStep.Folder, Layout: t.HistoryLayout()}
	h := history.History{Table: table, Key: t.KeyColumns()}
	for _, c := range t.Columns {
		h.Live = append(h.Live, len(h.Table.Columns)+followerOf(c, t.History.Columns))
	}
	for _, c := range t.History.Columns {
		h.Table.Columns = append(h.Table.Columns, c.Lake())
	}
	return h
}

// historyNames tells the names that a table of versions cannot have (false) from those that one of them is about to
// keep or give up (true).
func historyNames(tables []*Table) map[lake.Name]bool {
	names := map[lake.Name]bool{}
	for _, t := range tables {
		if at := t.latestHistory(); at >= 0 && t.settings.History {
			names[t.KeptTables[at].Name().Folded()] = true
		}
		for _, rename := range t.KeptRenames {
			names[rename.From.Folded()] = true
		}
	}
	for _, t := range tables {
		names[t.Name().Folded()] = false
	}
	return names
}

func (t *Table) historyName() lake.Name {
	return lake.Name{Schema: t.LakeSchema, Table: t.LakeTable + "__history"}
}

// followerOf returns the position among a history's columns of the one that follows c, or -1.
func followerOf(c state.Column, columns []state.KeptColumn) int {
	return slices.IndexFunc(columns, func(own state.KeptColumn) bool { return own.Num == c.Num && own.Companion == c.Companion })
}

// latestHistory returns the position in KeptTables of the history that can go on, or -1. DuckLake moves no table to another
// schema. The table's own comes before that of a table which it replaces.
func (t *Table) latestHistory() int {
	own := 0
	if t.Before != nil {
		own = len(t.Before.SideTables())
	}
	latest := -1
	for i, side := range t.KeptTables {
		if side.Versions && side.LakeSchema == t.LakeSchema && (i < own || t.Before == nil) {
			latest = i
		}
	}
	return latest
}

// planHistory continues the history that a table had, or that of the table which it replaces.
func (in Input) planHistory(t *Table, names map[lake.Name]bool) error {
	var old state.KeptTable
	if at := t.latestHistory(); at >= 0 {
		old = t.KeptTables[at]
		t.KeptTables = slices.Delete(t.KeptTables, at, at+1)
	}
	if !t.settings.History {
		if old.Versions {
			t.History = &state.History{SideTable: old.SideTable, Paused: true}
		}
		return nil
	}
	name := t.historyName()
	t.History = &state.History{SideTable: state.SideTable{LakeSchema: name.Schema, LakeTable: name.Table}}
	_, exists := in.Catalog.Lookup(name)
	if ours, known := names[name.Folded()]; !ours && (known || exists) {
		return &source.TableError{OID: t.Source.OID, Err: fault.New(fault.Act, fault.TableForeign,
			"the history of %s belongs in %s, which is another table or has been altered", t.Source, pg.Show(name.Schema, name.Table)).
			WithHint("drop or rename that table, or turn history off for %s", t.Source)}
	}
	earlier := t.earlier()
	followed := old.Versions && earlier.KeepsHistory() && earlier.History.Name() == old.Name()
	t.HistoryStep = HistoryStep{Create: !old.Versions, From: old.Name(), Behind: !followed, Folder: in.entry(old.Name()).Folder}
	if !old.Versions && in.Catalog.HasSchema(t.LakeSchema) {
		t.HistoryStep.Folder = in.Catalog.NewFolder(name)
	}
	t.evolveHistory(old.Columns)
	return nil
}

// evolveHistory appends the columns that are new or have another form. The others keep their values, under another
// name if theirs is taken, unless the user has hidden them since.
func (t *Table) evolveHistory(old []state.KeptColumn) {
	step := &t.HistoryStep
	now := t.KeptColumns()
	space := namespaceOf(history.VersionColumns())
	for _, c := range t.Columns {
		space.take(c.LakeName)
	}
	// replaced holds the columns that no longer follow the source, under the names that they get. moved holds the columns
	// that take the place of some of them.
	var replaced, moved []state.KeptColumn
	for _, c := range old {
		was := c.LakeName
		goes := t.exposure.of(c) != ""
		if c.Num != 0 && !goes && unchanged(formsOf(old, c.Num), formsOf(now, c.Num)) {
			c.Column = t.Columns[t.Counterpart(c.Column)]
		} else {
			if space.has(was) || c.Num != 0 && c.Companion {
				c.LakeName = space.freeName(was, old)
			}
			space.take(c.LakeName)
			if to := t.typeLeftBehind(c); to != c.Type && !goes {
				spare := space.freeName(c.LakeName, old)
				space.take(spare)
				moved = append(moved, step.move(c, spare, to))
				c.LakeName = spare
				goes = true
			}
			replaced = append(replaced, c)
			c = c.LeftBehind()
		}
		if c.LakeName != was {
			put(&step.Alter.Rename, was, c.LakeName)
		}
		if goes {
			step.Refill.Drop = append(step.Refill.Drop, c.LakeName)
		} else {
			t.History.Columns = append(t.History.Columns, c)
		}
	}
	t.History.Columns = append(t.History.Columns, moved...)
	for _, c := range t.Columns {
		if followerOf(c, t.History.Columns) >= 0 {
			continue
		}
		t.History.Columns = append(t.History.Columns, state.KeptColumn{Column: c})
		added := lake.NewColumn{Column: c.Lake()}
		if i := slices.IndexFunc(t.Alter.Add, func(a lake.NewColumn) bool { return a.Name == c.LakeName }); i >= 0 {
			added = t.Alter.Add[i]
		}
		step.Alter.Add = append(step.Alter.Add, added)
		if value := cmp.Or(t.Backfill[c.LakeName], t.convert(formsOf(replaced, c.Num), nearest(formsOf(now, c.Num)), c)); value != "" {
			put(&step.Refill.Values, c.LakeName, value)
		}
	}
	if step.Create {
		step.Alter = lake.Alteration{}
	}
}

// move adds a column with c's name and values in another type, and returns it. c itself is to have a spare name by then.
func (s *HistoryStep) move(c state.KeptColumn, spare string, to arrowconv.Type) state.KeptColumn {
	put(&s.Refill.Values, c.LakeName, recast.Exact("t."+duck.Ident(spare), c.Type, to))
	c.Type = to
	s.Alter.Add = append(s.Alter.Add, lake.NewColumn{Column: c.Lake()})
	return c.LeftBehind()
}

// nearest has a chosen DOUBLE take the nearest number to an old value, and not only an equal one. A history loses no digit
// by that, since its old column stays.
func nearest(forms []state.KeptColumn) []state.KeptColumn {
	if forms[0].Type.Kind == arrowconv.Rounded {
		forms[0].Type.Kind = arrowconv.Widened
	}
	return forms
}
