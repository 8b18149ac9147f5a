package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Replication is a pipeline's slot and publications at an open source.
type Replication struct {
	Source *Source
	State  *state.State
	// Configured names a publication that somebody else looks after, or is "" for the one that the state remembers.
	Configured string
	// Given holds the options of a publication that a DBA has made, as of the last call of DescribeGiven.
	Given source.Publication
	// Replacing is set while the slot is to be made anew although the lake has a position.
	Replacing bool
	// NoSlot is set by Choose if the pipeline does without a slot. NoSlotGiven is the caller's say in that, or nil.
	NoSlot      bool
	NoSlotGiven *bool

	// left is set once the source is known to have nothing of such a pipeline.
	left         bool
	stallTimeout time.Duration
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
func TemporarySlotName(own string) string { return own + "_t" + strings.ToLower(rand.Text()[:6]) }

// NeedsSlot reports whether the pipeline's slot is to be made, because no change before this run is of use.
func (r *Replication) NeedsSlot() bool {
	return !r.NoSlot && (r.State.Head.Position == 0 || r.Replacing)
}

// GivenName names the publication that a DBA has made for the pipeline, or is "" if the pipeline has its own or none.
func (r *Replication) GivenName() string {
	if r.NoSlot {
		return ""
	}
	return cmp.Or(r.Configured, r.State.Head.Publication)
}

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
		Slot: r.Slot(), Publications: r.PublicationNames(), Connect: r.Source.Dialer.ConnectReplication, Stall: r.stallTimeout,
		Encoding: encoding.Name(), Text: func() arrowconv.Options { return encoding.Options(ctx) },
	}
}

// Mark returns a position after every transaction that has committed, up to which the slot can be read.
func (r *Replication) Mark(ctx context.Context) (cdc.LSN, error) { return r.mark(ctx, r.Slot().Mark) }

func (r *Replication) mark(ctx context.Context, onPrimary func(context.Context, int) (cdc.LSN, error)) (cdc.LSN, error) {
	if !r.Source.Server.Standby {
		return onPrimary(ctx, r.Source.Server.Version)
	}
	now, err := source.Now(ctx, r.Source.Control)
	return cdc.LSN(now.Position), err
}

// DropPublications drops those of the pipeline's own that exist.
func DropPublications(ctx context.Context, conn *pgx.Conn, s *state.State) error {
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

// VacuumRisk continues the words "vacuum on the primary can", for a standby that gives it no feedback.
func (r *Replication) VacuumRisk() string {
	if r.NoSlot {
		return "cancel a scan"
	}
	return "invalidate the slot"
}
