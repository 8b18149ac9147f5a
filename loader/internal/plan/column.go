package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/lake"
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
}

func (c Column) lake() lake.Column {
	if c.Mask == MaskHMAC {
		return lake.Column{Name: c.LakeName, Type: "VARCHAR"}
	}
	return lake.Column{Name: c.LakeName, Type: c.Type.SQL()}
}

// LakeColumns describes the lake table.
func (r Record) LakeColumns() []lake.Column {
	columns := make([]lake.Column, 0, len(r.Columns)+1)
	for _, c := range r.Columns {
		columns = append(columns, c.lake())
	}
	for _, c := range r.Former {
		columns = append(columns, c.lake())
	}
	if r.SoftDelete {
		columns = append(columns, deletedAt)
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
			read = r.Columns[r.columnOf(c.Num)].Type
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
		columns = append(columns, arrowconv.Column{Type: c.heldType(), Binary: true})
	}
	if r.SoftDelete {
		columns = append(columns, arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.TimestampTZ}, Binary: true})
	}
	return columns
}

// SourceName returns a mirrored column's name at the source.
func (r Record) SourceName(column int) string { return r.Source.Attribute(r.Columns[column].Num).Name }

// KeyColumns returns the positions in Columns of the key's columns.
func (r Record) KeyColumns() []int {
	key := make([]int, len(r.Key))
	for i, num := range r.Key {
		key[i] = r.columnOf(num)
	}
	return key
}

// columnOf returns the position in Columns of an attnum, or -1.
func (r Record) columnOf(num int16) int {
	for i, c := range r.Columns {
		if c.Num == num {
			return i
		}
	}
	return -1
}

// counterpart returns the position in Columns of the same column of another record, be it a companion or not, or -1.
func (r Record) counterpart(other Column) int {
	return slices.IndexFunc(r.Columns, func(c Column) bool { return c.Num == other.Num && c.Companion == other.Companion })
}

// positions returns the position in Columns of each mirrored column, by its name at the source.
func (r Record) positions() map[string]int {
	positions := make(map[string]int, len(r.Columns))
	for i, c := range r.Columns {
		if !c.Companion {
			positions[r.SourceName(i)] = i
		}
	}
	return positions
}

// streamed returns the columns of the table's changes, which go on after the lake table's with those that only its
// filter reads. places holds the position of each column that the source sends, by name, or -1 if it is not read.
func (r Record) streamed() (columns []arrowconv.Column, places map[string]int) {
	columns, places = r.WireColumns(), r.positions()
	for i, c := range r.Columns {
		if c.Mask == MaskNull {
			places[r.SourceName(i)] = -1
		}
	}
	for _, num := range r.Unread {
		places[r.Source.Attribute(num).Name] = -1
	}
	for _, c := range r.Inputs {
		if name := r.Source.Attribute(c.Num).Name; places[name] < 0 {
			columns, places[name] = append(columns, arrowconv.Column{Name: name, Type: c.Type}), len(columns)
		}
	}
	return columns, places
}
