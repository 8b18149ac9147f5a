package plan

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// columnNamed returns the attnum of the column that a user means by a name, or 0.
func columnNamed(r source.Relation, name string) int16 {
	meant := spellings(name)
	return cmp.Or(columnCalled(r, meant[0]), columnCalled(r, meant[1]))
}

// spellings returns the two names that a user may mean by one, the likelier first. As in SQL, a name in double quotes is
// taken as it is. Any other is first taken as typed, and then in lower case.
func spellings(name string) []string {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		return []string{unquote(name), name}
	}
	return []string{strings.TrimSpace(name), duck.Fold(strings.TrimSpace(name))}
}

// onlyColumn returns a relation by which to ask the rules about a name, which has the attnum 1 there.
func onlyColumn(name string) source.Relation {
	return source.Relation{Attributes: []source.Attribute{{Name: name}}}
}

// columnCalled returns the attnum of the column with exactly this name, or 0.
func columnCalled(r source.Relation, name string) int16 {
	return int16(1 + slices.IndexFunc(r.Attributes, func(a source.Attribute) bool { return !a.Dropped && a.Name == name }))
}

// liveColumns yields the columns that are not dropped, with their attnums.
func liveColumns(r source.Relation) iter.Seq2[int16, source.Attribute] {
	return func(yield func(int16, source.Attribute) bool) {
		for i, a := range r.Attributes {
			if !a.Dropped && !yield(int16(i+1), a) {
				return
			}
		}
	}
}

// refuse returns the error for a setting that the table cannot have.
func (t *Table) refuse(problem, hint string) error {
	return &source.TableError{OID: t.Source.OID, Err: fault.New(fault.Act, fault.SettingUnfit, "%s %s", t.Source, problem).WithHint("%s", hint)}
}

// shape gives a table its columns, from the attnums of those that the source sends, and applies the user's settings.
func (in Input) shape(t *Table, mirrored []int16) error {
	hiding := in.hider.of(t.Source)
	if err := in.checkNotLost(t, hiding); err != nil {
		return err
	}
	t.Filter = hiding.filter
	t.Kin = hiding.kin
	t.Generated = t.Source.Lineage.Inputs
	t.exposure = exposure{in.hider, t.Source, hiding}
	t.Allowance = hiding.stored(t.Before)
	t.Omitted = without(t.Omitted, func(name string) bool { return hiding.allowance.unlisted[columnCalled(t.Source.Relation, name)] })
	t.Notes = append(t.Notes, hiding.notes(t.Source)...)
	if t.Filter != "" {
		if err := t.findInputs(mirrored); err != nil {
			return err
		}
	}
	if err := t.chooseFormat(); err != nil {
		return err
	}
	if err := t.hide(mirrored, hiding.masks); err != nil {
		return err
	}
	if err := in.chooseColumns(t, mirrored, hiding.masks); err != nil {
		return err
	}
	t.SoftDelete = t.settings.SoftDelete
	t.SyncedAt = t.settings.SyncedAt
	t.Unlock(in.MaskKey)
	switch {
	case len(t.Columns) == 0:
		return t.refuse("has no column that is not omitted", "exclude the table instead")
	case t.SoftDelete && !t.hasKey():
		return t.refuse("has no key by which to tell its deleted rows", "turn soft_delete off for it, and use history instead")
	}
	return t.layOut()
}

// hide notes in the record which columns are hidden, and refuses the masks that the table cannot have.
func (t *Table) hide(mirrored []int16, hidden map[int16]string) error {
	for num, mask := range hidden {
		if !slices.Contains(mirrored, num) {
			put(&t.Unsent, num, mask)
		}
	}
	for _, num := range mirrored {
		mask := hidden[num]
		name := "column " + pg.Show(t.Source.Attribute(num).Name)
		_, unlisted := t.Allowance.Unlisted[num]
		partitions := mask != "" && slices.Contains(t.Source.PartitionKeys(), t.Source.Attribute(num).Name)
		switch {
		case mask == "":
			continue
		case unlisted && partitions:
			return t.refuse("is partitioned by "+name+", which its list of columns leaves out", "add it to columns")
		case unlisted && slices.Contains(t.Key, num):
			return t.refuse("has "+name+" in its key, by which changes find their rows, and its list of columns leaves it out",
				"add it to columns, and to mask_hmac if its values must stay out of the lake; or use refresh mode for the table")
		case partitions:
			return t.refuse("is partitioned by "+name+", whose values the partitions' bounds would give away",
				"do not omit or mask that column, or name it in unmask")
		case mask != state.MaskHMAC && slices.Contains(t.Key, num):
			return t.refuse("has "+name+" in its key, by which changes find their rows",
				"give this table an entry that masks the column with hmac or names it in unmask, or use refresh mode for it")
		case mask == state.MaskHMAC && len(t.maskKey) < 16:
			return t.lacksMaskKey(name)
		case mask == state.MaskHMAC:
			t.KeyCheck = state.KeyCheck(t.maskKey)
		case mask == state.Omitted:
			t.Unread = append(t.Unread, num)
		}
	}
	return nil
}

