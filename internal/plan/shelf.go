package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// Shelf is a lake table that no longer follows the source, and that a record keeps its claim to because it holds rows
// which exist nowhere else. It is part of the state format.
type Shelf struct {
	LakeSchema string       `json:"lake_schema"`
	LakeTable  string       `json:"lake_table"`
	Columns    []KeptColumn `json:"columns"`
	// Versions is set if it is a history.
	Versions bool `json:"versions,omitempty"`
}

// Name is the lake table's.
func (s Shelf) Name() lake.Name { return lake.Name{Schema: s.LakeSchema, Table: s.LakeTable} }

// shelves returns the record's own, and its history as one.
func (r Record) shelves() []Shelf {
	if r.History == nil {
		return r.Shelves
	}
	return append(slices.Clone(r.Shelves), Shelf{r.History.LakeSchema, r.History.LakeTable, r.History.Columns, true})
}

// Shelving gives a lake table another name, instead of dropping it. A view of Vortex files becomes a table.
type Shelving struct {
	From   lake.Name
	IsView bool
	To     lake.Table
}

// Purge takes hidden columns out of a lake table that follows no source, and out of its files.
type Purge struct {
	Table lake.Table
	Drop  []string
}

// keepShelves has a table take over the shelves and histories of the records that it succeeds, as far as they are
// still the pipeline's. planHistory takes back the one that goes on.
func (in Input) keepShelves(t *Table, replaced *Record) {
	for _, old := range []*Record{t.Before, replaced} {
		if old == nil {
			continue
		}
		for _, shelf := range old.shelves() {
			entry, _ := in.Catalog.Lookup(shelf.Name())
			if entry.Folder == "" || entry.Named > old.Settled() {
				continue
			}
			shelf.Versions = shelf.Versions && entry.Reshaped <= old.Settled() // one that somebody has altered cannot go on
			shelf.Columns = renumber(shelf.Columns, old, t)
			// A table that takes the name of another brings its own history, which needs that name too.
			if old == replaced && t.Before != nil && in.wantsHistory(t) && folded(shelf.Name()) == folded(t.historyName()) {
				shelf.LakeTable = in.setApart(t, shelf.Name(), nil).Table
				shelf.Versions = false
			}
			t.Shelves = append(t.Shelves, shelf)
		}
	}
}

// strands reports whether an earlier record's lake table has rows or values that only the lake holds, that the user
// has not given up, and that the table cannot be sure to keep.
func (t *Table) strands(old *Record) bool {
	switch {
	case old.Mode != Append && !old.SoftDelete, old == t.Before && t.Copy == "", old != t.Before && old.Retired:
		return false
	case old.SoftDelete && t.unmarked && (old == t.Before || t.Before == nil):
		return false
	case t.Predecessor == nil || t.Predecessor.Name != old.Name() || (old.Mode == Append) != (t.Mode == Append):
		return true
	}
	// A column that a restored table lacks may only have been renamed.
	lacks := old.Foreign && slices.ContainsFunc(renumber(old.keptColumns(), old, t), func(c KeptColumn) bool { return c.origin() == 0 && c.Mask == "" })
	// Under a looser key, a deleted row would go as soon as a live one with that key is written.
	looser := slices.ContainsFunc(t.earlierKey(old), func(num int16) bool { return !slices.Contains(t.rowKey(), num) })
	return lacks || looser
}

// shelve keeps an earlier record's lake table under a name of its own.
func (in Input) shelve(t *Table, old *Record) {
	name := in.setApart(t, old.Name(), old.LakeColumns())
	t.Shelves = append(t.Shelves, Shelf{LakeSchema: name.Schema, LakeTable: name.Table, Columns: renumber(append(old.keptColumns(), old.Dropped...), old, t)})
}

// setApart has a lake table renamed, so that another can take its name, and returns the new one.
func (in Input) setApart(t *Table, from lake.Name, columns []lake.Column) lake.Name {
	name := lake.Name{Schema: from.Schema, Table: from.Table + "__kept"}
	for n := 2; ; n++ {
		if _, taken := in.Catalog.Lookup(name); !taken {
			break
		}
		name.Table = fmt.Sprintf("%s__kept_%d", from.Table, n)
	}
	entry, _ := in.Catalog.Lookup(from)
	to := lake.Table{Name: name, Columns: columns, Folder: cmp.Or(entry.Folder, in.Catalog.NewFolder(name))}
	t.Shelving = append(t.Shelving, Shelving{From: from, IsView: entry.Folder == "", To: to})
	t.Notes = append(t.Notes, fmt.Sprintf("%s cannot take over all that lake table %s has kept, so that one stays as %s; drop it if you do not need it",
		t.Source, pg.Show(from.Schema, from.Table), pg.Show(name.Schema, name.Table)))
	return name
}

// exposure tells which columns of a table's lake tables hold values that are now to be hidden.
type exposure struct {
	hider *hider
	table source.Table
	masks map[int16]string
}

// of returns the mask that the column falls short of, or "".
func (e exposure) of(c KeptColumn) string {
	mask := e.masks[c.origin()]
	if c.origin() == 0 {
		mask = e.ofName(c.lastName())
		for input := range strings.Lines(c.Inputs) {
			mask = stricter(mask, e.ofName(strings.TrimSuffix(input, "\n")))
		}
	}
	if c.Mask == MaskNull || secrecy(mask) <= secrecy(c.Mask) {
		return ""
	}
	return mask
}

