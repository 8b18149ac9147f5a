package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// leafPair is a relation that has held rows of the table all the time since the last run, as it was then and is now.
type leafPair struct{ before, now source.Relation }

func (l leafPair) rewritten() bool { return l.before.FileNode != l.now.FileNode }

// compareLeaves sorts the table's present leaves into those that it had before and those that are new.
func compareLeaves(before, now source.Table) (kept []leafPair, added []source.Relation) {
	for _, leaf := range now.Leaves() {
		if old, _ := before.Find(leaf.OID); stayed(before, now, leaf.OID) {
			kept = append(kept, leafPair{old, leaf})
		} else {
			added = append(added, leaf)
		}
	}
	return kept, added
}

// stayed reports whether a relation is in both trees, and neither it nor any above it has been detached in between.
func stayed(before, now source.Table, oid uint32) bool {
	for oid != now.OID {
		old, wasThere := before.Find(oid)
		part, isThere := now.Find(oid)
		if !wasThere || !isThere || old.Parent != part.Parent || old.Attached != part.Attached {
			return false
		}
		oid = part.Parent
	}
	return true
}

// rekeyed reports whether the leaf may have been without the table's key for a while. The same constraint, or the same
// index file, shows that it was not.
func (l leafPair) rekeyed(table state.Record) bool {
	return len(table.Key) > 0 && l.before.KeyOID != l.now.KeyOID && l.before.KeyFile != l.now.KeyFile
}

// ReasonRekeyed is the reason for the copy of a table in which two rows may have had one key.
const ReasonRekeyed = "its key was made anew, and rows may have shared one meanwhile"

// rowsChanged says how DDL may have changed the leaf's rows, or what identifies them, without an event; or returns "".
func (l leafPair) rowsChanged(table state.Record) string {
	// A TRUNCATE removes rows that share a key without naming them.
	if l.rekeyed(table) && l.rewritten() {
		return ReasonRekeyed
	}
	mirrored := table.Positions()
	for i, a := range l.now.Attributes {
		if _, ok := mirrored[a.Name]; !ok || a.Dropped {
			continue
		}
		name := pg.Show(a.Name)
		if i >= len(l.before.Attributes) {
			if l.rewritten() {
				return "column " + name + " was added and the table rewritten"
			}
			continue
		}
		old := l.before.Attributes[i]
		switch {
		// ALTER TYPE … USING can change every value and leave the type as it was. It cannot leave the column's catalog
		// row or its default as they were.
		case l.rewritten() && old.Xmin != a.Xmin && (a.Default == 0 || a.Default != old.Default):
			return "column " + name + " was altered and the table rewritten"
		case old.TypeOID != a.TypeOID && !a.Type.Native():
			return "the type of column " + name + " changed"
		}
	}
	return ""
}

// removedRegions describes, by their bounds, the rows of the partitions that were dropped or detached. The lake can
// then delete them without a copy of the rest. If that cannot be done, it says why.
func removedRegions(before, now state.Record) (regions []lake.Region, obstacle string) {
	for _, part := range before.Source.Parts {
		// What lies below a partition that is gone is inside its bounds.
		if stayed(before.Source, now.Source, part.OID) || !stayed(before.Source, now.Source, part.Parent) {
			continue
		}
		region, ok := regionOf(part, before, now)
		if !ok {
			return nil, fmt.Sprintf("partition %s is gone, and its rows cannot be told by its bounds", part)
		}
		regions = append(regions, region)
	}
	return regions, ""
}

// regionOf describes the rows of one of before's partitions in now's columns. It returns false if the lake cannot tell
// them by the bounds of some level.
func regionOf(part source.Relation, before, now state.Record) (region lake.Region, ok bool) {
	for part.OID != before.Source.OID {
		parent, _ := before.Source.Find(part.Parent)
		limits, ok := boundLimits(part.Bound, parent, before, now)
		if !ok {
			return nil, false
		}
		region = append(region, limits...)
		part = parent
	}
	return region, true
}

