package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
)

// CheckIntent fails if the tables would bring into the lake what another selection keeps out. It is for a run that keeps the
// pipeline's selection, whatever its caller's settings say. Those may be newer or older than the pipeline's, so to apply them
// could show a hidden column or take one out of a history.
func (s Screen) CheckIntent(intent *Selector, tables []source.Table) error {
	kept := newHider(s.Selector, s.Records, tables)
	meant := newHider(intent, s.Records, tables)
	for _, t := range tables {
		if s.leftOutBy(intent, t) {
			return syncNeeded("leave out %s", t)
		}
		if !kept.of(t).covers(t.Relation, meant.of(t), t.Relation) {
			return syncNeeded("omit, mask or filter more of %s", t)
		}
	}
	return nil
}

// leftOutBy counts a mirrored table only if a new pattern excludes it, since the syncs may be given a longer list of their own.
func (s Screen) leftOutBy(intent *Selector, t source.Table) bool {
	if intent.tables.Include(t.Schema, t.Name, false) {
		return false
	}
	excludesAnew := slices.ContainsFunc(intent.tables, func(p pattern.Pattern) bool {
		return p.Exclude && p.Matches(t.Schema, t.Name) && !slices.Contains(s.Selector.Tables, p.Text)
	})
	return excludesAnew || !s.mirrors(t.OID, nameOf(t.Relation))
}

func syncNeeded(what string, t source.Table) error {
	return fault.New(fault.Usage, fault.SyncNeeded, "the settings "+what+", and no sync has applied that yet", t).
		WithHint("run %s first, or restart the follower; after a lost slot or a restore, add %s", term.Sync, term.OnLostSlot.Is("resync"))
}
