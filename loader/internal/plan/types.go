package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

var printed = arrowconv.Type{Kind: arrowconv.Printed}

// typeChoice is one item of the setting types, with its column as the user names it.
type typeChoice struct {
	column string
	to     arrowconv.Type
}

// parseTypes returns a rule's choices in the order of their names.
func parseTypes(r state.Rule) (choices []typeChoice, err error) {
	for _, column := range slices.Sorted(maps.Keys(r.Types)) {
		to, ok := parseType(r.Types[column])
		if !ok {
			return nil, fault.New(fault.Usage, fault.ConfigInvalid, "the type of column %q cannot be %q", column, r.Types[column]).
				WithHint("use VARCHAR, JSON, DOUBLE or DECIMAL(p,s), with p from 1 to %d and s from 0 to p", arrowconv.MaxPrecision)
		}
		choices = append(choices, typeChoice{column, to})
	}
	return choices, nil
}

var (
	namedTypes  = map[string]arrowconv.Type{"VARCHAR": printed, "JSON": {Kind: arrowconv.JSON}, "DOUBLE": {Kind: arrowconv.Rounded}}
	decimalType = regexp.MustCompile(`^DECIMAL ?\( ?(\d\d?) ?(?:, ?(\d\d?) ?)?\)$`)
)

func parseType(text string) (_ arrowconv.Type, ok bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	match := decimalType.FindStringSubmatch(text)
	if match == nil {
		named, ok := namedTypes[text]
		return named, ok
	}
	precision, _ := strconv.ParseUint(match[1], 10, 8)
	scale, _ := strconv.ParseUint(match[2], 10, 8) // It is 0 if it is left out, as in SQL.
	ok = precision >= 1 && precision <= arrowconv.MaxPrecision && scale <= precision
	return arrowconv.Type{Kind: arrowconv.Decimal, Precision: uint8(precision), Scale: uint8(scale)}, ok
}

// chosenType returns the type that the last choice with a say gives to one of a relation's columns.
func (s settings) chosenType(r source.Relation, num int16) (_ arrowconv.Type, chosen bool) {
	for _, choice := range slices.Backward(s.Types) {
		if columnNamed(r, choice.column) == num {
			return choice.to, true
		}
	}
	return arrowconv.Type{}, false
}

// chooseColumns gives the table the columns with these attnums, but for those that are omitted, and after them their
// companions. hidden holds their masks.
func (in Input) chooseColumns(t *Table, mirrored []int16, hidden map[int16]string) error {
	var companions []state.Column
	for _, num := range mirrored {
		if hidden[num] == state.Omitted {
			continue
		}
		c, err := in.chooseColumn(t, num, hidden[num])
		if err != nil {
			return err
		}
		t.Columns = append(t.Columns, c)
		if c.Mask == "" && c.Type.Lossy() {
			companions = append(companions, state.Column{Num: num, Type: printed, Companion: true})
		}
	}
	t.Columns = append(t.Columns, companions...)
	in.noteTextQuantities(t)
	return nil
}

// chooseColumn gives a column the first of these types: the one that the user has chosen, the one that an unfit value
// has called for, the one that it has in the lake, and that of a new column.
func (in Input) chooseColumn(t *Table, num int16, mask string) (state.Column, error) {
	c := state.Column{Num: num, Type: t.Source.Attribute(num).Type, Mask: mask}
	c.Type = t.publishable(c)
	to, chosen := t.settings.chosenType(t.Source.Relation, num)
	// Readers rely on a column's type, so it stays until the source or the user changes it.
	if old, stays := t.earlierColumn(c); stays && (chosen || !old.Chosen) {
		c.Type = old.Type
		c.Final = old.Final
	}
	switch {
	case mask == state.MaskHMAC:
		return c, nil // a hash is text whatever the type, and is never unfit
	case chosen:
		return t.applyChoice(c, to)
	case mask != "":
		return c, nil
	}
	return in.fallBack(t, c), nil
}

// earlierColumn returns what the lake has for a column, unless that gets its type anew.
func (t *Table) earlierColumn(c state.Column) (old state.Column, stays bool) {
	b := t.Before
	if b == nil || t.retyped || b.ColumnOf(c.Num) < 0 {
		return old, false
	}
	old = b.Columns[b.ColumnOf(c.Num)]
	return old, old.Mask == c.Mask && sameType(b.Source.Attribute(c.Num), t.Source.Attribute(c.Num))
}

// publishable returns a column's type, or if the table is published as Iceberg, one that Spark can read and that holds
// all the same values.
func (t *Table) publishable(c state.Column) arrowconv.Type {
	switch {
	case !t.settings.Iceberg || c.Mask == state.MaskHMAC:
	case c.Type.Kind == arrowconv.OID:
		c.Type.Kind = arrowconv.LongOID
	case c.Type.Kind == arrowconv.Time:
		c.Type.Kind = arrowconv.Printed
	}
	return c.Type
}

