package plan

import (
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Purge takes hidden columns out of a lake table that follows no source, and out of its files.
type Purge struct {
	Table lake.Table
	Drop  []string
}

// exposure tells which columns of a table's lake tables hold values that are now to be hidden.
type exposure struct {
	hider  *hider
	table  source.Table
	hiding hiding
}

// of returns the mask that the column falls short of, or "".
func (e exposure) of(c state.KeptColumn) string {
	mask := e.hiding.masks[c.Origin()]
	if c.Origin() == 0 {
		mask = e.ofName(c.LastName())
		if !e.hiding.allowance.direct.allow(c.LastName()) {
			mask = state.Omitted
		}
		for input := range strings.Lines(c.Inputs) {
			mask = stricter(mask, e.ofName(strings.TrimSuffix(input, "\n")))
		}
	}
	if c.Mask == state.MaskNull || secrecy(mask) <= secrecy(c.Mask) {
		return ""
	}
	return mask
}

// ofName is for a column that is gone. It returns the mask of the present one with that name, or that which a rule has for it.
func (e exposure) ofName(column string) string {
	mask := e.hiding.named[columnCalled(e.table.Relation, column)]
	for _, name := range append([]state.SourceName{nameOf(e.table.Relation)}, e.hider.records[e.table.OID].Kin...) {
		mask = stricter(mask, applyRules(e.hider.selector.rules, name, onlyColumn(column)).columns[1].value)
	}
	return mask
}

func (e exposure) ofAny(columns []state.KeptColumn) bool {
	return slices.ContainsFunc(columns, func(c state.KeptColumn) bool { return e.of(c) != "" })
}

// purge returns the columns that a lake table keeps, and the step that drops the others.
func (in Input) purge(name lake.Name, columns []state.KeptColumn, e exposure) (staying []state.KeptColumn, step Purge) {
	step.Table = lake.Table{Name: name, Folder: in.entry(name).Folder}
	for _, c := range columns {
		if e.of(c) == "" {
			staying = append(staying, c)
		} else {
			step.Drop = append(step.Drop, c.LakeName)
		}
	}
	return staying, step
}

// purgeSideTables takes the hidden columns out of a record's kept tables, and out of its history unless that follows a table.
func (in Input) purgeSideTables(r *state.Record, e exposure) (steps []Purge) {
	purge := func(side *state.SideTable) {
		if staying, step := in.purge(side.Name(), side.Columns, e); len(step.Drop) > 0 {
			side.Columns = staying
			steps = append(steps, step)
		}
	}
	r.KeptTables = slices.Clone(r.KeptTables)
	for i := range r.KeptTables {
		purge(&r.KeptTables[i].SideTable)
	}
	if r.History != nil && (r.History.Paused || r.Retired) {
		r.History = new(*r.History)
		purge(&r.History.SideTable)
	}
	return steps
}

// placePurges gives those of the kept tables that the catalog does not know yet their folders.
func (t *Table) placePurges() {
	for _, rename := range t.KeptRenames {
		for i := range t.Purges {
			if t.Purges[i].Table.Name == rename.To.Name {
				t.Purges[i].Table.Folder = rename.To.Folder
			}
		}
	}
}

// Purging is what it takes to hide columns of a table that is retired.
type Purging struct {
	// Record is the state afterwards, and Before that so far.
	Record, Before state.Record
	Purges         []Purge
	// Exposed is as for a Table.
	Exposed []string
}

// purgeRetired hides in the retired tables what the rules hide of them, or of a table that they are now a partition of.
func (in Input) purgeRetired(p *Plan, retired map[uint32]state.Record) {
	if !slices.ContainsFunc(in.Selector.Rules, state.Rule.Hides) {
		return
	}
	above := map[uint32]state.SourceName{}
	for _, t := range p.Tables {
		for _, part := range t.Source.Parts {
			above[part.OID] = nameOf(t.Source.Relation)
		}
	}
	for _, before := range inOrder(retired) {
		before.Source.Lineage.Inputs = before.Generated
		e := exposure{in.hider, before.Source, in.hider.of(before.Source)}
		if name, attached := above[before.Source.OID]; attached {
			in.hider.addParent(&e.hiding, before.Source, name)
		}
		r := before.Reclaimed(in.Catalog)
		r.Retired = true
		r.Allowance = e.hiding.stored(&before)
		steps := in.purgeSideTables(&r, e)
		if before.Owns(in.Catalog) {
			steps = append(steps, in.purgeMirror(&r, e)...)
		}
		if len(steps) > 0 {
			p.Purging = append(p.Purging, Purging{r, before, steps, e.names(before.AllColumns())})
		}
	}
}

// addParent adds to the hiding of a retired table what the rules hide of the table that it is now a partition of.
func (h *hider) addParent(hiding *hiding, t source.Table, parent state.SourceName) {
	for num, said := range h.inherited(t, []state.SourceName{parent}).columns {
		hiding.named[num] = stricter(hiding.named[num], said.value)
	}
	a := &hiding.allowance
	lists := listsFor(h.selector.rules, parent)
	a.direct = a.direct.with(lists)
	a.lists = a.lists.with(lists)
	for num := range lists.lacking(t.Relation) {
		put(&a.unlisted, num, true)
	}
	hiding.omitUnlisted()
}

func (in Input) purgeMirror(r *state.Record, e exposure) []Purge {
	columns := r.KeptColumns()
	staying, step := in.purge(r.Name(), columns, e)
	if len(step.Drop) == 0 && !e.ofAny(r.Dropped) {
		return nil
	}
	r.Dropped = nil
	r.Columns = nil
	r.Former = nil
	r.Unread = slices.Clone(r.Unread)
	for _, c := range columns {
		switch {
		case !slices.Contains(staying, c):
			if c.Num != 0 && !c.Companion {
				r.Unread = append(r.Unread, c.Num)
			}
		case c.Num != 0:
			r.Columns = append(r.Columns, c.Column)
		default:
			r.Former = append(r.Former, c)
		}
	}
	return []Purge{step}
}

// findExposed names the columns that any lake table of the earlier records holds in the clear, and that are hidden now.
func (t *Table) findExposed() {
	var columns []state.KeptColumn
	for _, old := range t.earlierRecords() {
		columns = append(columns, renumber(old.AllColumns(), old, t)...)
	}
	t.Exposed = t.exposure.names(columns)
}

// names returns the source's names of those of some columns that hold hidden values in the clear.
func (e exposure) names(columns []state.KeptColumn) (names []string) {
	for _, c := range columns {
		if c.Mask != "" || e.of(c) == "" {
			continue
		}
		name := c.LastName()
		if c.Origin() != 0 {
			name = e.table.Attribute(c.Origin()).Name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
