package plan

import (
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// hiddenEarlier is what earlier runs have hidden of a table's values, under whichever table they stood then.
type hiddenEarlier struct {
	// masks leaves the allow-lists to listed. The other fields are as in a hiding.
	masks    map[int16]string
	listed   listedBefore
	filter   string
	kin      []state.SourceName
	suspects []int16
}

// hiddenBefore takes a table, and what the present rules say of it.
func (h *hider) hiddenBefore(t source.Table, ruled ruleEffect) hiddenEarlier {
	past := hiddenEarlier{masks: map[int16]string{}}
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
	held := applyRules(h.selector.heldRules, name, t.Relation)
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
	if len(past.listed.lists) == 0 {
		past.listed.lists = h.selector.earlierLists(name)
		past.listed.takeColumns(own, func(num int16) int16 { return num })
	}
	ownListed := listedBefore{past.listed.lists, maps.Clone(past.listed.unlisted)}
	h.addNewKin(t, &past)
	if h.selector.listsByName(t) {
		past.listed = ownListed // its own list has the last word
	}
	return past
}

// addNewKin adds the tables that have become kin since the last run, with what was hidden of them.
func (h *hider) addNewKin(t source.Table, past *hiddenEarlier) {
	settled := append(slices.Clone(past.kin), nameOf(t.Relation))
	join := func(name state.SourceName) (isNew bool) {
		if slices.Contains(settled, name) {
			return false
		}
		if !slices.Contains(past.kin, name) {
			past.kin = append(past.kin, name)
		}
		return true
	}
	for _, relation := range t.Relations() {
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
		if join(listedName(parent)) && mirrored {
			past.take(record, byName(record.Source.Relation, t.Relation))
		}
	}
	for _, base := range t.Lineage.Bases {
		if record, mirrored := h.records[base.OID]; mirrored {
			record.Filter = "" // a view need not have the columns that it reads
			record.Allowance.Lists = h.forView(record.Allowance.Lists, base, t, past.listed)
			past.take(record, byName(record.Source.Relation, t.Relation))
		}
	}
}

// take adds what a record hides. renumber leads from its attnums to the table's, or to 0.
func (h *hiddenEarlier) take(r state.Record, renumber func(int16) int16) {
	h.filter = bothFilters(h.filter, r.Filter)
	h.listed.take(r, renumber)
	for num, mask := range r.HiddenByName() {
		if now := renumber(num); now != 0 {
			h.masks[now] = stricter(h.masks[now], mask)
		}
	}
}

// renamedColumns is for a table that was made anew. If it lacks a column that was hidden, any with a new name may be
// that one, apart from those that rows are found by, which it was not. It returns them, and that column's mask.
func renamedColumns(old state.Record, t source.Table) (fresh []int16, missing string) {
	wasKey := false
	for num, mask := range old.HiddenByName() {
		if byName(old.Source.Relation, t.Relation)(num) == 0 {
			missing = stricter(missing, mask)
			wasKey = wasKey || slices.Contains(old.Source.Key, num)
		}
	}
	shared := 0
	for num, a := range liveColumns(t.Relation) {
		switch {
		case columnCalled(old.Source.Relation, a.Name) != 0:
			shared++
		case !slices.Contains(t.PartitionKeys(), a.Name) && (wasKey || !slices.Contains(t.Key, num)):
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
func through(holder state.Record, now, table source.Relation) func(int16) int16 {
	return func(num int16) int16 {
		own, known := ownNumber(holder, now, num)
		if !known {
			return byName(holder.Source.Relation, table)(num)
		}
		if own == 0 || now.Attribute(own).Dropped {
			return 0
		}
		return byName(now, table)(own)
	}
}
