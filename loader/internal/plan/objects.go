package plan

import (
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// misnamed names a column whose values in the lake may spell an object as Postgres no longer does, or returns "".
func misnamed(before, now state.Record) string {
	names := now.Source.ObjectNames
	for i, c := range now.Columns {
		if names.Columns[c.Num] == nil || c.Mask == state.MaskNull || before.ColumnOf(c.Num) < 0 {
			continue
		}
		// A row that is gone at the source is deleted under the new name. If rows are found by this column, that misses
		// the lake's, which goes unnoticed where deletes need not find their rows.
		missable := (now.Filter != "" || now.SoftDelete) && (len(now.Key) == 0 || now.InKey(c.Num))
		changed, known := names.Changed(before.Source.ObjectNames, c.Num)
		if !known || len(changed) > 0 && (!names.Spared[c.Num] || missable) {
			return now.SourceName(i)
		}
	}
	return ""
}

// nameChecks returns the checks for the names of objects in the table's changes. places is as streamed returns it.
func (t *Table) nameChecks(places map[string]int) (checks map[int]cdc.NameCheck) {
	names := t.Source.ObjectNames
	for num := range names.Columns {
		if column, sent := places[t.Source.Attribute(num).Name]; sent && column >= 0 {
			put(&checks, column, names.Check(t.Before.Source.ObjectNames, num))
		}
	}
	return checks
}

// LearnsNames reports whether the table's changes may hold enum labels or names of objects that its stored record
// lacks. They must not be committed before the record that would notice their rename.
func (t *Table) LearnsNames() bool {
	return len(t.Labels) > 0 || !t.Source.ObjectNames.Equal(t.Before.Source.ObjectNames)
}
