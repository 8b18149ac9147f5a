package plan

import (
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
		columns = append(columns, arrowconv.Column{Name: r.SourceName(i), Type: c.Type, Binary: c.Type.Native()})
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

// positions returns the position in Columns of each mirrored column, by its name at the source.
func (r Record) positions() map[string]int {
	positions := make(map[string]int, len(r.Columns))
	for i := range r.Columns {
		positions[r.SourceName(i)] = i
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

// chooseColumns gives the table the columns with these attnums, but for those that are omitted. hidden holds their masks.
func (in Input) chooseColumns(t *Table, mirrored []int16, hidden map[int16]string) {
	for _, num := range mirrored {
		a := t.Source.Attribute(num)
		c := Column{Num: num, Type: a.Type, Mask: hidden[num]}
		// A column that has fallen back to text stays so, until it gets another type at the source.
		if b := t.Before; b != nil && b.columnOf(num) >= 0 && b.Source.Attribute(num).Type == a.Type {
			c.Type = b.Columns[b.columnOf(num)].Type
		}
		if fallback, ok := in.Fallbacks[ColumnID{t.Source.OID, num}]; ok {
			c.Type = fallback
		}
		if c.Mask != "" {
			c.Type = a.Type // a masked value is never unfit, so its column needs no fallback
		}
		if c.Mask != omitted {
			t.Columns = append(t.Columns, c)
		}
	}
}