// ofName is for a column that is gone. It returns the mask of the present one with that name, or that which a rule has for it.
func (e exposure) ofName(column string) string {
	mask := e.masks[columnCalled(e.table.Relation, column)]
	alone := source.Relation{Attributes: []source.Attribute{{Name: column}}}
	for _, name := range append([]SourceName{nameOf(e.table.Relation)}, e.hider.records[e.table.OID].Kin...) {
		mask = stricter(mask, ruleOn(e.hider.selector.rules, name, alone).columns[1].value)
	}
	return mask
}

func (e exposure) ofAny(columns []KeptColumn) bool {
	return slices.ContainsFunc(columns, func(c KeptColumn) bool { return e.of(c) != "" })
}

// purge returns the columns that a lake table keeps, and the step that drops the others.
func (in Input) purge(name lake.Name, columns []KeptColumn, e exposure) (staying []KeptColumn, step Purge) {
	var drop []string
	for _, c := range columns {
		if e.of(c) == "" {
			staying = append(staying, c)
		} else {
			drop = append(drop, c.LakeName)
		}
	}
	entry, _ := in.Catalog.Lookup(name)
	return staying, Purge{lake.Table{Name: name, Folder: entry.Folder}, drop}
}

// purgeShelves takes the hidden columns out of a record's shelves, and out of its history unless that follows a table.
func (in Input) purgeShelves(r *Record, e exposure) (steps []Purge) {
	r.Shelves = slices.Clone(r.Shelves)
	for i, shelf := range r.Shelves {
		if e.ofAny(shelf.Columns) {
			staying, step := in.purge(shelf.Name(), shelf.Columns, e)
			r.Shelves[i].Columns = staying
			steps = append(steps, step)
		}
	}
	if r.History != nil && (r.History.Paused || r.Retired) && e.ofAny(r.History.Columns) {
		history := *r.History
		staying, step := in.purge(history.Name(), history.Columns, e)
		history.Columns = staying
		r.History = &history
		steps = append(steps, step)
	}
	return steps
}

// placePurges gives those of the shelves that the catalog does not know yet their folders.
func (t *Table) placePurges() {
	for _, shelving := range t.Shelving {
		for i := range t.Purges {
			if t.Purges[i].Table.Name == shelving.To.Name {
				t.Purges[i].Table.Folder = shelving.To.Folder
			}
		}
	}
}

// Purging is what it takes to hide columns of a table that is retired.
type Purging struct {
	// Record is the state afterwards, and Before that so far.
	Record, Before Record
	Purges         []Purge
	// Exposed is as for a Table.
	Exposed []string
}

// purgeRetired hides in the retired tables what the rules hide of them, or of a table that they are now a partition of.
func (in Input) purgeRetired(p *Plan, retired map[uint32]Record) {
	if !slices.ContainsFunc(in.Selector.Rules, Rule.hides) {
		return
	}
	above := map[uint32]SourceName{}
	for _, t := range p.Tables {
		for _, part := range t.Source.Parts {
			above[part.OID] = nameOf(t.Source.Relation)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(retired)) {
		before := retired[id]
		before.Source.Lineage.Inputs = before.Generated
		e := exposure{in.hider, before.Source, in.hider.of(before.Source).masks}
		if name, attached := above[id]; attached {
			for num, said := range in.hider.inherited(before.Source, []SourceName{name}).columns {
				e.masks[num] = stricter(e.masks[num], said.value)
			}
		}
		r := in.stillOwned(before)
		steps := in.purgeShelves(&r, e)
		if before.Owns(in.Catalog) {
			steps = append(steps, in.purgeMirror(&r, e)...)
		}
		if len(steps) > 0 {
			p.Purging = append(p.Purging, Purging{r, before, steps, e.names(before.allColumns())})
		}
	}
}

// stillOwned returns a retired record that claims only the lake tables which are still its own, so that it can be
// stored as of a commit that alters them.
func (in Input) stillOwned(r Record) Record {
	owned := func(name lake.Name) bool {
		entry, _ := in.Catalog.Lookup(name)
		return entry.Folder != "" && entry.Named <= r.Settled()
	}
	r.Shelves = slices.DeleteFunc(slices.Clone(r.Shelves), func(s Shelf) bool { return !owned(s.Name()) })
	if r.History != nil && !owned(r.History.Name()) {
		r.History = nil
	}
	if !r.Owns(in.Catalog) {
		r.LakeTable = ""
	}
	r.Retired = true
	r.Vouched = 0
	return r
}

func (in Input) purgeMirror(r *Record, e exposure) []Purge {
	columns := r.keptColumns()
	if !e.ofAny(columns) && !e.ofAny(r.Dropped) {
		return nil
	}
	staying, step := in.purge(r.Name(), columns, e)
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
func (t *Table) findExposed(replaced *Record) {
	var columns []KeptColumn
	for _, old := range []*Record{t.Before, replaced} {
		if old != nil {
			columns = append(columns, renumber(old.allColumns(), old, t)...)
		}
	}
	t.Exposed = t.exposure.names(columns)
}

// names returns the source's names of those of some columns that hold hidden values in the clear.
func (e exposure) names(columns []KeptColumn) (names []string) {
	for _, c := range columns {
		if c.Mask != "" || e.of(c) == "" {
			continue
		}
		name := c.lastName()
		if c.origin() != 0 {
			name = e.table.Attribute(c.origin()).Name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// allColumns returns those of all lake tables that the record claims.
func (r Record) allColumns() []KeptColumn {
	columns := append(r.keptColumns(), r.Dropped...)
	for _, shelf := range r.shelves() {
		columns = append(columns, shelf.Columns...)
	}
	return columns
}

// Histories names those of the record's lake tables that are histories.
func (r Record) Histories() (names []lake.Name) {
	for _, shelf := range r.shelves() {
		if shelf.Versions {
			names = append(names, shelf.Name())
		}
	}
	return names
}
