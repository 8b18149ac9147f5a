package session

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Members holds the leaves that belong in the pipeline's own publications. A published root would take in every new
// partition, even one without a replica identity, whose updates would then fail.
type Members struct {
	Streamed, Appended []source.Relation
}

// Publish makes the pipeline's own publications hold the members, and reports whether that changed anything.
func (r *Replication) Publish(ctx context.Context, members Members) (changed bool, err error) {
	control, server := r.Source.Control, r.Source.Server
	if r.GivenName() != "" {
		if r.NeedsSlot() && !server.Standby {
			return false, dropPublications(ctx, control, r.State) // nobody would keep them harmless any more
		}
		return false, nil
	}
	names := OwnPublications(r.State)
	for _, p := range []cdc.Publication{
		{Name: names[0], Members: membersOf(members.Streamed)},
		{Name: names[1], Members: membersOf(members.Appended), AppendOnly: true},
	} {
		if r.NeedsSlot() {
			if err := p.Create(ctx, control); err != nil {
				return false, err
			}
		}
		altered, err := p.Match(ctx, control)
		switch pg.Code(err) {
		case pg.UndefinedTable, pg.InvalidSchema, pg.UndefinedObject, pg.Deadlock:
			return false, fmt.Errorf("a table %w: %w", source.ErrChanged, err)
		}
		if err != nil {
			return false, err
		}
		changed = changed || altered
	}
	return changed, nil
}

// Withdraw takes leaves out of the pipeline's own publication of all changes, if it has one that it can change.
func (r *Replication) Withdraw(ctx context.Context, leaves []source.Relation) error {
	if r.NeedsSlot() || r.GivenName() != "" || r.Source.Server.Standby {
		return nil
	}
	return cdc.Publication{Name: SlotName(r.State)}.Withdraw(ctx, r.Source.Control, membersOf(leaves))
}

func dropPublications(ctx context.Context, conn *pgx.Conn, s *state.State) error {
	for _, name := range OwnPublications(s) {
		p := cdc.Publication{Name: name}
		exists, err := p.Exists(ctx, conn)
		if exists {
			err = p.Drop(ctx, conn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func membersOf(leaves []source.Relation) (members []cdc.Member) {
	for _, leaf := range leaves {
		members = append(members, cdc.Member{OID: leaf.OID, Schema: leaf.Schema, Name: leaf.Name})
	}
	return members
}
