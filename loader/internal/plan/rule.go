package plan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// settings is what the rules that match one table add up to, with its columns as the user names them. Omits, masks and
// filters are not here but in hiding.go, and allow-lists in allow_list.go.
//
// docs/design.md lists the places that a new table setting goes to.
type settings struct {
	History, SoftDelete, SyncedAt, Iceberg bool
	// DropDeleted is set if a rule says soft_delete: false, which drops the deleted rows. If no rule has a say, they are kept.
	DropDeleted         bool
	PartitionBy, SortBy []string
	Compression         string
	FileBytes           int64
	Format              string
	// Types holds the choices of all those rules, in their order.
	Types []typeChoice
}

// rule is a Rule with its patterns parsed.
type rule struct {
	state.Rule
	match pattern.List
	types []typeChoice
	// fresh is set if what it hides or shows was not said by the last run.
	fresh bool
}

func parseRules(given []state.Rule) ([]rule, error) {
	rules := make([]rule, len(given))
	for i, r := range given {
		texts, err := pattern.Split(r.Match)
		if err != nil {
			return nil, err
		}
		if len(texts) == 0 {
			return nil, fault.New(fault.Usage, fault.ConfigInvalid, "a table setting has no pattern").WithHint("give it a match, such as public.orders")
		}
		for column, mask := range r.Masks {
			if mask != state.MaskNull && mask != state.MaskHMAC && mask != state.MaskNone {
				return nil, fault.New(fault.Usage, fault.ConfigInvalid, "the mask of column %q cannot be %q", column, mask).
					WithHint("use hmac, null or none")
			}
		}
		if err := cmp.Or(checkFiles(r), checkAllowList(r)); err != nil {
			return nil, err
		}
		if rules[i].types, err = parseTypes(r); err != nil {
			return nil, err
		}
		rules[i].Rule = r
		rules[i].match, _ = pattern.Parse(texts) // pattern.Split has checked them.
	}
	return rules, nil
}

// settingsOf merges the rules that match a table. The last one with a say decides.
func (s *Selector) settingsOf(schema, table string) settings {
	isOn := func(setting *bool) bool { return setting != nil && *setting }
	merged := settings{History: isOn(s.History), SyncedAt: isOn(s.SyncedAt), Iceberg: isOn(s.Iceberg)}
	for _, r := range s.rules {
		if !r.match.Include(schema, table, false) {
			continue
		}
		merged.History = *cmp.Or(r.History, &merged.History)
		merged.SyncedAt = *cmp.Or(r.SyncedAt, &merged.SyncedAt)
		merged.Iceberg = *cmp.Or(r.Iceberg, &merged.Iceberg)
		if r.SoftDelete != nil {
			merged.SoftDelete = *r.SoftDelete
			merged.DropDeleted = !*r.SoftDelete
		}
		merged.PartitionBy = orElse(r.PartitionBy, merged.PartitionBy)
		merged.SortBy = orElse(r.SortBy, merged.SortBy)
		merged.Compression = cmp.Or(r.Compression, merged.Compression)
		merged.FileBytes = cmp.Or(r.FileBytes, merged.FileBytes)
		merged.Format = cmp.Or(r.Format, merged.Format)
		merged.Types = append(merged.Types, r.types...)
	}
	return merged
}

// checkRules takes a new rule that matches no table, or names a column that none of its tables has, for a typing
// mistake, which would let values through that the user means to keep out. An older rule's column has been dropped.
// Tables and columns that only the lake still has count too.
func (s *Selector) checkRules(tables []source.Table, records map[uint32]state.Record) error {
	relations := sync.OnceValue(func() []source.Relation { return nameable(tables, records) })
	for _, r := range s.rules {
		if slices.ContainsFunc(s.previous.Rules, func(old state.Rule) bool { return reflect.DeepEqual(old, r.Rule) }) {
			continue
		}
		matched := without(relations(), func(t source.Relation) bool { return !r.match.Include(t.Schema, t.Name, false) })
		if len(matched) == 0 {
			return fault.New(fault.Usage, fault.PatternUnmatched, "the table setting for %q matches no mirrored table", r.Match).
				WithHint("check the spelling; name a partitioned table and not its partitions")
		}
		err := cmp.Or(r.checkColumns(matched, slices.Concat(r.Omit, slices.Sorted(maps.Keys(r.Masks))), "to omit or mask"),
			r.checkColumns(matched, s.newlyListed(r.Rule), "to let in"),
			r.checkColumns(matched, slices.Sorted(maps.Keys(r.Types)), "to give a type"))
		if err != nil {
			return err
		}
	}
	return nil
}

// checkColumns fails for a column that none of the rule's tables has.
func (r rule) checkColumns(matched []source.Relation, columns []string, purpose string) error {
	for _, column := range columns {
		if !slices.ContainsFunc(matched, func(t source.Relation) bool { return columnNamed(t, column) != 0 }) {
			return fault.New(fault.Usage, fault.ColumnUnmatched, "no table that matches %q has a column %q %s", r.Match, column, purpose).
				WithHint("check the spelling")
		}
	}
	return nil
}

// nameable returns the tables that a rule may speak of, with the columns that it may name.
func nameable(tables []source.Table, records map[uint32]state.Record) (relations []source.Relation) {
	gone := maps.Clone(records)
	for _, t := range tables {
		relations = append(relations, withKeptColumns(records[t.OID], t.Relation))
		delete(gone, t.OID)
	}
	for _, r := range gone {
		relations = append(relations, withKeptColumns(r, r.Source.Relation))
	}
	return relations
}

// withKeptColumns adds to a relation the columns that only the record's lake tables still have.
func withKeptColumns(r state.Record, relation source.Relation) source.Relation {
	relation.Attributes = slices.Clone(relation.Attributes)
	for _, c := range r.AllColumns() {
		if c.Origin() == 0 {
			relation.Attributes = append(relation.Attributes, source.Attribute{Name: c.LastName()})
		}
	}
	return relation
}
