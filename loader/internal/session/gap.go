package session

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Gap is the error that the slot cannot send every change after the lake's position. A run never goes on over one: it
// stops, or it replaces the slot and copies every table again.
type Gap struct {
	Why string
	// OtherLog is set if the source has written another log than the one that the lake has read.
	OtherLog bool
	// Wanted is set if the pipeline has done without a slot so far, and is asked to use one.
	Wanted bool
}

func (g *Gap) Error() string { return g.Why }

// Fault returns the error for a run that stops at the gap, without a hint.
func (g *Gap) Fault() *fault.Error {
	return fault.New(fault.Act, fault.SlotLost, "changes since the last run are lost: %s", g.Why)
}

func gapf(format string, args ...any) *Gap { return &Gap{Why: fmt.Sprintf(format, args...)} }

// invalidations explains the values of cdc.SlotStatus.Reason.
var invalidations = map[string]string{
	"wal_removed":            "Postgres removed WAL that the lake still needs (see max_slot_wal_keep_size)",
	"idle_timeout":           "no run used it for longer than idle_replication_slot_timeout; raise that, or sync more often",
	"rows_removed":           "vacuum on the primary removed catalog rows that it needs (see hot_standby_feedback and primary_slot_name)",
	"wal_level_insufficient": "the primary ran with a wal_level below logical",
	"conflict":               "the primary removed catalog rows that it needs (see hot_standby_feedback), or ran with a wal_level below logical",
}

// ClusterGap returns the gap of a source that has the name of the pipeline's database in another cluster, or nil.
// Only pg_upgrade takes a slot to another cluster. It puts the slot at the new log's start, and gives the catalog's
// rows new versions, so nothing shows whether the lake had read all that came before.
func ClusterGap(was, is state.Origin, hasSlot bool) *Gap {
	if was.System == is.System || was.System == "" || is.System == "" || was.Database != is.Database {
		return nil
	}
	cause := "it was upgraded or restored, or is another server"
	if hasSlot {
		cause = "it was upgraded with pg_upgrade"
	}
	return gapf("database %s is now in cluster %s and no longer in %s: %s", pg.Show(is.Database), is.System, was.System, cause)
}

// SourceDiffers returns the error for a run that stops at a ClusterGap, without a hint.
func (g *Gap) SourceDiffers() *fault.Error {
	return fault.New(fault.Act, fault.SourceDiffers, "%s", g.Why)
}

// SlotGap returns the gap that a slot's status shows by itself, or nil.
func SlotGap(s *state.State, status cdc.SlotStatus) *Gap {
	name := SlotName(s)
	switch {
	case !status.Exists:
		return gapf("slot %s is missing", name)
	case status.Invalidated:
		return gapf("slot %s was invalidated: %s", name, cmp.Or(invalidations[status.Reason], "Postgres gives the reason "+pg.Show(status.Reason)))
	case status.Confirmed > s.Head.Position:
		return gapf("slot %s is at %s, ahead of the lake at %s: the lake may have been restored from a backup, or the source upgraded",
			name, status.Confirmed, s.Head.Position)
	}
	return nil
}

// CheckOrigin makes sure that a lake which holds rows is not given another database by mistake. With mayReplace it
// accepts one of the same name, which was restored or upgraded, and shows as a gap.
func (r *Replication) CheckOrigin(ctx context.Context, mayReplace bool) error {
	was := r.State.Head.Origin
	is := r.Source.Origin()
	isEmpty := r.State.Head.Position == 0 && len(r.State.Records) == 0
	if isEmpty || mayReplace && was.Database == is.Database {
		return nil
	}
	if r.sameDatabase() {
		return r.checkNotBehind(ctx)
	}
	status, err := r.Slot().Status(ctx)
	if err != nil {
		return err
	}
	if gap := ClusterGap(was, is, status.Exists); gap != nil {
		return gap.SourceDiffers().
			WithHint("check the source; if it replaces the old one, run %s, or once with %s", term.Resync, term.OnLostSlot.Is("resync"))
	}
	return fault.New(fault.Act, fault.SourceDiffers,
		"pipeline %s mirrors database %s (oid %d) of cluster %s, and the source is %s (oid %d) of cluster %s",
		r.State.Pipeline(), pg.Show(was.Database), was.DatabaseOID, was.System, pg.Show(is.Database), is.DatabaseOID, is.System).
		WithHint("check the source; if it replaces the old one under the same name, run once with %s", term.OnLostSlot.Is("resync"))
}

func (r *Replication) sameDatabase() bool {
	was := r.State.Head.Origin
	is := r.Source.Origin()
	return (was.System == is.System || was.System == "" || is.System == "") && was.DatabaseOID == is.DatabaseOID
}

// latest is the last position that the lake has rows from. Rows that were copied ahead of its position are mended only
// by changes that the source still has.
func (r *Replication) latest() cdc.LSN { return max(r.State.Head.Position, r.State.Head.Ahead) }

func (r *Replication) sameTimeline() bool {
	return r.Source.System.Continues(r.State.Head.Origin.Timeline, r.latest())
}

// Continue moves the slot to the lake's position, or returns a *Gap.
func (r *Replication) Continue(ctx context.Context) error {
	if r.State.Head.Position == 0 || r.NoSlot {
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
	switch gap := cmp.Or(ClusterGap(head.Origin, r.Source.Origin(), status.Exists), SlotGap(r.State, status)); {
	case head.NoSlot:
		return &Gap{Why: "the pipeline has had no slot", Wanted: true}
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
		return r.standbyBehind(status.Flushed).WithHint("run again when the standby has caught up")
	}
	return gapf("the source's log ends at %s, before the lake's position %s: %s", status.Flushed, r.latest(), mayBeRestored)
}

func (r *Replication) standbyBehind(replayed cdc.LSN) *fault.Error {
	return fault.New(fault.Retry, fault.SourceBehind, "the standby has replayed up to %s, and the lake is at %s", replayed, r.latest())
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
	if !r.Replacing && !r.NoSlot {
		return false, nil
	}
	now, err := source.Now(ctx, r.Source.Control)
	return cdc.LSN(now.Position) < r.latest() || !r.sameTimeline(), err
}
