package state

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
)

// KeptColumn is a column of a lake table that holds rows which the source no longer has. Its Num is 0 unless it
// follows a column of the source.
type KeptColumn struct {
	Column
	// Of is the attnum of the column whose earlier values it holds, or 0 if that column is gone.
	Of int16 `json:"of,omitempty"`
	// Was is the name that its column had at the source when it went.
	Was string `json:"was,omitempty"`
	// Inputs names the columns that it was generated from then, with a line end between two.
	Inputs string `json:"inputs,omitempty"`
}

// Origin is the attnum of the column that its values are from, or 0.
func (c KeptColumn) Origin() int16 { return cmp.Or(c.Num, c.Of) }

// numbered matches what is added to the name of a column that gives way to another.
var numbered = regexp.MustCompile(`(__\d+)+$`)

// LastName is for a column whose origin is gone. State format 1 has no Was, but the lake's name tells.
func (c KeptColumn) LastName() string {
	return cmp.Or(c.Was, numbered.ReplaceAllString(c.LakeName, ""))
}

// LeftBehind returns the column as one that no longer follows the source.
func (c KeptColumn) LeftBehind() KeptColumn {
	c.Of = c.Origin()
	c.Num = 0
	return c
}

// SideTable is a lake table that a record claims beside its mirror.
type SideTable struct {
	LakeSchema string `json:"lake_schema"`
	LakeTable  string `json:"lake_table"`
	// Columns leaves out the version columns with which a history starts.
	Columns []KeptColumn `json:"columns"`
}

// Name is the lake table's.
func (t SideTable) Name() lake.Name { return lake.Name{Schema: t.LakeSchema, Table: t.LakeTable} }

// History is the lake table that keeps a table's versions. A column that the mirror no longer has stays, with attnum 0.
type History struct {
	SideTable
	// Paused is set once the setting is off. The record keeps its claim to the table.
	Paused bool `json:"paused,omitempty"`
}

// KeptTable is a lake table that no longer follows the source, and that holds rows which exist nowhere else.
type KeptTable struct {
	SideTable
	// Versions is set if it is a history.
	Versions bool `json:"versions,omitempty"`
}

// SideTables returns the record's kept tables, and its history as one more.
func (r Record) SideTables() []KeptTable {
	if r.History == nil {
		return r.KeptTables
	}
	return append(slices.Clone(r.KeptTables), KeptTable{SideTable: r.History.SideTable, Versions: true})
}

// KeepsHistory reports whether the table's history follows it.
func (r Record) KeepsHistory() bool { return r.History != nil && !r.History.Paused }

// Histories names those of the record's lake tables that are histories.
func (r Record) Histories() (names []lake.Name) {
	for _, side := range r.SideTables() {
		if side.Versions {
			names = append(names, side.Name())
		}
	}
	return names
}

// KeptColumns returns those of the record's own lake table, without that of SoftDelete.
func (r Record) KeptColumns() []KeptColumn {
	columns := make([]KeptColumn, 0, len(r.Columns)+len(r.Former))
	for _, c := range r.Columns {
		columns = append(columns, KeptColumn{Column: c})
	}
	return append(columns, r.Former...)
}

// AllColumns returns those of all lake tables that the record claims.
func (r Record) AllColumns() []KeptColumn {
	columns := append(r.KeptColumns(), r.Dropped...)
	for _, side := range r.SideTables() {
		columns = append(columns, side.Columns...)
	}
	return columns
}
