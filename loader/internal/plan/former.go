package plan

import (
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// renumber gives the columns of an earlier record's lake table the attnums that they have in a table now. An attnum
// holds only within one table, so the columns of one that was made again, or restored, are matched by name.
func renumber(columns []state.KeptColumn, earlier *state.Record, t *Table) []state.KeptColumn {
	columns = slices.Clone(columns)
	for i := range columns {
		c := &columns[i]
		num := c.Origin()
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

// formsOf returns those of some columns that follow the source's column with this attnum: itself, and its companion.
func formsOf(columns []state.KeptColumn, num int16) (forms []state.KeptColumn) {
	for i := range columns {
		if columns[i].Num == num {
			forms = append(forms, columns[i])
		}
	}
	return forms
}

// unchanged reports whether a source column's forms are held as they were, so that each can stand for the other as it is.
func unchanged(old, now []state.KeptColumn) bool {
	return slices.EqualFunc(old, now, func(a, b state.KeptColumn) bool {
		return a.Companion == b.Companion && a.Lake().Type == b.Lake().Type && a.HeldType().Escaped == b.HeldType().Escaped &&
			(a.Mask == state.MaskHMAC) == (b.Mask == state.MaskHMAC)
	})
}

// convert returns the expression, over a row t of a lake table, for the value that a column gets from the old forms of
// its source column. It is "" if none can be taken over. now holds that column's forms.
func (t *Table) convert(old, now []state.KeptColumn, to state.Column) string {
	if len(old) == 0 || old[0].Mask != "" || to.Mask == state.MaskNull {
		return ""
	}
	// A companion has all of the value, where a number may have only the nearest.
	from := old[len(old)-1]
	value := "t." + duck.Ident(from.LakeName)
	text := recast.Print(value, from.HeldType())
	if to.Mask == state.MaskHMAC {
		return recast.HMAC(text, t.maskKey)
	}
	converted := recast.Exact(value, from.HeldType(), now[0].Type)
	if to.Companion {
		return "CASE WHEN " + converted + " IS NOT NULL THEN " + text + " END"
	}
	return converted
}
