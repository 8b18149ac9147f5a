package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Replication is a pipeline's slot and publications at an open source.
type Replication struct {
	Source *Source
	State  *state.State
	// Given holds the options of a publication that a DBA has made, as of the last call of DescribeGiven.
	Given source.Publication
	// Replacing is set while the slot is to be made anew although the lake has a position.
	Replacing bool

	configured string
}

// NewReplication takes the name of a publication that somebody else looks after, or "" for the one that s remembers.
func NewReplication(src *Source, s *state.State, publication string) *Replication {
	return &Replication{Source: src, State: s, configured: publication}
}

// SlotName is also the name of the pipeline's first publication.
func SlotName(s *state.State) string { return "lakeferry_" + s.Pipeline() + "_" + s.Head.ID }

// OwnPublications names the pipeline's publication of all changes, and that of inserts and truncates.
func OwnPublications(s *state.State) []string { return []string{SlotName(s), SlotName(s) + "_append"} }

// Slot returns the pipeline's slot, on the control session.
func (r *Replication) Slot() cdc.Slot {
	server := r.Source.Server
	return cdc.Slot{Conn: r.Source.Control, Name: SlotName(r.State), Failover: server.Version >= 17 && !server.Standby}
}

// TemporarySlotName is random, because the server drops an earlier temporary slot only a moment after its session.
func (r *Replication) TemporarySlotName() string {
	return SlotName(r.State) + "_t" + strings.ToLower(rand.Text()[:6])
}

// NeedsSlot reports whether the pipeline's slot is to be made, because no change before this run is of use.
func (r *Replication) NeedsSlot() bool { return r.State.Head.Position == 0 || r.Replacing }

// GivenName names the publication that a DBA has made for the pipeline, or is "" if the pipeline has its own.
func (r *Replication) GivenName() string { return cmp.Or(r.configured, r.State.Head.Publication) }

// DescribeGiven reads the options of that publication.
func (r *Replication) DescribeGiven(ctx context.Context) (err error) {
	if name := r.GivenName(); name != "" {
		r.Given, err = source.DescribePublication(ctx, r.Source.Control, name)
	}
	return err
}

// PublicationNames names the publications that the pipeline reads.
func (r *Replication) PublicationNames() []string {
	if name := r.GivenName(); name != "" {
		return []string{name}
	}
	return OwnPublications(r.State)
}

// Inspector reads fingerprints that say how the tables are published.
func (r *Replication) Inspector() source.Inspector {
	return source.Inspector{Publications: r.PublicationNames(), Foreign: r.GivenName() != "", Version: r.Source.Server.Version}
}

// NewReader returns a reader of the slot that has no tables yet.
func (r *Replication) NewReader(ctx context.Context) *cdc.Reader {
	encoding := r.Source.Encoding
	return &cdc.Reader{
		Slot: r.Slot(), Publications: r.PublicationNames(),
		Encoding: encoding.Name(), Text: func() arrowconv.Options { return encoding.Options(ctx) },
	}
}

// Mark returns a position after every transaction that has committed, up to which the slot can be read.
func (r *Replication) Mark(ctx context.Context) (cdc.LSN, error) {
	if !r.Source.Server.Standby {
		return r.Slot().Mark(ctx, r.Source.Server.Version)
	}
	now, err := source.Now(ctx, r.Source.Control)
	return cdc.LSN(now.Position), err
}

// Members holds the leaves that belong in the pipeline's own publications. A published root would take in every new
// partition, even one without a replica identity, whose updates would then fail.
type Members struct {
	Streamed, Appended []source.Relation
}

// Publish makes the pipeline's own publications hold the members, and reports whether that changed anything.
func (r *Replication) Publish(ctx context.Context, members Members) (changed bool, err error) {
	control := r.Source.Control
	server := r.Source.Server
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
		publish := p.Match
		if r.NeedsSlot() {
			publish = p.Create
		}
		altered, err := publish(ctx, control)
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