// The oids of text and varchar, whose equality is that of their bytes.
const textOID, varcharOID = 25, 1043

var (
	boundValue = regexp.MustCompile(`'(?:[^']|'')*'|[^\s,()']+`)
	ordered    = []arrowconv.Kind{
		arrowconv.Bool, arrowconv.Int16, arrowconv.Int32, arrowconv.Int64, arrowconv.OID, arrowconv.LongOID, arrowconv.Decimal,
		arrowconv.Date, arrowconv.Time, arrowconv.Timestamp, arrowconv.TimestampTZ, arrowconv.UUID, arrowconv.Money, arrowconv.Interval,
	}
)

// boundLimits translates a range or list bound, if the lake compares the key's columns as Postgres does.
func boundLimits(bound string, parent source.Relation, before, now state.Record) ([]lake.Limit, bool) {
	words := boundValue.FindAllString(bound, -1)
	if parent.CustomOrder || len(words) < 4 || words[2] != "IN" && words[2] != "FROM" {
		return nil, false
	}
	isList := words[2] == "IN"
	values := words[3:]
	var columns []int
	oldColumns := before.Positions()
	for _, name := range parent.Names(parent.PartitionKey) {
		old, mirrored := oldColumns[name]
		if !mirrored {
			return nil, false
		}
		c := before.Columns[old]
		a := before.Source.Attribute(c.Num)
		column := now.ColumnOf(c.Num)
		bytewise := c.Type.Kind == arrowconv.Text && !a.Loose && (a.TypeOID == textOID || a.TypeOID == varcharOID || len(a.TypeFacts) > 0)
		if column < 0 || !slices.Contains(ordered, c.Type.Kind) && (!isList || !bytewise) {
			return nil, false
		}
		columns = append(columns, column)
	}
	if isList {
		limit := lake.Limit{Columns: columns, Operator: "IN", Null: slices.Contains(values, "NULL")}
		for _, word := range slices.DeleteFunc(values, func(word string) bool { return word == "NULL" }) {
			value, ok := boundConstant(now.Columns[columns[0]].Type, word)
			if !ok {
				return nil, false
			}
			limit.Values = append(limit.Values, value)
		}
		return []lake.Limit{limit}, true
	}
	if len(values) != 2*len(columns)+1 {
		return nil, false
	}
	lower, lowerOK := rangeLimit(now, columns, values[:len(columns)], ">=", ">")
	upper, upperOK := rangeLimit(now, columns, values[len(columns)+1:], "<", "<=")
	return slices.Concat([]lake.Limit{{Columns: columns, Operator: "NOT NULL"}}, lower, upper), lowerOK && upperOK
}

// rangeLimit translates one end of a range. MINVALUE and MAXVALUE end the comparison at the column before them, where
// MAXVALUE moves the limit to the other side of the equal rows.
func rangeLimit(now state.Record, columns []int, words []string, operator, pastEqual string) ([]lake.Limit, bool) {
	limit := lake.Limit{Operator: operator}
	for i, word := range words {
		if word == "MAXVALUE" {
			limit.Operator = pastEqual
		}
		if word == "MINVALUE" || word == "MAXVALUE" {
			break
		}
		value, ok := boundConstant(now.Columns[columns[i]].Type, word)
		if !ok {
			return nil, false
		}
		limit.Columns = append(limit.Columns, columns[i])
		limit.Values = append(limit.Values, value)
	}
	if len(limit.Columns) == 0 {
		return nil, true
	}
	return []lake.Limit{limit}, true
}

func boundConstant(t arrowconv.Type, word string) (string, bool) {
	if word[0] == '\'' {
		word = strings.ReplaceAll(word[1:len(word)-1], "''", "'")
	} else if t.Kind == arrowconv.Bool {
		word = word[:1]
	}
	return constant(t, []byte(word), arrowconv.Options{})
}
