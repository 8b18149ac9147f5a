package plan

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// History describes the lake table that keeps a table's versions. It is part of the state format.
type History struct {
	LakeSchema string `json:"lake_schema"`
	LakeTable  string `json:"lake_table"`
	// Columns holds those after lake.VersionColumns. One that the mirror no longer has stays, with attnum 0.
	Columns []KeptColumn `json:"columns"`
	// Paused is set once the setting is off. The record keeps its claim to the table.
	Paused bool `json:"paused,omitempty"`
}

// Name is the lake table's.
func (h *History) Name() lake.Name { return lake.Name{Schema: h.LakeSchema, Table: h.LakeTable} }

// KeepsHistory reports whether the table's history follows it.
func (r Record) KeepsHistory() bool { return r.History != nil && !r.History.Paused }

// HistoryStep says how the table of versions gets the shape that the record gives it.
type HistoryStep struct {
	Create bool
	// From is its name so far, unless it is made.
	From  lake.Name
	Alter lake.Alteration
	// Refill fills the new columns that take over the values of older ones, and drops those that are hidden.
	Refill lake.Refill
	// Behind is set if its open versions are not the mirror's rows.
	Behind bool
	Folder string
}

func (s HistoryStep) changes(name lake.Name) bool {
	return s.Create || s.Behind || s.From != name || len(s.Refill.Drop)+len(s.Alter.Rename)+len(s.Alter.Add) > 0
}

// LakeHistory describes the table of versions as it is afterwards.
func (t *Table) LakeHistory() lake.History {
	h := lake.History{Table: lake.Table{Name: t.History.Name(), Columns: lake.VersionColumns(), Folder: t.HistoryStep.Folder}, Key: t.KeyColumns()}
	h.Layout = t.historyLayout()
	for _, c := range t.Columns {
		h.Live = append(h.Live, len(h.Columns)+slices.IndexFunc(t.History.Columns, c.continues))
	}
	for _, c := range t.History.Columns {
		h.Columns = append(h.Columns, c.lake())
	}
	return h
}

// historyNames tells the names that a table of versions cannot have (false) from those that one of them is about to
// keep or give up (true).
func (in Input) historyNames(tables []*Table) map[lake.Name]bool {
	names := map[lake.Name]bool{}
	for _, t := range tables {
		if at := t.latestHistory(); at >= 0 && in.wantsHistory(t) {
			names[folded(t.Shelves[at].Name())] = true
		}
		for _, shelving := range t.Shelving {
			names[folded(shelving.From)] = true
		}
	}
	for _, t := range tables {
		names[folded(t.Name())] = false
	}
	return names
}

func (in Input) wantsHistory(t *Table) bool {
	return in.Selector.Settings(t.Source.Schema, t.Source.Name).History
}

func (t *Table) historyName() lake.Name {
	return lake.Name{Schema: t.LakeSchema, Table: t.LakeTable + "__history"}
}

// continues reports whether a column of a history follows the same form of the same source column as c.
func (c Column) continues(own KeptColumn) bool {
	return own.Num == c.Num && own.Companion == c.Companion
}

// latestHistory returns the position in Shelves of the history that can go on, or -1. DuckLake moves no table to another
// schema. The table's own comes before that of a table which it replaces.
func (t *Table) latestHistory() int {
	own := 0
	if t.Before != nil {
		own = len(t.Before.shelves())
	}
	latest := -1
	for i, shelf := range t.Shelves {
		if shelf.Versions && shelf.LakeSchema == t.LakeSchema && (i < own || t.Before == nil) {
			latest = i
		}
	}
	return latest
}

// planHistory continues the history that a table had, or that of the table which it replaces.
func (in Input) planHistory(t *Table, replaced *Record, names map[lake.Name]bool) error {
	var old Shelf
	if at := t.latestHistory(); at >= 0 {
		old = t.Shelves[at]
		t.Shelves = slices.Delete(t.Shelves, at, at+1)
	}
	if !in.wantsHistory(t) {
		if old.Versions {
			t.History = &History{LakeSchema: old.LakeSchema, LakeTable: old.LakeTable, Columns: old.Columns, Paused: true}
		}
		return nil
	}
	name := t.historyName()
	t.History = &History{LakeSchema: name.Schema, LakeTable: name.Table}
	_, exists := in.Catalog.Lookup(name)
	if ours, known := names[folded(name)]; !ours && (known || exists) {
		return &source.TableError{OID: t.Source.OID, Err: fault.New(fault.Act, fault.TableForeign,
			"the history of %s belongs in %s, which is another table or has been altered", t.Source, pg.Show(name.Schema, name.Table)).
			WithHint("drop or rename that table, or turn history off for %s", t.Source)}
	}
	entry, _ := in.Catalog.Lookup(old.Name())
	earlier := cmp.Or(t.Before, replaced)
	followed := old.Versions && earlier.KeepsHistory() && earlier.History.Name() == old.Name()
	t.HistoryStep = HistoryStep{Create: !old.Versions, From: old.Name(), Behind: !followed, Folder: entry.Folder}
	if !old.Versions && in.Catalog.HasSchema(t.LakeSchema) {
		t.HistoryStep.Folder = in.Catalog.NewFolder(name)
	}
	t.evolveHistory(old.Columns)
	return nil
}

// evolveHistory appends the columns that are new or have another form. The others keep their values, under another
// name if theirs is taken, unless the user has hidden them since.
func (t *Table) evolveHistory(old []KeptColumn) {
	step, now := &t.HistoryStep, formsOnly(t.keptColumns())
	space := namespace{}
	for _, c := range lake.VersionColumns() {
		space.take(c.Name)
	}
	for _, c := range t.Columns {
		space.take(c.LakeName)
	}
	// A column that keeps its name must not lose it to one that has to give way.
	held := namespace{}
	for _, c := range old {
		held.take(c.LakeName)
	}
	// replaced holds the columns that no longer follow the source, under the names that they get.
	var replaced []KeptColumn
	for _, c := range old {
		was := c.LakeName
		hidden := t.exposure.of(c) != ""
		if c.Num != 0 && !hidden && unchanged(formsOf(old, c.Num), formsOf(now, c.Num)) {
			c.Column = t.Columns[slices.IndexFunc(t.Columns, func(own Column) bool { return own.continues(c) })]
		} else {
			if space[duck.Fold(was)] || c.Num != 0 && c.Companion {
				c.LakeName = freeName(was, space, held)
			}
			space.take(c.LakeName)
			replaced = append(replaced, c)
			c = c.leftBehind()
		}
		if c.LakeName != was {
			put(&step.Alter.Rename, was, c.LakeName)
		}
		if hidden {
			step.Refill.Drop = append(step.Refill.Drop, c.LakeName)
		} else {
			t.History.Columns = append(t.History.Columns, c)
		}
	}
	for _, c := range t.Columns {
		if slices.ContainsFunc(t.History.Columns, c.continues) {
			continue
		}
		t.History.Columns = append(t.History.Columns, KeptColumn{Column: c})
		added := lake.NewColumn{Column: c.lake()}
		if i := slices.IndexFunc(t.Alter.Add, func(a lake.NewColumn) bool { return a.Name == c.LakeName }); i >= 0 {
			added = t.Alter.Add[i]
		}
		step.Alter.Add = append(step.Alter.Add, added)
		if value := t.convert(formsOf(replaced, c.Num), formsOf(now, c.Num), c); value != "" {
			put(&step.Refill.Values, c.LakeName, value)
		}
	}
	if step.Create {
		step.Alter = lake.Alteration{}
	}
}
