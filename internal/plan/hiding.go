package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// SourceName names a table at the source. It is part of the state format.
type SourceName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

func (n SourceName) String() string { return pg.Show(n.Schema, n.Table) }

func nameOf(r source.Relation) SourceName { return SourceName{r.Schema, r.Name} }

// hiding is what the lake must not get of one table.
type hiding struct {
	// masks holds, by attnum, the mask of each hidden column, or omitted.
	masks  map[int16]string
	filter string
	// kin names the tables whose settings apply to it as well, because it has rows that were theirs.
	kin []SourceName
	// remembered holds the attnums of the columns that no present rule hides, and 0 if none asks for the filter.
	remembered []int16
	// suspects holds the attnums of the columns that are mirrored in the clear, and may have taken the place of a hidden one.
	suspects []int16
}

// covers reports whether the hiding of a table keeps out all that is kept out of another with the same columns.
func (h hiding) covers(own source.Relation, other hiding, theirs source.Relation) bool {
	for num, mask := range other.masks {
		if secrecy(h.masks[columnCalled(own, theirs.Attribute(num).Name)]) < secrecy(mask) {
			return false
		}
	}
	return other.filter == "" || other.filter == h.filter
}

// secrecy orders masks by how little they show.
func secrecy(mask string) int { return slices.Index([]string{MaskHMAC, MaskNull, omitted}, mask) }

func stricter(a, b string) string {
	if secrecy(b) > secrecy(a) {
		return b
	}
	return a
}

// hider finds what to hide of each table: what the rules say of it and of its kin, and else what the lake remembers.
type hider struct {
	selector *Selector
	records  map[uint32]Record
	// tables holds the source's by their present names, and renamed those by the names that their records have.
	tables  map[SourceName]source.Relation
	renamed map[SourceName]SourceName
	// named holds the ids of the records by their tables' names. Of two with one name it has the one that is mirrored.
	named map[SourceName]uint32
	// holders holds the ids of the records that have a relation as their table or as a partition. Foreign records are
	// in foreignHolders instead.
	holders        map[uint32][]uint32
	foreignHolders map[SourceName][]uint32
}

