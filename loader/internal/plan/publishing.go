package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Publishing tells what a stored selection means for Iceberg tables.
type Publishing struct{ selector *Selector }

// NewPublishing takes the selection of a pipeline's head.
func NewPublishing(stored state.Selection) Publishing {
	s := &Selector{Selection: stored}
	s.rules, _ = parseRules(stored.Rules) // a selection is stored only if it is right
	return Publishing{s}
}

// IsOn reports whether the selection has iceberg on for a table.
func (p Publishing) IsOn(schema, table string) bool {
	return p.selector.settingsOf(schema, table).Iceberg
}

// Hidden returns a table's iceberg.Table.Hidden. The rules count too, for a column that the source has dropped and that
// the last snapshot still shows. Allow-lists give a word each time that they are narrowed, and none for a column that
// they have never let in. The words are digests, since a filter may hold values.
func (p Publishing) Hidden(r state.Record) (words []string) {
	add := func(kind, text string) {
		words = append(words, fmt.Sprintf("%.8x", sha256.Sum256([]byte(kind+" "+text))))
	}
	for num, mask := range r.HiddenByName() {
		add(mask, r.Source.Attribute(num).Name)
	}
	if r.Allowance.Narrowings > 0 {
		add("list", strconv.Itoa(r.Allowance.Narrowings))
	}
	if r.Filter != "" {
		add("filter", r.Filter)
	}
	if r.KeyCheck != "" {
		add("key", r.KeyCheck)
	}
	for _, rule := range p.selector.rules {
		if !rule.Hides() || !rule.match.Include(r.Source.Schema, r.Source.Name, false) {
			continue
		}
		for _, column := range rule.Omit {
			add("rule", column)
		}
		for column, mask := range rule.Masks {
			if mask != state.MaskNone {
				add("rule", column)
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}
