package plan

import (
	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// streamed is wireLayout with only the places of the columns that the source sends.
func streamed(r state.Record) (columns []arrowconv.Column, places map[string]int) {
	columns, places = wireLayout(r)
	for _, c := range r.Computed {
		delete(places, r.Source.Attribute(c.Num).Name)
	}
	return columns, places
}

// wireLayout returns the columns of the table's changes, which go on after the lake table's with those that only its filter
// or its computed columns read. places holds the position of each column that is sent or computed, by name, or -1 if it
// is not read.
func wireLayout(r state.Record) (columns []arrowconv.Column, places map[string]int) {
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
	read := func(num int16, t arrowconv.Type) {
		if name := r.Source.Attribute(num).Name; places[name] < 0 {
			places[name] = len(columns)
			columns = append(columns, arrowconv.Column{Name: name, Type: t})
		}
	}
	for _, c := range r.Inputs {
		read(c.Num, c.Type)
	}
	for _, c := range r.Computed {
		if places[r.Source.Attribute(c.Num).Name] < 0 {
			continue
		}
		for _, input := range c.Inputs {
			read(input, r.Source.Attribute(input).Type)
		}
	}
	return columns, places
}

// Changes says how to read the table's changes, or returns false if this run has no use for them.
func (t *Table) Changes() (cdc.Table, bool) {
	if t.FollowsKeys() {
		return t.touches(), true
	}
	appends := t.Reconciles() && t.Before != nil && !t.Before.Retired
	if t.Copies() && !appends || !t.Streamed() {
		return cdc.Table{}, false
	}
	columns, places := wireLayout(t.Record)
	changes := cdc.Table{
		InputOnly: len(columns) - len(t.LakeColumns()), Unversioned: len(t.Former), SoftDelete: t.SoftDelete, History: t.KeepsHistory(),
		Columns: columns, Key: t.KeyColumns(), KeyProof: t.keyProof(), InsertsOnly: t.Mode == state.Append,
		VersionOffset: t.shift, From: t.CopiedAt, Fill: t.Fill, Labels: t.Labels, Relations: map[uint32]cdc.Matcher{},
	}
	changes.Names = t.nameChecks(places)
	changes.Computed = t.computations()
	for _, c := range t.Inputs {
		changes.Inputs = append(changes.Inputs, places[t.Source.Attribute(c.Num).Name])
	}
	kept, _ := compareLeaves(t.Before.Source, t.Source)
	for _, leaf := range kept {
		changes.Relations[leaf.now.OID] = leaf.matcher(*t.Before, t.Record, t.hindsight)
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
			changes.Relations[leaf.now.OID] = leaf.matcher(*t.begun, t.Record, t.hindsight)
		}
	}
	return changes
}

// nameChecks returns the checks for the names of objects in the table's changes. places is as wireLayout returns it.
func (t *Table) nameChecks(places map[string]int) (checks map[int]cdc.NameCheck) {
	names := t.Source.ObjectNames
	for num := range names.Columns {
		if column, sent := places[t.Source.Attribute(num).Name]; sent && column >= 0 {
			put(&checks, column, names.Check(t.Before.Source.ObjectNames, num))
		}
	}
	return checks
}

// LearnsNames reports whether the table's changes may hold enum labels, or names of objects or columns, that its stored
// record lacks. They must not be committed before the record that would notice their rename.
func (t *Table) LearnsNames() bool {
	return t.NewFacts || t.DDL != "" || !t.Source.ObjectNames.Equal(t.Before.Source.ObjectNames)
}

// keyProof says how the stream must show that the table's key has held.
func (t *Table) keyProof() cdc.KeyProof {
	switch {
	case !t.Rekeyed:
		return cdc.KeyTrusted
	case t.Filter != "" || t.SoftDelete:
		return cdc.KeyByIdentity // their deletes need not find exactly one row
	}
	return cdc.KeyByRows
}
