package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Step says how a table gets from the shape that the lake has to the one that the source has now.
type Step struct {
	// Cause is why the table must be copied in full. If it is set, the only other fields with a meaning are DDL and Alter.
	Cause Cause
	// DDL describes a change to the table's definition, for the policy that stops at one.
	DDL string

	Alter lake.Alteration
	// Fill holds, by column, the text of an added column's value in the rows that are older.
	Fill map[int][]byte
	// Backfill holds, by lake name, that value as an expression, where DuckLake cannot keep it as the column's default.
	Backfill map[string]string
	// NewFacts is set if a column has enum labels or composite types that it had not before.
	NewFacts bool
	// Labels holds, by column, the only values to trust in the stream, where others may have been printed otherwise than
	// they are now.
	Labels map[int][]string
	// Rekeyed is set if the key has another index, so that only the stream can show that it has held all the time.
	Rekeyed bool
	// Republished is set if the publication's row has been updated, in a way that Hindsight shows to be harmless.
	Republished bool
	// Remove holds the rows of the partitions that are gone, and NewLeaves the partitions to copy.
	Remove    []lake.Region
	NewLeaves []source.Relation
}

func copyFor(kind CauseKind, reason, ddl string) Step {
	return Step{Cause: Cause{kind, reason}, DDL: ddl}
}

// InPlace reports whether the step changes the lake table other than by a merge or a full copy.
func (s Step) InPlace() bool {
	return len(s.Alter.Drop)+len(s.Alter.Rename)+len(s.Alter.Add)+len(s.Remove)+len(s.NewLeaves) > 0
}

// decide copies the table again unless the change is provably harmless.
func (in Input) decide(before, now state.Record) Step {
	ddl := describeDDL(before, now)
	again := func(reason string) Step { return copyFor(Redefined, reason, ddl) }
	switch {
	case before.Mode != now.Mode:
		return again(fmt.Sprintf("its mode changed from %s to %s", before.Mode, now.Mode))
	case now.Mode == state.Refresh:
		return Step{Cause: Refresh, DDL: cmp.Or(ddl, describeRedefinition(before, now))}
	case before.LakeSchema != now.LakeSchema:
		return again(cmp.Or(ddl, "its lake schema changed"))
	case before.Source.Equal(now.Source) && slices.Equal(before.Columns, now.Columns):
		return Step{}
	case !slices.Equal(before.Key, now.Key):
		return copyFor(Redefined, "its key changed", "its key changed")
	}

	step := Step{DDL: ddl}
	kept, added := compareLeaves(before.Source, now.Source)
	if reason := step.alterColumns(before, now, kept, in); reason != "" {
		return copyFor(Redefined, reason, reason)
	}
	for _, leaf := range kept {
		if !in.Hindsight.PublishedThroughout(leaf.before, leaf.now) {
			return again("somebody changed its publication")
		}
		if leaf.now.Unnamed && leaf.rewritten() {
			return again("it was rewritten, and its publication, which does not name it, would have let it be unlogged meanwhile")
		}
		if reason := leaf.rowsChanged(now); reason != "" {
			return copyFor(Redefined, reason, reason)
		}
		step.Rekeyed = step.Rekeyed || leaf.rekeyed(now)
		step.Republished = step.Republished || leaf.before.Published != leaf.now.Published
	}
	if name := retyped(before, now); name != "" {
		return again("column " + pg.Show(name) + " gets another type in the lake")
	}
	if name := misnamed(before, now); name != "" {
		return again("an object that column " + pg.Show(name) + " can name may have been renamed or dropped")
	}
	step.NewLeaves = added
	if now.Mode == state.Append {
		return step // the lake keeps the rows of a partition that is gone
	}
	var reason string
	step.Remove, reason = removedRegions(before, now)
	if reason != "" {
		return again(reason)
	}
	return step
}

// describeRedefinition is for the DDL on a table in Refresh mode that leaves its names and types as they were.
func describeRedefinition(before, now state.Record) string {
	if !slices.Equal(before.Source.Key, now.Source.Key) {
		return "its key changed"
	}
	kept, _ := compareLeaves(before.Source, now.Source)
	for _, leaf := range kept {
		if reason := leaf.rowsChanged(now); reason != "" {
			return reason
		}
	}
	return ""
}

// retyped names a column whose lake type has changed, or returns "". That is no DDL unless the source's has too.
func retyped(before, now state.Record) string {
	for i, c := range now.Columns {
		if old := before.Counterpart(c); old >= 0 && before.Columns[old].Type != c.Type {
			return now.SourceName(i)
		}
	}
	return ""
}

// describeDDL names the first difference in the table's name or columns, or returns "".
func describeDDL(before, now state.Record) string {
	if nameOf(before.Source.Relation) != nameOf(now.Source.Relation) {
		return fmt.Sprintf("it was renamed from %s", before.Source)
	}
	for i, a := range now.Source.Attributes {
		old := source.Attribute{Dropped: true}
		if i < len(before.Source.Attributes) {
			old = before.Source.Attributes[i]
		}
		switch {
		case old.Dropped && a.Dropped:
		case old.Dropped:
			return "column " + pg.Show(a.Name) + " was added"
		case a.Dropped:
			return "column " + pg.Show(old.Name) + " was dropped"
		case old.Name != a.Name:
			return "column " + pg.Show(old.Name) + " was renamed to " + pg.Show(a.Name)
		case old.TypeOID != a.TypeOID || old.Modifier != a.Modifier:
			return "the type of column " + pg.Show(a.Name) + " changed"
		}
	}
	return ""
}

