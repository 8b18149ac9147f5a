package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func nameOf(r source.Relation) state.SourceName {
	return state.SourceName{Schema: r.Schema, Table: r.Name}
}

func listedName(l source.Listed) state.SourceName {
	return state.SourceName{Schema: l.Schema, Table: l.Name}
}

// hiding is what the lake must not get of one table.
type hiding struct {
	// masks holds, by attnum, the mask of each hidden column, or omitted.
	masks map[int16]string
	// named is masks as it would be without allow-lists.
	named     map[int16]string
	allowance allowance
	filter    string
	// kin names the tables whose settings apply to it as well, because it has rows that were theirs.
	kin []state.SourceName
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
func secrecy(mask string) int {
	return slices.Index([]string{state.MaskHMAC, state.MaskNull, state.Omitted}, mask)
}

func stricter(a, b string) string {
	if secrecy(b) > secrecy(a) {
		return b
	}
	return a
}

// hider finds what to hide of each table: what the rules say of it and of its kin, and else what the lake remembers.
type hider struct {
	selector *Selector
	records  map[uint32]state.Record
	// tables holds the source's by their present names, and renamed those by the names that their records have.
	tables  map[state.SourceName]source.Relation
	renamed map[state.SourceName]state.SourceName
	// named holds the ids of the records by their tables' names. Of two with one name it has the one that is mirrored.
	named map[state.SourceName]uint32
	// holders holds the ids of the records that have a relation as their table, or as a present or former partition.
	// Foreign records are in foreignHolders instead.
	holders        map[uint32][]uint32
	foreignHolders map[state.SourceName][]uint32
}

func newHider(selector *Selector, records map[uint32]state.Record, tables []source.Table) *hider {
	h := &hider{
		selector: selector, records: records, named: map[state.SourceName]uint32{},
		holders: map[uint32][]uint32{}, foreignHolders: map[state.SourceName][]uint32{},
		tables: map[state.SourceName]source.Relation{}, renamed: map[state.SourceName]state.SourceName{},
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
		hold := func(oid uint32, name state.SourceName) {
			if r.Foreign {
				h.foreignHolders[name] = append(h.foreignHolders[name], id)
			} else {
				h.holders[oid] = append(h.holders[oid], id)
			}
		}
		for _, relation := range r.Source.Relations() {
			hold(relation.OID, nameOf(relation))
		}
		for _, d := range r.Detached {
			hold(d.OID, d.SourceName)
		}
	}
	return h
}

// of decides column by column. An entry that names the table itself has the last word, and one that matches it by a
// wildcard cannot show what its kin hide. What the lake remembers holds until an entry that is new, or that names the
// table, says otherwise: an old one with a wildcard may only be what is left when a stricter one has gone missing.
func (h *hider) of(t source.Table) hiding {
	own := applyRules(h.selector.rules, nameOf(t.Relation), t.Relation)
	past := h.hiddenBefore(t, own)
	result := hiding{named: map[int16]string{}, allowance: h.allowanceOf(t, own, past), kin: past.kin}
	inherited := h.inherited(t, past.kin)
	for num := range liveColumns(t.Relation) {
		said := own.columns[num]
		if !said.exact && secrecy(inherited.columns[num].value) > secrecy(said.value) {
			said = inherited.columns[num]
			said.exact = false
		}
		mask := said.value
		letIn := result.allowance.added[num] && past.masks[num] == state.Omitted
		if !said.exact && !said.fresh && !letIn && secrecy(past.masks[num]) > secrecy(mask) {
			mask = past.masks[num]
			result.remembered = append(result.remembered, num)
		}
		if secrecy(mask) >= 0 {
			result.named[num] = mask
		}
	}
	result.suspects = past.suspects
	result.hideGenerated(t, own)
	result.omitUnlisted()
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
func (h *hiding) hideGenerated(t source.Table, own ruleEffect) {
	for generated, inputs := range t.Lineage.Inputs {
		if own.columns[generated].value != "" {
			continue
		}
		for _, input := range inputs {
			if mask := h.named[input]; mask != "" {
				h.named[generated] = stricter(h.named[generated], mask)
				h.remembered = slices.DeleteFunc(h.remembered, func(num int16) bool { return num == generated })
			}
		}
	}
}

// omitUnlisted completes the masks. A column that a list leaves out needs no other care.
func (h *hiding) omitUnlisted() {
	h.masks = maps.Clone(h.named)
	for num := range h.allowance.unlisted {
		h.masks[num] = state.Omitted
	}
	isUnlisted := func(num int16) bool { return h.allowance.unlisted[num] }
	h.remembered = slices.DeleteFunc(h.remembered, isUnlisted)
	h.suspects = slices.DeleteFunc(h.suspects, isUnlisted)
}

// inherited returns what the rules for a table's kin, and for the tables that a view reads, hide of it.
func (h *hider) inherited(t source.Table, kin []state.SourceName) (result ruleEffect) {
	take := func(name state.SourceName) ruleEffect {
		theirs := applyRules(h.selector.rules, name, t.Relation)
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
		take(listedName(base))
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

// notes tells the user what stays hidden although no rule asks for it.
func (h hiding) notes(t source.Table) (notes []string) {
	var names []string
	for _, num := range h.remembered {
		if num != 0 {
			names = append(names, pg.Show(t.Attribute(num).Name))
		}
	}
	if len(names) > 0 {
		notes = append(notes, t.String()+" keeps "+strings.Join(names, ", ")+
			" hidden, as the lake remembers, although no table setting asks for that; name each in a setting, or in unmask to show it")
	}
	if unlisted := t.Names(h.allowance.remembered); len(unlisted) > 0 {
		notes = append(notes, t.String()+" leaves out "+pg.ShowAll(unlisted)+", as the lake remembers from an earlier list of columns; "+
			"give it a list again, name each in unmask to show it, or give it the columns '*' to show all")
	}
	if slices.Contains(h.remembered, 0) {
		notes = append(notes, t.String()+" keeps its filter, as the lake remembers, although no table setting asks for that; "+
			"give it the filter '' to show all rows")
	}
	return notes
}

// ruleEffect is what some rules say about hiding a table's columns and rows.
type ruleEffect struct {
	// columns holds, by attnum, a mask, omitted or MaskNone.
	columns map[int16]decision
	// filtered is set if a rule gives a filter, even an empty one.
	filter   decision
	filtered bool
}

type decision struct {
	value string
	// exact is set if the rule that decided names the table without a wildcard.
	exact bool
	// fresh is set if that rule is.
	fresh bool
}

// applyRules applies the rules that match a name to a relation's columns. The last rule with a say decides, but only
// MaskNone takes back an omit: a later rule must not bring a column to light by accident.
func applyRules(rules []rule, name state.SourceName, r source.Relation) ruleEffect {
	var result ruleEffect
	for _, rule := range rules {
		if !rule.Hides() || !rule.match.Include(name.Schema, name.Table, false) {
			continue
		}
		exact := rule.match.Include(name.Schema, name.Table, true)
		for _, column := range slices.Sorted(maps.Keys(rule.Masks)) {
			num := columnNamed(r, column)
			if mask := rule.Masks[column]; mask == state.MaskNone || result.columns[num].value != state.Omitted {
				put(&result.columns, num, decision{mask, exact, rule.fresh})
			}
		}
		for _, column := range rule.Omit {
			put(&result.columns, columnNamed(r, column), decision{state.Omitted, exact, rule.fresh})
		}
		if rule.Filter != nil {
			result.filter = decision{strings.TrimSpace(*rule.Filter), exact, rule.fresh}
			result.filtered = true
		}
	}
	delete(result.columns, 0)
	return result
}

// hidingPart returns a rule without its other settings.
func hidingPart(r state.Rule) state.Rule {
	return state.Rule{Match: r.Match, Omit: r.Omit, Masks: r.Masks, Filter: r.Filter, Columns: r.Columns}
}

// hidingLike returns a function that reports whether a rule says the same about hiding as r.
func hidingLike(r state.Rule) func(state.Rule) bool {
	return func(other state.Rule) bool { return reflect.DeepEqual(hidingPart(r), hidingPart(other)) }
}

// holdRules returns what earlier runs' rules said about hiding and the present ones no longer say, the oldest first.
// A list of columns gives way to a later one for the same patterns.
func holdRules(previous state.Selection, present []state.Rule) (held []state.Rule) {
	for _, r := range slices.Concat(previous.HeldRules, previous.Rules) {
		if slices.ContainsFunc(present, hidingLike(r)) {
			continue
		}
		if slices.ContainsFunc(present, func(now state.Rule) bool { return now.Columns != nil && slices.Equal(now.Match, r.Match) }) {
			r.Columns = nil
		}
		if r.Hides() {
			held = append(slices.DeleteFunc(held, hidingLike(r)), hidingPart(r))
		}
	}
	return held
}