func newHider(selector *Selector, records map[uint32]Record, tables []source.Table) *hider {
	h := &hider{
		selector: selector, records: records, named: map[SourceName]uint32{},
		holders: map[uint32][]uint32{}, foreignHolders: map[SourceName][]uint32{},
		tables: map[SourceName]source.Relation{}, renamed: map[SourceName]SourceName{},
	}
	for _, t := range tables {
		h.tables[nameOf(t.Relation)] = t.Relation
		if r, known := records[t.OID]; known && nameOf(r.Source.Relation) != nameOf(t.Relation) {
			h.renamed[nameOf(r.Source.Relation)] = nameOf(t.Relation)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(records)) {
		r := records[id]
		if _, taken := h.named[nameOf(r.Source.Relation)]; !taken || !r.Retired {
			h.named[nameOf(r.Source.Relation)] = id
		}
		for relation := range r.Source.Relations() {
			if r.Foreign {
				h.foreignHolders[nameOf(relation)] = append(h.foreignHolders[nameOf(relation)], id)
			} else {
				h.holders[relation.OID] = append(h.holders[relation.OID], id)
			}
		}
	}
	return h
}

// of decides column by column. An entry that names the table itself has the last word, and one that matches it by a
// wildcard cannot show what its kin hide. What the lake remembers holds until an entry that is new, or that names the
// table, says otherwise: an old one with a wildcard may only be what is left when a stricter one has gone missing.
func (h *hider) of(t source.Table) hiding {
	own := ruleOn(h.selector.rules, nameOf(t.Relation), t.Relation)
	past := h.recall(t, own)
	result := hiding{masks: map[int16]string{}, kin: past.kin, suspects: past.suspects}
	inherited := h.inherited(t, past.kin)
	for i, a := range t.Attributes {
		num := int16(i + 1)
		said := own.columns[num]
		if !said.exact && secrecy(inherited.columns[num].value) > secrecy(said.value) {
			said = inherited.columns[num]
			said.exact = false
		}
		mask := said.value
		if !said.exact && !said.fresh && !a.Dropped && secrecy(past.masks[num]) > secrecy(mask) {
			mask = past.masks[num]
			result.remembered = append(result.remembered, num)
		}
		if !a.Dropped && secrecy(mask) >= 0 {
			result.masks[num] = mask
		}
	}
	result.hideGenerated(t, own)
	result.filter = own.filter.value
	if own.filter.exact {
		return result
	}
	result.filter = bothFilters(own.filter.value, inherited.filter.value)
	if !own.filter.fresh && !inherited.filter.fresh && !strings.Contains(result.filter, past.filter) {
		result.filter = past.filter
		result.remembered = append(result.remembered, 0)
	}
	return result
}

// hideGenerated hides each column that is computed from a hidden one, unless a rule speaks of it.
func (h *hiding) hideGenerated(t source.Table, own ruling) {
	for generated, inputs := range t.Lineage.Inputs {
		if own.columns[generated].value != "" {
			continue
		}
		for _, input := range inputs {
			if mask := h.masks[input]; mask != "" {
				h.masks[generated] = stricter(h.masks[generated], mask)
				h.remembered = slices.DeleteFunc(h.remembered, func(num int16) bool { return num == generated })
			}
		}
	}
}

// inherited returns what the rules for a table's kin, and for the tables that a view reads, hide of it.
func (h *hider) inherited(t source.Table, kin []SourceName) (result ruling) {
	take := func(name SourceName) ruling {
		theirs := ruleOn(h.selector.rules, name, t.Relation)
		for num, said := range theirs.columns {
			if secrecy(said.value) > secrecy(result.columns[num].value) {
				put(&result.columns, num, said)
			}
		}
		return theirs
	}
	for _, name := range kin {
		filter := take(name).filter
		// The two may have gone their own ways. The filter that the lake remembers then stays.
		parsed, _ := source.ParseFilter(filter.value) // its own table is refused for that
		if filter.value != "" && !slices.ContainsFunc(parsed.Names, func(column string) bool {
			return columnCalled(h.tables[name], column) != 0 && columnCalled(t.Relation, column) == 0
		}) {
			result.filter = decision{value: bothFilters(result.filter.value, filter.value), fresh: result.filter.fresh || filter.fresh}
		}
	}
	for _, base := range t.Lineage.Bases {
		take(SourceName{base.Schema, base.Name})
	}
	return result
}

func bothFilters(a, b string) string {
	switch {
	case a == "":
		return b
	case b == "" || a == b:
		return a
	}
	return "(" + a + ") AND (" + b + ")"
}

// recall returns what earlier runs have hidden of a table's values, under whichever table they stood then. ruled is
// what the present rules say of it.
func (h *hider) recall(t source.Table, ruled ruling) hiding {
	past := hiding{masks: map[int16]string{}}
	name := nameOf(t.Relation)
	own, known := h.records[t.OID]
	if known {
		past.kin = slices.Clone(own.Kin)
		past.take(own, func(num int16) int16 { return num })
	}
	id, hasNamesake := h.named[name]
	hasNamesake = hasNamesake && id != t.OID && (!known || nameOf(own.Source.Relation) != name)
	if hasNamesake {
		namesake := h.records[id]
		past.take(namesake, byName(namesake.Source.Relation, t.Relation))
		candidates, mask := renamedColumns(namesake, t)
		for _, num := range candidates {
			if !known {
				past.masks[num] = mask
			} else if ruled.columns[num].value == "" && past.masks[num] == "" {
				past.suspects = append(past.suspects, num) // to hide it on a guess would take it out of the table's history
			}
		}
		if !known {
			past.kin = slices.Clone(namesake.Kin)
		}
	}
	for _, name := range past.kin {
		if now, renamed := h.renamed[name]; renamed && !slices.Contains(past.kin, now) {
			past.kin = append(past.kin, now)
		}
	}
	// The record answers for the columns that it knows, and the rules that have gone missing for any other.
	held := ruleOn(h.selector.heldRules, name, t.Relation)
	for num, said := range held.columns {
		isNew := int(num) > len(own.Source.Attributes)
		if !known && hasNamesake {
			isNew = columnCalled(h.records[id].Source.Relation, t.Attribute(num).Name) == 0
		}
		if isNew && ruled.columns[num].value == "" {
			past.masks[num] = stricter(past.masks[num], said.value)
		}
	}
	if !known && !hasNamesake && !ruled.filtered {
		past.filter = held.filter.value
	}
	h.recallKin(t, &past)
	return past
}

// recallKin adds the tables that have become kin since the last run, with what was hidden of them.
func (h *hider) recallKin(t source.Table, past *hiding) {
	settled := append(slices.Clone(past.kin), nameOf(t.Relation))
	join := func(name SourceName) (isNew bool) {
		if slices.Contains(settled, name) {
			return false
		}
		if !slices.Contains(past.kin, name) {
			past.kin = append(past.kin, name)
		}
		return true
	}
	for relation := range t.Relations() {
		for _, id := range slices.Concat(h.holders[relation.OID], h.foreignHolders[nameOf(relation)]) {
			holder := h.records[id]
			if id == t.OID || !join(nameOf(holder.Source.Relation)) {
				continue
			}
			if now, renamed := h.renamed[nameOf(holder.Source.Relation)]; renamed {
				join(now)
			}
			for _, name := range holder.Kin {
				join(name)
			}
			past.take(holder, through(holder, relation, t.Relation))
		}
	}
	for _, parent := range t.Lineage.Parents {
		record, mirrored := h.records[parent.OID]
		if join(SourceName{parent.Schema, parent.Name}) && mirrored {
			past.take(record, byName(record.Source.Relation, t.Relation))
		}
	}
	for _, base := range t.Lineage.Bases {
		if record, mirrored := h.records[base.OID]; mirrored {
			record.Filter = "" // a view need not have the columns that it reads
			past.take(record, byName(record.Source.Relation, t.Relation))
		}
	}
}

// take adds what a record hides. renumber leads from its attnums to the table's, or to 0.
func (h *hiding) take(r Record, renumber func(int16) int16) {
	h.filter = bothFilters(h.filter, r.Filter)
	for num, mask := range r.hidden() {
		if now := renumber(num); now != 0 {
			h.masks[now] = stricter(h.masks[now], mask)
		}
	}
}

// renamedColumns is for a table that was made anew. If it lacks a column that was hidden, any with a new name may be
// that one, apart from those that rows are found by, which it was not. It returns them, and that column's mask.
func renamedColumns(old Record, t source.Table) (fresh []int16, missing string) {
	wasKey := false
	for num, mask := range old.hidden() {
		if byName(old.Source.Relation, t.Relation)(num) == 0 {
			missing = stricter(missing, mask)
			wasKey = wasKey || slices.Contains(old.Source.Key, num)
		}
	}
	shared := 0
	for i, a := range t.Attributes {
		num := int16(i + 1)
		switch {
		case a.Dropped:
		case columnCalled(old.Source.Relation, a.Name) != 0:
			shared++
		case !slices.Contains(partitionKeys(t), a.Name) && (wasKey || !slices.Contains(t.Key, num)):
			fresh = append(fresh, num)
		}
	}
	if missing == "" || old.Retired && shared == 0 {
		return nil, ""
	}
	return fresh, missing
}

// byName returns the function that leads from one relation's attnums to those of another's columns of the same names.
func byName(from, to source.Relation) func(int16) int16 {
	return func(num int16) int16 { return columnCalled(to, from.Attribute(num).Name) }
}

// through is byName for a record's table and a table that now has one of its relations. That relation's own attnums
// lead past a rename.
func through(holder Record, now, table source.Relation) func(int16) int16 {
	then, found := holder.Source.Find(now.OID)
	if holder.Foreign || !found {
		return byName(holder.Source.Relation, table)
	}
	return func(num int16) int16 {
		own := byName(holder.Source.Relation, then)(num)
		if own == 0 || now.Attribute(own).Dropped {
			return 0
		}
		return byName(now, table)(own)
	}
}

// hidden returns, by attnum, the mask of each column that the record hides, or omitted.
func (r Record) hidden() map[int16]string {
	hidden := maps.Clone(r.Unsent)
	for _, c := range r.Columns {
		if c.Mask != "" {
			put(&hidden, c.Num, c.Mask)
		}
	}
	for _, num := range r.Unread {
		put(&hidden, num, omitted)
	}
	return hidden
}

// notes tells the user what stays hidden although no rule asks for it.
func (h hiding) notes(t source.Table) (notes []string) {
	var names []string
	for _, num := range h.remembered {
		if num != 0 {
			names = append(names, pg.Show(t.Attribute(num).Name))
		}
	}
	if len(names) > 0 {
		notes = append(notes, t.String()+" keeps "+strings.Join(names, ", ")+" hidden, as the lake remembers, although no table setting asks for that; "+
			"name each in a setting, or in unmask to show it")
	}
	if slices.Contains(h.remembered, 0) {
		notes = append(notes, t.String()+" keeps its filter, as the lake remembers, although no table setting asks for that; "+
			"give it the filter '' to show all rows")
	}
	return notes
}
