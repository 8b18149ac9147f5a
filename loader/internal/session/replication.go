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
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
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
func (r *Replication) GivenName() string { return cmp.Or(r.Configured, r.State.Head.Publication) }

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

// Gap is the error that the slot cannot send every change after the lake's position. A run never goes on over one: it
// stops, or it replaces the slot and copies every table again.
type Gap struct {
	Why string
	// OtherLog is set if the source has written another log than the one that the lake has read.
	OtherLog bool
}

func (g *Gap) Error() string { return g.Why }

// Fault returns the error for a run that stops at the gap, without a hint.
func (g *Gap) Fault() *fault.Error {
	return fault.New(fault.Act, fault.SlotLost, "changes since the last run are lost: %s", g.Why)
}

func gapf(format string, args ...any) *Gap { return &Gap{Why: fmt.Sprintf(format, args...)} }

// SlotGap returns the gap that a slot's status shows by itself, or nil.
func SlotGap(s *state.State, status cdc.SlotStatus) *Gap {
	name := SlotName(s)
	switch {
	case !status.Exists:
		return gapf("slot %s is missing", name)
	case status.Invalidated:
		return gapf("slot %s was invalidated: Postgres removed WAL that the lake still needs (see max_slot_wal_keep_size)", name)
	case status.Confirmed > s.Head.Position:
		return gapf("slot %s is at %s, ahead of the lake at %s: the lake may have been restored from a backup", name, status.Confirmed, s.Head.Position)
	}
	return nil
}

// CheckOrigin makes sure that a lake which holds rows is not given another database by mistake. With mayReplace it
// accepts one of the same name, which was restored or upgraded: that has no slot, and so shows as a gap.
func (r *Replication) CheckOrigin(mayReplace bool) error {
	was := r.State.Head.Origin
	is := r.Source.Origin()
	isEmpty := r.State.Head.Position == 0 && len(r.State.Records) == 0
	if isEmpty || r.sameDatabase() || mayReplace && was.Database == is.Database {
		return nil
	}
	return fault.New(fault.Act, fault.SourceDiffers,
		"pipeline %s mirrors database %s (oid %d) of cluster %s, and the source is %s (oid %d) of cluster %s",
		r.State.Pipeline(), pg.Show(was.Database), was.DatabaseOID, was.System, pg.Show(is.Database), is.DatabaseOID, is.System).
		WithHint("check the source; if it replaces the old one under the same name, run once with %s", term.OnLostSlot.Is("resync"))
}

func (r *Replication) sameDatabase() bool {
	was := r.State.Head.Origin
	is := r.Source.Origin()
	return was.System == is.System && was.DatabaseOID == is.DatabaseOID
}

// latest is the last position that the lake has rows from. Rows that were copied ahead of its position are mended only
// by changes that the source still has.
func (r *Replication) latest() cdc.LSN { return max(r.State.Head.Position, r.State.Head.Ahead) }

func (r *Replication) sameTimeline() bool {
	return r.Source.System.Continues(r.State.Head.Origin.Timeline, r.latest())
}

// Continue moves the slot to the lake's position, or returns a *Gap.
func (r *Replication) Continue(ctx context.Context) error {
	if r.State.Head.Position == 0 {
		return nil
	}
	status, err := r.Slot().Status(ctx)
	if err != nil {
		return err
	}
	if err := r.FindGap(ctx, status); err != nil || r.Replacing || status.Confirmed == r.State.Head.Position {
		return err
	}
	return r.bringSlotUp(ctx, status.Confirmed)
}

// FindGap returns a *Gap if there is one between the lake's position and what the slot can send. It changes nothing.
func (r *Replication) FindGap(ctx context.Context, status cdc.SlotStatus) error {
	head := r.State.Head
	switch gap := SlotGap(r.State, status); {
	case status.Shadow:
		return fault.New(fault.Retry, fault.SourceBehind,
			"the source is a standby that has a copy of slot %s, but has not been promoted", SlotName(r.State)).
			WithHint("connect to the primary; with several hosts in the URL, add target_session_attrs=primary")
	case gap != nil:
		return gap
	case !r.sameTimeline():
		return gapf("the source is on timeline %d, which lacks changes that the lake has from timeline %d",
			r.Source.System.Timeline, head.Origin.Timeline)
	case r.GivenName() != head.Publication:
		// A slot cannot read a publication that is younger than its position.
		return gapf("the pipeline has not been reading publication %s", pg.Show(r.GivenName()))
	}
	for _, name := range r.PublicationNames() {
		exists, err := cdc.Publication{Name: name}.Exists(ctx, r.Source.Control)
		if err != nil {
			return err
		}
		if !exists {
			return gapf("publication %s is missing", pg.Show(name))
		}
	}
	switch {
	case status.Flushed >= r.latest():
		return nil
	case r.Source.Server.Standby:
		return fault.New(fault.Retry, fault.SourceBehind, "the standby has replayed up to %s, and the lake is at %s", status.Flushed, r.latest()).
			WithHint("run again when the standby has caught up")
	}
	return gapf("the source's log ends at %s, before the lake's position %s: %s", status.Flushed, r.latest(), mayBeRestored)
}

const mayBeRestored = "the source may have been restored from a backup"

// bringSlotUp moves a slot that is behind the lake. That mostly means that a run ended between its commit and moving
// the slot. But a source that was restored from a copy of its files, and written to since, looks the same. So the
// stretch of the log must end with the transaction that the lake saw there.
func (r *Replication) bringSlotUp(ctx context.Context, from cdc.LSN) error {
	head := r.State.Head
	want := head.LastCommit
	if want.At < from {
		want = cdc.Commit{}
	}
	found, err := r.NewReader(ctx).LastBefore(ctx, head.Position)
	if err != nil {
		return err
	}
	if found != want {
		gap := gapf("the source's log from %s to %s is not the one that the lake has read: %s", from, head.Position, mayBeRestored)
		gap.OtherLog = true
		return gap
	}
	return r.Slot().Advance(ctx, head.Position)
}

// IsRestored reports whether the source is another database than the lake's, or has been taken back in time. Its oids
// and attnums may then belong to other tables and columns than the state says.
func (r *Replication) IsRestored(ctx context.Context) (bool, error) {
	if !r.sameDatabase() {
		return true, nil
	}
	if !r.Replacing {
		return false, nil
	}
	now, err := source.Now(ctx, r.Source.Control)
	return cdc.LSN(now.Position) < r.latest() || !r.sameTimeline(), err
}