// typeLeftBehind returns the type for a column that no longer follows the source. A resync changes that too, since
// nothing else could make its lake table publishable.
func (t *Table) typeLeftBehind(c state.KeptColumn) arrowconv.Type {
	if !t.retyped {
		return c.Type
	}
	return t.publishable(c.Column)
}

// applyChoice gives a column the type that the user has chosen, or refuses that.
func (t *Table) applyChoice(c state.Column, to arrowconv.Type) (state.Column, error) {
	a := t.Source.Attribute(c.Num)
	isNumeric := a.Type.Kind == arrowconv.Decimal && !a.Type.List
	has := "has " + to.SQL() + " in types for column " + pg.Show(a.Name)
	c.Chosen = true
	c.Final = false
	switch {
	case to == printed && c.Type.SQL() == to.SQL():
		// It holds what Postgres prints already, and so needs no copy.
	case to.SQL() == a.Type.SQL():
		c.Type = a.Type
	case to.Kind == arrowconv.JSON && !a.IsJSON():
		return c, t.refuse(has+", which is not of type json", "choose VARCHAR, or take the column out of types")
	case (to.Kind == arrowconv.Rounded || to.Kind == arrowconv.Decimal) && !isNumeric:
		return c, t.refuse(has+", which is not of type numeric", "choose VARCHAR, or take the column out of types")
	case to.Kind == arrowconv.Rounded && (t.InKey(c.Num) || slices.Contains(t.Source.PartitionKeys(), a.Name)):
		return c, t.refuse(has+", by which rows are found, and one DOUBLE can stand for several numbers", "choose a DECIMAL(p,s) or VARCHAR")
	default:
		c.Type = to
	}
	return c, nil
}

// fallBack gives a column the type that an unfit value has called for, if there was one.
func (in Input) fallBack(t *Table, c state.Column) state.Column {
	own := t.Source.Attribute(c.Num).Type
	// A follower remembers a fallback even after the source has given the column a type that cannot be widened.
	fallback, fell := in.Fallbacks[ColumnID{t.Source.OID, c.Num}]
	if wide, _ := own.Widen(); fell && (!fallback.IsWidened() || fallback == wide) {
		c.Type = fallback
		c.Final = own.IsDecimal() && fallback.Kind == arrowconv.Printed && (own.List || t.InKey(c.Num))
	}
	if c.Type.IsWidened() && t.InKey(c.Num) {
		c.Type = printed
		c.Final = true
	}
	return c
}

// checkTypesNotLost fails if a rename has taken a column out from under a choice that still stands. was holds the
// settings for the table's earlier name.
func (t *Table) checkTypesNotLost(was settings) error {
	b := t.Before
	for _, c := range b.Columns {
		if !c.Chosen || t.Source.Attribute(c.Num).Dropped {
			continue
		}
		_, stands := was.chosenType(b.Source.Relation, c.Num)
		if _, applies := t.settings.chosenType(t.Source.Relation, c.Num); stands && !applies {
			earlier := pg.Show(b.Source.Schema, b.Source.Name, b.Source.Attribute(c.Num).Name)
			return t.refuse("would lose the type of column "+pg.Show(t.Source.Attribute(c.Num).Name)+", which was chosen for "+earlier, renameHint)
		}
	}
	return nil
}

// sameType reports whether a column holds the same kind of values in two fingerprints. A type is Printed in those of the
// releases that had no decoder for it.
func sameType(before, now source.Attribute) bool {
	return before.Type == now.Type || before.Type.Kind == arrowconv.Printed && before.TypeOID == now.TypeOID
}

// noteTextQuantities names the columns that are text, and that a resync would make numbers.
func (in Input) noteTextQuantities(t *Table) {
	var names []string
	for i, c := range t.Columns {
		own := t.Source.Attribute(c.Num).Type
		_, fell := in.Fallbacks[ColumnID{t.Source.OID, c.Num}]
		isText := own.IsDecimal() && c.Type.Kind == arrowconv.Printed && !c.Companion && c.Mask == ""
		staysText := fell || c.Final || c.Chosen || own.Kind == arrowconv.Decimal && t.InKey(c.Num)
		if isText && !staysText {
			names = append(names, pg.Show(t.SourceName(i)))
		}
	}
	if len(names) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s has quantities that the lake holds, sorts and compares as text: %s; "+
			"%s makes them numbers", t.Source, strings.Join(names, ", "), term.Resync))
	}
}
