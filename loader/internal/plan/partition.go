package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// removedRegions describes, by their bounds, the rows of the partitions that were dropped or detached. The lake can
// then delete them without a copy of the rest. If that cannot be done, it says why.
func removedRegions(before, now state.Record) (regions []lake.Region, obstacle string) {
	for _, part := range before.Source.Parts {
		// What lies below a partition that is gone is inside its bounds.
		if stayed(before.Source, now.Source, part.OID) || !stayed(before.Source, now.Source, part.Parent) {
			continue
		}
		var region lake.Region
		for level := part; level.OID != before.Source.OID; {
			parent, _ := before.Source.Find(level.Parent)
			limits, ok := boundLimits(level.Bound, parent, before, now)
			if !ok {
				return nil, fmt.Sprintf("partition %s is gone, and its rows cannot be told by its bounds", part)
			}
			region = append(region, limits...)
			level = parent
		}
		regions = append(regions, region)
	}
	return regions, ""
}

// The oids of text and varchar, whose equality is that of their bytes.
const textOID, varcharOID = 25, 1043

var (
	boundValue = regexp.MustCompile(`'(?:[^']|'')*'|[^\s,()']+`)
	ordered    = []arrowconv.Kind{
		arrowconv.Bool, arrowconv.Int16, arrowconv.Int32, arrowconv.Int64, arrowconv.OID, arrowconv.Decimal,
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
