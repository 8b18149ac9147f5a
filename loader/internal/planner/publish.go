package planner

import (
	"context"
	"fmt"
	"slices"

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
	if changed, err := r.Publish(ctx, p.members(selected)); err != nil || !changed {
		return selected, false, err
	}
	if selected, err = p.Select(ctx, nil); err != nil {
		return selected, false, err
	}
	// A table that came or changed in between may be missing from the publications, or be harmed by them.
	again, err := r.Publish(ctx, p.members(selected))
	if again {
		err = fmt.Errorf("a table %w", source.ErrChanged)
	}
	return selected, true, err
}

func (p *Planner) members(selected []source.Table) (members session.Members) {
	for _, t := range selected {
		leaves := t.Leaves()
		if p.Findings.Aside(t.OID) != nil {
			// Adding it or taking it out may be just what cannot be done.
			leaves = slices.DeleteFunc(leaves, func(leaf source.Relation) bool { return !isPublished(leaf) })
		}
		switch p.treat(t).Mode {
		case state.Stream:
			members.Streamed = append(members.Streamed, leaves...)
		case state.Append:
			members.Appended = append(members.Appended, leaves...)
		}
	}
	return members
}

func isPublished(leaf source.Relation) bool { return leaf.Published != "" }

// Withdraw unpublishes the tables that can no longer be streamed, for a run that cannot go on. While a table without a
// replica identity is published, the application's updates of it fail.
func (p *Planner) Withdraw(ctx context.Context, selected []source.Table) {
	var unusable []source.Relation
	for _, t := range selected {
		if p.treat(t).Warning != "" {
			unusable = append(unusable, t.Leaves()...)
		}
	}
	if err := p.replication.Withdraw(ctx, unusable); err != nil {
		p.journal.Warn("a table without a replica identity may still be published, so that updates of it fail: %v", err)
	}
}
