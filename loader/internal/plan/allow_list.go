package plan

import (
	"maps"
	"reflect"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// allowLists is the lists that apply to one table. A column must be on all of them, so without any every column is allowed.
type allowLists []state.AllowList

// checkAllowList refuses an empty list, which may come from a variable that is not set, and could mean all columns or none.
func checkAllowList(r state.Rule) error {
	switch {
	case r.Columns != nil && len(r.Columns) == 0:
		return fault.New(fault.Usage, fault.ConfigInvalid, "the table setting for %q has an empty list of columns", r.Match).
			WithHint("name the columns to mirror, or '*' for all of them; to mirror none, exclude the table")
	case len(r.Columns) > 1 && slices.Contains(r.Columns, state.AllColumns):
		return fault.New(fault.Usage, fault.ConfigInvalid, "the table setting for %q lists '*' beside other columns", r.Match).
			WithHint("name the columns to mirror, or only '*' for all of them")
	}
	return nil
}

// newlyListed returns the names that a rule's list did not have in the last run. An older name may be that of a dropped
// column, which a history keeps only while it is listed.
func (s *Selector) newlyListed(r state.Rule) []string {
	return without(r.Columns, func(column string) bool {
		return column == state.AllColumns || slices.ContainsFunc(s.previous.Rules, func(old state.Rule) bool {
			return slices.Equal(old.Match, r.Match) && slices.Contains(old.Columns, column)
		})
	})
}

// listsFor returns the lists of the rules that match a table. A later rule can widen them only in so many words: its
// unmask adds to them, and its '*' takes them back.
func listsFor(rules []rule, name state.SourceName) (lists allowLists) {
	for _, r := range rules {
		if r.Columns == nil && len(lists) == 0 || !r.match.Include(name.Schema, name.Table, false) {
			continue
		}
		for _, column := range slices.Sorted(maps.Keys(r.Masks)) {
			for i, l := range lists {
				if r.Masks[column] == state.MaskNone && !l.Open() {
					lists[i].Columns = append(slices.Clone(l.Columns), column)
				}
			}
		}
		switch own := (state.AllowList{Match: r.Match, Columns: r.Columns}); {
		case own.Open():
			lists = allowLists{own}
		case r.Columns != nil:
			lists = append(lists, own)
		}
	}
	return lists
}

// with adds those of some lists that are not there yet.
func (ls allowLists) with(more allowLists) allowLists {
	for _, l := range more {
		if !ls.has(l) {
			ls = append(slices.Clip(ls), l)
		}
	}
	return ls
}

func (ls allowLists) has(list state.AllowList) bool {
	return slices.ContainsFunc(ls, func(l state.AllowList) bool { return reflect.DeepEqual(l, list) })
}

// versionsOf returns the lists that are for the same patterns as another.
func (ls allowLists) versionsOf(list state.AllowList) allowLists {
	return without(ls, func(l state.AllowList) bool { return !slices.Equal(l.Match, list.Match) })
}

// missingFrom returns the lists of which others have no version.
func (ls allowLists) missingFrom(others allowLists) allowLists {
	return without(ls, func(l state.AllowList) bool { return len(others.versionsOf(l)) > 0 })
}

// restricting returns the lists that do not let every column in.
func (ls allowLists) restricting() allowLists { return without(ls, state.AllowList.Open) }

// lacking returns the attnums of a relation's columns that some list does not have.
func (ls allowLists) lacking(r source.Relation) (unlisted map[int16]bool) {
	for _, l := range ls.restricting() {
		listed := listedBy(allowLists{l}, r)
		for num := range liveColumns(r) {
			if !listed[num] {
				put(&unlisted, num, true)
			}
		}
	}
	return unlisted
}

// allow reports whether the lists would let in a column of this name.
func (ls allowLists) allow(column string) bool { return len(ls.lacking(onlyColumn(column))) == 0 }

// listedBy returns the attnums of the columns that any of some lists names.
func listedBy(lists allowLists, r source.Relation) (listed map[int16]bool) {
	for _, l := range lists.restricting() {
		for _, column := range l.Columns {
			put(&listed, columnNamed(r, column), true)
		}
	}
	return listed
}

// narrows reports whether the lists leave out a name that earlier ones let in.
func (ls allowLists) narrows(earlier allowLists) bool {
	earlier = earlier.restricting()
	if len(earlier) == 0 {
		return len(ls.restricting()) > 0
	}
	return slices.ContainsFunc(earlier[0].Columns, func(column string) bool {
		return slices.ContainsFunc(spellings(column), func(name string) bool { return earlier.allow(name) && !ls.allow(name) })
	})
}

// listedBefore is what allow-lists have done to a table's values, under whichever table they stood then.
type listedBefore struct {
	lists allowLists
	// unlisted tells, for each column that they have met, whether they left it out.
	unlisted map[int16]bool
}

// take adds what they have done to a record. renumber leads from its attnums to the table's, or to 0.
func (b *listedBefore) take(r state.Record, renumber func(int16) int16) {
	b.lists = b.lists.with(r.Allowance.Lists)
	if len(r.Allowance.Lists) > 0 {
		b.takeColumns(r, renumber)
	}
}

func (b *listedBefore) takeColumns(r state.Record, renumber func(int16) int16) {
	for num := range liveColumns(r.Source.Relation) {
		_, unlisted := r.Allowance.Unlisted[num]
		now := renumber(num)
		put(&b.unlisted, now, unlisted || b.unlisted[now])
	}
}

// allowance is what allow-lists say of one table's columns.
type allowance struct {
	// direct holds the lists that this run's rules give it and its kin. present adds those of the tables that a view
	// reads, and lists also those that the lake remembers.
	direct, present, lists allowLists
	// unlisted holds the attnums of the columns that are left out, and remembered those of them that no present list lacks.
	unlisted   map[int16]bool
	remembered []int16
	// added holds the attnums of the columns that the user has just put on one of the table's own lists.
	added map[int16]bool
}

// allowanceOf decides which columns the lists leave out. own is what the present rules say of the table by name.
//
// A list that has gone missing holds until the table has a new one, or a changed one for the same patterns. A column
// that was left out stays so until the lists change in its favour, so no rename can let it in.
func (h *hider) allowanceOf(t source.Table, own ruleEffect, past hiddenEarlier) allowance {
	ownLists := listsFor(h.selector.rules, nameOf(t.Relation))
	ofKin, ofBases := h.inheritedLists(t, past)
	a := allowance{direct: ownLists.with(ofKin)}
	a.present = a.direct.with(ofBases)
	before := past.listed
	if len(ownLists) > 0 && ownLists[0].Open() && !before.lists.has(ownLists[0]) {
		before = listedBefore{}
	}
	missing := before.lists.missingFrom(a.present)
	// Of two entries with the same patterns, one that is unchanged does not stand for the other. A view has several forms of one list.
	if len(t.Lineage.Bases) == 0 {
		missing = without(before.lists.missingFrom(without(a.present, before.lists.has)), a.present.has)
	}
	for _, l := range ownLists {
		versions := before.lists.versionsOf(l)
		if len(versions) == 0 {
			missing = nil
		}
		had := listedBy(versions, t.Relation)
		for num := range listedBy(allowLists{l}, t.Relation) {
			if !had[num] {
				put(&a.added, num, true)
			}
		}
	}
	a.lists = a.present.with(missing)

	ownLacks := ownLists.lacking(t.Relation)
	presentLacks := a.present.lacking(t.Relation)
	missingLacks := missing.lacking(t.Relation)
	lackedBefore := before.lists.lacking(t.Relation)
	for num := range liveColumns(t.Relation) {
		said := own.columns[num]
		unmasked := said.value == state.MaskNone
		wasUnlisted, met := before.unlisted[num]
		switch {
		case ownLacks[num], presentLacks[num] && (!unmasked || !said.exact):
			put(&a.unlisted, num, true)
		case a.added[num], unmasked && (said.exact || said.fresh):
		case wasUnlisted && (missingLacks[num] || !lackedBefore[num]), !met && missingLacks[num]:
			put(&a.unlisted, num, true)
			a.remembered = append(a.remembered, num)
		}
	}
	return a
}

// inheritedLists returns those of a table's kin, and of the tables that a view reads. An entry that names the table
// itself, and gives it a list, has the last word.
func (h *hider) inheritedLists(t source.Table, past hiddenEarlier) (ofKin, ofBases allowLists) {
	if h.selector.listsByName(t) {
		return nil, nil
	}
	for _, name := range past.kin {
		ofKin = ofKin.with(listsFor(h.selector.rules, name))
	}
	for _, base := range t.Lineage.Bases {
		if base.Parent == 0 { // a partition's root is among the bases too
			ofBases = ofBases.with(h.forView(listsFor(h.selector.rules, listedName(base)), base, t, past.listed))
		}
	}
	return ofKin, ofBases
}

// listsByName reports whether a rule that names the table without a wildcard gives it a list.
func (s *Selector) listsByName(t source.Table) bool {
	return slices.ContainsFunc(s.rules, func(r rule) bool { return r.Columns != nil && r.match.Include(t.Schema, t.Name, true) })
}

// forView turns the lists of a table into lists for a view that reads it. They also have the view's columns that are not
// that table's, apart from one that was left out and is no table's any more: a view keeps its name for a column that is renamed.
func (h *hider) forView(lists allowLists, base source.Listed, view source.Table, before listedBefore) (converted allowLists) {
	has := func(table source.Listed, column string) bool {
		return columnCalled(h.tables[listedName(table)], column) != 0
	}
	_, known := h.tables[listedName(base)]
	for _, l := range lists {
		if !known || l.Open() {
			converted = append(converted, l)
			continue
		}
		columns := slices.Clone(l.Columns)
		for num, a := range liveColumns(view.Relation) {
			inAny := slices.ContainsFunc(view.Lineage.Bases, func(table source.Listed) bool { return has(table, a.Name) })
			if !has(base, a.Name) && (inAny || !before.unlisted[num]) {
				columns = append(columns, pg.Ident(a.Name))
			}
		}
		converted = append(converted, state.AllowList{Match: l.Match, Columns: columns})
	}
	return converted
}

// stored returns the allowance as a record keeps it. before, which may be nil, is the table's record so far.
func (h hiding) stored(before *state.Record) state.Allowance {
	result := state.Allowance{Lists: h.allowance.lists}
	for num := range h.allowance.unlisted {
		put(&result.Unlisted, num, h.named[num])
	}
	if before == nil {
		return result
	}
	result.Narrowings = before.Allowance.Narrowings
	losesColumn := slices.ContainsFunc(before.Columns, func(c state.Column) bool { return h.allowance.unlisted[c.Num] })
	if losesColumn || h.allowance.lists.narrows(before.Allowance.Lists) {
		result.Narrowings++
	}
	return result
}

// checkListsNotLost fails if a rename has taken a table out from under a list that still stands, or a column off such a
// list or onto it. The table must have a record.
func (in Input) checkListsNotLost(t *Table, hiding hiding) error {
	b := t.Before
	a := hiding.allowance
	lost := listsFor(in.Selector.rules, nameOf(b.Source.Relation)).restricting().missingFrom(a.present)
	if len(lost) > 0 && !in.Selector.listsByName(t.Source) {
		return t.refuse("was renamed from "+b.Source.String()+", and would lose its list of columns", renameHint)
	}
	for num, was := range liveColumns(b.Source.Relation) {
		now := t.Source.Attribute(num).Name
		if now == was.Name || !a.unlisted[num] || hiding.named[num] == state.Omitted {
			continue
		}
		switch {
		case b.ColumnOf(num) >= 0 && a.present.allow(was.Name):
			return t.refuse("would lose column "+pg.Show(now)+", which is listed in columns as "+pg.Show(was.Name),
				"add the new name to columns; to take the column out of the lake and its history, name it in omit")
		case len(a.present.restricting()) > 0 && slices.Contains(a.remembered, num) && !a.present.allow(was.Name):
			return t.refuse("would show column "+pg.Show(now)+", which was left out as "+pg.Show(was.Name),
				"name it in unmask to show it, or else take it out of columns")
		}
	}
	return nil
}

// noteUnlistedSuccessors speaks up if a table that was made anew lacks a listed column, and has a new one that is left out.
func (t *Table) noteUnlistedSuccessors() {
	old := t.replaced
	a := t.exposure.hiding.allowance
	if old == nil || t.Before != nil {
		return
	}
	var gone, fresh []string
	for i, c := range old.Columns {
		if name := old.SourceName(i); !c.Companion && columnCalled(t.Source.Relation, name) == 0 && a.lists.allow(name) {
			gone = append(gone, name)
		}
	}
	for num, attribute := range liveColumns(t.Source.Relation) {
		if a.unlisted[num] && columnCalled(old.Source.Relation, attribute.Name) == 0 {
			fresh = append(fresh, attribute.Name)
		}
	}
	if len(gone) > 0 && len(fresh) > 0 {
		t.Notes = append(t.Notes, t.Source.String()+" was made anew without the listed "+pg.ShowAll(gone)+", and its list of columns leaves out the new "+
			pg.ShowAll(fresh)+"; if that is a rename, list the new name")
	}
}
