package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
)

// KeptColumn is a column of a lake table that holds rows which the source no longer has. Its Num is 0 unless it
// follows a column of the source. It is part of the state format.
type KeptColumn struct {
	Column
	// Of is the attnum of the column whose earlier values it holds, or 0 if that column is gone.
	Of int16 `json:"of,omitempty"`
	// Was is the name that its column had at the source when it went.
	Was string `json:"was,omitempty"`
	// Inputs names the columns that it was generated from then, with a line end between two.
	Inputs string `json:"inputs,omitempty"`
}

// origin is the attnum of the column that its values are from, or 0.
func (c KeptColumn) origin() int16 { return cmp.Or(c.Num, c.Of) }

// numbered matches what is added to the name of a column that gives way to another.
var numbered = regexp.MustCompile(`(__\d+)+$`)

// lastName is for a column whose origin is gone. State format 1 has no Was, but the lake's name tells.
func (c KeptColumn) lastName() string {
	return cmp.Or(c.Was, numbered.ReplaceAllString(c.LakeName, ""))
}

// leftBehind returns the column as one that no longer follows the source.
func (c KeptColumn) leftBehind() KeptColumn {
	c.Of = c.origin()
	c.Num = 0
	return c
}

// heldType is the type of the values as the lake holds them.
func (c Column) heldType() arrowconv.Type {
	switch {
	case c.Mask == MaskHMAC:
		return arrowconv.Type{Kind: arrowconv.Text}
	case c.Companion:
		return arrowconv.Type{Kind: arrowconv.Printed}
	}
	return c.Type
}

// keptColumns returns those of the record's own lake table, without that of SoftDelete.
func (r Record) keptColumns() []KeptColumn {
	columns := make([]KeptColumn, 0, len(r.Columns)+len(r.Former))
	for _, c := range r.Columns {
		columns = append(columns, KeptColumn{Column: c})
	}
	return append(columns, r.Former...)
}

// withKeptColumns adds to a relation the columns that only the record's lake tables still have.
func (r Record) withKeptColumns(relation source.Relation) source.Relation {
	relation.Attributes = slices.Clone(relation.Attributes)
	for _, c := range r.allColumns() {
		if c.origin() == 0 {
			relation.Attributes = append(relation.Attributes, source.Attribute{Name: c.lastName()})
		}
	}
	return relation
}

// renumber gives the columns of an earlier record's lake table the attnums that they have in a table now. An attnum
// holds only within one table, so the columns of one that was made again, or restored, are matched by name.
func renumber(columns []KeptColumn, earlier *Record, t *Table) []KeptColumn {
	columns = slices.Clone(columns)
	for i := range columns {
		c := &columns[i]
		num := c.origin()
		if num == 0 {
			continue
		}
		name := earlier.Source.Attribute(num).Name
		inputs := earlier.Source.Names(earlier.Generated[num])
		if earlier != t.Before {
			num = columnCalled(t.Source.Relation, name)
		} else if t.Source.Attribute(num).Dropped {
			num = 0
		}
		if num == 0 {
			c.Was = name
			c.Inputs = strings.Join(inputs, "\n")
		}
		if c.Num != 0 {
			c.Num = num
		} else {
			c.Of = num
		}
	}
	return columns
}

// freeName returns the name itself if no namespace has it, and else that with the lowest number which none has.
func freeName(name string, taken ...namespace) string {
	free := name
	for n := 1; slices.ContainsFunc(taken, func(space namespace) bool { return space[duck.Fold(free)] }); n++ {
		free = fmt.Sprintf("%s__%d", name, n)
	}
	return free
}

// sameForm reports whether two columns hold a value alike, so that one can stand for the other as it is.
func sameForm(a, b Column) bool {
	return a.Companion == b.Companion && a.lake().Type == b.lake().Type && a.heldType().Escaped == b.heldType().Escaped &&
		(a.Mask == MaskHMAC) == (b.Mask == MaskHMAC)
}

// formsOf returns those of some columns that follow the source's column with this attnum: itself, and its companion.
func formsOf(columns []KeptColumn, num int16) (forms []KeptColumn) {
	for i := range columns {
		if columns[i].Num == num {
			forms = append(forms, columns[i])
		}
	}
	return forms
}

// unchanged reports whether a source column's forms are held as they were.
func unchanged(old, now []KeptColumn) bool {
	return slices.EqualFunc(old, now, func(a, b KeptColumn) bool { return sameForm(a.Column, b.Column) })
}

// convert returns the expression, over a row t of a lake table, for the value that a column gets from the old forms of
// its source column. It is "" if none can be taken over. now holds that column's forms.
func (r Record) convert(old, now []KeptColumn, to Column) string {
	if len(old) == 0 || old[0].Mask != "" || to.Mask == MaskNull {
		return ""
	}
	// A companion has all of the value, where a number may have only the nearest.
	from := old[len(old)-1]
	value := "t." + duck.Ident(from.LakeName)
	text := recast.Print(value, from.heldType())
	if to.Mask == MaskHMAC {
		return recast.HMAC(text, r.maskKey)
	}
	converted := recast.Exact(value, from.heldType(), now[0].Type)
	if to.Companion {
		return "CASE WHEN " + converted + " IS NOT NULL THEN " + text + " END"
	}
	return converted
}
