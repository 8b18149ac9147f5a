package plan

import (
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

var printed = arrowconv.Type{Kind: arrowconv.Printed}

// chooseColumns gives the table the columns with these attnums, but for those that are omitted, and after them their
// companions. hidden holds their masks.
func (in Input) chooseColumns(t *Table, mirrored []int16, hidden map[int16]string) {
	var companions []state.Column
	for _, num := range mirrored {
		if hidden[num] == state.Omitted {
			continue
		}
		c := in.chooseColumn(t, num, hidden[num])
		t.Columns = append(t.Columns, c)
		if c.Mask == "" && c.Type.Lossy() {
			companions = append(companions, state.Column{Num: num, Type: printed, Companion: true})
		}
	}
	t.Columns = append(t.Columns, companions...)
	in.noteTextQuantities(t)
}

func (in Input) chooseColumn(t *Table, num int16, mask string) state.Column {
	a := t.Source.Attribute(num)
	c := state.Column{Num: num, Type: a.Type, Mask: mask}
	// Readers rely on a column's type, so it stays until the source changes it or a resync is asked for.
	if b := t.Before; b != nil && !in.Retyped[t.Source.OID] && b.ColumnOf(num) >= 0 {
		if old := b.Columns[b.ColumnOf(num)]; old.Mask == mask && sameType(b.Source.Attribute(num), a) {
			c.Type = old.Type
			c.Final = old.Final
		}
	}
	if mask != "" {
		return c // a masked value is never unfit, so its column needs no fallback
	}
	// A follower remembers a fallback even after the source has given the column a type that cannot be widened.
	fallback, fell := in.Fallbacks[ColumnID{t.Source.OID, num}]
	if wide, _ := a.Type.Widen(); fell && (!fallback.IsWidened() || fallback == wide) {
		c.Type = fallback
		c.Final = a.Type.IsDecimal() && fallback.Kind == arrowconv.Printed && (a.Type.List || t.InKey(num))
	}
	if c.Type.IsWidened() && t.InKey(num) {
		c.Type = printed
		c.Final = true
	}
	return c
}

// sameType reports whether a column holds the same kind of values in two fingerprints. In those of state format 1,
// money and intervals are Printed.
func sameType(before, now source.Attribute) bool {
	asText := arrowconv.Type{Kind: arrowconv.Printed, List: now.Type.List, Delimiter: now.Type.Delimiter}
	return before.Type == now.Type || before.Type == asText && before.TypeOID == now.TypeOID
}

// noteTextQuantities names the columns that are text, and that a resync would make numbers.
func (in Input) noteTextQuantities(t *Table) {
	var names []string
	for i, c := range t.Columns {
		own := t.Source.Attribute(c.Num).Type
		_, fell := in.Fallbacks[ColumnID{t.Source.OID, c.Num}]
		isText := own.IsDecimal() && c.Type.Kind == arrowconv.Printed && !c.Companion && c.Mask == ""
		staysText := fell || c.Final || own.Kind == arrowconv.Decimal && t.InKey(c.Num)
		if isText && !staysText {
			names = append(names, pg.Show(t.SourceName(i)))
		}
	}
	if len(names) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s has quantities that the lake holds, sorts and compares as text: %s; "+
			"%s makes them numbers", t.Source, strings.Join(names, ", "), term.Resync))
	}
}
