package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// ruleEffect is what some rules say about hiding a table's columns and rows.
type ruleEffect struct {
	// columns holds, by attnum, a mask, omitted or MaskNone.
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

// applyRules applies the rules that match a name to a relation's columns. The last rule with a say decides, but only
// MaskNone takes back an omit: a later rule must not bring a column to light by accident.
func applyRules(rules []rule, name state.SourceName, r source.Relation) ruleEffect {
	var result ruleEffect
	for _, rule := range rules {
		if !hides(rule.Rule) || !rule.match.Include(name.Schema, name.Table, false) {
			continue
		}
		exact := rule.match.Include(name.Schema, name.Table, true)
		for _, column := range slices.Sorted(maps.Keys(rule.Masks)) {
			num := columnNamed(r, column)
			if mask := rule.Masks[column]; mask == state.MaskNone || result.columns[num].value != state.Omitted {
				put(&result.columns, num, decision{mask, exact, rule.fresh})
			}
		}
		for _, column := range rule.Omit {
			put(&result.columns, columnNamed(r, column), decision{state.Omitted, exact, rule.fresh})
		}
		if rule.Filter != nil {
			result.filter = decision{strings.TrimSpace(*rule.Filter), exact, rule.fresh}
			result.filtered = true
		}
	}
	delete(result.columns, 0)
	return result
}

// hides reports whether a rule has a say in what is hidden.
func hides(r state.Rule) bool { return len(r.Omit)+len(r.Masks) > 0 || r.Filter != nil }

// hidingPart returns a rule without its other settings.
func hidingPart(r state.Rule) state.Rule {
	return state.Rule{Match: r.Match, Omit: r.Omit, Masks: r.Masks, Filter: r.Filter}
}

// hidingLike returns a function that reports whether a rule says the same about hiding as r.
func hidingLike(r state.Rule) func(state.Rule) bool {
	return func(other state.Rule) bool { return reflect.DeepEqual(hidingPart(r), hidingPart(other)) }
}

// holdRules returns what earlier runs' rules said about hiding and the present ones no longer say, the oldest first.
func holdRules(previous state.Selection, present []state.Rule) (held []state.Rule) {
	for _, r := range slices.Concat(previous.HeldRules, previous.Rules) {
		if hides(r) && !slices.ContainsFunc(present, hidingLike(r)) {
			held = append(slices.DeleteFunc(held, hidingLike(r)), hidingPart(r))
		}
	}
	return held
}
