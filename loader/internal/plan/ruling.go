package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/source"
)

// ruling is what some rules say about hiding a table's columns and rows.
type ruling struct {
	// columns holds, by attnum, a mask, omitted or maskNone.
	columns map[int16]decision
	// filtered is set if a rule gives a filter, even an empty one.
	filter   decision
	filtered bool
}

type decision struct {
	value string
	// exact is set if the rule that decided names the table without a wildcard.
	exact bool
	// fresh is set if that rule is.
	fresh bool
}

// ruleOn applies the rules that match a name to a relation's columns. The last rule with a say decides, but only
// maskNone takes back an omit: a later rule must not bring a column to light by accident.
func ruleOn(rules []rule, name SourceName, r source.Relation) ruling {
	var result ruling
	for _, rule := range rules {
		if !rule.hides() || !rule.match.Include(name.Schema, name.Table, false) {
			continue
		}
		exact := rule.match.Include(name.Schema, name.Table, true)
		for _, column := range slices.Sorted(maps.Keys(rule.Masks)) {
			num := columnNamed(r, column)
			if mask := rule.Masks[column]; mask == maskNone || result.columns[num].value != omitted {
				put(&result.columns, num, decision{mask, exact, rule.fresh})
			}
		}
		for _, column := range rule.Omit {
			put(&result.columns, columnNamed(r, column), decision{omitted, exact, rule.fresh})
		}
		if rule.Filter != nil {
			result.filter = decision{strings.TrimSpace(*rule.Filter), exact, rule.fresh}
			result.filtered = true
		}
	}
	delete(result.columns, 0)
	return result
}

// hides reports whether the rule has a say in what is hidden.
func (r Rule) hides() bool { return len(r.Omit)+len(r.Masks) > 0 || r.Filter != nil }

// hidingPart returns the rule without its other settings.
func (r Rule) hidingPart() Rule {
	return Rule{Match: r.Match, Omit: r.Omit, Masks: r.Masks, Filter: r.Filter}
}

// hidesAlike reports whether two rules say the same about hiding.
func (r Rule) hidesAlike(other Rule) bool {
	return reflect.DeepEqual(r.hidingPart(), other.hidingPart())
}

// holdRules returns what earlier runs' rules said about hiding and the present ones no longer say, the oldest first.
func holdRules(previous Selection, present []Rule) (held []Rule) {
	for _, r := range slices.Concat(previous.HeldRules, previous.Rules) {
		if r.hides() && !slices.ContainsFunc(present, r.hidesAlike) {
			held = append(slices.DeleteFunc(held, r.hidesAlike), r.hidingPart())
		}
	}
	return held
}
