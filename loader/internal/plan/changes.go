package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// streamed returns the columns of the table's changes, which go on after the lake table's with those that only its
// filter reads. places holds the position of each column that the source sends, by name, or -1 if it is not read.
func streamed(r state.Record) (columns []arrowconv.Column, places map[string]int) {
	columns = r.WireColumns()
	places = r.Positions()
	for i, c := range r.Columns {
		if c.Mask == state.MaskNull {
			places[r.SourceName(i)] = -1
		}
	}
	for _, num := range r.Unread {
		places[r.Source.Attribute(num).Name] = -1
	}
	for _, c := range r.Inputs {
		if name := r.Source.Attribute(c.Num).Name; places[name] < 0 {
			places[name] = len(columns)
			columns = append(columns, arrowconv.Column{Name: name, Type: c.Type})
		}
	}
	return columns, places
}

// Changes says how to read the table's changes, or returns false if this run has no use for them.
func (t *Table) Changes() (cdc.Table, bool) {
	if t.Phase == Resuming {
		return t.touches(), true
	}
	appends := t.Reconciles() && t.Before != nil && !t.Before.Retired
	if t.Copies() && !appends || !t.Streamed() {
		return cdc.Table{}, false
	}
	columns, places := streamed(t.Record)
	changes := cdc.Table{
		InputOnly: len(columns) - len(t.LakeColumns()), Unversioned: len(t.Former), SoftDelete: t.SoftDelete, History: t.KeepsHistory(),
		Columns: columns, Key: t.KeyColumns(), InsertsOnly: t.Mode == state.Append,
		VersionOffset: t.shift, From: t.CopiedAt, Fill: t.Fill, Labels: t.Labels, Relations: map[uint32]cdc.Matcher{},
	}
	changes.Names = t.nameChecks(places)
	for _, c := range t.Inputs {
		changes.Inputs = append(changes.Inputs, places[t.Source.Attribute(c.Num).Name])
	}
	kept, _ := compareLeaves(t.Before.Source, t.Source)
	for _, leaf := range kept {
		changes.Relations[leaf.now.OID] = leaf.matcher(*t.Before, t.Record)
	}
	if t.Mode == state.Append {
		t.widenForAppend(&changes)
	}
	return changes, true
}

// touches says how to read the keys that changes touch, in the leaves of which the partial copy has rows.
func (t *Table) touches() cdc.Table {
	columns, _ := streamed(t.Record)
	changes := cdc.Table{Columns: columns, Key: t.KeyColumns(), KeysOnly: true, From: t.begun.CopiedAt, Relations: map[uint32]cdc.Matcher{}}
	kept, _ := compareLeaves(t.begun.Source, t.Source)
	for _, leaf := range kept {
		if t.CopiedBlocks(leaf.now.OID) != 0 {
			changes.Relations[leaf.now.OID] = leaf.matcher(*t.begun, t.Record)
		}
	}
	return changes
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

// matcher returns the function that explains the leaf's Relation messages, which give names and types but no attnums.
//
// Between the two fingerprints the leaf has either gained columns or lost some, and any may have been renamed. So the
// number of columns, or else names that are known not to have changed, must say which is which.
func (l leafPair) matcher(before, now state.Record) cdc.Matcher {
	var was, is []int // the attributes that are sent, as indexes
	_, oldColumns := streamed(before)
	_, columns := streamed(now)
	// lost says that columns were dropped, and lostUnsent that one of those was not among the earlier ones that are sent.
	lost := false
	lostUnsent := false
	namesConstant := true
	for i, a := range l.now.Attributes {
		existed := i < len(l.before.Attributes)
		wasSent := false
		if existed && !l.before.Attributes[i].Dropped {
			_, wasSent = oldColumns[l.before.Attributes[i].Name]
		}
		_, isSent := columns[a.Name]
		switch {
		case a.Dropped && existed && l.before.Attributes[i].Dropped:
		case a.Dropped:
			lost = true
			lostUnsent = lostUnsent || !wasSent
		case isSent:
			is = append(is, i)
			namesConstant = namesConstant && existed && l.before.Attributes[i].Xmin == a.Xmin
		}
		if wasSent {
			was = append(was, i)
		}
	}
	gained := len(is) > 0 && is[len(is)-1] >= len(l.before.Attributes)

	return func(announced []cdc.Field) ([]int, bool) {
		var attributes []int
		switch n := len(announced); {
		case !lost && n >= len(was) && n <= len(is):
			attributes = is[:n]
		case !lost, gained:
			return nil, false
		case n == len(is):
			attributes = is
		case n == len(was) && !lostUnsent:
			attributes = was
		case namesConstant:
			for _, field := range announced {
				attributes = append(attributes, slices.IndexFunc(l.now.Attributes, func(a source.Attribute) bool { return a.Name == field.Name }))
			}
		default:
			return nil, false
		}
		return l.columnsOf(attributes, announced, columns)
	}
}

// columnsOf turns attribute indexes into the table's columns, if the announced types are ones that they had.
func (l leafPair) columnsOf(attributes []int, announced []cdc.Field, columns map[string]int) ([]int, bool) {
	result := make([]int, len(attributes))
	for i, at := range attributes {
		result[i] = -1
		if at < 0 || l.now.Attributes[at].Dropped {
			continue
		}
		a := l.now.Attributes[at]
		oid := announced[i].TypeOID
		column, mirrored := columns[a.Name]
		if !mirrored || column >= 0 && oid != a.TypeOID && (at >= len(l.before.Attributes) || oid != l.before.Attributes[at].TypeOID) {
			return nil, false
		}
		result[i] = column
	}
	return result, true
}
