package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Publish makes the publications match the tables, and returns the tables as they are afterwards. If the slot is to be
// made anew it first drops the old one, because a slot must not be older than its publications.
func (p *Planner) Publish(ctx context.Context, selected []source.Table) (_ []source.Table, changed bool, err error) {
	r := p.replication
	if r.NeedsSlot() {
		if err := r.Slot().Drop(ctx); err != nil {
			return selected, false, err
		}
	}
	if changed, err := p.match(ctx, selected); err != nil || !changed {
		return selected, false, err
	}
	if selected, err = p.Select(ctx, nil); err != nil {
		return selected, false, err
	}
	// A table that came or changed in between may be missing from the publications, or be harmed by them. Settle
	// then finds its fingerprint out of date.
	_, err = p.match(ctx, selected)
	return selected, true, err
}

// match makes the pipeline's own publications hold the tables, and reports whether that changed anything.
func (p *Planner) match(ctx context.Context, selected []source.Table) (changed bool, err error) {
	r := p.replication
	if r.NoSlot {
		return false, r.Leave(ctx, p.journal)
	}
	if r.GivenName() != "" {
		if r.NeedsSlot() && !r.Source.Server.Standby {
			err = session.DropPublications(ctx, r.Source.Control, r.State) // nobody would keep them harmless any more
		}
		return false, err
	}
	members := map[state.Mode][]cdc.Member{}
	var moving []uint32
	for _, t := range selected {
		mode, leaves := p.membersOf(t)
		members[mode] = appendMembers(members[mode], leaves)
		for _, leaf := range leaves {
			if !isPublished(leaf) && mode != state.Refresh || isPublished(leaf) && mode != r.State.Records[t.OID].Mode {
				moving = append(moving, leaf.OID)
			}
		}
	}
	names := session.OwnPublications(r.State)
	for _, publication := range []cdc.Publication{
		{Name: names[0], Members: members[state.Stream]},
		{Name: names[1], Members: members[state.Append], AppendOnly: true},
	} {
		publish := publication.Match
		if r.NeedsSlot() {
			publish = publication.Create
		}
		altered, err := publish(ctx, r.Source.Control)
		if pg.MissedInFunction(err) {
			return false, err
		}
		switch pg.Code(err) {
		case pg.UndefinedTable, pg.InvalidSchema, pg.UndefinedObject, pg.Deadlock:
			return false, fmt.Errorf("a table %w: %w", source.ErrChanged, err)
		}
		if err != nil {
			return false, source.SingleOut(ctx, r.Source.Control, stuckError{err}, source.ToPublish, moving)
		}
		changed = changed || altered
	}
	return changed, nil
}

// stuckError is the failure to alter a publication.
type stuckError struct{ error }

func (e stuckError) Unwrap() error { return e.error }

// membersOf returns the mode whose publication is to hold a table, and the leaves that it is to hold. For a table that is
// set aside, adding one or taking one out may be just what cannot be done.
func (p *Planner) membersOf(t source.Table) (state.Mode, []source.Relation) {
	mode := p.treat(t).Mode
	if !p.Findings.IsAside(t.OID) && !p.Findings.aside.waits(t.OID) {
		// A table that has come since the last plan has not been checked yet.
		return mode, slices.DeleteFunc(t.Leaves(), func(leaf source.Relation) bool { return !isPublishable(leaf) })
	}
	_, stuck := errors.AsType[stuckError](p.Findings.Aside(t.OID))
	if record := p.replication.State.Records[t.OID]; stuck && record.Streamed() {
		mode = record.Mode
	}
	return mode, slices.DeleteFunc(t.Leaves(), func(leaf source.Relation) bool { return !isPublished(leaf) })
}

// appendMembers takes leaves, because a published root would take in every new partition, even one without a replica
// identity, whose updates would then fail.
func appendMembers(members []cdc.Member, leaves []source.Relation) []cdc.Member {
	for _, leaf := range leaves {
		members = append(members, cdc.Member{OID: leaf.OID, Schema: leaf.Schema, Name: leaf.Name})
	}
	return members
}

func isPublished(leaf source.Relation) bool { return leaf.Published != "" }

func isPublishable(leaf source.Relation) bool { return isPublished(leaf) || leaf.Rights.Own }

// Withdraw unpublishes the tables that can no longer be streamed, for a run that cannot go on. While a table without a
// replica identity is published, the application's updates of it fail.
func (p *Planner) Withdraw(ctx context.Context, selected []source.Table) {
	r := p.replication
	if r.NoSlot || r.NeedsSlot() || r.GivenName() != "" || r.Source.Server.Standby {
		return // the pipeline has no publication that it can change
	}
	var unusable []cdc.Member
	for _, t := range selected {
		if p.treat(t).Warning != "" {
			unusable = appendMembers(unusable, t.Leaves())
		}
	}
	if err := (cdc.Publication{Name: session.SlotName(r.State)}).Withdraw(ctx, r.Source.Control, unusable); err != nil {
		p.journal.Warn("a table without a replica identity may still be published, so that updates of it fail: %v", err)
	}
}
