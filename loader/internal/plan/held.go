package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// CopyStep says how a table's copy meets the rows that the lake holds. The zero value is for a copy that is only added.
type CopyStep struct {
	// Held, unless it is nil, describes the rows that the copy is compared with. If the lake table stays, the copy lands as
	// its difference. Otherwise equal rows pass on their stamps.
	Held *diff.Held
	// Rewrite is set if the table's files must go even so, because they hold values that are now kept out of the lake.
	Rewrite bool

	// Watched is set if the copy is to note its snapshot, for the next one.
	Watched bool
	// Since, unless it is nil, describes the snapshot that the held rows are from. Of the leaves in Known, the copy needs
	// only the rows that have been written since.
	Since *state.Seen
	Known map[uint32]bool
}

// alterRefreshed has the lake table of a table in Refresh mode follow DDL in place, where that leaves its rows equal.
func (in Input) alterRefreshed(t *Table) {
	b := t.Before
	if t.Mode != state.Refresh || b == nil || !in.intact(*b) || in.fits(*b, t) || !alterable(*b, t.Record) {
		return
	}
	kept, _ := compareLeaves(b.Source, t.Source)
	var step Step
	if step.alterColumns(*b, t.Record, kept, in) != "" || len(step.Backfill) > 0 {
		return
	}
	// The source has worked out a value for each row. And companions would have to move behind the new column.
	computed := func(c state.Column) bool {
		return c.Companion || b.ColumnOf(c.Num) < 0 && t.Source.Attribute(c.Num).Generated != ""
	}
	if len(step.Alter.Add) > 0 && (slices.ContainsFunc(kept, leafPair.rewritten) || slices.ContainsFunc(t.Columns, computed)) {
		return
	}
	t.alters = true
	t.Alter = step.Alter
	if t.SoftDelete && !b.SoftDelete {
		t.Alter.Add = append(t.Alter.Add, lake.NewColumn{Column: state.DeletedAt})
	}
}

// alterable reports whether a lake table holds the columns that it keeps in the form that they are to have.
func alterable(before, now state.Record) bool {
	return before.LakeSchema == now.LakeSchema && before.Vortex == nil && before.Mode != state.Append && len(before.Former) == 0 &&
		len(before.Computed) == 0 && whySettingsNeedCopy(before, now) == "" && retyped(before, now) == ""
}

// fillBeforeCopy returns the constant that the held rows get in a column which is added to take a copy, or "".
func (t *Table) fillBeforeCopy(column string) string {
	for _, added := range t.Alter.Add {
		if t.alters && added.Name == column && added.Fill != nil {
			return duck.Literal(*added.Fill)
		}
	}
	return ""
}

// staying returns the earlier record whose lake table stays. It is nil if the table is made.
func (t *Table) staying() *state.Record {
	for _, old := range t.earlierRecords() {
		if !t.Create && old.Name() == t.From {
			return old
		}
	}
	return nil
}

// planHeld finds the rows that a table's copy is compared with.
func (in Input) planHeld(t *Table) {
	old := t.staying()
	switch {
	case !t.Copies():
	case t.Vortex != nil:
		if t.Before != nil && t.Vortex == t.Before.Vortex && in.fits(*t.Before, t) {
			t.Held = &diff.Held{Table: t.Before.Name()}
		}
	case old != nil:
		t.Held = t.heldInPlace()
		exposed := t.inheritDropped(old, renumber(old.KeptColumns(), old, t))
		t.Rewrite = exposed || old.KeyCheck != t.KeyCheck || t.Filter != "" && t.Filter != old.Filter
	case t.SyncedAt && t.earlier() != nil && t.earlier().SyncedAt && t.earlier().Name() == t.Name() && in.intact(*t.earlier()):
		t.Held = in.heldBefore(t, t.earlier())
	}
}

// heldInPlace describes the rows of the lake table as they will be after Alter.
func (t *Table) heldInPlace() *diff.Held {
	held := &diff.Held{Table: t.From, Where: "true"}
	for _, c := range t.LakeColumns() {
		value := "t." + duck.Ident(c.Name)
		for from, to := range t.Alter.Rename {
			if to == c.Name {
				value = "t." + duck.Ident(from)
			}
		}
		if slices.ContainsFunc(t.Alter.Add, func(added lake.NewColumn) bool { return added.Name == c.Name }) {
			value = cmp.Or(t.fillBeforeCopy(c.Name), "NULL")
		}
		held.Values = append(held.Values, value)
	}
	return held
}

// heldBefore describes the rows of a lake table that is replaced, in Columns and then in the mark of SoftDelete. A row
// with a value that its column can no longer hold equals none.
func (in Input) heldBefore(t *Table, earlier *state.Record) *diff.Held {
	held := &diff.Held{Table: earlier.Name(), Where: kept.Live(earlier.SoftDelete && !t.SoftDelete)}
	old := renumber(earlier.KeptColumns(), earlier, t)
	now := t.KeptColumns()
	for i, c := range t.Columns {
		was := formsOf(old, c.Num)
		if len(was) == 0 {
			held.Values = append(held.Values, in.valueWhenAdded(t, i))
			continue
		}
		mapping := t.mapColumn(c, earlier, was, formsOf(now, c.Num))
		value := cmp.Or(mapping.Value, "NULL")
		if mapping.Kind != kept.Same {
			held.Where += fmt.Sprintf(" AND (t.%s IS NULL OR (%s) IS NOT NULL)", duck.Ident(was[0].LakeName), value)
		}
		held.Values = append(held.Values, value)
	}
	return held
}

// valueWhenAdded returns the expression for what a new column has given the older rows. It is "" if nothing tells any more,
// so that its values do not make them differ.
func (in Input) valueWhenAdded(t *Table, column int) string {
	c := t.Columns[column]
	var leaves []leafPair
	if t.Before != nil {
		leaves, _ = compareLeaves(t.Before.Source, t.Source)
	}
	var step Step
	unknown := len(leaves) == 0 || slices.ContainsFunc(leaves, leafPair.rewritten) || t.Source.Attribute(c.Num).Generated != ""
	if unknown || !step.addColumn(column, t.Record, leaves, in.Text) {
		return ""
	}
	if fill := step.Alter.Add[0].Fill; fill != nil {
		return duck.Literal(*fill)
	}
	return cmp.Or(step.Backfill[c.LakeName], "NULL")
}

// Compared is Held for the table's present columns. Which former ones it has is known only at its commit.
func (t *Table) Compared() diff.Held {
	held := *t.Held
	if !t.Create {
		return held
	}
	held.Values = append(slices.Clone(held.Values), make([]string, len(t.Former))...)
	switch {
	case t.SoftDelete && t.earlier().SoftDelete:
		held.Values = append(held.Values, "t."+kept.DeletedAt)
	case t.SoftDelete:
		held.Values = append(held.Values, "NULL")
	}
	return held
}

// planStamp gives a lake table that stays the column of SyncedAt, or takes it away. Under another name it gets new
// stamps, since those who read that name may have seen later ones.
func (t *Table) planStamp() {
	old := t.staying()
	if old == nil {
		return
	}
	stays := old.SyncedAt && t.SyncedAt && old.Name() == t.Name()
	t.GainsStamp = t.SyncedAt && !stays
	if old.SyncedAt && !stays {
		t.Alter.Drop = append(t.Alter.Drop, state.SyncedAtColumn)
	}
}
