package loader

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// publications returns the pipeline's two publications, with the members that these tables call for.
func (r *run) publications(tables []source.Table) []cdc.Publication {
	generated := r.server.Version >= 18
	all := cdc.Publication{Name: r.slot().Name, Generated: generated}
	inserts := cdc.Publication{Name: r.slot().Name + "_append", AppendOnly: true, Generated: generated}
	for _, t := range tables {
		leaves := t.Leaves()
		if r.aside[t.OID] != nil {
			// Adding it or taking it out may be just what cannot be done.
			leaves = slices.DeleteFunc(leaves, func(leaf source.Relation) bool { return leaf.Published == "" })
		}
		switch r.treat(t).Mode {
		case state.Stream:
			all.Members = append(all.Members, members(leaves)...)
		case state.Append:
			inserts.Members = append(inserts.Members, members(leaves)...)
		}
	}
	return []cdc.Publication{all, inserts}
}

// publicationNames names the publications that the pipeline reads.
func (r *run) publicationNames() []string {
	if name := r.givenName(); name != "" {
		return []string{name}
	}
	own := r.publications(nil)
	return []string{own[0].Name, own[1].Name}
}

// dropPublications removes the pipeline's own publications, if it has any.
func (r *run) dropPublications(ctx context.Context) error {
	for _, p := range r.publications(nil) {
		exists, err := p.Exists(ctx, r.control)
		if exists {
			err = p.Drop(ctx, r.control)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// publish makes the publications match the tables, and reports whether that changed anything.
func (r *run) publish(ctx context.Context, tables []source.Table) (changed bool, err error) {
	if r.givenName() != "" {
		if r.newSlot() && !r.server.Standby {
			return false, r.dropPublications(ctx) // nobody would keep them harmless any more
		}
		return false, nil
	}
	for _, p := range r.publications(tables) {
		if r.newSlot() {
			if err := p.Create(ctx, r.control); err != nil {
				return false, err
			}
		}
		altered, err := p.Match(ctx, r.control)
		if code := pg.Code(err); code == pg.UndefinedTable || code == pg.InvalidSchema || code == pg.UndefinedObject || code == pg.Deadlock {
			return false, fmt.Errorf("a table %w: %w", source.ErrChanged, err)
		}
		if err != nil {
			return false, err
		}
		changed = changed || altered
	}
	return changed, nil
}

// withdraw unpublishes the tables that can no longer be streamed, although the run cannot go on. While a table without
// an identity is published, the application's updates of it fail.
func (r *run) withdraw(ctx context.Context, tables []source.Table) {
	if r.newSlot() || r.givenName() != "" || r.server.Standby {
		return
	}
	var unusable []cdc.Member
	for _, t := range tables {
		if r.treat(t).Warning != "" {
			unusable = append(unusable, members(t.Leaves())...)
		}
	}
	if err := r.publications(nil)[0].Withdraw(ctx, r.control, unusable); err != nil {
		r.journal.warn("a table without a replica identity may still be published, so that updates of it fail: %v", err)
	}
}

// members takes a table's leaves. A published root would take in every new partition, even one without an
// identity, whose updates would then fail.
func members(leaves []source.Relation) []cdc.Member {
	var members []cdc.Member
	for _, leaf := range leaves {
		members = append(members, cdc.Member{OID: leaf.OID, Schema: leaf.Schema, Name: leaf.Name})
	}
	return members
}
