package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Abandoned is a partial copy that cannot go on.
type Abandoned struct {
	state.Record
	Reason string
	// Owned is set if its lake table is there to be dropped.
	Owned bool
}

// Resumable reports whether the table's copy can be spread over several snapshots. The time between them is made up for by
// the key of every row that moves, which the stream names, or in Refresh mode the rows' xmin.
func (t *Table) Resumable() bool {
	followed := t.Mode == state.Stream && len(t.Key) > 0 || t.Watched && t.Vortex == nil && len(t.UniqueColumns()) > 0
	return t.Independent && followed && t.readsBlocks()
}

// Mends reports whether the partial copy of a table in Refresh mode has all blocks, and so takes what has changed since its first.
func (t *Table) Mends() bool { return t.Phase == Resuming && t.Since != nil }

// FollowsKeys reports whether the table has a partial copy that the stream mends.
func (t *Table) FollowsKeys() bool { return t.Phase == Resuming && t.Mode == state.Stream }

// Begun describes the first snapshot of a partial copy in Refresh mode.
func (t *Table) Begun() *state.Seen { return t.begun.Seen }

// planMending has a partial copy in Refresh mode compared with the source, once it has all blocks.
func (t *Table) planMending() {
	lacking := slices.ContainsFunc(t.Source.Leaves(), func(leaf source.Relation) bool { return t.CopiedBlocks(leaf.OID) != state.AllBlocks })
	if t.Mode != state.Refresh || lacking || t.Paused() {
		return
	}
	t.Held = t.heldInPlace()
	t.Since = t.begun.Seen
	t.Known = knownLeaves(t.begun.Source, t.Source)
}

// readsBlocks reports false if some leaf can be read only as a whole.
func (t *Table) readsBlocks() bool {
	columns := t.ReadColumns()
	return !slices.ContainsFunc(t.Source.Leaves(), func(leaf source.Relation) bool {
		access := t.Source.Access(leaf, columns)
		return access == source.AtOnce || access == source.ByRoot
	})
}

// CopiedBlocks returns a leaf's entry in Partial.Blocks, which is 0 unless the copy has begun.
func (t *Table) CopiedBlocks(leaf uint32) int64 {
	if t.Phase != Resuming || t.Mends() {
		return 0
	}
	return t.begun.Partial.Blocks[leaf]
}

// Unfinished returns the plan for the table of the partial copy, to which some more ranges are added. They must follow
// on from its blocks without a gap. snapshot is the position at which they were read.
func (t *Table) Unfinished(snapshot cdc.LSN, more []source.Range) *Table {
	record := t.Record
	record.History = nil
	record.Comments = nil
	record.Partial = &state.Partial{Blocks: map[uint32]int64{}}
	if t.Phase == Resuming {
		record.LakeTable = t.begun.LakeTable
		record.CopiedAt = t.begun.CopiedAt
		record.Seen = t.begun.Seen
		maps.Copy(record.Partial.Blocks, t.begun.Partial.Blocks)
	} else {
		record.LakeTable = fmt.Sprintf("%s%s_%x", state.PartialPrefix, path.Base(t.Folder), uint64(snapshot))
		record.CopiedAt = snapshot
	}
	for _, part := range more {
		record.Partial.Blocks[part.Relation.OID] = cmp.Or(part.End, state.AllBlocks)
	}
	return &Table{
		Record: record, Step: Step{Cause: t.Cause}, Phase: t.Phase, begun: t.begun,
		Create: t.Phase != Resuming, From: record.Name(), Folder: t.Folder,
	}
}

// Resume has the table take over the lake table of a partial copy, instead of being made.
func (t *Table) Resume(begun state.Record) {
	t.Phase = Resuming
	t.begun = &begun
	t.Create = false
	t.From = begun.Name()
}

// splitPartials takes the records of partial copies out of in.Records. To the rest of a plan their tables are new.
func (in *Input) splitPartials() {
	in.partials = map[uint32]state.Record{}
	in.Records = maps.Clone(in.Records)
	for oid, record := range in.Records {
		if record.Partial != nil {
			in.partials[oid] = record
			delete(in.Records, oid)
		}
	}
}

// resume continues each partial copy that can go on, and abandons the others.
func (in Input) resume(p *Plan) {
	for _, begun := range inOrder(in.partials) {
		reason := "the table is gone, set aside or no longer selected"
		if i := slices.IndexFunc(p.Tables, func(t *Table) bool { return t.Source.OID == begun.Source.OID }); i >= 0 {
			t := p.Tables[i]
			reason = in.obstacle(begun, t)
			if reason == "" {
				t.Folder = in.entry(begun.Name()).Folder
				t.Resume(begun)
				t.planMending()
				continue
			}
		}
		p.Abandoned = append(p.Abandoned, Abandoned{Record: begun, Reason: reason, Owned: begun.Owns(in.Catalog)})
	}
}

// obstacle says why the rows of a partial copy are of no use to a table, or returns "".
func (in Input) obstacle(begun state.Record, t *Table) string {
	stale := in.Stale[t.Source.OID]
	if stale == Refresh {
		stale = Cause{}
	}
	if reason := cmp.Or(stale.Text, whySettingsNeedCopy(begun, t.Record)); reason != "" {
		return reason
	}
	step := in.decide(begun, t.Record)
	kept, _ := compareLeaves(begun.Source, t.Source)
	if step.Cause == Refresh {
		step.Cause = Cause{}
		if !readsAlike(begun, t.Record) || len(knownLeaves(begun.Source, t.Source)) < len(kept) {
			return cmp.Or(step.DDL, "it was altered, rewritten or truncated")
		}
	}
	switch {
	case begun.SyncedAt != t.SyncedAt || begun.LakeSchema != t.LakeSchema:
		return "its settings changed"
	case step.Cause.given():
		return step.Cause.Text
	case !in.intact(begun):
		return "somebody altered or dropped its lake table"
	case !t.readsBlocks():
		return "the role may no longer read its blocks"
	case !t.Resumable():
		return "it takes the place of another table"
	// A column that is dropped and added again looks the same in the lake.
	case !slices.Equal(begun.LakeColumns(), t.LakeColumns()) || len(step.Alter.Drop)+len(step.Alter.Rename)+len(step.Labels) > 0:
		return cmp.Or(step.DDL, "its columns or their enum labels changed")
	case len(kept) < len(begun.Source.Leaves()):
		return "a partition is gone"
	case slices.ContainsFunc(kept, leafPair.rewritten):
		return "it was rewritten or truncated, which moves its rows"
	}
	return ""
}

// SharesKeys reports whether a key that was in this leaf may since be in another. A default partition gives up keys to
// each new one.
func (t *Table) SharesKeys(leaf uint32) bool {
	for part, found := t.Source.Find(leaf); found; part, found = t.Source.Find(part.Parent) {
		if part.Bound == "DEFAULT" {
			return true
		}
	}
	return false
}
