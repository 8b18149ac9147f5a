package state

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
)

// Column is a mirrored column.
type Column struct {
	Num      int16          `json:"num"` // its attnum, for a partitioned table in the root
	LakeName string         `json:"lake_name"`
	Type     arrowconv.Type `json:"type"`
	// Mask is MaskNull, MaskHMAC or "". Type is then that of the values before they are masked.
	Mask string `json:"mask,omitempty"`
	// Companion is set for the column that holds the values of the one with the same attnum as Postgres prints them.
	Companion bool `json:"companion,omitempty"`
	// Final is set for a quantity that is text for a reason that a resync would meet again: it is in the key, or its
	// arrays are no lists.
	Final bool `json:"final,omitempty"`
	// Chosen is set if the user has chosen Type. The column then never falls back to another, and holds no NULL for an
	// unfit value.
	Chosen bool `json:"chosen,omitempty"`
}

// Lake describes the column as the lake has it.
func (c Column) Lake() lake.Column {
	if c.Mask == MaskHMAC {
		return lake.Column{Name: c.LakeName, Type: "VARCHAR"}
	}
	return lake.Column{Name: c.LakeName, Type: c.Type.SQL()}
}

// HeldType is the type of the values as the lake holds them.
func (c Column) HeldType() arrowconv.Type {
	switch {
	case c.Mask == MaskHMAC:
		return arrowconv.Type{Kind: arrowconv.Text}
	case c.Companion:
		return arrowconv.Type{Kind: arrowconv.Printed}
	}
	return c.Type
}

// DeletedAt is the column that SoftDelete adds.
var DeletedAt = lake.Column{Name: kept.DeletedAt, Type: "TIMESTAMPTZ"}

// SyncedAtColumn names the column that SyncedAt adds.
const SyncedAtColumn = "_synced_at"

// LakeColumns describes the lake table.
func (r Record) LakeColumns() []lake.Column {
	columns := make([]lake.Column, 0, len(r.Columns)+1)
	for _, c := range r.Columns {
		columns = append(columns, c.Lake())
	}
	for _, c := range r.Former {
		columns = append(columns, c.Lake())
	}
	if r.SoftDelete {
		columns = append(columns, DeletedAt)
	}
	return columns
}

// WireColumns describes the lake table's columns as a copy reads them, under their names at the source. One that is
// not read has no name.
func (r Record) WireColumns() []arrowconv.Column {
	columns := make([]arrowconv.Column, 0, len(r.Columns)+1)
	for i, c := range r.Columns {
		read := c.Type
		if c.Companion {
			read = r.Columns[r.ColumnOf(c.Num)].Type
		}
		columns = append(columns, arrowconv.Column{Name: r.SourceName(i), Type: read, Binary: read.Native(), Companion: c.Companion})
		switch c.Mask {
		case MaskNull:
			columns[i].Name = ""
		case MaskHMAC:
			columns[i].Key = r.maskKey
		}
	}
	for _, c := range r.Former {
		columns = append(columns, arrowconv.Column{Type: c.HeldType(), Binary: true})
	}
	if r.SoftDelete {
		columns = append(columns, arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.TimestampTZ}, Binary: true})
	}
	return columns
}

// ReadColumns names the source's columns that a copy reads, for their values or for its filter.
func (r Record) ReadColumns() (names []string) {
	for i, c := range r.Columns {
		if c.Mask != MaskNull && !c.Companion {
			names = append(names, r.SourceName(i))
		}
	}
	for _, c := range r.Inputs {
		names = append(names, r.Source.Attribute(c.Num).Name)
	}
	return names
}

// SourceName returns a mirrored column's name at the source.
func (r Record) SourceName(column int) string { return r.Source.Attribute(r.Columns[column].Num).Name }

// KeyColumns returns the positions in Columns of the key's columns.
func (r Record) KeyColumns() []int {
	key := make([]int, len(r.Key))
	for i, num := range r.Key {
		key[i] = r.ColumnOf(num)
	}
	return key
}

// ColumnOf returns the position in Columns of an attnum, or -1.
func (r Record) ColumnOf(num int16) int {
	for i, c := range r.Columns {
		if c.Num == num {
			return i
		}
	}
	return -1
}

// Counterpart returns the position in Columns of the same column of another record, be it a companion or not, or -1.
func (r Record) Counterpart(other Column) int {
	return slices.IndexFunc(r.Columns, func(c Column) bool { return c.Num == other.Num && c.Companion == other.Companion })
}

// Positions returns the position in Columns of each mirrored column, by its name at the source.
func (r Record) Positions() map[string]int {
	positions := make(map[string]int, len(r.Columns))
	for i, c := range r.Columns {
		if !c.Companion {
			positions[r.SourceName(i)] = i
		}
	}
	return positions
}

// InKey reports whether a column is part of what tells the table's rows apart, in any mode. One DOUBLE can stand for
// several numbers, so such a column is never widened.
func (r Record) InKey(num int16) bool {
	return slices.Contains(r.RowKey(), num) || slices.Contains(r.Source.Key, num)
}

// RowKey returns the attnums that tell the table's rows apart, in any mode.
func (r Record) RowKey() []int16 {
	switch {
	case len(r.Key) > 0:
		return r.Key
	case len(r.Source.Key) == 0 && r.Mode == Refresh:
		return r.Source.SharedKey()
	}
	return r.Source.Key
}

// UniqueColumns returns the positions in Columns of the RowKey, or nil if the lake lacks one of its columns.
func (r Record) UniqueColumns() []int {
	r.Key = r.RowKey()
	key := r.KeyColumns()
	if slices.ContainsFunc(key, func(column int) bool { return column < 0 || r.Columns[column].Mask == MaskNull }) {
		return nil
	}
	return key
}

// NamingColumns returns the columns that name a row for a person: the key, or in any mode the table's primary key.
func (r Record) NamingColumns() []int {
	r.Key = r.RowKey()
	return slices.DeleteFunc(r.KeyColumns(), func(column int) bool { return column < 0 })
}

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