// alterColumns works out the change to the lake table's columns, or says why there can be none.
func (s *Step) alterColumns(before, now state.Record, kept []leafPair, in Input) (obstacle string) {
	for _, old := range before.Columns {
		if now.ColumnOf(old.Num) < 0 {
			s.Alter.Drop = append(s.Alter.Drop, old.LakeName)
		}
	}
	// DuckDB drops no table's last column.
	if len(s.Alter.Drop) == len(before.Columns) {
		return "all of its columns were replaced"
	}
	known := before.Source.KnownFacts()
	for i, c := range now.Columns {
		a := now.Source.Attribute(c.Num)
		name := pg.Show(now.SourceName(i))
		var oldFacts []string
		old := before.Counterpart(c)
		if old < 0 && before.ColumnOf(c.Num) >= 0 {
			continue // the companion comes with a new type of its column
		}
		if old >= 0 {
			// Postgres can make a timestamp a timestamptz without a rewrite, and then prints it otherwise.
			mayBeReprinted := c.Chosen && c.Type == printed
			if (before.Columns[old].Type != c.Type || mayBeReprinted) && !sameType(before.Source.Attribute(c.Num), a) {
				return "the type of column " + name + " changed"
			}
			if from := before.Columns[old].LakeName; from != c.LakeName {
				put(&s.Alter.Rename, from, c.LakeName)
			}
			oldFacts = before.Source.Attribute(c.Num).TypeFacts
		} else {
			switch {
			case recomputed(before, now, c.Num) && now.ComputedOf(c.Num) != nil:
				continue // the lake table gains it by a copy, and no DDL is behind that
			case int(c.Num) <= len(before.Source.Attributes):
				return "column " + name + " is no longer generated"
			case !s.addColumn(i, now, kept, in.Text):
				return "column " + name + " was added with a default that the lake cannot hold"
			}
		}
		if slices.Equal(oldFacts, a.TypeFacts) {
			continue
		}
		if slices.ContainsFunc(oldFacts, func(fact string) bool { _, stays := slices.BinarySearch(a.TypeFacts, fact); return !stays }) {
			return "an enum label or a composite type in column " + name + " changed"
		}
		s.NewFacts = true
		if labels, all := trustedLabels(c, a.TypeFacts, known, in.Hindsight); !all {
			put(&s.Labels, i, labels)
		}
	}
	return ""
}

// addColumn reports whether the lake can give the older rows the value that they have at the source.
func (s *Step) addColumn(column int, now state.Record, kept []leafPair, text arrowconv.Options) bool {
	c := now.Columns[column]
	var missing *[]byte
	for i, leaf := range kept {
		at := slices.IndexFunc(leaf.now.Attributes, func(a source.Attribute) bool { return a.Name == now.SourceName(column) })
		own := leaf.now.Attributes[at].Missing
		if i > 0 && ((own == nil) != (missing == nil) || own != nil && !slices.Equal(*own, *missing)) {
			return false
		}
		missing = own
	}
	added := lake.NewColumn{Column: c.Lake()}
	if missing != nil && c.Mask != state.MaskNull {
		fill, ok := constant(c.Type, *missing, text)
		if c.Mask == state.MaskHMAC {
			fill, ok = hashed(now.WireColumns()[column], *missing, text)
		}
		if ok {
			added.Fill = &fill
		} else if value, fits := expression(c.Type, *missing, text); fits && c.Mask == "" {
			put(&s.Backfill, c.LakeName, value)
		} else {
			return false
		}
		put(&s.Fill, column, *missing)
	}
	s.Alter.Add = append(s.Alter.Add, added)
	return true
}

// trustedLabels reports whether all of a column's values in the stream are printed as they are now, and otherwise returns
// the labels that are. The stream spells a value as it was at the time. known holds the facts of the last fingerprint.
func trustedLabels(c state.Column, facts []string, known map[string]bool, past source.Hindsight) (labels []string, all bool) {
	isNew := func(fact string) bool { return !known[fact] && past.Fact(fact) != source.Settled }
	fresh := without(facts, func(fact string) bool { return !isNew(fact) })
	if !slices.ContainsFunc(fresh, func(fact string) bool { return past.Fact(fact) != source.NeverUpdated }) {
		return nil, true
	}
	// Labels can be checked in a column of enums or lists of them, but not inside printed text.
	if c.Type.Kind != arrowconv.Text {
		return nil, false
	}
	for _, fact := range facts {
		// Only another new label can have had a new label's name.
		if !isNew(fact) || len(fresh) == 1 {
			labels = append(labels, source.EnumLabel(fact))
		}
	}
	return labels, false
}

// misnamed names a column whose values in the lake may spell an object as Postgres no longer does, or returns "".
func misnamed(before, now state.Record) string {
	names := now.Source.ObjectNames
	for i, c := range now.Columns {
		if names.Columns[c.Num] == nil || c.Mask == state.MaskNull || before.ColumnOf(c.Num) < 0 {
			continue
		}
		// A row that is gone at the source is deleted under the new name. If rows are found by this column, that misses
		// the lake's, which goes unnoticed where deletes need not find their rows.
		missable := (now.Filter != "" || now.SoftDelete) && (len(now.Key) == 0 || now.InKey(c.Num))
		changed, known := names.Changed(before.Source.ObjectNames, c.Num)
		if !known || len(changed) > 0 && (!names.Spared[c.Num] || missable) {
			return now.SourceName(i)
		}
	}
	return ""
}
