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
	// named holds the ids of the records by their tables' names. Of two with one name it has the one that is mirrored.
	named map[SourceName]uint32
	// holders holds the ids of the records that have a relation as their table or as a partition. Foreign records are
	// in foreignHolders instead.
	holders        map[uint32][]uint32
	foreignHolders map[SourceName][]uint32
}

func newHider(selector *Selector, records map[uint32]Record) *hider {
	h := &hider{
		selector: selector, records: records, named: map[SourceName]uint32{},
		holders: map[uint32][]uint32{}, foreignHolders: map[SourceName][]uint32{},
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
// wildcard cannot show what its kin hide. What the lake remembers holds until an entry for the table takes it back.
func (h *hider) of(t source.Table) hiding {
	past := h.recall(t)
	result := hiding{masks: map[int16]string{}, kin: past.kin}
	own := ruleOn(h.selector.rules, nameOf(t.Relation), t.Relation)
	inherited := h.inherited(t, past.kin)
	for i, a := range t.Attributes {
		num := int16(i + 1)
		said := own.columns[num]
		mask := stricter(said.value, inherited.masks[num])
		switch {
		case a.Dropped:
			continue
		case said.exact:
			mask = said.value
		case mask == "" && past.masks[num] != "":
			mask = past.masks[num]
			result.remembered = append(result.remembered, num)
		}
		if secrecy(mask) >= 0 {
			result.masks[num] = mask
		}
	}
	result.hideGenerated(t, own)
	switch {
	case own.filter.exact:
		result.filter = own.filter.value
	case own.filtered || inherited.filter != "":
		result.filter = bothFilters(own.filter.value, inherited.filter)
	case past.filter != "":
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
func (h *hider) inherited(t source.Table, kin []SourceName) hiding {
	result := hiding{masks: map[int16]string{}}
	take := func(name SourceName) ruling {
		theirs := ruleOn(h.selector.rules, name, t.Relation)
		for num, said := range theirs.columns {
			result.masks[num] = stricter(result.masks[num], said.value)
		}
		return theirs
	}
	for _, name := range kin {
		result.filter = bothFilters(result.filter, take(name).filter.value)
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

// recall returns what earlier runs have hidden of a table's values, under whichever table they stood then.
func (h *hider) recall(t source.Table) hiding {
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
		if !known {
			past.kin = slices.Clone(namesake.Kin)
			past.hideRenamed(namesake, t)
		}
	}
	// The record answers for the columns that it knows, and the rules that have gone missing for any other.
	held := ruleOn(h.selector.heldRules, name, t.Relation)
	for num, said := range held.columns {
		isNew := int(num) > len(own.Source.Attributes)
		if !known && hasNamesake {
			isNew = columnCalled(h.records[id].Source.Relation, t.Attribute(num).Name) == 0
		}
		if isNew {
			past.masks[num] = stricter(past.masks[num], said.value)
		}
	}
	if !known && !hasNamesake {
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

// hideRenamed is for a table that was made anew without a column that was hidden. Any column with a new name may be
// that one, apart from those that rows are found by, which it was not.
func (h *hiding) hideRenamed(old Record, t source.Table) {
	missing := ""
	wasKey := false
	for num, mask := range old.hidden() {
		if byName(old.Source.Relation, t.Relation)(num) == 0 {
			missing = stricter(missing, mask)
			wasKey = wasKey || slices.Contains(old.Source.Key, num)
		}
	}
	var fresh []int16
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
		return
	}
	for _, num := range fresh {
		h.masks[num] = missing
	}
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
