package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// skipsNew reports whether a table that the pipeline does not know needs a pattern with its name. In a first run none does,
// however often that is interrupted. A pipeline that starts again after it was destroyed has had its first run.
func (s Screen) skipsNew() bool {
	hadFirstRun := s.Established || s.Destroyed || slices.ContainsFunc(s.Withheld, state.Withheld.IsNew)
	return hadFirstRun && s.Selector.NewTables == state.SkipNewTables
}

// isNew reports whether the pipeline has never let a table in. It takes one that is not mirrored, and replaces none that is.
func (s *screening) isNew(t source.Table) bool {
	name := nameOf(t.Relation)
	if record, known := s.Records[t.OID]; known {
		return record.Removed
	}
	// A run may fall between the statements that drop a table and make it again.
	if id, taken := s.hides().named[name]; taken && !s.Records[id].Removed && s.Records[id].Source.Signature() == t.Signature() {
		return false
	}
	return !slices.ContainsFunc(s.Absent, func(a state.Absent) bool { return a.OID == t.OID || a.SourceName == name })
}

// namesLiterally reports whether a pattern of any list or rule takes a table in without any wildcard. One without a schema
// does not count if it is there for a mirrored table of another schema.
func (s *screening) namesLiterally(name state.SourceName) bool {
	meant := func(p pattern.Pattern) bool {
		if !p.Literal() || !p.Matches(name.Schema, name.Table) {
			return false
		}
		for _, r := range s.Records {
			if !r.Retired && r.Source.Schema != name.Schema && p.Matches(r.Source.Schema, r.Source.Name) {
				return false
			}
		}
		return true
	}
	names := func(list pattern.List) bool {
		return slices.ContainsFunc(list, meant) && list.Include(name.Schema, name.Table, true)
	}
	by := s.Selector
	return names(by.tables) || names(by.refresh) || names(by.append) || slices.ContainsFunc(by.rules, func(r rule) bool { return names(r.match) })
}
