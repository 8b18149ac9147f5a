package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// planSince decides whether a table in Refresh mode needs only the rows that have been written since its last copy.
func (t *Table) planSince() {
	t.Watched = t.Mode == state.Refresh && t.Source.Watchable(t.ReadColumns()) && source.OnlyBuiltIn(t.Filter)
	b := t.Before
	if !t.Watched || b == nil || b.Seen == nil || !readsAlike(*b, t.Record) {
		return
	}
	known := knownLeaves(b.Source, t.Source)
	if !t.Copies() {
		// The record gets the present fingerprint, after which nothing would show what has happened to the others.
		if len(known) == len(t.Source.Leaves()) {
			t.Seen = b.Seen
		}
		return
	}
	routine := t.Cause.Kind == Refreshed || t.Cause.Kind == WasAside
	historyFollows := !t.KeepsHistory() || !t.HistoryStep.Create && !t.HistoryStep.Behind
	if routine && historyFollows && t.Held != nil && !t.Create && !t.Rewrite && !t.alters {
		t.Since = b.Seen
		t.Known = known
	}
}

// readsAlike reports whether a row that nobody has written gives the same values under two records.
func readsAlike(before, now state.Record) bool {
	return before.Mode == now.Mode && before.SoftDelete == now.SoftDelete && slices.Equal(before.Columns, now.Columns) &&
		slices.Equal(before.RowKey(), now.RowKey()) && whySettingsNeedCopy(before, now) == "" &&
		sameAttributes(before.Source.Relation, now.Source.Relation) && before.Source.ObjectNames.Equal(now.Source.ObjectNames)
}

// sameAttributes goes by the xmin of each column's row in the catalog, and by what can change without that.
func sameAttributes(before, now source.Relation) bool {
	return slices.EqualFunc(before.Attributes, now.Attributes, func(a, b source.Attribute) bool {
		return a.Xmin == b.Xmin && sameType(a, b) && (a.Generated == "" || a.Default == b.Default) && slices.Equal(a.TypeFacts, b.TypeFacts)
	})
}

// knownLeaves returns the leaves whose rows have kept their xmin and their values, unless they were written. A rewrite
// need not keep either, and a partition that is attached brings old rows.
func knownLeaves(before, now source.Table) map[uint32]bool {
	known := map[uint32]bool{}
	kept, _ := compareLeaves(before, now)
	for _, leaf := range kept {
		if !leaf.rewritten() && sameAttributes(leaf.before, leaf.now) {
			known[leaf.now.OID] = true
		}
	}
	return known
}