// lacksMaskKey is the table's own trouble only if it has needed no key so far. Otherwise the run has lost the key.
func (t *Table) lacksMaskKey(column string) error {
	err := fault.New(fault.Usage, fault.ConfigInvalid, "%s of %s has an hmac mask, which needs a key of 16 characters or more", column, t.Source).
		WithHint("set LAKEFERRY_MASK_KEY, or mask_key in the file, to a secret such as `openssl rand -hex 32` prints")
	if t.Before != nil && t.Before.KeyCheck != "" {
		return err
	}
	return &source.TableError{OID: t.Source.OID, Err: err}
}

// hasKey reports whether the lake table has columns that are unique, and follows deletes by them.
func (t *Table) hasKey() bool {
	if t.Mode != state.Refresh {
		return len(t.Key) > 0
	}
	return len(t.RowKey()) > 0 && !slices.ContainsFunc(t.RowKey(), func(num int16) bool {
		return t.MaskOf(num) == state.Omitted || t.MaskOf(num) == state.MaskNull
	})
}

const renameHint = "put the new name in table_settings; to do without the setting, remove it there"

// checkNotLost fails if a rename has taken a table or a column out from under a setting that still stands.
func (in Input) checkNotLost(t *Table, hiding hiding) error {
	b := t.Before
	if b == nil || b.Retired {
		return nil
	}
	was := in.Selector.settingsOf(b.Source.Schema, b.Source.Name)
	ruled := applyRules(in.Selector.rules, nameOf(b.Source.Relation), b.Source.Relation)
	renamed := nameOf(b.Source.Relation) != nameOf(t.Source.Relation)
	if was.History && !t.settings.History || was.SoftDelete && !t.settings.SoftDelete || was.SyncedAt && !t.settings.SyncedAt ||
		was.Iceberg && !t.settings.Iceberg || renamed && ruled.filter.value != "" && slices.Contains(hiding.remembered, 0) {
		return t.refuse("was renamed from "+b.Source.String()+", and would lose its settings", renameHint)
	}
	if len(hiding.suspects) > 0 {
		suspect := pg.Show(t.Source.Attribute(hiding.suspects[0]).Name)
		return t.refuse("takes the name of a table with a hidden column that it lacks, and which may be "+suspect,
			"name that column in an omit or a mask of the table, or in unmask")
	}
	for _, num := range hiding.remembered {
		if secrecy(ruled.columns[num].value) >= 0 && (renamed || b.Source.Attribute(num).Name != t.Source.Attribute(num).Name) {
			return t.refuse("would show column "+pg.Show(t.Source.Attribute(num).Name)+
				", which was hidden as "+pg.Show(b.Source.Schema, b.Source.Name, b.Source.Attribute(num).Name), renameHint)
		}
	}
	return cmp.Or(in.checkListsNotLost(t, hiding), t.checkTypesNotLost(was))
}

// findInputs finds the columns that the filter may read.
func (t *Table) findInputs(mirrored []int16) error {
	filter, err := source.ParseFilter(t.Filter)
	if err != nil {
		return t.refuse("has a filter that "+err.Error(), "write one condition over the table's own columns, such as region = 'eu'")
	}
	for num, a := range liveColumns(t.Source.Relation) {
		if !slices.Contains(filter.Names, a.Name) {
			continue
		}
		if !slices.Contains(mirrored, num) {
			return t.refuse("has a filter on column "+pg.Show(a.Name)+", which is generated and so is not streamed",
				"write out the column's expression in the filter")
		}
		t.Inputs = append(t.Inputs, state.Column{Num: num, Type: a.Type})
	}
	return nil
}

// whySettingsNeedCopy says why the rows that the lake has are not those that the new settings call for, or returns "".
func whySettingsNeedCopy(before, now state.Record) string {
	for num, a := range liveColumns(now.Source.Relation) {
		if int(num) <= len(before.Source.Attributes) && before.MaskOf(num) != now.MaskOf(num) {
			return "what is hidden of column " + pg.Show(a.Name) + " changed"
		}
	}
	switch {
	case before.KeyCheck != now.KeyCheck && before.KeyCheck != "" && now.KeyCheck != "":
		return "the key of its masks changed"
	case (before.Vortex == nil) != (now.Vortex == nil):
		return "its format changed"
	case before.Filter != now.Filter:
		return "its filter changed"
	case !slices.EqualFunc(before.Inputs, now.Inputs, func(a, b state.Column) bool {
		// A column that is mirrored is looked after as such.
		was := before.Source.Attribute(a.Num)
		is := now.Source.Attribute(b.Num)
		return a.Num == b.Num && (now.ColumnOf(b.Num) >= 0 || was.Xmin == is.Xmin && slices.Equal(was.TypeFacts, is.TypeFacts))
	}):
		return "a column that its filter reads was altered"
	case before.SoftDelete && !now.SoftDelete:
		return "it no longer keeps deleted rows"
	}
	return whyComputedNeedsCopy(before, now)
}

// checkReserved fails if a column has a name that a setting needs for one of its own.
func (t *Table) checkReserved() error {
	reserved := namespace{state.DeletedAt.Name: t.SoftDelete, state.SyncedAtColumn: t.SyncedAt}
	for _, c := range history.VersionColumns() {
		reserved[c.Name] = t.settings.History
	}
	for _, c := range t.Columns {
		if reserved.has(c.LakeName) {
			return t.refuse("has a column "+pg.Show(c.LakeName)+", whose name history, soft_delete or synced_at needs",
				"omit the column, or turn the setting off for this table")
		}
	}
	return nil
}
